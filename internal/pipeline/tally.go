package pipeline

import (
	"time"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

// A tally counts what was written, to be reported once it is durable.
type tally struct {
	rows, rowBytes, recordBytes int
	tombstones                  int // rows with no line, as they have no envelope
	duplicates                  int // rows that the sink left out
	letters                     map[fault.Cause]int
	example                     string    // the error of one of the letters
	first                       time.Time // the timestamp of the first row
}

func count(batch *sink.Batch) (t tally) {
	for i := range batch.Rows {
		r := &batch.Rows[i]
		t.recordBytes += r.Record.Size()
		t.rowBytes += int(r.Line.End - r.Line.Start)
		if r.Line.End == r.Line.Start {
			t.tombstones++
		}
	}
	if t.rows = len(batch.Rows) - t.tombstones; t.rows > 0 && batch.Rows[0].Record.Timestamp != source.NoTimestamp {
		t.first = time.UnixMilli(batch.Rows[0].Record.Timestamp)
	}
	t.duplicates = min(batch.Duplicates, t.rows)
	t.rows -= t.duplicates
	for _, letter := range batch.Letters {
		t.recordBytes += letter.Record.Size()
		t.addLetters(letter.Cause, 1, letter.Error)
	}
	return t
}

func (t *tally) addLetters(cause fault.Cause, n int, example string) {
	if t.letters == nil {
		t.letters, t.example = map[fault.Cause]int{}, example
	}
	t.letters[cause] += n
}

func (t *tally) add(more tally) {
	t.rows += more.rows
	t.rowBytes += more.rowBytes
	t.recordBytes += more.recordBytes
	t.duplicates += more.duplicates
	t.tombstones += more.tombstones
	for cause, n := range more.letters {
		t.addLetters(cause, n, more.example)
	}
	if t.first.IsZero() {
		t.first = more.first
	}
}

// report shows that a lane has made something durable. The caller holds Pipeline.mu.
func (p *Pipeline) report(l *lane, t tally) {
	m, topic := p.Monitor, l.topic.Name
	if len(p.paused) > 0 && p.paused[l.String()] {
		delete(p.paused, l.String())
		m.Resume(l.String())
	}
	letters := 0
	for cause, n := range t.letters {
		letters += n
		m.DeadLetters.WithLabelValues(topic, string(cause)).Add(float64(n))
	}
	if letters > 0 {
		m.Tell("dead letters", letters, "example", t.example)
	}
	if t.tombstones > 0 {
		m.Tombstones.WithLabelValues(topic).Add(float64(t.tombstones))
	}
	if t.duplicates > 0 {
		m.Skipped.WithLabelValues(topic).Add(float64(t.duplicates))
	}
	m.Records.WithLabelValues(topic).Add(float64(t.rows + t.tombstones + letters))
	m.RecordBytes.WithLabelValues(topic).Add(float64(t.recordBytes))
	m.Rows.WithLabelValues(topic).Add(float64(t.rows))
	m.RowBytes.WithLabelValues(topic).Add(float64(t.rowBytes))
	if !t.first.IsZero() {
		m.Delay.Observe(max(0, time.Since(t.first).Seconds()))
	}
}
