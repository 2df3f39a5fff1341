package avro

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
)

// jsonValue and jsonObject are parsed JSON, with numbers as json.Number.
type (
	jsonValue  = any
	jsonObject = map[string]jsonValue
)

// Parse reads a schema. references are the texts of the schemas whose types
// it names, each after those that it needs itself. An error is a fault.Record.
//
// It insists only on what decoding needs, because registries hold schemas
// that twmb/avro refuses: with invalid defaults or decimals, an alias that is
// also a field's name, or a type that two references define. Mending those for
// it takes a walk like this one, and its cost grows with the square of a chain
// of references and doubles with each level of nested defaults.
func Parse(text string, references []string) (*Schema, error) {
	p := parser{named: map[string]*Schema{}}
	for i, reference := range references {
		if _, err := p.document(reference); err != nil {
			return nil, fmt.Errorf("reference %d: %w", i+1, err)
		}
	}
	s, err := p.document(text)
	if err != nil {
		return nil, err
	}
	s.root = true
	return s, nil
}

type parser struct {
	named map[string]*Schema
	// defined are the names of the current document. It may define a name of
	// an earlier one again, as happens when two references share a type.
	defined         map[string]bool
	depth           int
	comparedSymbols int
}

func (p *parser) document(text string) (*Schema, error) {
	if len(text) > decode.MaxSchema {
		return nil, decode.ErrSchemaSize
	}
	var document jsonValue
	in := json.NewDecoder(strings.NewReader(text))
	in.UseNumber()
	if err := in.Decode(&document); err != nil {
		return nil, fault.Record(fault.BadSchema, "the Avro schema is not JSON: %w", err)
	}
	if _, err := in.Token(); !errors.Is(err, io.EOF) {
		return nil, fault.Record(fault.BadSchema, "the Avro schema has text after its end")
	}
	p.defined = map[string]bool{}
	s, err := p.schema(document, "")
	if err != nil && !errors.Is(err, decode.ErrDepth) {
		return nil, fault.Record(fault.BadSchema, "invalid Avro schema: %w", err)
	}
	return s, err
}

func (p *parser) schema(v jsonValue, namespace string) (*Schema, error) {
	switch v := v.(type) {
	case string:
		return p.object(jsonObject{"type": v}, namespace)
	case []jsonValue:
		return p.union(v, namespace)
	case jsonObject:
		return p.object(v, namespace)
	}
	return nil, errors.New("a type must be a name, an object or an array")
}

func (p *parser) union(branches []jsonValue, namespace string) (*Schema, error) {
	s := &Schema{kind: kindUnion}
	for _, v := range branches {
		branch, err := p.schema(v, namespace)
		if err != nil {
			return nil, err
		}
		if branch.kind == kindUnion {
			return nil, errors.New("a union holds another union")
		}
		s.branches = append(s.branches, branch)
	}
	var err error
	s.tags, err = p.findTags(s.branches)
	s.tagKeys = collectTagKeys(s.tags)
	return s, err
}

func (p *parser) object(o jsonObject, namespace string) (*Schema, error) {
	name, ok := o["type"].(string)
	if !ok {
		return p.schema(o["type"], namespace)
	}
	s := &Schema{kind: kind(name)}
	var err error
	switch s.kind {
	case kindNull:
		s.zeroWidth = true
	case kindBoolean, kindInt, kindLong, kindFloat, kindDouble, kindBytes, kindString:
	case kindArray, kindMap, kindRecord, kindEnum, kindFixed, "error":
		// These words are not reserved: alone, one may name a type.
		if len(o) == 1 {
			return p.lookup(name, namespace)
		}
		err = p.complex(s, o, namespace)
	default:
		return p.lookup(name, namespace)
	}
	s.logical = parseLogical(s, o)
	return s, err
}

