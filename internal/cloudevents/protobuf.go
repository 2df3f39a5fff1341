package cloudevents

import (
	"context"
	"strconv"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/jsondoc"
	"github.com/protobridge/protobridge/internal/jsonout"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/timestamps"
)

// protobufFormat is the message of the specification's Protobuf format.
const protobufFormat = "io.cloudevents.v1.CloudEvent"

// The numbers of its fields, after the four of requiredFields.
const (
	attributesField = 5 + iota
	binaryDataField
	textDataField
	protoDataField
)

var requiredFields = [...][]byte{1: []byte("id"), 2: []byte("source"), 3: []byte("specversion"), 4: []byte("type")}

// The numbers of the fields of an attribute's value.
const (
	booleanField = 1 + iota
	integerField
	stringField
	bytesField
	uriField
	uriRefField
	timestampField
)

var errProtobuf = fault.Record(fault.Malformed, "the value is not a valid %s", protobufFormat)

// A field is a varint or a length-delimited field of a message.
type field struct {
	number  protowire.Number
	integer uint64
	bytes   []byte // nil for a varint
	wire    []byte // with the tag
}

// A reader walks messages, and remembers whether any was malformed.
type reader struct{ failed bool }

func (r *reader) each(message []byte, visit func(field)) {
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			r.failed = true
			return
		}
		_, _, tag := protowire.ConsumeTag(message)
		f := field{number: number, wire: message[:size]}
		switch kind {
		case protowire.VarintType:
			f.integer, _ = protowire.ConsumeVarint(message[tag:])
			visit(f)
		case protowire.BytesType:
			f.bytes, _ = protowire.ConsumeBytes(message[tag:])
			visit(f)
		}
		message = message[size:]
	}
}

// pair returns fields 1 and 2, which make up a map's entry, an Any and a Timestamp.
func (r *reader) pair(message []byte) (first, second field) {
	r.each(message, func(f field) {
		switch f.number {
		case 1:
			first = f
		case 2:
			second = f
		}
	})
	return first, second
}

// protobuf reads an event in the Protobuf format.
func (l *lookup) protobuf(ctx context.Context, record *source.Record, in *envelope, message []byte) (decode.Payload, error) {
	a := &l.attributes
	a.reset()
	var (
		r      reader
		values [len(requiredFields)][]byte
		data   field
		err    error
	)
	r.each(message, func(f field) {
		switch {
		case f.bytes == nil || f.number > protoDataField:
		case f.number < attributesField:
			values[f.number] = f.bytes
		case f.number > attributesField:
			data = f
		case err == nil:
			err = a.addEntry(&r, f.bytes)
		}
	})
	for number, value := range values {
		if len(value) > 0 {
			a.add(requiredFields[number], value, false)
		}
	}
	payload := decode.Payload{Schema: in.data, Body: null}
	media := parseMediaType(a.contentType)
	switch {
	case r.failed || data.number == textDataField && !utf8.Valid(data.bytes):
		err = errProtobuf
	case err != nil:
	case data.number == binaryDataField:
		payload, err = l.nestedData(ctx, record, in, data.bytes)
	case data.number == textDataField:
		payload, err = l.unframedData(in, data.bytes, media)
	case data.number == protoDataField:
		payload.Body, err = l.anyData(ctx, in, data)
	}
	return l.event(payload, err)
}

// addEntry gives each type of value the form that it has in the JSON format.
func (a *attributes) addEntry(r *reader, entry []byte) error {
	key, holder := r.pair(entry)
	var value field
	r.each(holder.bytes, func(f field) {
		if f.number <= timestampField && (f.bytes == nil) == (f.number <= integerField) {
			value = f
		}
	})
	if value.number != 0 && value.number != timestampField && value.number != stringField && string(key.bytes) == "time" {
		return errTime
	}
	switch value.number {
	case booleanField:
		a.add(key.bytes, a.keep(strconv.AppendBool(a.text, value.integer != 0)), true)
	case integerField:
		a.add(key.bytes, a.keep(jsonout.Int(a.text, int64(int32(value.integer)))), true)
	case stringField, uriField, uriRefField:
		a.add(key.bytes, value.bytes, false)
	case bytesField:
		a.add(key.bytes, a.keep(jsonout.Base64(a.text, value.bytes)), true)
	case timestampField:
		seconds, nanos := r.pair(value.bytes)
		quoted, err := timestamps.Google.Append(a.text, int64(seconds.integer), int32(nanos.integer))
		if err != nil {
			return fault.Record(fault.Malformed, "CloudEvent attribute of type ce_timestamp: %w", err)
		}
		a.add(key.bytes, a.unquote(a.keep(quoted)), false)
	}
	return nil
}

// anyData writes proto_data as any other Any is written. A framed event's own
// decoder can expand it; without one, its bytes are kept.
func (l *lookup) anyData(ctx context.Context, in *envelope, data field) (body []byte, err error) {
	if in.schema != nil {
		if l.whole, err = in.schema.Decoder.AppendJSON(ctx, l.whole[:0], data.wire); err != nil {
			return nil, in.schema.Blame(err)
		}
		for name, value := range jsondoc.Members(l.whole) {
			if string(name) == `"proto_data"` || string(name) == `"protoData"` {
				return value, nil
			}
		}
	}
	var r reader
	url, value := r.pair(data.bytes)
	body, isText := jsonout.String(append(l.body[:0], `{"@type":`...), url.bytes)
	if r.failed || !isText {
		return nil, errProtobuf
	}
	l.body = append(jsonout.Base64(append(body, `,"@unknown":`...), value.bytes), '}')
	return l.body, nil
}
