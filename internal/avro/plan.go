package avro

import (
	"context"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/timestamps"
)

// Options shape a Plan.
type Options struct {
	Timestamps timestamps.Mode
	// RawBytes says that a schema which is just "bytes" has no length before
	// its value, as Confluent's serializers write it. It does not apply to a
	// branch of a union.
	RawBytes bool
	// TagTopLevel marks an ambiguous branch of a reader that is a union, as
	// nested unions always do. It is for JSON that has no type name beside it.
	TagTopLevel bool
}

// A Plan turns the bodies of one writer schema into JSON. It is immutable.
type Plan struct {
	steps []step
	mode  timestamps.Mode
	typ   *decode.Type
}

// Type describes the JSON that the plan writes.
func (p *Plan) Type() *decode.Type { return p.typ }

// AppendJSON implements decode.Decoder. Bytes left over after the value are
// an error: they mean that another schema wrote it.
func (p *Plan) AppendJSON(_ context.Context, dst, body []byte) ([]byte, error) {
	out, size, err := p.AppendNext(dst, body)
	if err == nil && size != len(body) {
		return dst, errTrailing
	}
	return out, err
}

// An op says what a step reads and writes.
type op uint8

const (
	opNone op = iota // only the step's prefix
	opNull
	opBoolean
	opInt
	opLong
	opFloat
	opDouble
	opString
	opBytes // also fixed
	opEnum
	opRecord
	opArray
	opMap
	opUnion
	opTaggedRecord // an ambiguous record of a union
	opWrapped      // any other ambiguous branch

	opDecimal
	opBigDecimal
	opUUID
	opDuration
	opDate
	opTime
	opTimestamp
	opLocalTimestamp

	opWholeAsFloat
	opWholeAsDouble
	opFloatAsDouble
	opSkip // a field that the reader lacks
	opFail // a value that the reader cannot read
)

var baseOps = map[kind]op{
	kindNull: opNull, kindBoolean: opBoolean, kindInt: opInt, kindLong: opLong, kindFloat: opFloat, kindDouble: opDouble,
	kindString: opString, kindBytes: opBytes, kindFixed: opBytes, kindEnum: opEnum,
	kindRecord: opRecord, kindArray: opArray, kindMap: opMap, kindUnion: opUnion,
}

func (s *Schema) op() op {
	if s.logical.name != "" {
		return s.logical.op
	}
	return baseOps[s.kind]
}

// The sizes of a step that reads bytes, other than that of a fixed.
const (
	sizePrefixed = -1
	sizeRest     = -2
)

// A step writes its prefix, and then converts one value.
type step struct {
	op      op
	narrow  bool    // the writer's type is int
	tagKeys tagKeys // of the union that a map is a branch of
	prefix  string  // punctuation, keys and defaults, already in JSON

	inner     []step   // the branches of a union, the steps of a tagged branch, or the one step of an array's or map's items
	record    *record  // shared, since a record may hold itself
	symbols   []symbol // of an enum
	perSecond int64    // of a time
	size      int      // of bytes or a fixed
	scale     int      // of a decimal

	writer *Schema
	field  string // its name in errors, if the value is a field
	err    error  // of opFail
}

// A record has its steps in the order of the writer's fields.
type record struct {
	steps []step
	// order is set if the reader has its fields in another order, and lists
	// the steps in that one. Each prefix is then one key with a leading comma.
	order []int
}

// A symbol has either its JSON or the reason why the reader has none.
type symbol struct {
	json string
	err  error
}
