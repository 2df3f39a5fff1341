package dynamic

import (
	"bytes"
	"context"
	"fmt"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/protobridge/protobridge/internal/fault"
)

// An AnyFinder finds the type that an Any names. It is asked only for names
// that the schema's imports and the well-known types lack, and once for each
// in a record. It returns nil, nil for a type that is absent. Its errors are
// passed on with their class, so an outage stays an outage.
type AnyFinder func(ctx context.Context, name protoreflect.FullName) (*Plan, error)

const (
	// maxLookups bounds the names that one record may ask an AnyFinder for.
	// Each can be a request to the registry, while the partition waits.
	maxLookups = 256
	// maxTypeName is the longest name that is looked up.
	maxTypeName = 1024
)

var errLookups = fault.Record(fault.Limit, "Any values name more than the limit of %d types from outside the schema", maxLookups)

// An answer is what an AnyFinder said. plan is nil for an absent type.
type answer struct {
	name protoreflect.FullName
	plan *Plan
}

// any appends an Any: its type URL, and the message that it holds.
func (w *walker) any(dst []byte, p *Plan, wire []byte) ([]byte, error) {
	p.ready()
	var fields pair
	if err := w.readMergedPair(&fields, p, wire); err != nil {
		return dst, err
	}
	url, payload := fields.data[0], fields.data[1]
	switch {
	case len(url) == 0 && len(payload) == 0:
		return append(dst, '{', '}'), nil
	case len(url) == 0:
		return dst, errNoTypeURL
	}
	dst, err := w.text(append(dst, `{"`+typeKey+`":`...), url)
	if err != nil {
		return dst, err
	}

	held, err := w.findType(p.compiler, url[bytes.LastIndexByte(url, '/')+1:])
	switch start := len(dst); {
	case err != nil:
	case held == nil, w.careful && w.hasStray(held, payload, w.depth):
		dst, err = w.base64(append(dst, `,"`+unknownKey+`":`...), payload)
	case held.form != objectForm:
		dst, err = w.message(append(dst, `,"value":`...), held, payload)
	default:
		if dst, err = w.message(dst, held, payload); err == nil {
			// Its members join "@type" in the object that is open.
			dst[start] = ','
			if dst = dst[:len(dst)-1]; len(dst) == start+1 {
				dst = dst[:start]
			}
		}
	}
	return append(dst, '}'), err
}

// findType looks in the schema that holds the Any, then in the record's own,
// which differs inside a type that the AnyFinder gave, and then asks.
func (w *walker) findType(holder *Compiler, name []byte) (*Plan, error) {
	for _, c := range [...]*Compiler{holder, w.decoder.plan.compiler} {
		if plan := c.scope().messages[protoreflect.FullName(name)]; plan != nil {
			return plan(), nil
		}
	}
	if w.decoder.find == nil || len(name) > maxTypeName {
		return nil, nil
	}
	for _, a := range w.answers {
		if string(a.name) == string(name) {
			return a.plan, nil
		}
	}
	fullName := w.intern(name)
	switch {
	case !fullName.IsValid():
		return nil, nil
	case len(w.answers) == maxLookups:
		return nil, errLookups
	}
	plan, err := w.decoder.find(w.ctx, fullName)
	if err != nil {
		return nil, fmt.Errorf("type of the Any: %w", err) // its name is payload
	}
	w.answers = append(w.answers, answer{fullName, plan})
	return plan, nil
}

func (w *walker) intern(name []byte) protoreflect.FullName {
	fullName, ok := w.names[string(name)]
	if !ok {
		if len(w.names) == maxLookups {
			clear(w.names)
		}
		fullName = protoreflect.FullName(name)
		w.names[string(fullName)] = fullName
	}
	return fullName
}
