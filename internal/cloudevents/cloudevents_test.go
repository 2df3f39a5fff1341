package cloudevents

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/jsondoc"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/timestamps"
)

const noSchema = `"schema_id":null,"type":null`

func want(attributes, label, value string) string {
	return `"cloudevent":` + inJSON(attributes) + "," + label + `,"value":` + value
}

func TestEveryModeGivesTheSameRow(t *testing.T) {
	r := newRig(t, timestamps.Google, true)
	for _, c := range []struct{ contentType, data, member, label, value string }{
		{"application/json", `{"n": 2.50}`, `{"n": 2.50}`, noSchema, `{"n":2.50}`},
		{"Application/Vnd.Acme+JSON; charset=utf-8", `42`, `42`, noSchema, `42`},
		{"text/json", `"{}"`, `"{}"`, noSchema, `"{}"`},
		{"text/plain", `{"n": 1}`, `"{\"n\": 1}"`, noSchema, `"{\"n\": 1}"`},
		{"application/xml", `<a/>`, `"<a/>"`, noSchema, `"<a/>"`},
		{"application/json", `{"n":`, "", noSchema, `"{\"n\":"`},
		{"application/octet-stream", "", "", noSchema, `""`},
		{"application/octet-stream", "\x00\x01", "", noSchema, `{"base64":"AAE="}`},
		{"application/octet-stream", unknownFrame, "", noSchema, `{"base64":"AAAAAGM="}`},
		{"image/x-icon", customerJSON, "", noSchema, `{"base64":"AAAAAAE="}`},
		{"application/protobuf", "\x08\x01", "", noSchema, `{"base64":"CAE="}`},
		{"application/protobuf", signupProto + "\x0a\x04gold", "", `"schema_id":3,"type":"Signup"`, `{"plan":"gold"}`},
		{"application/octet-stream", signupAvro + "\x08gold", "", `"schema_id":4,"type":"Signup"`, `{"plan":"gold"}`},
		{"application/json", customerJSON + `{"n":1}`, "", `"schema_id":1,"type":"Customer"`, `{"n":1}`},
	} {
		members := `,"zone":"\u00e9","subject":null,"time":"2020-09-21t01:50:54.5+02:00","datacontenttype":"` + c.contentType + `",`
		message := inProtobuf(fmt.Sprintf(`attributes{key:"zone" value{ce_uri:"é"}} attributes{key:"datacontenttype" value{ce_string:%q}}
			attributes{key:"time" value{ce_timestamp{seconds:1600645854 nanos:500000000}}} binary_data:%q`, c.contentType, c.data))
		encoded := inJSON(members + `"data_base64":"` + base64.StdEncoding.EncodeToString([]byte(c.data)) + `"`)
		modes := map[string]source.Record{
			"binary":   inBinary(c.data, "ce_zone=old", "CE_Zone=é", "ce_time=2020-09-20 23:50:54.500z", "Content-Type="+c.contentType),
			"base64":   record(encoded, "content-type=Application/CloudEvents+JSON; charset=UTF-8", "ce_id=other"),
			"sniffed":  record("\n" + encoded),
			"protobuf": record(message, asProtobuf),
		}
		if c.member != "" {
			modes["data"] = record(inJSON(members+`"data":`+c.member), asJSON)
		}
		expected := want(`,"datacontenttype":"`+c.contentType+`","time":"2020-09-20T23:50:54.500Z","zone":"é"`, c.label, c.value)
		for mode, record := range modes {
			if got := r.result(record); got != expected {
				t.Errorf("%s, %q, %s:\n got %s\nwant %s", c.contentType, c.data, mode, got, expected)
			}
		}
	}
}

type example struct {
	record source.Record
	want   string
}

