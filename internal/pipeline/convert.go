package pipeline

import (
	"context"
	"slices"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/row"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

// A conversion is a run on its way into a lane.
type conversion struct {
	source.Run // what is left of it
	lane       *lane
	writer     *row.Writer
}

// convert turns the run into chunks, and adds each to the lane. A record that
// has to wait for a schema does so outside the slots: a few partitions full of
// unknown ids, or an outage of the registry, would otherwise stop all others.
func (p *Pipeline) convert(ctx context.Context, l *lane, run *source.Run) error {
	c := &conversion{Run: *run, lane: l, writer: p.Format.NewWriter(run.Topic, p.Resolver.Lookup(run.Topic))}
	p.skipCovered(c)
	err := p.convertReady(ctx, c, nil)
	for err == nil && len(c.Records) > 0 {
		waited := &sink.Batch{Topic: run.Topic}
		if _, err := p.fill(decode.WithTopic(ctx, run.Topic.Name), c.writer, waited, c.Records[:1], chunkSize); err != nil {
			p.judge(ctx, l, err)
			return err
		}
		err = p.convertReady(ctx, c, waited)
	}
	return err
}

// skipCovered drops the records that the sink has stored before, so that rows
// which a user has deleted since do not come back.
func (p *Pipeline) skipCovered(c *conversion) {
	if c.Progress == nil {
		return
	}
	covered := c.Progress.New.Value().Covered
	if skipped := c.Next - c.First - covered.Missing(progress.Range{c.First, c.Next}).Count(); skipped > 0 {
		c.Records = slices.DeleteFunc(c.Records, func(r source.Record) bool { return covered.Has(r.Offset) })
		p.Monitor.Skipped.WithLabelValues(c.Topic.Name).Add(float64(skipped))
	}
}

// convertReady takes a slot, passes on the one record in waited if there is
// one, and goes on until a record would have to wait.
func (p *Pipeline) convertReady(ctx context.Context, c *conversion, waited *sink.Batch) error {
	slot := conversionSlot{pipeline: p}
	defer slot.release()
	if err := slot.acquire(ctx, c.lane); err != nil {
		return err
	}
	if waited != nil {
		if err := p.pass(ctx, c, waited, 1); err != nil {
			return err
		}
	}
	for nonBlocking := decode.WithoutWaiting(ctx); ; {
		if more, err := p.convertChunk(ctx, nonBlocking, c); err != nil || !more {
			return err
		}
		if err := slot.acquire(ctx, c.lane); err != nil {
			return err
		}
	}
}

// convertChunk passes on the next chunk, and reports whether more records may
// be ready. nonBlocking is ctx with decode.WithoutWaiting.
func (p *Pipeline) convertChunk(ctx, nonBlocking context.Context, c *conversion) (more bool, err error) {
	chunk := p.chunks.Get().(*sink.Batch)
	defer func() {
		if chunk.Reset(source.Topic{}); cap(chunk.Text)+cap(chunk.LetterText) <= maxKeptChunk {
			p.chunks.Put(chunk)
		}
	}()
	chunk.Reset(c.Topic)
	n, err := p.fill(nonBlocking, c.writer, chunk, c.Records, chunkSize)
	if err != nil {
		p.judge(ctx, c.lane, err)
		return false, err
	}
	if n == 0 && len(c.Records) > 0 {
		return false, nil
	}
	err = p.pass(ctx, c, chunk, n)
	return len(c.Records) > 0, err
}

// pass adds a chunk that holds the next n records to the lane.
func (p *Pipeline) pass(ctx context.Context, c *conversion, chunk *sink.Batch, n int) error {
	taken, next := c.Records[:n], c.Next
	if c.Records = c.Records[n:]; len(c.Records) > 0 {
		next = c.Records[0].Offset
	}
	if update := c.Progress; update != nil {
		last := c.First - 1
		if n > 0 {
			update.New, last = update.New.WithAnchor(taken[n-1].Anchor()), taken[n-1].Offset
		}
		if last < next-1 && !update.New.Value().Covered.Has(next-1) {
			update.New = update.New.WithAnchor(progress.Anchor{Offset: next - 1, LeaderEpoch: progress.NoEpoch})
		}
		if p.storesProgress {
			if update.New = update.New.WithRange(progress.Range{c.First, next}); update.New != update.Old {
				chunk.Updates = append(chunk.Updates, *update)
			}
		}
		update.Old = update.New
	}
	if c.First = next; n+len(chunk.Updates) == 0 {
		return nil
	}
	return p.add(ctx, c.lane, chunk)
}

// fill converts records until the chunk has the given size, or one needs a
// wait that ctx forbids. It returns how many it took.
func (p *Pipeline) fill(ctx context.Context, writer *row.Writer, chunk *sink.Batch, records []source.Record, size int) (int, error) {
	for i := range records {
		if len(chunk.Text)+len(chunk.LetterText) >= size {
			return i, nil
		}
		if err := writer.Append(ctx, chunk, &records[i]); err != nil {
			if fault.IsOutage(err) {
				if !decode.MayWait(ctx) {
					return i, nil
				}
				err = p.Monitor.Retry(ctx, monitor.Registry, func() error { return writer.Append(ctx, chunk, &records[i]) })
			}
			if err != nil {
				return i, err
			}
		}
	}
	return len(records), nil
}
