package avro

import (
	"fmt"
	"hash/crc64"
	"iter"
	"strings"

	"github.com/protobridge/protobridge/internal/decode"
)

// This file serves protocols whose own framing is Avro, so that values follow
// one another with nothing between them. Errors wrap ErrShort where more
// bytes could complete the value.

// Fields yields the names and types of a record's fields, in order.
func (s *Schema) Fields() iter.Seq2[string, *Schema] {
	return func(yield func(string, *Schema) bool) {
		for _, f := range s.fields {
			if !yield(f.name, f.schema) {
				return
			}
		}
	}
}

// Slice returns a record that has only some of this record's fields.
func (s *Schema) Slice(from, to int) *Schema {
	slice := &Schema{kind: kindRecord, name: s.name}
	slice.setFields(s.fields[from:to])
	return slice
}

// Items returns the type of an array's items, and nil for any other schema.
func (s *Schema) Items() *Schema {
	if s.kind != kindArray {
		return nil
	}
	return s.items
}

// A Scalar is the content of a long, or of a string or bytes.
type Scalar struct {
	Long  int64
	Bytes []byte // points into the input
}

// Next passes over the value at the start of src, and returns its size. If it
// is a Scalar, in a union or not, Next returns that too.
func (s *Schema) Next(src []byte) (v Scalar, size int, err error) {
	w := walk{src: src}
	if s.kind == kindUnion {
		var i int
		if i, size = w.index(0, len(s.branches), errBranch); size == failed {
			return v, 0, w.fault()
		}
		s = s.branches[i]
	}
	switch s.kind {
	case kindLong:
		v.Long, size = w.long(size)
	case kindString, kindBytes:
		v.Bytes, size = w.bytes(size)
	default:
		size = w.skip(s, size)
	}
	if size == failed {
		return v, 0, w.fault()
	}
	return v, size, nil
}

// AppendNext converts the value at the start of src, and returns its size too.
// On error it returns dst at its original length.
func (p *Plan) AppendNext(dst, src []byte) ([]byte, int, error) {
	w := walk{src: src, mode: p.mode, limit: len(dst) + decode.MaxRow}
	out, size := w.run(p.steps, dst, 0)
	w.release()
	if size == failed {
		return dst, 0, w.fault()
	}
	return out, size, nil
}

// rabin is both the polynomial and the initial value of CRC-64-AVRO.
const rabin = 0xc15d213aa4d7a795

var rabinTable = crc64.MakeTable(rabin)

// Fingerprint returns the CRC-64-AVRO of the schema's Parsing Canonical Form.
// Single-object encoding writes it little-endian.
func (s *Schema) Fingerprint() uint64 {
	var form strings.Builder
	s.writeCanonical(&form, map[*Schema]bool{})
	// crc64 inverts the sum before and after, which Avro does not.
	return ^crc64.Update(^uint64(rabin), rabinTable, []byte(form.String()))
}

func (s *Schema) writeCanonical(form *strings.Builder, seen map[*Schema]bool) {
	list := func(opening string, n int, write func(int), closing string) {
		form.WriteString(opening)
		for i := range n {
			if i > 0 {
				form.WriteByte(',')
			}
			write(i)
		}
		form.WriteString(closing)
	}
	if seen[s] {
		form.WriteString(quote(s.name))
		return
	}
	if s.name != "" {
		seen[s] = true
		fmt.Fprintf(form, `{"name":%s,"type":"%s",`, quote(s.name), s.kind)
	}
	items := func(int) { s.items.writeCanonical(form, seen) }
	switch s.kind {
	case kindRecord:
		list(`"fields":[`, len(s.fields), func(i int) {
			fmt.Fprintf(form, `{"name":%s,"type":`, quote(s.fields[i].name))
			s.fields[i].schema.writeCanonical(form, seen)
			form.WriteByte('}')
		}, "]}")
	case kindEnum:
		list(`"symbols":[`, len(s.symbols), func(i int) { form.WriteString(quote(s.symbols[i])) }, "]}")
	case kindFixed:
		fmt.Fprintf(form, `"size":%d}`, s.size)
	case kindArray:
		list(`{"type":"array","items":`, 1, items, "}")
	case kindMap:
		list(`{"type":"map","values":`, 1, items, "}")
	case kindUnion:
		list("[", len(s.branches), func(i int) { s.branches[i].writeCanonical(form, seen) }, "]")
	default:
		form.WriteString(quote(string(s.kind)))
	}
}