func (p *parser) lookup(name, namespace string) (*Schema, error) {
	full := qualify(name, namespace)
	// Java falls back on the null namespace, which has no other spelling.
	for _, candidate := range []string{full, name} {
		if s := p.named[candidate]; s != nil {
			return s, nil
		}
	}
	return nil, fmt.Errorf("unknown type %q", full)
}

func (p *parser) complex(s *Schema, o jsonObject, namespace string) (err error) {
	switch s.kind {
	case kindArray:
		s.items, err = p.nested(o["items"], namespace)
		return err
	case kindMap:
		s.items, err = p.nested(o["values"], namespace)
		return err
	}
	if err := p.define(s, o, namespace); err != nil {
		return err
	}
	var ok bool
	switch s.kind {
	case kindEnum:
		s.fallback, _ = o["default"].(string)
		if s.symbols, ok = stringList(o["symbols"]); !ok {
			return fmt.Errorf("enum %s has no list of symbols", s.name)
		}
	case kindFixed:
		if s.size, ok = natural(o["size"]); !ok {
			return fmt.Errorf("fixed %s has no valid size", s.name)
		}
		s.zeroWidth = s.size == 0
	default:
		s.kind = kindRecord
		return p.record(s, o)
	}
	return nil
}

// nested parses the type of a field or item.
func (p *parser) nested(v jsonValue, namespace string) (*Schema, error) {
	if p.depth == decode.MaxDepth {
		return nil, decode.ErrDepth
	}
	p.depth++
	defer func() { p.depth-- }()
	return p.schema(v, namespace)
}

func (p *parser) define(s *Schema, o jsonObject, namespace string) error {
	name, _ := o["name"].(string)
	if name == "" {
		return fmt.Errorf("a type %q has no name", s.kind)
	}
	if own, ok := o["namespace"].(string); ok {
		namespace = own
	}
	s.name = qualify(name, namespace)
	s.aliases, _ = stringList(o["aliases"])
	if p.defined[s.name] {
		return fmt.Errorf("type %s is defined twice", s.name)
	}
	p.defined[s.name], p.named[s.name] = true, s
	return nil
}

func (p *parser) record(s *Schema, o jsonObject) error {
	list, ok := o["fields"].([]jsonValue)
	if !ok {
		return fmt.Errorf("record %s has no list of fields", s.name)
	}
	namespace, _ := splitName(s.name)
	fields, seen := make([]field, len(list)), make(map[string]bool, len(list))
	for i, v := range list {
		o, _ := v.(jsonObject)
		f := &fields[i]
		if f.name, _ = o["name"].(string); f.name == "" {
			return fmt.Errorf("field %d of record %s has no name", i+1, s.name)
		}
		if seen[f.name] {
			return fmt.Errorf("record %s has two fields named %s", s.name, f.name)
		}
		seen[f.name] = true
		f.aliases, _ = stringList(o["aliases"])
		f.defaultValue, f.hasDefault = o["default"]
		var err error
		if f.schema, err = p.nested(o["type"], namespace); errors.Is(err, decode.ErrDepth) {
			return err
		} else if err != nil {
			return fmt.Errorf("field %s: %w", f.name, err)
		}
	}
	s.setFields(fields)
	return nil
}

func qualify(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}

func splitName(full string) (namespace, name string) {
	dot := strings.LastIndexByte(full, '.')
	return full[:max(dot, 0)], full[dot+1:]
}

func stringList(v jsonValue) ([]string, bool) {
	list, ok := v.([]jsonValue)
	texts := make([]string, len(list))
	for i := 0; ok && i < len(list); i++ {
		texts[i], ok = list[i].(string)
	}
	return texts, ok
}

// natural reads a size or precision.
func natural(v jsonValue) (int, bool) {
	n, ok := parseInt32(v)
	return n, ok && n >= 0
}

func parseInt32(v jsonValue) (int, bool) {
	number, _ := v.(json.Number)
	n, err := strconv.ParseInt(number.String(), 10, 32)
	return int(n), err == nil
}
