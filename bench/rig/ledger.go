package rig

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"strconv"
)

// A ledger checks that each of a topic's records gave one right line.
type ledger struct {
	topic *Topic
	seen  []bool
	count int
	// right holds, for each sample, the end of a line that has passed. Parsing
	// every line would take far longer than the run that is measured.
	right [][]byte
}

func newLedger(t *Topic) *ledger {
	return &ledger{topic: t, seen: make([]bool, t.Records), right: make([][]byte, len(t.load.Samples))}
}

// read enters every line.
func (l *ledger) read(r io.Reader) error {
	lines := newScanner(r)
	for lines.Scan() {
		if err := l.enter(lines.Bytes()); err != nil {
			return err
		}
	}
	return lines.Err()
}

func newScanner(r io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 1<<20), 0)
	return lines
}

func (l *ledger) enter(line []byte) error {
	head, tail, _ := bytes.Cut(line, []byte(`,"key":`))
	partition, offset := member(head, `"partition":`), member(head, `"offset":`)
	n := l.topic.number(partition, offset)
	if partition < 0 || partition >= l.topic.partitions || offset < 0 || n >= len(l.seen) {
		return fmt.Errorf("a line is of no record: %.300s", line)
	}
	if l.seen[n] {
		return fmt.Errorf("%d@%d came twice", partition, offset)
	}
	l.seen[n] = true
	l.count++
	sample := l.topic.sample(n)
	if len(tail) > 0 && bytes.Equal(tail, l.right[sample]) {
		return nil
	}
	if err := l.topic.load.Samples[sample].Want.Check(line); err != nil {
		return fmt.Errorf("%d@%d: %w", partition, offset, err)
	}
	l.right[sample] = bytes.Clone(tail)
	return nil
}

// member returns the number after a name, or -1.
func member(head []byte, name string) int {
	_, rest, _ := bytes.Cut(head, []byte(name))
	digits, _, _ := bytes.Cut(rest, []byte(","))
	n, err := strconv.Atoi(string(digits))
	if err != nil {
		return -1
	}
	return n
}

func (l *ledger) complete() error {
	if l.count != len(l.seen) {
		return fmt.Errorf("%d of %d records arrived", l.count, len(l.seen))
	}
	return nil
}
