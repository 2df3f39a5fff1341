package row_test

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/row"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/timestamps"
)

// digits is a format whose bodies are JSON numbers. Other bodies fail in the way that they name.
type digits struct{}

var schema = &decode.Schema{ID: 7, Type: &decode.Type{Name: "acme.N"}, Decoder: digits{}}

func (digits) Value(_ context.Context, r *source.Record) (decode.Payload, error) {
	if r.Value == nil {
		return decode.Payload{}, nil
	}
	return decode.Payload{Schema: schema, Body: r.Value}, nil
}

func (digits) Key(_ context.Context, r *source.Record) (decode.Payload, error) {
	return decode.Payload{Schema: schema, Body: r.Key}, nil
}

func (digits) AppendJSON(_ context.Context, dst, body []byte) ([]byte, error) {
	switch {
	case string(body) == "panic":
		panic("secret payload")
	case string(body) == "index":
		return append(dst, body[len(body)]), nil
	case string(body) == "outage":
		return dst, fault.Outage("down")
	case string(body) == "huge":
		return append(dst, make([]byte, decode.MaxRow)...), nil
	case len(body) == 0 || len(bytes.Trim(body, "123456789")) > 0:
		return dst, fault.Record(fault.Malformed, "not a number")
	}
	return append(dst, body...), nil
}

var topic = source.Topic{Name: "t", ID: "id"}

func header(name, value string) source.Header {
	return source.Header{Name: []byte(name), Value: []byte(value)}
}

func TestRows(t *testing.T) {
	const head = `{"topic":"t","topic_id":"id","partition":0,"offset":0,`
	const label = `"schema_id":7,"type":"acme.N",`
	for name, c := range map[string]struct {
		format row.Format
		record source.Record
		want   string
	}{
		"decoded key": {
			record: source.Record{Timestamp: 1700000000123, Key: []byte("4"), Value: []byte("5")},
			want:   head + `"timestamp":"2023-11-14T22:13:20.123Z","key":4,"headers":{},` + label + `"value":5}` + "\n",
		},
		"key that does not decode, no timestamp": {
			record: source.Record{Timestamp: source.NoTimestamp, Key: []byte{0, 1}, Value: []byte("5")},
			want:   head + `"timestamp":null,"key":{"base64":"AAE="},"headers":{},` + label + `"value":5}` + "\n",
		},
		"tombstone with headers": {
			format: row.Format{Timestamps: timestamps.Unix},
			record: source.Record{Timestamp: 1999, Headers: []source.Header{
				header("b", "1"), header("__value_schema_id", "x"), {Name: []byte("a")}, header("b", ""), header("\xff", "p"), header("\xfe", "q"),
			}},
			want: head + `"timestamp":1,"key":null,"headers":{"a":null,"b":["1",""],"` + "\ufffd" + `":["p","q"]},"schema_id":null,"type":null,"value":null}` + "\n",
		},
		"event": {
			format: row.Format{Timestamps: timestamps.UnixMillis},
			record: source.Record{Partition: 3, Timestamp: -5, Value: []byte("5"), Event: &source.Event{ID: "e", Metadata: []byte(`{"m":1}`)}},
			want: `{"topic":"t","topic_id":"id","partition":3,"offset":null,"event_id":"e","timestamp":-5,"key":null,"headers":{},` +
				`"metadata":{"m":1},` + label + `"value":5}` + "\n",
		},
		"bare":           {format: row.Format{Bare: true}, record: source.Record{Key: []byte("outage"), Value: []byte("5")}, want: "5\n"},
		"bare tombstone": {format: row.Format{Bare: true}},
	} {
		t.Run(name, func(t *testing.T) {
			var batch sink.Batch
			if err := c.format.NewWriter(topic, digits{}).Append(t.Context(), &batch, &c.record); err != nil || len(batch.Rows) != 1 {
				t.Fatalf("%v, with letters %s", err, batch.LetterText)
			}
			if got := string(batch.Rows[0].Line.In(batch.Text)); got != c.want || got != string(batch.Text) {
				t.Errorf("got  %s\nwant %s", batch.Text, c.want)
			}
		})
	}
}

func TestBadRecordsBecomeLetters(t *testing.T) {
	for want, record := range map[string]source.Record{
		"t/0@0: schema 7: not a number":     {Value: []byte("x")},
		"internal error":                    {Value: []byte("panic")},
		"row is larger than the limit":      {Value: []byte("huge")},
		"record is larger than the limit":   {Value: []byte("1"), Key: make([]byte, decode.MaxRecord)},
		"record timestamp 1700000000123000": {Value: []byte("1"), Timestamp: 1700000000123000},
	} {
		var batch sink.Batch
		if err := (row.Format{}).NewWriter(topic, digits{}).Append(t.Context(), &batch, &record); err != nil {
			t.Fatal(err)
		}
		if len(batch.Rows)+len(batch.Text) > 0 || len(batch.Letters) != 1 || !strings.Contains(batch.Letters[0].Error, want) {
			t.Errorf("want one letter with %q, got %d rows and %.300s", want, len(batch.Rows), batch.LetterText)
		}
	}
}

