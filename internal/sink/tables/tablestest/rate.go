package tablestest

import (
	"cmp"
	"testing"
	"time"

	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/sinktest"
	"github.com/protobridge/protobridge/internal/source"
)

// Rate is MeasureRates for one partition.
func Rate(b *testing.B, writers ...func(*sink.Batch)) []float64 {
	return MeasureRates(b, 1, writers...)
}

// MeasureRates gives each writer batches of new rows with their progress, and
// returns their rows a second. Each partition starts with all the anchors that a state can hold.
func MeasureRates(b *testing.B, partitionCount int32, writers ...func(*sink.Batch)) []float64 {
	const rows = 20000
	step := int64(rows / partitionCount)
	initial := new(progress.State)
	for offset := range int64(100) {
		initial = initial.WithAnchor(progress.Anchor{Offset: 1e6 + offset, Fingerprint: 1<<32 - 1})
	}
	states := make([]*progress.State, partitionCount)
	spent, batches := make([]time.Duration, len(writers)), int64(0)
	for ; b.Loop(); batches++ {
		var records []source.Record
		var updates []progress.Update
		first := 2e6 + batches*step
		for partition := range partitionCount {
			records = append(records, sinktest.Records(partition, first, first+step)...)
			update := progress.Update{TopicID: Topic.ID, Partition: partition, Old: states[partition]}
			update.New = cmp.Or(update.Old, initial).WithRange(progress.Range{first, first + step}).WithAnchor(records[len(records)-1].Anchor())
			states[partition], updates = update.New, append(updates, update)
		}
		batch := sinktest.Build(b, Topic, records)
		batch.Updates = updates
		for i, write := range writers { // in turns, so that all meet the same noise
			start := time.Now()
			write(batch)
			spent[i] += time.Since(start)
		}
	}
	b.ReportMetric(0, "ns/op") // it would include making the rows
	rates := make([]float64, len(writers))
	for i := range rates {
		rates[i] = float64(batches*rows) / spent[i].Seconds()
	}
	return rates
}
