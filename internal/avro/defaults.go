package avro

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/timestamps"
)

var (
	errNoDefault    = errors.New("the writer's schema lacks it, and the reader's gives no default")
	errBadDefault   = errors.New("the writer's schema lacks it, and the reader's default does not fit its type")
	errDefaultsSize = fault.Record(fault.Limit, "the reader's defaults expand past the limit of %d MiB", decode.MaxSchema>>20)
)

// defaults renders a reader's defaults. Each is encoded as Avro and converted
// like any value, so it looks just as if a producer had sent it.
type defaults struct {
	asWritten *compiler
	// budget bounds the work, in values and bytes: a record's default takes in
	// those of its fields, so a small schema can describe an immense one.
	budget int
}

func newDefaults(mode timestamps.Mode) *defaults {
	return &defaults{asWritten: newCompiler(mode), budget: decode.MaxSchema}
}

func (d *defaults) exhausted() bool { return d.budget < 0 }

// step returns the step for a field that the writer lacks.
func (d *defaults) step(f *field) step {
	if !f.hasDefault {
		return step{op: opFail, err: errNoDefault}
	}
	body, ok := d.encode(nil, f.schema, f.defaultValue, 0)
	if !ok {
		return step{op: opFail, err: errBadDefault}
	}
	plan := Plan{steps: []step{d.asWritten.value(f.schema, f.schema)}, mode: d.asWritten.mode}
	text, err := plan.AppendJSON(context.Background(), nil, body)
	if err != nil {
		return step{op: opFail, err: fmt.Errorf("the reader's default: %w", err)}
	}
	d.budget -= len(text)
	return step{prefix: string(text)}
}

func (d *defaults) encode(dst []byte, s *Schema, v jsonValue, depth int) ([]byte, bool) {
	text, _ := v.(string)
	if d.budget -= 1 + len(text); d.exhausted() || depth > decode.MaxDepth {
		return dst, false
	}
	switch s.kind {
	case kindUnion:
		for i, branch := range s.branches {
			if out, ok := d.encode(binary.AppendVarint(dst, int64(i)), branch, v, depth); ok {
				return out, true
			}
		}
		return dst, false
	case kindRecord:
		object, ok := v.(jsonObject)
		for i := 0; ok && i < len(s.fields); i++ {
			f := &s.fields[i]
			member, given := object[f.name]
			if !given {
				member = f.defaultValue
			}
			dst, ok = d.encode(dst, f.schema, member, depth+1)
		}
		return dst, ok
	case kindArray:
		items, ok := v.([]jsonValue)
		for i := 0; ok && i < len(items); i++ {
			dst, ok = d.encode(binary.AppendVarint(dst, 1), s.items, items[i], depth+1)
		}
		return append(dst, 0), ok
	case kindMap:
		object, ok := v.(jsonObject)
		keys := slices.Sorted(maps.Keys(object))
		for i := 0; ok && i < len(keys); i++ {
			d.budget -= len(keys[i])
			dst, ok = d.encode(appendPrefixed(binary.AppendVarint(dst, 1), keys[i]), s.items, object[keys[i]], depth+1)
		}
		return append(dst, 0), ok
	}
	return encodeScalar(dst, s, v)
}

func encodeScalar(dst []byte, s *Schema, v jsonValue) ([]byte, bool) {
	switch v := v.(type) {
	case nil:
		return dst, s.kind == kindNull
	case bool:
		if v {
			return append(dst, 1), s.kind == kindBoolean
		}
		return append(dst, 0), s.kind == kindBoolean
	case json.Number:
		return encodeNumber(dst, s.kind, v.String())
	case string:
		return encodeText(dst, s, v)
	}
	return dst, false
}

func encodeNumber(dst []byte, k kind, number string) ([]byte, bool) {
	switch k {
	case kindInt, kindLong:
		n, err := strconv.ParseInt(number, 10, 64)
		return binary.AppendVarint(dst, n), err == nil && (k == kindLong || n == int64(int32(n)))
	case kindFloat:
		f, err := strconv.ParseFloat(number, 32)
		return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(f))), err == nil
	case kindDouble:
		f, err := strconv.ParseFloat(number, 64)
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(f)), err == nil
	}
	return dst, false
}

func encodeText(dst []byte, s *Schema, text string) ([]byte, bool) {
	switch s.kind {
	case kindString:
		return appendPrefixed(dst, text), true
	case kindEnum:
		i := slices.Index(s.symbols, text)
		return binary.AppendVarint(dst, int64(i)), i >= 0
	case kindFloat, kindDouble:
		if text == "NaN" || text == "Infinity" || text == "-Infinity" {
			return encodeNumber(dst, s.kind, text)
		}
	case kindBytes, kindFixed:
		var data []byte
		for _, r := range text {
			if r > math.MaxUint8 {
				return dst, false
			}
			data = append(data, byte(r))
		}
		if s.kind == kindFixed {
			return append(dst, data...), len(data) == s.size
		}
		return appendPrefixed(dst, string(data)), true
	}
	return dst, false
}

func appendPrefixed(dst []byte, data string) []byte {
	return append(binary.AppendVarint(dst, int64(len(data))), data...)
}
