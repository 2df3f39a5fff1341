package jsondoc

import (
	"bytes"
	"cmp"

	"github.com/protobridge/protobridge/internal/decode"
)

// The description is read from the schema's text, not from the validator's
// compiled form, so that one wrong keyword does not cost a topic its columns.

const (
	// maxSchemaDepth bounds the references and combinations followed for one field.
	maxSchemaDepth = 64
	// maxSteps bounds the work of describing. What lies beyond stays plain JSON.
	maxSteps = 1 << 20
)

// types is the set of JSON values that a schema allows, other than null.
type types uint16

const (
	booleans types = 1 << iota
	integers
	fractions
	instants
	dates
	otherText
	objects
	arrays

	numbers  = integers | fractions
	anyText  = instants | dates | otherText
	anything = booleans | numbers | anyText | objects | arrays
)

var typesByName = map[string]types{
	"boolean": booleans, "integer": integers, "number": numbers, "string": anyText, "object": objects, "array": arrays,
}

func (t types) kind() decode.Kind {
	switch {
	case t == booleans:
		return decode.Bool
	case t == integers:
		return decode.Int64
	case t == instants:
		return decode.TimestampText
	case t == dates:
		return decode.Date
	case t != 0 && t&^numbers == 0:
		return decode.Float64
	case t != 0 && t&^anyText == 0:
		return decode.Text
	}
	return decode.JSON
}

// A shape is what a schema says of a value and, to some depth, of its members.
type shape struct {
	title   string
	types   types
	keys    []string
	members map[string]*shape
}

func describe(docs *documents) *decode.Type {
	d := describer{docs: docs, open: map[*node]bool{}}
	return d.shape(docs.root.top, envelope).describe()
}

func (s *shape) describe() *decode.Type {
	typ := &decode.Type{Name: s.title}
	if len(s.keys) == 0 && s.types&objects == 0 {
		typ.Fields = []decode.Field{{Whole: true, Kind: s.types.kind()}}
	}
	for _, key := range s.keys {
		field := decode.Field{Key: key, Kind: s.members[key].types.kind()}
		if key == decode.DataKey {
			field.Object = s.members[key].describe()
		}
		typ.Fields = append(typ.Fields, field)
	}
	return typ
}

// reach says how far into a value's members a shape goes.
type reach int

const (
	valueOnly reach = iota
	withMembers
	envelope // with the members of "data" too
)

type describer struct {
	docs  *documents
	open  map[*node]bool // the schemas being read, against cycles
	steps int
}

func (d *describer) shape(schema *node, reach reach) *shape {
	s := &shape{types: anything}
	if d.steps++; schema == nil || d.open[schema] || len(d.open) > maxSchemaDepth || d.steps > maxSteps {
		return s
	}
	d.open[schema] = true
	defer delete(d.open, schema)

	s.title, s.types = schema.get("title").string(), d.ownTypes(schema)
	if reach != valueOnly {
		for _, property := range schema.get("properties").list() {
			inner := valueOnly
			if reach == envelope && property.key == decode.DataKey {
				inner = withMembers
			}
			s.addMember(property.key, d.shape(property, inner), (*shape).and)
		}
	}
	if target := d.docs.follow(schema); target != nil {
		s.and(d.shape(target, reach))
	}
	for _, part := range schema.get("allOf").list() {
		s.and(d.shape(part, reach))
	}
	for _, keyword := range []string{"oneOf", "anyOf"} {
		if branches := schema.get(keyword).list(); len(branches) > 0 {
			either := &shape{}
			for _, branch := range branches {
				either.or(d.shape(branch, reach))
			}
			s.and(either)
		}
	}
	return s
}

// ownTypes reads the keywords that need no other schema.
func (d *describer) ownTypes(schema *node) types {
	allowed := anything
	if named := schema.get("type"); named != nil {
		allowed = typesByName[named.string()]
		for _, name := range named.list() {
			allowed |= typesByName[name.string()]
		}
		d.steps += len(named.list())
	}
	values := schema.get("enum").list()
	if only := schema.get("const"); only != nil {
		values = []*node{only}
	}
	if len(values) > 0 && allowed == anything {
		allowed = 0
		for _, value := range values {
			allowed |= typeOf(value.text)
		}
		d.steps += len(values)
	}
	switch schema.get("format").string() {
	case "date-time":
		allowed &^= dates | otherText
	case "date":
		allowed &^= instants | otherText
	}
	return allowed
}

func typeOf(value []byte) types {
	switch value[0] {
	case 'n':
		return 0
	case 't', 'f':
		return booleans
	case '"':
		return anyText
	case '{':
		return objects
	case '[':
		return arrays
	}
	if bytes.ContainsAny(value, ".eE") {
		return numbers
	}
	return integers
}

// and narrows s to the values that also fit other.
func (s *shape) and(other *shape) {
	s.title = cmp.Or(s.title, other.title)
	s.types &= other.types
	for _, key := range other.keys {
		s.addMember(key, other.members[key], (*shape).and)
	}
}

// or widens s by the values that fit other. A title survives only if every
// branch but null has it.
func (s *shape) or(other *shape) {
	switch {
	case s.types == 0:
		s.title = other.title
	case other.types != 0 && other.title != s.title:
		s.title = ""
	}
	s.types |= other.types
	for _, key := range other.keys {
		s.addMember(key, other.members[key], (*shape).or)
	}
}

func (s *shape) addMember(key string, member *shape, combine func(s, other *shape)) {
	if known := s.members[key]; known != nil {
		combine(known, member)
		return
	}
	if s.members == nil {
		s.members = map[string]*shape{}
	}
	s.keys, s.members[key] = append(s.keys, key), member
}
