package tables

import (
	"bytes"
	"iter"
	"slices"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/timestamps"
)

// The columns in the order in which they are loaded. Both start with a Place's.
var (
	RowColumns = []string{
		"_topic_id", "_partition", "_offset", "_event_id", "_timestamp", "_key", "_headers",
		"_schema_id", "_schema_guid", "_type", "_value", "_cloudevent", "_metadata", "_layout",
	}
	LetterColumns = []string{"_topic_id", "_partition", "_offset", "_event_id", "_timestamp", "_topic", "cause", "error", "raw", "line"}
)

// A Place is a record's identity and time, as they are stored.
type Place struct {
	TopicID   string
	Partition int32
	ByEventID bool // EventID is set, and Offset is not
	Offset    int64
	EventID   string
	Millis    int64 // or source.NoTimestamp
}

// A Row is the values of RowColumns. Nil bytes and empty strings are NULL.
type Row struct {
	Place
	Key, Headers, Value, CloudEvent, Metadata []byte
	SchemaID                                  int64 // or decode.NoID
	SchemaGUID, Type                          string
	Layout                                    *Layout // nil where the fields are unknown
}

// A Letter is the values of LetterColumns.
type Letter struct {
	Place
	Topic, Cause, Error string
	Raw                 []byte // nil for a tombstone
	Line                []byte // without its line feed
}

// A Load is a batch on its way into a table.
type Load struct {
	Table string
	Batch *sink.Batch

	topicID string
	layouts map[*decode.Type]*Layout
	order   []*Layout // as the batch first shows them
}

// NewLoad works out the layouts of a batch.
func NewLoad(table string, batch *sink.Batch, mode timestamps.Mode) *Load {
	load := &Load{Table: table, Batch: batch, topicID: Storable(batch.Topic.ID), layouts: map[*decode.Type]*Layout{}}
	var last *decode.Schema
	for i := range batch.Rows {
		schema := batch.Rows[i].Schema
		if schema != last && schema != nil && schema.Type != nil && load.layouts[schema.Type] == nil {
			layout := NewLayout(schema.Type, mode)
			load.layouts[schema.Type], load.order = layout, append(load.order, layout)
		}
		last = schema
	}
	return load
}

// LayoutIDs returns the IDs of the rows' layouts, each once.
func (l *Load) LayoutIDs() []int64 {
	ids := make([]int64, len(l.order))
	for i, layout := range l.order {
		ids[i] = layout.ID
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// RowBytes estimates the size of the rows in a binary format.
func (l *Load) RowBytes() (size int) {
	for i := range l.Batch.Rows {
		size += int(l.Batch.Rows[i].Line.End - l.Batch.Rows[i].Line.Start)
	}
	return size
}

// LetterBytes estimates the size of the letters, which hold their value twice.
func (l *Load) LetterBytes() (size int) {
	for _, letter := range l.Batch.Letters {
		size += int(letter.Line.End-letter.Line.Start) + len(letter.Record.Value) + len(letter.Error)
	}
	return size
}

// Rows yields the rows with their indexes in the batch, without those whose
// event id has come before. A Row is valid until the next.
func (l *Load) Rows() iter.Seq2[int, *Row] {
	return func(yield func(int, *Row) bool) {
		var row Row
		var schema *decode.Schema
		row.SchemaID = decode.NoID
		text, seen := l.Batch.Text, map[string]bool{}
		for i := range l.Batch.Rows {
			r := &l.Batch.Rows[i]
			if !l.place(&row.Place, r.Record, seen) {
				continue
			}
			if r.Schema != schema {
				schema = r.Schema
				l.label(&row, schema)
			}
			row.Key, row.Headers, row.CloudEvent = orNull(r.Key.In(text)), orNull(r.Headers.In(text)), orNull(r.CloudEvent.In(text))
			if row.Value = nil; schema != nil {
				row.Value = r.Value.In(text)
			}
			if row.ByEventID {
				row.Metadata = orNull(r.Record.Event.Metadata)
			}
			if !yield(i, &row) {
				return
			}
		}
	}
}

// Letters is Rows for the dead letters.
func (l *Load) Letters() iter.Seq[*Letter] {
	return func(yield func(*Letter) bool) {
		letter, seen := Letter{Topic: Storable(l.Batch.Topic.Name)}, map[string]bool{}
		for _, b := range l.Batch.Letters {
			if !l.place(&letter.Place, b.Record, seen) {
				continue
			}
			letter.Cause, letter.Error, letter.Raw = string(b.Cause), b.Error, b.Record.Value
			letter.Line = bytes.TrimSuffix(b.Line.In(l.Batch.LetterText), []byte("\n"))
			if !yield(&letter) {
				return
			}
		}
	}
}

// place fills p, and reports false for an event id that is in seen.
func (l *Load) place(p *Place, record *source.Record, seen map[string]bool) bool {
	*p = Place{TopicID: l.topicID, Partition: record.Partition, Offset: record.Offset, Millis: record.Timestamp}
	if seconds, _ := timestamps.Split(p.Millis, 1e3); !timestamps.InRange(seconds) {
		p.Millis = source.NoTimestamp
	}
	if !l.Batch.Topic.ByEventID {
		return true
	}
	p.ByEventID, p.EventID = true, Storable(record.Event.ID)
	first := !seen[p.EventID]
	seen[p.EventID] = true
	return first
}

func (l *Load) label(row *Row, schema *decode.Schema) {
	row.SchemaID, row.SchemaGUID, row.Type, row.Layout = decode.NoID, "", "", nil
	if schema != nil {
		row.SchemaID, row.SchemaGUID, row.Layout = schema.ID, schema.GUID, l.layouts[schema.Type]
	}
	if row.Layout != nil {
		row.Type = row.Layout.Type
	}
}

func orNull(json []byte) []byte {
	if len(json) == 0 || string(json) == "null" {
		return nil
	}
	return json
}