func events() map[string]example {
	tombstone := inBinary("")
	tombstone.Value = nil
	const anyData = `proto_data{type_url:"x/Signup" value:"\n\x04gold"}`
	const format = `"schema_id":6,"type":null`
	return map[string]example{
		"framed JSON": {
			record(envelopeJSON + inJSON(`,"time":"2020-09-20T23:50:54Z","data":{"n":12345678901234567890}`)),
			want(`,"time":1600645854`, `"schema_id":2,"type":"Customer"`, `{"n":12345678901234567890}`),
		},
		"framed by a header": {record(inJSON(`,"data":{}`), asJSON, decode.ValueSchemaHeader+"="+envelopeJSON), want("", `"schema_id":2,"type":"Customer"`, `{}`)},
		"framed Avro": {
			record(envelopeAvro + attributesAvro + "\xd0\x0f\x08gold"),
			want(`,"time":1`, `"schema_id":5,"type":"Signup"`, `{"plan":"gold"}`),
		},
		"JSON in Avro bytes":      {record(bytesAvro + attributesAvro + "\x02\x06[1]"), want("", `"schema_id":8,"type":"Event"`, `[1]`)},
		"a frame in Avro bytes":   {record(bytesAvro + attributesAvro + "\x02\x14" + signupAvro + "\x08gold"), want("", `"schema_id":4,"type":"Signup"`, `{"plan":"gold"}`)},
		"null for Avro bytes":     {record(bytesAvro + attributesAvro + "\x00"), want("", `"schema_id":8,"type":"Event"`, "null")},
		"data framed by a header": {inBinary("\x08gold", decode.ValueSchemaHeader+"="+signupAvro), want("", `"schema_id":4,"type":"Signup"`, `{"plan":"gold"}`)},
		"repeated members":        {record(inJSON(`,"x":1,"data":1,"x":2,"data":2`)), want(`,"x":2`, noSchema, "2")},
		"escaped name":            {record(strings.Replace(inJSON(""), "version", `versio\u006e`, 1)), want("", noSchema, "null")},
		"no data":                 {record(inJSON("")), want("", noSchema, "null")},
		"tombstone":               {tombstone, want("", noSchema, "null")},
		"text with no type":       {inBinary("hello"), want("", noSchema, `"hello"`)},
		"an event as data":        {inBinary(inJSON("")), want("", noSchema, inJSON(""))},
		"header that is not text": {inBinary("1", "ce_x=\xff", "ce_\xff=a", "ce_\xfe=b"), want(`,"x":{"base64":"/w=="},"�":"b"`, noSchema, "1")},
		"leap second":             {inBinary("1", "ce_time=2016-12-31T23:59:60Z"), want(`,"time":1483228799`, noSchema, "1")},
		"base64 with no padding":  {record(inJSON(`,"data":null,"data_base64":"\/w"`)), want("", noSchema, `{"base64":"/w=="}`)},
		"typed extensions":        {record(inJSON(`,"n":-7,"b":true,"raw":"/w==","at":"1970-01-01T00:00:00Z","data":[1]`)), typedExtensions},
		"typed in Protobuf": {record(inProtobuf(`attributes{key:"n" value{ce_integer:-7}} attributes{key:"b" value{ce_boolean:true}}
			attributes{key:"raw" value{ce_bytes:"\xff"}} attributes{key:"at" value{ce_timestamp{}}} attributes{key:"id" value{ce_string:"other"}}
			text_data:"[1]"`), asProtobuf), typedExtensions},
		"framed Protobuf format": {record(formatProto + inProtobuf(`text_data:"hi"`)), want("", format, `"hi"`)},
		"Any, framed":            {record(formatProto+inProtobuf(anyData), asProtobuf), want("", format, `{"@type":"x/Signup","plan":"gold"}`)},
		"Any, unframed":          {record(inProtobuf(anyData), asProtobuf), want("", noSchema, `{"@type":"x/Signup","@unknown":"CgRnb2xk"}`)},
	}
}

var typedExtensions = want(`,"at":"1970-01-01T00:00:00Z","b":true,"n":-7,"raw":"/w=="`, noSchema, "[1]")

