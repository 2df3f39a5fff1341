package cloudevents

import (
	"bytes"
	"context"
	"encoding/base64"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/jsondoc"
	"github.com/protobridge/protobridge/internal/source"
)

// mayBeEvent spares other values a second decoding. An escaped letter may hide the name.
func mayBeEvent(body []byte) bool {
	has := func(text string) bool { return bytes.Contains(body, []byte(text)) }
	return jsondoc.Looks(body) && (has(`specversion"`) || has(`\u006`) || has(`\u007`))
}

// unframedEvent reads a value whose content type says that it is a whole event.
func (l *lookup) unframedEvent(ctx context.Context, record *source.Record, media mediaType) (decode.Payload, error) {
	switch {
	case media.has("-batch"):
		return decode.Payload{}, fault.Record(fault.Frame, "content-type is a batch of CloudEvents, which the Kafka binding does not allow")
	case media.ends("+protobuf"):
		return l.protobuf(ctx, record, unframed, record.Value)
	case media.isJSON() || jsondoc.Looks(record.Value):
		return l.structured(ctx, record, unframed, decode.Payload{Schema: jsondoc.Unframed, Body: record.Value}, true)
	}
	return decode.Payload{}, fault.Record(fault.Frame, "no magic byte, and content-type is not application/cloudevents+json or application/cloudevents+protobuf")
}

// structured reads an event whose attributes stand beside its data. Unless the
// content type has declared it one, a value that is no event stays as it is.
func (l *lookup) structured(ctx context.Context, record *source.Record, in *envelope, whole decode.Payload, declared bool) (decode.Payload, error) {
	var err error
	if l.whole, err = whole.Schema.Decoder.AppendJSON(ctx, l.whole[:0], whole.Body); err != nil {
		return whole, whole.Schema.Blame(err)
	}
	a := &l.attributes
	a.reset()
	var data, encoded []byte
	timeIsText := true
	for quoted, value := range jsondoc.Members(l.whole) {
		switch name := a.unquote(quoted); {
		case bytes.Equal(value, null):
		case string(name) == decode.DataKey:
			data = value
		case string(name) == "data_base64":
			encoded = value
		case value[0] == '"':
			a.add(name, a.unquote(value), false)
		default:
			timeIsText = timeIsText && string(name) != "time"
			a.add(name, value, true)
		}
	}
	if data != nil && string(encoded) == `""` { // Protobuf's unset string
		encoded = nil
	}
	if in.dataIsBytes && encoded == nil {
		data, encoded = nil, data
	}

	payload := decode.Payload{Schema: in.data, Body: data}
	switch {
	case !declared && a.missing() != "":
		return whole, nil
	case !timeIsText && !in.timeInMode:
		err = errTime
	case encoded == nil:
		if data == nil {
			payload.Body = null
		}
	case data != nil:
		err = fault.Record(fault.Malformed, "CloudEvent has both data and data_base64")
	default:
		if err = l.decodeBase64(encoded); err == nil {
			payload, err = l.nestedData(ctx, record, in, l.raw)
		}
	}
	return l.event(payload, err)
}

var errBase64 = fault.Record(fault.Malformed, "CloudEvent member data_base64 is not a string of base64")

// decodeBase64 sets l.raw.
func (l *lookup) decodeBase64(value []byte) (err error) {
	if value[0] != '"' {
		return errBase64
	}
	text := bytes.TrimRight(l.attributes.unquote(value), "=\r\n")
	if l.raw == nil {
		l.raw = []byte{} // empty data is not null
	}
	if l.raw, err = base64.RawStdEncoding.AppendDecode(l.raw[:0], text); err != nil {
		return errBase64
	}
	return nil
}

func (a *attributes) unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	return a.keep(jsondoc.Unquote(a.text, quoted))
}
