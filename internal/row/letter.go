package row

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"unicode"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/jsonout"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

// letterVersion is the format of the "redrive" member of a dead letter.
const letterVersion = 1

// maxErrorText keeps a path through 1,000 levels, or a compiler's report, readable.
const maxErrorText = 2000

// AppendLetter adds the record to the batch as a dead letter. reason is a
// fault.Record, and schema may be nil.
func (w *Writer) AppendLetter(ctx context.Context, batch *sink.Batch, record *source.Record, schema *decode.Schema, reason error) {
	cause, _ := fault.CauseOf(reason)
	letter := sink.Letter{Record: record, Cause: cause, Error: printable(w.where(record) + ": " + reason.Error())}

	// The key stays plain, so that a letter needs no registry and cannot fail.
	lookup := w.lookup
	w.lookup = plainKeys{}
	text, _ := w.appendEnvelope(ctx, batch.LetterText, &sink.Row{Record: record, Schema: schema}, nil)
	w.lookup = lookup

	text = jsonout.Quote(append(text, `,"cause":`...), string(cause))
	text = jsonout.Quote(append(text, `,"error":`...), letter.Error)
	text = appendRaw(append(text, `,"raw":`...), record.Value)
	text = append(appendRedrive(append(text, `,"redrive":`...), record), '}', '\n')
	letter.Line = span(len(batch.LetterText), text)
	batch.LetterText, batch.Letters = text, append(batch.Letters, letter)
}

type plainKeys struct{ decode.Lookup }

func (plainKeys) Key(context.Context, *source.Record) (decode.Payload, error) {
	return decode.Payload{}, nil
}

// appendRedrive writes what the envelope has converted or left out.
func appendRedrive(text []byte, record *source.Record) []byte {
	text = jsonout.Int(append(text, `{"version":`...), letterVersion)
	if record.Timestamp != source.NoTimestamp {
		text = jsonout.Int(append(text, `,"timestamp_ms":`...), record.Timestamp)
	}
	if record.Event != nil {
		text = jsonout.Quote(append(text, `,"schema_version":`...), record.Event.SchemaVersion)
	}
	text = appendRaw(append(text, `,"key":`...), record.Key)
	text = append(text, `,"headers":[`...)
	for i, h := range record.Headers {
		if i > 0 {
			text = append(text, ',')
		}
		text = appendRaw(append(text, '['), h.Name)
		text = append(appendRaw(append(text, ','), h.Value), ']')
	}
	return append(text, ']', '}')
}

func appendRaw(text, data []byte) []byte {
	if data == nil {
		return append(text, "null"...)
	}
	return jsonout.Base64(text, data)
}

// printable makes an error fit for a text column, a header and a log line.
func printable(text string) string {
	if len(text) > maxErrorText {
		text = text[:maxErrorText/2] + " … " + text[len(text)-maxErrorText/2:]
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

// ParseLetter rebuilds the record that a dead letter's line holds.
func ParseLetter(line []byte) (source.Topic, source.Record, error) {
	var letter struct {
		Topic     string          `json:"topic"`
		TopicID   string          `json:"topic_id"`
		Partition int32           `json:"partition"`
		Offset    int64           `json:"offset"`
		EventID   *string         `json:"event_id"`
		Metadata  json.RawMessage `json:"metadata"`
		Raw       []byte          `json:"raw"`
		Redrive   struct {
			Version       int         `json:"version"`
			Timestamp     int64       `json:"timestamp_ms"`
			SchemaVersion string      `json:"schema_version"`
			Key           []byte      `json:"key"`
			Headers       [][2][]byte `json:"headers"`
		} `json:"redrive"`
	}
	redrive := &letter.Redrive
	redrive.Timestamp = source.NoTimestamp
	if err := json.Unmarshal(line, &letter); err != nil {
		return source.Topic{}, source.Record{}, fmt.Errorf("dead letter: %w", err)
	}
	if redrive.Version != letterVersion {
		return source.Topic{}, source.Record{}, fmt.Errorf("dead letter: format version %d, but this release reads %d", redrive.Version, letterVersion)
	}
	record := source.Record{Partition: letter.Partition, Offset: letter.Offset, Timestamp: redrive.Timestamp, Key: redrive.Key, Value: letter.Raw}
	for _, h := range redrive.Headers {
		record.Headers = append(record.Headers, source.Header{Name: h[0], Value: h[1]})
	}
	if letter.EventID != nil {
		record.Event = &source.Event{ID: *letter.EventID, SchemaVersion: redrive.SchemaVersion, Metadata: letter.Metadata}
	}
	return source.Topic{Name: letter.Topic, ID: letter.TopicID, ByEventID: record.Event != nil}, record, nil
}
