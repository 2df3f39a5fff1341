// Package avro turns Avro binary into JSON. A schema is compiled once into a
// Plan, which appends JSON straight from the bytes and allocates nothing.
package avro

import (
	"slices"
	"strings"
)

// kind is a type as the specification names it.
type kind string

const (
	kindNull    kind = "null"
	kindBoolean kind = "boolean"
	kindInt     kind = "int"
	kindLong    kind = "long"
	kindFloat   kind = "float"
	kindDouble  kind = "double"
	kindBytes   kind = "bytes"
	kindString  kind = "string"
	kindRecord  kind = "record"
	kindEnum    kind = "enum"
	kindFixed   kind = "fixed"
	kindArray   kind = "array"
	kindMap     kind = "map"
	kindUnion   kind = "union"
)

// A Schema is one Avro type. It is immutable, and may refer to itself.
type Schema struct {
	kind    kind
	logical logical
	name    string   // the full name of a record, enum or fixed
	aliases []string // of the same

	fields   []field   // record
	stored   []field   // those fields that take up bytes
	items    *Schema   // array, map
	branches []*Schema // union
	symbols  []string  // enum
	fallback string    // the enum's default symbol
	size     int       // fixed

	tags    map[*Schema]tag // of a union's ambiguous branches
	tagKeys tagKeys

	zeroWidth    bool // its values take up no bytes
	hasTypeField bool // a field is named typeKey
	root         bool // Parse returned it
}

type field struct {
	name       string
	aliases    []string
	schema     *Schema
	hasDefault bool
	// defaultValue is checked only when a reader needs it, since registries
	// hold many schemas whose defaults do not fit their types.
	defaultValue jsonValue
}

func (s *Schema) setFields(fields []field) {
	s.fields = fields
	s.stored = slices.DeleteFunc(slices.Clone(fields), func(f field) bool { return f.schema.zeroWidth })
	s.zeroWidth, s.hasTypeField = len(s.stored) == 0, hasTypeField(fields)
}

// Name returns the full name of a record, enum or fixed, and otherwise the
// name of the type, such as "string" or "array".
func (s *Schema) Name() string {
	if s.name != "" {
		return s.name
	}
	return string(s.kind)
}

// Branch returns, for a union, the branch that body holds and the rest of
// body. For any other schema it returns s and body.
func (s *Schema) Branch(body []byte) (*Schema, []byte, error) {
	if s.kind != kindUnion {
		return s, body, nil
	}
	w := walk{src: body}
	i, at := w.index(0, len(s.branches), errBranch)
	if at == failed {
		return nil, nil, w.fault()
	}
	return s.branches[i], body[at:], nil
}

// label names the type in a message.
func (s *Schema) label() string {
	switch {
	case s.logical.name != "":
		return s.logical.name
	case s.name != "":
		return string(s.kind) + " " + s.name
	case s.kind == kindUnion:
		labels := make([]string, len(s.branches))
		for i, branch := range s.branches {
			labels[i] = branch.label()
		}
		return "[" + strings.Join(labels, ", ") + "]"
	}
	return string(s.kind)
}
