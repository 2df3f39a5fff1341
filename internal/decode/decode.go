// Package decode is what the pipeline knows of every format: how to find a
// record's schema, turn its bytes into JSON and describe the result.
package decode

import (
	"context"
	"fmt"

	"github.com/protobridge/protobridge/internal/source"
)

// A Decoder turns the bodies of one schema into JSON. It is safe to share.
type Decoder interface {
	// AppendJSON appends one JSON value, in UTF-8 and on one line. On error it
	// returns dst at its original length, and a bad body is a fault.Record
	// that names the field. ctx bounds any further lookup that the body needs.
	AppendJSON(ctx context.Context, dst, body []byte) ([]byte, error)
}

// NoID is the ID of a Schema that no registry id names.
const NoID = -1

// A Schema is one message type, ready to decode. It is immutable.
type Schema struct {
	ID      int64  // the registry's id, or NoID
	GUID    string // set instead of ID where the frame held a GUID
	Type    *Type  // nil where nothing is known of the fields
	Decoder Decoder
	// Label, if set, is this Schema without its Decoder. Rows point to it, so
	// that they do not keep alive what a cache of decoders has dropped.
	Label *Schema
}

// TypeName returns the full name of the type, or "" if it has none.
func (s *Schema) TypeName() string {
	if s == nil || s.Type == nil {
		return ""
	}
	return s.Type.Name
}

// Blame adds the schema's id, if it has one, to an error of its Decoder.
func (s *Schema) Blame(err error) error {
	switch {
	case s.GUID != "":
		return fmt.Errorf("schema %s: %w", s.GUID, err)
	case s.ID != NoID:
		return fmt.Errorf("schema %d: %w", s.ID, err)
	}
	return err
}

// A Payload is a key or value with its framing taken off.
type Payload struct {
	// Schema is nil for a tombstone, and for a key that stays plain bytes.
	Schema *Schema
	Body   []byte
	// CloudEvent is the JSON object of attributes, if the record is such an event.
	CloudEvent []byte
}

// A Resolver finds schemas. It is safe to share.
type Resolver interface {
	// Lookup is called for every run of records, so it must be cheap.
	Lookup(topic source.Topic) Lookup
}

// A Lookup serves one goroutine for one run of records, so it can remember
// schemas without locks or expiry. A Payload is valid until the next call of
// the same method. A call does not wait out an outage: it returns
// fault.Outage, and the pipeline calls again.
type Lookup interface {
	// Value is called for tombstones too. With a fault.Record it may still
	// return a Schema that holds only the id, for the dead letter.
	Value(ctx context.Context, record *source.Record) (Payload, error)
	// Key is called for keys that are not null.
	Key(ctx context.Context, record *source.Record) (Payload, error)
}

// The headers that may hold a record's framing. Rows leave them out.
const (
	KeySchemaHeader   = "__key_schema_id"
	ValueSchemaHeader = "__value_schema_id"
)