func TestEvents(t *testing.T) {
	r := newRig(t, timestamps.Unix, true)
	for name, c := range events() {
		if got := r.result(c.record); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestBadEventsAreDeadLetters(t *testing.T) {
	r := newRig(t, timestamps.Google, true)
	for _, c := range []example{
		{record(envelopeJSON + inJSON(`,"data":{"n":"seven"}`)), "schema 2: JSON Schema validation: field data.n is string"},
		{record(`{"specversion":"1.0","id":null}`, asJSON), "lacks the required attribute id"},
		{record(`[]`, asJSON), "lacks the required attribute specversion"},
		{record(`{"specversion":`, asJSON), "cut short"},
		{record(inJSON(`,"time":1600645854`)), "time is not an RFC 3339 time"},
		{inBinary("1", "ce_time=2020-09-20T23:50:54.123"), "time is not an RFC 3339 time"},
		{inBinary("1", "ce_time=0000-01-01T00:00:00Z"), "out of range"},
		{record(inJSON(`,"data":1,"data_base64":"AA=="`)), "both data and data_base64"},
		{record(inJSON(`,"data_base64":"*"`)), "not a string of base64"},
		{record(inJSON(`,"data_base64":7`)), "not a string of base64"},
		{inBinary(unknownFrame), "schema 99"},
		{inBinary(unknownFrame, "content-type=application/*+avro"), "schema 99"},
		{inBinary(signupProto + "\x0a\x09"), "schema 3"},
		{inBinary(strings.Repeat("[", decode.MaxDepth+1)), "depth is past the limit"},
		{record("[]", "content-type=application/cloudevents-batch+json"), "batch"},
		{record("\x02a", "content-type=application/cloudevents+avro"), "no magic byte"},
		{record(inProtobuf("")+"\x2a\x05", asProtobuf), "not a valid io.cloudevents.v1.CloudEvent"},
		{record(inProtobuf("")+"\x3a\x01\xff", asProtobuf), "not a valid io.cloudevents.v1.CloudEvent"},
		{record(inProtobuf(`attributes{key:"time" value{ce_integer:1}}`), asProtobuf), "time is not"},
		{record(inProtobuf(`attributes{key:"at" value{ce_timestamp{nanos:-1}}}`), asProtobuf), `attribute of type ce_timestamp: time is out of range`},
	} {
		if got := r.result(c.record); !strings.HasPrefix(got, "dead: ") || !strings.Contains(got, c.want) {
			t.Errorf("%q: got %s; want a dead letter with %q", c.record.Value, got, c.want)
		}
	}
}

func TestOtherRecordsAreUnchanged(t *testing.T) {
	r := newRig(t, timestamps.Google, true)
	for _, record := range []source.Record{
		{}, {Headers: record("", asJSON).Headers}, record(""), record("text"), record(unknownFrame),
		record(signupProto + "\x0a\x04gold"), record(signupAvro+"\x08gold", "ce_id=e1", "content-type=application/avro"),
		record(`{"specversion":"1.0","id":"e1","type":"signup","time":5}`), record(`{"wrapped":` + inJSON("") + `}`), record(`[` + inJSON("") + `]`),
		record(envelopeJSON + `{"specversion":1,"id":2}`), record(`{"specversion":`),
	} {
		got, plain := r.convert(r.writer, record), r.convert(newWriter(r.inner), record)
		if !bytes.Equal(got.Text, plain.Text) || !bytes.Equal(got.LetterText, plain.LetterText) {
			t.Errorf("got %s%s; want %s%s", got.Text, got.LetterText, plain.Text, plain.LetterText)
		}
	}
}

func TestTypeDescribesTheData(t *testing.T) {
	r := newRig(t, timestamps.Google, false)
	schemaOf := func(record source.Record) *decode.Schema {
		return r.convert(newWriter(r.wrapped), record).Rows[0].Schema
	}
	structured := record(envelopeJSON + inJSON(`,"data":{"n":1}`))
	if first, second := schemaOf(structured), schemaOf(structured); first != second {
		t.Error("two runs have different schemas")
	}
	for format, c := range map[string]struct{ data, event string }{
		"JSON":     {customerJSON + `{"n":1}`, string(structured.Value)},
		"Avro":     {signupAvro + "\x08gold", envelopeAvro + attributesAvro + "\x00\x08gold"},
		"Protobuf": {signupProto + "\x0a\x01a", wrapperProto + attributesProto + "\x2a\x03\x0a\x01a"},
	} {
		if diff := cmp.Diff(schemaOf(inBinary(c.data)).Type, schemaOf(record(c.event)).Type); diff != "" {
			t.Errorf("%s: %s", format, diff)
		}
	}
}

func TestOutageIsNoDeadLetter(t *testing.T) {
	r := newRig(t, timestamps.Google, false)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	batch, event := new(sink.Batch), inBinary(signupAvro+"\x08gold", "content-type=application/octet-stream")
	if err := r.writer.Append(ctx, batch, &event); err == nil {
		t.Errorf("with no answer from the registry, got %s%s", batch.Text, batch.LetterText)
	}
}

func FuzzValue(f *testing.F) {
	for _, c := range events() {
		f.Add(c.record.Value, "ce_time=2020-09-20T23:50:54Z", uint8(0))
		f.Add(c.record.Value, asProtobuf, uint8(0))
		f.Add(c.record.Value, "content-type=text/json", uint8(1))
	}
	r := newRig(f, timestamps.Google, true)
	f.Fuzz(func(t *testing.T, value []byte, header string, mode uint8) {
		r.TB = t
		event := record(string(value), header)
		if mode%2 == 1 {
			event = inBinary(string(value), header)
		}
		batch := r.convert(r.writer, event)
		if bytes.Contains(batch.LetterText, []byte("internal error while")) {
			t.Fatalf("%s", batch.LetterText)
		}
		for _, row := range batch.Rows {
			if !json.Valid(batch.Text) {
				t.Fatalf("not JSON: %s", batch.Text)
			}
			if attributes := row.CloudEvent.In(batch.Text); len(attributes) > 0 {
				must(jsondoc.Append(nil, attributes))
			}
		}
	})
}

func BenchmarkRow(b *testing.B) {
	const data = `{"n":12345,"plan":"gold","email":"someone@example.com","referrer":"newsletter","trial":false}`
	const time = "2020-09-20T23:50:54.322Z"
	r := newRig(b, timestamps.Google, false)
	for _, c := range []struct {
		name     string
		resolver decode.Resolver
		record   source.Record
	}{
		{"off", r.inner, record(customerJSON + data)},
		{"other", r.wrapped, record(customerJSON + data)},
		{"binary", r.wrapped, inBinary(customerJSON+data, "ce_time="+time, "content-type=application/json")},
		{"structured", r.wrapped, record(envelopeJSON + inJSON(`,"time":"`+time+`","data":`+data))},
		{"validated", Wrap(newRig(b, timestamps.Google, true).inner, timestamps.Google), record(customerJSON + data)},
	} {
		b.Run(c.name, func(b *testing.B) {
			writer, batch := newWriter(c.resolver), new(sink.Batch)
			b.ReportAllocs()
			for b.Loop() {
				batch.Reset(source.Topic{})
				if err := writer.Append(b.Context(), batch, &c.record); err != nil || len(batch.Rows) != 1 {
					b.Fatal(err, string(batch.LetterText))
				}
			}
		})
	}
}
