// Package row is the format of rows and dead letters.
package row

import (
	"context"
	"fmt"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/jsonout"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/timestamps"
)

// Format holds the settings that shape the envelope.
type Format struct {
	Timestamps timestamps.Mode
	// Bare writes the value without the envelope.
	Bare bool
	// Monitor, if set, logs the stack of a decoder that panics.
	Monitor *monitor.Monitor
}

// A Writer appends the records of one topic to batches. It serves one goroutine.
type Writer struct {
	format Format
	topic  source.Topic
	lookup decode.Lookup

	// Neighbouring records mostly share these parts, so each is kept as text.
	head      []byte // up to the offset, for partition
	partition int32
	time      []byte // from the timestamp to the key, for millis
	millis    int64
	label     []byte // the schema's id and type, for schema
	schema    *decode.Schema

	headers headerWriter
}

// NewWriter returns a Writer that finds schemas through lookup.
func (f Format) NewWriter(topic source.Topic, lookup decode.Lookup) *Writer {
	return &Writer{format: f, topic: topic, lookup: lookup}
}

// Append adds the record to the batch as a row or, if it is bad, as a dead
// letter. On any other error the batch is unchanged. The batch points to record.
func (w *Writer) Append(ctx context.Context, batch *sink.Batch, record *source.Record) error {
	schema, err := w.appendRow(ctx, batch, record)
	if err == nil {
		return nil
	}
	if !fault.IsRecord(err) {
		return fmt.Errorf("%s: %w", w.where(record), err)
	}
	w.AppendLetter(ctx, batch, record, schema, err)
	return nil
}

func (w *Writer) appendRow(ctx context.Context, batch *sink.Batch, record *source.Record) (schema *decode.Schema, err error) {
	defer func() {
		// A fault in a decoder or a schema compiler would otherwise end the
		// process at this same record on every restart.
		if p := recover(); p != nil {
			err = w.format.Monitor.ReportPanic(p)
		}
	}()
	if record.Size() > decode.MaxRecord {
		return nil, decode.ErrRecordSize
	}
	value, err := w.lookup.Value(ctx, record)
	if schema = value.Schema; err != nil {
		return schema, err
	}
	text := batch.Text
	row := sink.Row{Record: record, Schema: schema}
	if schema != nil && schema.Label != nil {
		row.Schema = schema.Label
	}
	start := len(text)
	if !w.format.Bare {
		if text, err = w.appendEnvelope(ctx, text, &row, value.CloudEvent); err != nil {
			return schema, err
		}
		text = append(text, `,"value":`...)
	}
	valueStart := len(text)
	switch {
	case schema != nil:
		if text, err = schema.Decoder.AppendJSON(ctx, text, value.Body); err != nil {
			return schema, schema.Blame(err)
		}
	case !w.format.Bare:
		text = append(text, "null"...)
	}
	row.Value = span(valueStart, text)
	switch {
	case !w.format.Bare:
		text = append(text, '}', '\n')
	case schema != nil:
		text = append(text, '\n')
	}
	if len(text)-start > decode.MaxRow {
		return schema, decode.ErrRowSize
	}
	row.Line = span(start, text)
	batch.Text, batch.Rows = text, append(batch.Rows, row)
	return schema, nil
}

// appendEnvelope opens a row and writes all but its value. If the timestamp
// is out of range it still writes the whole envelope, for the dead letter.
func (w *Writer) appendEnvelope(ctx context.Context, text []byte, row *sink.Row, cloudEvent []byte) ([]byte, error) {
	record := row.Record
	text = w.appendIdentity(text, record)
	text, timeErr := w.appendTime(text, record.Timestamp)

	start := len(text)
	text, err := w.appendKey(ctx, text, record)
	if err != nil {
		return text, err
	}
	row.Key = span(start, text)

	text = append(text, `,"headers":`...)
	start = len(text)
	text = w.headers.append(text, record.Headers)
	row.Headers = span(start, text)

	if record.Event != nil && record.Event.Metadata != nil {
		text = append(append(text, `,"metadata":`...), record.Event.Metadata...)
	}
	if cloudEvent != nil {
		text = append(text, `,"cloudevent":`...)
		start = len(text)
		text = append(text, cloudEvent...)
		row.CloudEvent = span(start, text)
	}
	return w.appendLabel(text, row.Schema), timeErr
}

func (w *Writer) appendIdentity(text []byte, record *source.Record) []byte {
	if w.head == nil || record.Partition != w.partition {
		w.partition = record.Partition
		w.head = jsonout.Quote(append(w.head[:0], `{"topic":`...), w.topic.Name)
		w.head = jsonout.Quote(append(w.head, `,"topic_id":`...), w.topic.ID)
		w.head = jsonout.Int(append(w.head, `,"partition":`...), int64(record.Partition))
		w.head = append(w.head, `,"offset":`...)
	}
	text = append(text, w.head...)
	if record.Event != nil {
		return jsonout.Quote(append(text, `null,"event_id":`...), record.Event.ID)
	}
	return jsonout.Int(text, record.Offset)
}

func (w *Writer) appendTime(text []byte, millis int64) ([]byte, error) {
	const none = `,"timestamp":null,"key":`
	if millis == source.NoTimestamp {
		return append(text, none...), nil
	}
	if len(w.time) == 0 || millis != w.millis {
		seconds, nanos := timestamps.Split(millis, 1e3)
		written, err := w.format.Timestamps.Append(append(w.time[:0], `,"timestamp":`...), seconds, nanos)
		if err != nil {
			w.time = w.time[:0]
			return append(text, none...), fault.Record(fault.Malformed, "record timestamp %d: %w", millis, err)
		}
		w.time, w.millis = append(written, `,"key":`...), millis
	}
	return append(text, w.time...), nil
}

// appendKey keeps a key that does not decode as plain bytes: an integer key can look framed.
func (w *Writer) appendKey(ctx context.Context, text []byte, record *source.Record) ([]byte, error) {
	if record.Key != nil {
		key, err := w.lookup.Key(ctx, record)
		if err == nil && key.Schema != nil {
			if text, err = key.Schema.Decoder.AppendJSON(ctx, text, key.Body); err == nil {
				return text, nil
			}
		}
		if err != nil && !fault.IsRecord(err) {
			return text, fmt.Errorf("key: %w", err)
		}
	}
	return jsonout.Plain(text, record.Key), nil
}

func (w *Writer) appendLabel(text []byte, schema *decode.Schema) []byte {
	if w.label == nil || schema != w.schema {
		label := append(w.label[:0], `,"schema_id":`...)
		if schema == nil || schema.ID == decode.NoID {
			label = append(label, "null"...)
		} else {
			label = jsonout.Int(label, schema.ID)
		}
		if schema != nil && schema.GUID != "" {
			label = jsonout.Quote(append(label, `,"schema_guid":`...), schema.GUID)
		}
		if name := schema.TypeName(); name == "" {
			label = append(label, `,"type":null`...)
		} else {
			label = jsonout.Quote(append(label, `,"type":`...), name)
		}
		w.label, w.schema = label, schema
	}
	return append(text, w.label...)
}

func (w *Writer) where(record *source.Record) string {
	if record.Event != nil {
		return w.topic.Name + "/" + record.Event.ID
	}
	return fmt.Sprintf("%s/%d@%d", w.topic.Name, record.Partition, record.Offset)
}

// span runs from start to the end of text.
func span(start int, text []byte) sink.Span {
	return sink.Span{Start: uint32(start), End: uint32(len(text))}
}
