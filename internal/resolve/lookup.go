package resolve

import (
	"context"
	"math"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/jsondoc"
	"github.com/protobridge/protobridge/internal/registry"
	"github.com/protobridge/protobridge/internal/source"
)

// keyFormat says which keys are decoded.
type keyFormat uint8

const (
	autoKeys     keyFormat = iota // those with an id in a header, or on a topic that has a key subject
	registryKeys                  // all that look framed
	plainKeys                     // none
)

var keyFormats = map[string]keyFormat{"registry": registryKeys, "bytes": plainKeys}

// A lookup implements decode.Lookup. It reads the clock once, so what is fresh
// at its start stays fresh for its run.
type lookup struct {
	*Resolver
	topic   *topicState
	started moment

	frame frame
	// These save a look into the cache for most records.
	lastValue, lastKey, lastReader *schema
	// keySubject is whether the topic has one, once keySubjectKnown is set.
	keySubject, keySubjectKnown bool
}

func (l *lookup) Value(ctx context.Context, record *source.Record) (decode.Payload, error) {
	if record.Value == nil {
		return decode.Payload{}, nil
	}
	if err := l.frame.read(record.Value, record.Headers, valueHeaders); err != nil {
		if !l.frame.inHeader && jsondoc.Looks(record.Value) {
			return decode.Payload{Schema: jsondoc.Unframed, Body: record.Value}, nil
		}
		return decode.Payload{}, err
	}
	schema, body, err := l.open(ctx, &l.lastValue, false)
	return decode.Payload{Schema: schema, Body: body}, err
}

// Key gives no schema to a key that is not framed. The caller keeps a key as
// plain bytes after a fault.Record too.
func (l *lookup) Key(ctx context.Context, record *source.Record) (decode.Payload, error) {
	if l.keys == plainKeys || len(record.Headers) == 0 && (len(record.Key) < idPrefix || record.Key[0] > guidMagic) {
		return decode.Payload{}, nil
	}
	// No schema has the id 0, which is how a small 8-byte integer starts.
	if l.frame.read(record.Key, record.Headers, keyHeaders) != nil || l.frame.id == (schemaID{}) {
		return decode.Payload{}, nil
	}
	needsSubject := l.keys == autoKeys && !l.frame.inHeader
	if needsSubject && !l.keySubjects.byRecord {
		if exists, err := l.topicHasKeySubject(ctx); !exists {
			return decode.Payload{}, err
		}
	}
	schema, body, err := l.open(ctx, &l.lastKey, true)
	if err == nil && needsSubject && l.keySubjects.byRecord {
		if subject, err := l.keySubjects.get(ctx, l.topic.name, schema.TypeName(), l.started, l.lastKey.loaded); err != nil || subject.absent != nil {
			return decode.Payload{}, err
		}
	}
	return decode.Payload{Schema: schema, Body: body}, err
}

func (l *lookup) topicHasKeySubject(ctx context.Context) (bool, error) {
	if !l.keySubjectKnown {
		subject, err := l.keySubjects.get(ctx, l.topic.name, "", l.started, 0)
		if err != nil {
			return false, err
		}
		l.keySubject, l.keySubjectKnown = subject.absent == nil, true
	}
	return l.keySubject, nil
}

// open finds the type and the body of l.frame. With a fault.Record it returns
// the schema's id alone.
func (l *lookup) open(ctx context.Context, last **schema, isKey bool) (opened *decode.Schema, body []byte, err error) {
	s := *last
	if id := l.frame.id; s == nil || s.id != id {
		if !id.isGUID() && id.low > math.MaxInt32 {
			// A registry cannot parse such an id, and its reply would look like an outage.
			s = newSchema(id).fail(registry.ErrAbsent)
		} else if s, err = l.getSchema(ctx, id, l.topic, l.started); err != nil {
			return nil, nil, err
		}
		*last = s
	}
	switch {
	case s.err != nil:
		return s.label, nil, s.err
	case s.protobuf != nil:
		opened, body, err = s.protobuf.open(ctx, l)
	case s.avro != nil:
		opened, body, err = s.avro.open(ctx, l, isKey)
	default:
		return s.json, l.frame.body(l.frame.rest), nil
	}
	if err != nil {
		return s.label, nil, s.label.Blame(err)
	}
	return opened, body, nil
}
