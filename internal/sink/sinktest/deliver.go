package sinktest

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

// Deliver makes batches of one topic durable, as the source and the pipeline
// do: it reads the progress, writes, flushes the partition of a sink.Spooler,
// and starts again on source.ErrReplay.
func Deliver(ctx context.Context, to sink.Sink, partition int32, batches ...*sink.Batch) error {
	for {
		fresh, err := WithProgress(ctx, to, batches...)
		if err == nil {
			err = WriteDurably(ctx, to, partition, fresh...)
		}
		if !errors.Is(err, source.ErrReplay) {
			return err
		}
	}
}

// WriteDurably writes the batches as they are, and flushes the partition of a sink.Spooler.
func WriteDurably(ctx context.Context, to sink.Sink, partition int32, batches ...*sink.Batch) (err error) {
	for i := 0; i < len(batches) && err == nil; i++ {
		err = to.Write(ctx, batches[i])
	}
	if spooler, spools := to.(sink.Spooler); spools && len(batches) > 0 {
		if err == nil {
			err = spooler.Flush(ctx, batches[0].Topic, partition)
		}
		if err != nil {
			spooler.Discard(batches[0].Topic, partition)
		}
	}
	return err
}

// WithProgress returns consecutive batches of one topic as the pipeline would
// write them now: with their updates, and without the records that the sink
// covers. A batch accounts for each partition's offsets from its first record to its last.
func WithProgress(ctx context.Context, to sink.Sink, batches ...*sink.Batch) ([]*sink.Batch, error) {
	store, ok := to.(sink.ProgressStore)
	if !ok || batches[0].Topic.ByEventID {
		return batches, nil
	}
	states := map[int32]*progress.State{}
	var fresh []*sink.Batch
	for _, batch := range batches {
		ranges := sink.FindOffsetRanges(batch.Rows, batch.Letters)
		var updates []progress.Update
		for _, partition := range slices.Sorted(maps.Keys(ranges)) {
			old, known := states[partition]
			if !known {
				stored, err := store.ReadProgress(ctx, batch.Topic, []int32{partition})
				if err != nil {
					return nil, err
				}
				old = stored.Partitions[partition]
			}
			if states[partition] = old.WithRange(ranges[partition]); states[partition] != old {
				updates = append(updates, progress.Update{TopicID: batch.Topic.ID, Partition: partition, Old: old, New: states[partition]})
			}
		}
		if len(updates) > 0 {
			fresh = append(fresh, withUpdates(batch, updates))
		}
	}
	return fresh, nil
}

// withUpdates copies the rows and dead letters that the updates add.
func withUpdates(batch *sink.Batch, updates []progress.Update) *sink.Batch {
	isNew := func(record *source.Record) bool {
		return slices.ContainsFunc(updates, func(u progress.Update) bool {
			return u.Partition == record.Partition && !u.Old.Value().Covered.Has(record.Offset)
		})
	}
	fresh := &sink.Batch{Topic: batch.Topic, Updates: updates}
	for _, r := range batch.Rows {
		if isNew(r.Record) {
			line := r.Line.In(batch.Text)
			moveSpans(r.Line.Start-uint32(len(fresh.Text)), &r.Line, &r.Key, &r.Headers, &r.Value, &r.CloudEvent)
			fresh.Rows, fresh.Text = append(fresh.Rows, r), append(fresh.Text, line...)
		}
	}
	for _, letter := range batch.Letters {
		if isNew(letter.Record) {
			line := letter.Line.In(batch.LetterText)
			moveSpans(letter.Line.Start-uint32(len(fresh.LetterText)), &letter.Line)
			fresh.Letters, fresh.LetterText = append(fresh.Letters, letter), append(fresh.LetterText, line...)
		}
	}
	return fresh
}

func moveSpans(back uint32, spans ...*sink.Span) {
	for _, span := range spans {
		if span.End > span.Start {
			span.Start, span.End = span.Start-back, span.End-back
		}
	}
}
