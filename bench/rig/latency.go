package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Latencies produces records to an empty topic one at a time, with pauses, and
// returns how long each took to reach the product's standard output.
func (t *Topic) Latencies(ctx context.Context, records int) (waits []time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	client, err := t.rig.producer(kgo.ProducerLinger(0))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	var log bytes.Buffer
	cmd := t.command(ctx, Product())
	cmd.Stderr = &log
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	// The first record of each partition waits for the group and the schema, and is not counted.
	t.Records = t.partitions + records
	waits, err = t.pingEach(ctx, client, stdout)
	cancel()
	_ = cmd.Wait() // it reports the kill
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, &log)
	}
	return waits[t.partitions:], nil
}

func (t *Topic) pingEach(ctx context.Context, client *kgo.Client, stdout io.Reader) (waits []time.Duration, err error) {
	lines, l := newScanner(stdout), newLedger(t)
	for n := range t.Records {
		time.Sleep(rand.N(50 * time.Millisecond)) // uneven, so as not to fall in step with a timer
		start := time.Now()
		if err := client.ProduceSync(ctx, t.record(n)).FirstErr(); err != nil {
			return nil, err
		}
		if !lines.Scan() {
			return nil, errors.Join(errors.New("the output ended"), lines.Err())
		}
		waits = append(waits, time.Since(start))
		if err := l.enter(lines.Bytes()); err != nil {
			return nil, err
		}
	}
	return waits, nil
}
