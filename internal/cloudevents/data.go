package cloudevents

import (
	"context"
	"slices"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/jsondoc"
	"github.com/protobridge/protobridge/internal/jsonout"
	"github.com/protobridge/protobridge/internal/source"
)

var (
	null        = []byte("null")
	octetStream = mediaType("application/octet-stream")
)

// isFramed reports whether a value's schema is named by an id or GUID, in its
// first bytes or in a header.
func isFramed(record *source.Record) bool {
	value := record.Value
	return len(value) >= 1+4 && value[0] == 0 || len(value) >= 1+16 && value[0] == 1 ||
		slices.ContainsFunc(record.Headers, func(h source.Header) bool {
			return string(h.Name) == decode.ValueSchemaHeader && h.Value != nil
		})
}

// framedData reads data that has a schema of its own, and reports whether it has.
func (l *lookup) framedData(ctx context.Context, holder *source.Record, media mediaType) (decode.Payload, bool, error) {
	if !isFramed(holder) || media.isMedia() {
		return decode.Payload{}, false, nil
	}
	payload, err := l.Lookup.Value(ctx, holder)
	// Any bytes can look framed. A frame that leads nowhere is a fault only
	// where the content type lets one expect a frame.
	cause, _ := fault.CauseOf(err)
	nowhere := cause == fault.UnknownSchema || cause == fault.Frame
	return payload, !nowhere || len(media) == 0 || media.isRegistryFormat(), err
}

// unframedData reads data as JSON if it is, and else as plain bytes.
func (l *lookup) unframedData(in *envelope, data []byte, media mediaType) (decode.Payload, error) {
	if len(media) == 0 || media.isJSON() || !media.isText() && jsondoc.Looks(data) {
		var err error
		l.body, err = jsondoc.Append(l.body[:0], data)
		if cause, _ := fault.CauseOf(err); cause != fault.Malformed {
			return decode.Payload{Schema: in.data, Body: l.body}, err
		}
	}
	l.body = jsonout.Plain(l.body[:0], data)
	return decode.Payload{Schema: in.data, Body: l.body}, nil
}

// nestedData reads data that a structured event holds as bytes.
func (l *lookup) nestedData(ctx context.Context, record *source.Record, in *envelope, data []byte) (decode.Payload, error) {
	media := parseMediaType(l.attributes.contentType)
	if len(media) == 0 {
		media = octetStream // such data implies no type, where JSON's implies JSON
	}
	if record.Event == nil { // only Kafka's resolver knows frames
		l.nested = source.Record{Value: data}
		if payload, framed, err := l.framedData(ctx, &l.nested, media); framed {
			return payload, err
		}
	}
	return l.unframedData(in, data, media)
}