func TestPanicHasItsOwnCauseAndOneStack(t *testing.T) {
	var log bytes.Buffer
	format := row.Format{Monitor: monitor.New(slog.New(slog.NewTextHandler(&log, nil)))}
	var batch sink.Batch
	for _, value := range []string{"panic", "index", "panic", "index", "1"} {
		if err := format.NewWriter(topic, digits{}).Append(t.Context(), &batch, &source.Record{Value: []byte(value)}); err != nil {
			t.Fatal(err)
		}
	}
	if len(batch.Rows) != 1 || len(batch.Letters) != 4 {
		t.Fatalf("got %d rows and %d dead letters, want 1 and 4", len(batch.Rows), len(batch.Letters))
	}
	for _, deadLetter := range batch.Letters {
		if deadLetter.Cause != fault.Internal || !strings.Contains(deadLetter.Error, "digits.AppendJSON") || strings.Contains(deadLetter.Error, "secret") {
			t.Errorf("got %s: %s", deadLetter.Cause, deadLetter.Error)
		}
	}
	logged := log.String()
	if strings.Count(logged, "level=ERROR") != 2 || !strings.Contains(logged, "row_test.go:") ||
		!strings.Contains(logged, "index out of range") || strings.Contains(logged, "secret") {
		t.Errorf("want a stack for each of two lines, and no payload; got %s", logged)
	}
}

func TestAnOutageLeavesTheBatchUnchanged(t *testing.T) {
	for _, record := range []source.Record{{Value: []byte("outage")}, {Key: []byte("outage"), Value: []byte("1")}} {
		var batch sink.Batch
		err := (row.Format{}).NewWriter(topic, digits{}).Append(t.Context(), &batch, &record)
		if !fault.IsOutage(err) || !reflect.DeepEqual(batch, sink.Batch{}) {
			t.Errorf("got %v and %+v", err, batch)
		}
	}
}

func TestAppendAllocatesNothing(t *testing.T) {
	record := source.Record{Key: []byte("1"), Value: []byte("2"), Headers: []source.Header{header("b", "1"), header("a", "2")}}
	var batch sink.Batch
	writer := row.Format{}.NewWriter(topic, digits{})
	if n := testing.AllocsPerRun(100, func() {
		batch.Reset(topic)
		record.Timestamp++
		if err := writer.Append(t.Context(), &batch, &record); err != nil {
			t.Fatal(err)
		}
	}); n != 0 {
		t.Errorf("%v allocations per record", n)
	}
}

// Users hold letters in this form, so every later release must read it.
func TestALetterOfFormat1Opens(t *testing.T) {
	const line = `{"topic":"t","topic_id":"id","partition":2,"offset":9,"timestamp":"1970-01-01T00:00:00.005Z","key":"k",` +
		`"headers":{"h":null},"schema_id":7,"type":"acme.N","cause":"malformed","error":"t/2@9: schema 7: not a number","raw":"eA==",` +
		`"redrive":{"version":1,"timestamp_ms":5,"key":"aw==","headers":[["aA==",null]]}}` + "\n"
	want := source.Record{Partition: 2, Offset: 9, Timestamp: 5, Key: []byte("k"), Value: []byte("x"), Headers: []source.Header{{Name: []byte("h")}}}
	gotTopic, got, err := row.ParseLetter([]byte(line))
	if err != nil || gotTopic != topic || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %+v, %v", gotTopic, got, err)
	}
	if _, _, err := row.ParseLetter([]byte(strings.Replace(line, `"version":1`, `"version":2`, 1))); err == nil {
		t.Error("a later format was read as this one")
	}
}

func FuzzLetterRebuildsItsRecord(f *testing.F) {
	f.Add([]byte("k"), []byte("v"), []byte("name"), []byte{}, int64(5), "reason", false)
	f.Add([]byte{}, []byte{0xff}, []byte{0xff, 0}, []byte("\n"), int64(source.NoTimestamp), "a\x00\xff\n", true)
	f.Fuzz(func(t *testing.T, key, value, name, headerValue []byte, millis int64, reason string, event bool) {
		from := topic
		want := source.Record{Partition: 1, Timestamp: millis, Key: key, Value: value, Headers: []source.Header{{Name: name, Value: headerValue}}}
		if from.ByEventID = event; event {
			want.Event = &source.Event{ID: "e", SchemaVersion: "1.0.0", Metadata: []byte(`{"a":1}`)}
		}
		var batch sink.Batch
		row.Format{}.NewWriter(from, nil).AppendLetter(t.Context(), &batch, &want, nil, fault.Record(fault.Frame, "%s", reason))
		line := batch.Letters[0].Line.In(batch.LetterText)
		if !json.Valid(line) || !utf8.Valid(line) || bytes.Count(line, []byte("\n")) != 1 || strings.Contains(batch.Letters[0].Error, "\x00") {
			t.Fatalf("not one line of JSON: %q", line)
		}
		if gotTopic, got, err := row.ParseLetter(line); err != nil || gotTopic != from || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s gives %+v, %v", line, got, err)
		}
	})
}

func BenchmarkEnvelope(b *testing.B) {
	record := source.Record{Key: []byte("device-7"), Value: []byte("2")}
	var batch sink.Batch
	writer := row.Format{}.NewWriter(topic, plainKeys{})
	for ctx := b.Context(); b.Loop(); {
		batch.Reset(topic)
		record.Offset++
		record.Timestamp = record.Offset / 4
		if err := writer.Append(ctx, &batch, &record); err != nil {
			b.Fatal(err)
		}
	}
}

type plainKeys struct{ digits }

func (plainKeys) Key(context.Context, *source.Record) (decode.Payload, error) {
	return decode.Payload{}, nil
}
