package nakadi

import (
	"bytes"
	"context"

	"github.com/protobridge/protobridge/internal/avro"
	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/source"
)

var (
	errNoEvent  = fault.Record(fault.Frame, "the record did not come from Nakadi")
	errMetadata = fault.Record(fault.Malformed, "the event's metadata cannot be written as JSON; its @error says why")
)

// Lookup implements decode.Resolver. A topic is an event type.
func (s *Source) Lookup(topic source.Topic) decode.Lookup {
	return &lookup{schemas: s.schemas, key: schemaKey{eventType: topic.Name}}
}

// lookup remembers the last schema, which most events share with the next.
type lookup struct {
	schemas *schemas
	key     schemaKey
	reading *reading
	branch  *avro.Schema
	schema  *decode.Schema
}

func (l *lookup) Value(ctx context.Context, record *source.Record) (_ decode.Payload, err error) {
	event, body := record.Event, record.Value
	switch {
	case event == nil:
		return decode.Payload{}, errNoEvent
	case bytes.HasPrefix(event.Metadata, []byte(badMetadata)):
		return decode.Payload{}, errMetadata
	case len(body) == 0:
		return decode.Payload{}, nil
	}
	if l.reading == nil || event.SchemaVersion != l.key.version {
		l.key.version, l.schema = event.SchemaVersion, nil
		if l.reading, err = l.schemas.reading(ctx, l.key); err != nil {
			l.reading = nil
			return decode.Payload{}, err
		}
	}
	// Bare Avro can start with the marker too, so the fingerprint must match as well.
	branch, body, err := l.reading.writer.schema.Branch(bytes.TrimPrefix(body, []byte(l.reading.header)))
	if err != nil {
		return decode.Payload{}, err
	}
	if l.schema == nil || branch != l.branch {
		l.branch = branch
		l.schema, err = l.schemas.compiled(l.reading, branch)
	}
	return decode.Payload{Schema: l.schema, Body: body}, err
}

// Key has nothing to find: events have no key.
func (*lookup) Key(context.Context, *source.Record) (decode.Payload, error) {
	return decode.Payload{}, nil
}
