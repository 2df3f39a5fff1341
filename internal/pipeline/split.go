package pipeline

import (
	"cmp"
	"slices"

	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

func countRecords(batch *sink.Batch) int { return len(batch.Rows) + len(batch.Letters) }

// splitBatch returns n of the batch's records, and the rest. Neither may be empty.
// Each part has the progress of its own records, so that a sink which is
// restored between the two writes rejects the next one.
func splitBatch(batch *sink.Batch, n int) (first, rest *sink.Batch) {
	first = &sink.Batch{Topic: batch.Topic, Text: batch.Text, LetterText: batch.LetterText}
	rest = new(*first)
	if len(batch.Updates) == 0 {
		rowCount := min(n, len(batch.Rows))
		first.Rows, rest.Rows = batch.Rows[:rowCount], batch.Rows[rowCount:]
		first.Letters, rest.Letters = batch.Letters[:n-rowCount], batch.Letters[n-rowCount:]
		return first, rest
	}
	records := make([]*source.Record, 0, countRecords(batch))
	for i := range batch.Rows {
		records = append(records, batch.Rows[i].Record)
	}
	for i := range batch.Letters {
		records = append(records, batch.Letters[i].Record)
	}
	slices.SortFunc(records, compareRecords)
	last := records[n-1]
	partOf := func(record *source.Record) *sink.Batch {
		if compareRecords(record, last) <= 0 {
			return first
		}
		return rest
	}
	for _, row := range batch.Rows {
		part := partOf(row.Record)
		part.Rows = append(part.Rows, row)
	}
	for _, letter := range batch.Letters {
		part := partOf(letter.Record)
		part.Letters = append(part.Letters, letter)
	}
	for _, update := range batch.Updates {
		switch {
		case update.Partition > last.Partition:
			rest.Updates = append(rest.Updates, update)
		case update.Partition < records[n].Partition:
			first.Updates = append(first.Updates, update)
		default:
			before, after := update, update
			before.New = computeStateAfter(update, last)
			after.Old = before.New
			first.Updates, rest.Updates = append(first.Updates, before), append(rest.Updates, after)
		}
	}
	return first, rest
}

func compareRecords(a, b *source.Record) int {
	return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset))
}

// computeStateAfter returns the progress once the update's records up to last are stored.
func computeStateAfter(update progress.Update, last *source.Record) *progress.State {
	state, old := update.New.Value(), update.Old.Value()
	covered := state.Covered.Below(last.Offset + 1)
	if old.Generation == state.Generation {
		covered = covered.Union(old.Covered)
	}
	state.Covered = covered
	state.Anchors = slices.DeleteFunc(slices.Clone(state.Anchors), func(a progress.Anchor) bool { return a.Offset > last.Offset && !covered.Has(a.Offset) })
	return state.WithAnchor(last.Anchor())
}
