package sinktest

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/row"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

// spoiled starts the value of a bad record. It is neither text nor JSON.
const spoiled = "\xff\x00"

// Reading is the schema of the values that Records and Events make.
var Reading = &decode.Schema{ID: 1, Decoder: verbatim{}, Type: &decode.Type{Name: "acme.Reading", Fields: []decode.Field{
	{Key: "n", Number: 1, Kind: decode.Int32},
	{Key: "celsius", Number: 2, Kind: decode.Float64},
	{Key: "note", Number: 3, Kind: decode.Text},
}}}

// Records returns a record for each offset from first up to, and without,
// next. A value is JSON text, which a Builder passes on unchanged.
func Records(partition int32, first, next int64) []source.Record {
	records := make([]source.Record, 0, next-first)
	for n := first; n < next; n++ {
		records = append(records, source.Record{
			Partition: partition, Offset: n, Timestamp: 1700000000123 + n%1e9,
			Key:     fmt.Appendf(nil, "key-%d-%d", partition, n),
			Value:   fmt.Appendf(nil, `{"n":%d,"celsius":%d.5,"note":"it's \"%x\" \\ é\n"}`, n%1e9, n%40, uint32(n)*2654435761),
			Headers: []source.Header{{Name: []byte("origin"), Value: []byte("test")}},
		})
	}
	return records
}

// Events is Records for a topic with ByEventID.
func Events(partition int32, first, next int64) []source.Record {
	records := Records(partition, first, next)
	for i := range records {
		r := &records[i]
		id := fmt.Sprintf("00000000-0000-4000-8000-%04x%08x", partition, r.Offset)
		r.Offset, r.Event = 0, &source.Event{ID: id, SchemaVersion: "1.0.0", Metadata: fmt.Appendf(nil, `{"eid":%q}`, id)}
	}
	return records
}

// Spoil returns a copy of the records in which those at the indexes, or all if
// none is given, become dead letters.
func Spoil(records []source.Record, indexes ...int) []source.Record {
	records = slices.Clone(records)
	for i := range records {
		if len(indexes) == 0 || slices.Contains(indexes, i) {
			records[i].Value = append([]byte(spoiled), records[i].Value...)
		}
	}
	return records
}

// Mend undoes Spoil for one record, as registering a missing schema would.
func Mend(record source.Record) source.Record {
	record.Value = bytes.TrimPrefix(record.Value, []byte(spoiled))
	return record
}

func isSpoiled(record *source.Record) bool { return bytes.HasPrefix(record.Value, []byte(spoiled)) }

// A Builder makes batches as the pipeline does. The zero Builder is ready to use.
type Builder struct {
	Format row.Format
	// ID and Type, if Type is set, label the rows in place of Reading's.
	ID   int64
	Type *decode.Type
}

// Build is Builder.Build with the default format and the schema Reading.
func Build(tb testing.TB, topic source.Topic, records []source.Record) *sink.Batch {
	tb.Helper()
	return Builder{}.Build(tb, topic, records)
}

// Build converts the records. The batch has no progress; see WithProgress.
func (b Builder) Build(tb testing.TB, topic source.Topic, records []source.Record) *sink.Batch {
	tb.Helper()
	schema := Reading
	if b.Type != nil {
		schema = &decode.Schema{ID: b.ID, Type: b.Type, Decoder: verbatim{}}
	}
	batch := &sink.Batch{Topic: topic}
	writer := b.Format.NewWriter(topic, lookup{schema})
	for i := range records {
		if err := writer.Append(context.Background(), batch, &records[i]); err != nil {
			tb.Errorf("building a batch: %v", err)
		}
	}
	return batch
}

type lookup struct{ schema *decode.Schema }

func (l lookup) Value(_ context.Context, record *source.Record) (decode.Payload, error) {
	switch {
	case record.Value == nil:
		return decode.Payload{}, nil
	case isSpoiled(record):
		return decode.Payload{}, fault.Record(fault.Frame, "unknown magic byte 0xff")
	}
	return decode.Payload{Schema: l.schema, Body: record.Value}, nil
}

func (lookup) Key(context.Context, *source.Record) (decode.Payload, error) {
	return decode.Payload{}, nil
}

type verbatim struct{}

func (verbatim) AppendJSON(_ context.Context, dst, body []byte) ([]byte, error) {
	return append(dst, body...), nil
}
