// Package cloudevents splits a CloudEvent into its attributes and its data, so
// that the row is the same whichever mode and format carried the event.
package cloudevents

import (
	"context"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/timestamps"
)

// maxEnvelopes bounds the schemas that are kept alive for their envelope's sake.
const maxEnvelopes = 4096

// Wrap returns a Resolver that gives an event's data as the value and its
// attributes as Payload.CloudEvent. All other records are inner's.
func Wrap(inner decode.Resolver, mode timestamps.Mode) decode.Resolver {
	envelopes, _ := lru.New[*decode.Schema, *envelope](maxEnvelopes) // fails only for a size below 1
	return &resolver{inner: inner, mode: mode, envelopes: envelopes}
}

type resolver struct {
	inner     decode.Resolver
	mode      timestamps.Mode
	envelopes *lru.Cache[*decode.Schema, *envelope]
}

func (r *resolver) Lookup(topic source.Topic) decode.Lookup {
	return &lookup{Lookup: r.inner.Lookup(topic), resolver: r, attributes: attributes{mode: r.mode}}
}

// A lookup reuses its memory from one record to the next.
type lookup struct {
	decode.Lookup
	resolver *resolver

	last       *envelope
	attributes attributes
	whole      []byte        // a structured event as JSON
	raw        []byte        // data, out of base64
	body       []byte        // data as JSON
	nested     source.Record // data that has framing of its own
}

func (l *lookup) Value(ctx context.Context, record *source.Record) (decode.Payload, error) {
	contentType, hasAttributes := scanHeaders(record.Headers)
	media := parseMediaType(contentType)
	declared := media.isEvent()
	switch {
	case !declared && hasAttributes:
		return l.binary(ctx, record, contentType)
	case record.Value == nil:
		return l.Lookup.Value(ctx, record)
	case declared && !isFramed(record):
		return l.unframedEvent(ctx, record, media)
	}
	payload, err := l.Lookup.Value(ctx, record)
	if err != nil || payload.Schema == nil {
		return payload, err
	}
	switch envelope := l.envelope(payload.Schema); {
	case envelope.isProtobufFormat:
		return l.protobuf(ctx, record, envelope, payload.Body)
	case declared || envelope.hasAttributes || mayBeEvent(payload.Body):
		return l.structured(ctx, record, envelope, payload, declared)
	}
	return payload, nil
}

// event completes a payload of data with the attributes that were collected.
func (l *lookup) event(data decode.Payload, err error) (decode.Payload, error) {
	if err == nil {
		data.CloudEvent, err = l.attributes.render()
	}
	return data, err
}
