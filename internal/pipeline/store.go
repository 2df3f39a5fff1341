package pipeline

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/sink"
)

// A batchLimit is the most records that a topic's writes may hold, since a larger one has timed out.
type batchLimit struct {
	records int // 0 for no limit
	// growsAfter is when each full write that succeeds starts to double records.
	growsAfter time.Time
}

// store writes a batch, in parts that are within its topic's limit.
func (p *Pipeline) store(ctx context.Context, batch *sink.Batch, write sink.Replace) (written tally, err error) {
	for rest := batch; rest != nil && err == nil; {
		p.mu.Lock()
		limit := p.getTopicState(batch.Topic.Name).limit.records
		p.mu.Unlock()
		part := rest
		if rest = nil; limit > 0 && countRecords(part) > limit {
			part, rest = splitBatch(part, limit)
		}
		var more tally
		more, err = p.storePart(ctx, part, write)
		written.add(more)
	}
	return written, err
}

// storePart makes one write. Rows that the sink refuses become dead letters, and a timeout lowers the topic's limit.
func (p *Pipeline) storePart(ctx context.Context, batch *sink.Batch, write sink.Replace) (tally, error) {
	timedOut := false
	err := p.call(ctx, func() error {
		start := time.Now()
		err := write(ctx, batch)
		_, isTimeout := errors.AsType[*sink.TimeoutError](err)
		if timedOut = isTimeout && countRecords(batch) > 1; timedOut {
			p.lowerLimit(batch, time.Since(start), err)
			return nil // the same batch would time out again
		}
		return err
	})
	refused, ok := errors.AsType[*sink.RefusedError](err)
	switch {
	case timedOut:
		return p.store(ctx, batch, write)
	case err == nil:
		p.raiseLimit(batch)
		return count(batch), nil
	case !ok:
		return count(batch), err
	case len(batch.Rows) == 0:
		return tally{}, fault.Topic("the sink refuses a dead letter: %w", err)
	case len(refused.Rows) > 0:
		return p.store(ctx, p.withLetters(ctx, batch, refused.Rows), write)
	case len(batch.Rows) == 1:
		return p.store(ctx, p.withLetters(ctx, batch, map[int]error{0: refused}), write)
	}
	first, rest := splitBatch(batch, countRecords(batch)/2)
	written, err := p.store(ctx, first, write)
	if err != nil {
		return written, err
	}
	more, err := p.store(ctx, rest, write)
	written.add(more)
	return written, err
}

// lowerLimit halves the limit after a write of batch has timed out. The limit
// holds long enough for the next timeout to cost at most a tenth of the time.
func (p *Pipeline) lowerLimit(batch *sink.Batch, duration time.Duration, cause error) {
	limit := batchLimit{records: countRecords(batch) / 2, growsAfter: time.Now().Add(max(time.Minute, 10*duration))}
	p.Monitor.Log.Warn("a write timed out; continuing with smaller batches", "topic", batch.Topic.Name, "max_records", limit.records, "reason", cause.Error())
	p.mu.Lock()
	defer p.mu.Unlock()
	p.getTopicState(batch.Topic.Name).limit = limit
}

// raiseLimit follows a write of batch that has succeeded.
func (p *Pipeline) raiseLimit(batch *sink.Batch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if limit := &p.getTopicState(batch.Topic.Name).limit; countRecords(batch) == limit.records && time.Now().After(limit.growsAfter) {
		limit.records *= 2
	}
}

// withLetters returns the batch with dead letters in place of the given rows.
func (p *Pipeline) withLetters(ctx context.Context, batch *sink.Batch, reasons map[int]error) *sink.Batch {
	changed := *batch
	changed.Rows, changed.Letters, changed.LetterText = nil, slices.Clip(batch.Letters), slices.Clip(batch.LetterText)
	writer := p.Format.NewWriter(batch.Topic, nil)
	for i, r := range batch.Rows {
		if reason := reasons[i]; reason != nil {
			writer.AppendLetter(ctx, &changed, r.Record, r.Schema, fault.Record(fault.Refused, "the sink refuses the row: %w", reason))
		} else {
			changed.Rows = append(changed.Rows, r)
		}
	}
	return &changed
}
