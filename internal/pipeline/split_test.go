package pipeline

import (
	"slices"
	"testing"

	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

func TestEachPartHasTheProgressOfItsRecords(t *testing.T) {
	covering := func(generation int, ranges ...progress.Range) *progress.State {
		return &progress.State{Generation: generation, Covered: ranges}
	}
	batch := &sink.Batch{Updates: []progress.Update{
		{Partition: 0, New: covering(0, progress.Range{0, 9})}, // no records
		{Partition: 1, New: covering(0, progress.Range{0, 9}).WithAnchor(progress.Anchor{Offset: 8})},
		{Partition: 2, Old: covering(0, progress.Range{7, 20}), New: covering(0, progress.Range{0, 20})},
		{Partition: 3, Old: covering(0, progress.Range{0, 20}), New: covering(1, progress.Range{0, 9})},
		{Partition: 4, New: covering(0)},
	}}
	for offset := range int64(6) {
		for partition := int32(3); partition > 0; partition-- {
			if record := (&source.Record{Partition: partition, Offset: offset + 1}); offset%3 == 0 {
				batch.Letters = append(batch.Letters, sink.Letter{Record: record})
			} else {
				batch.Rows = append(batch.Rows, sink.Row{Record: record})
			}
		}
	}
	for n := 1; n < countRecords(batch); n++ {
		stored := map[int32]*progress.State{}
		for _, u := range batch.Updates {
			stored[u.Partition] = u.Old
		}
		isCovered := func(r *source.Record) bool {
			state := stored[r.Partition].Value()
			return state.Generation == batch.Updates[r.Partition].New.Generation && state.Covered.Has(r.Offset)
		}
		hasRecord := func(part *sink.Batch, covered bool) bool {
			return slices.ContainsFunc(part.Rows, func(r sink.Row) bool { return isCovered(r.Record) == covered }) ||
				slices.ContainsFunc(part.Letters, func(l sink.Letter) bool { return isCovered(l.Record) == covered })
		}
		first, rest := splitBatch(batch, n)
		if countRecords(first) != n || countRecords(rest) != countRecords(batch)-n {
			t.Fatalf("n=%d: parts of %d and %d records", n, countRecords(first), countRecords(rest))
		}
		for _, part := range []*sink.Batch{first, rest} {
			coveredBefore := hasRecord(part, true)
			for _, u := range part.Updates {
				hasUnstoredAnchor := slices.ContainsFunc(u.New.Anchors, func(a progress.Anchor) bool { return !u.New.Covered.Has(a.Offset) })
				if !u.Old.Equal(stored[u.Partition]) || !u.New.Valid() || hasUnstoredAnchor || u.Partition == 2 && !u.New.Covered.Has(19) {
					t.Errorf("n=%d: partition %d has %s, and an update from %s to %s", n, u.Partition, stored[u.Partition].JSON(), u.Old.JSON(), u.New.JSON())
				}
				stored[u.Partition] = u.New
			}
			if coveredBefore || hasRecord(part, false) {
				t.Errorf("n=%d: a record is covered before its part is written, or not after it", n)
			}
		}
		for _, u := range batch.Updates {
			if !stored[u.Partition].Equal(u.New) {
				t.Errorf("n=%d: partition %d ends with %s, want %s", n, u.Partition, stored[u.Partition].JSON(), u.New.JSON())
			}
		}
	}
}
