package dynamic

import (
	"encoding/base64"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/jsonout"
)

// A kind is the way that one value is written, with the options applied.
type kind uint8

const (
	stringKind kind = iota
	bytesKind
	messageKind
	entryKind  // of a map
	finiteKind // the number of a Value, where "NaN" would read as a string

	// Every number on the wire is a valid value of the kinds from here on.
	boolKind
	int32Kind
	sint32Kind
	uint32Kind
	int64Kind
	sint64Kind
	uint64Kind
	quotedInt64Kind
	quotedSint64Kind
	quotedUint64Kind
	floatKind
	doubleKind
	enumKind
	nullKind
)

var kinds = map[protoreflect.Kind]struct {
	quoted, plain kind
	wireType      protowire.Type
	mask          uint64
}{
	protoreflect.StringKind:   {stringKind, stringKind, protowire.BytesType, math.MaxUint64},
	protoreflect.BytesKind:    {bytesKind, bytesKind, protowire.BytesType, math.MaxUint64},
	protoreflect.BoolKind:     {boolKind, boolKind, protowire.VarintType, math.MaxUint64},
	protoreflect.Int32Kind:    {int32Kind, int32Kind, protowire.VarintType, math.MaxUint32},
	protoreflect.Sfixed32Kind: {int32Kind, int32Kind, protowire.Fixed32Type, math.MaxUint32},
	protoreflect.Sint32Kind:   {sint32Kind, sint32Kind, protowire.VarintType, math.MaxUint32},
	protoreflect.Uint32Kind:   {uint32Kind, uint32Kind, protowire.VarintType, math.MaxUint32},
	protoreflect.Fixed32Kind:  {uint32Kind, uint32Kind, protowire.Fixed32Type, math.MaxUint32},
	protoreflect.Int64Kind:    {quotedInt64Kind, int64Kind, protowire.VarintType, math.MaxUint64},
	protoreflect.Sfixed64Kind: {quotedInt64Kind, int64Kind, protowire.Fixed64Type, math.MaxUint64},
	protoreflect.Sint64Kind:   {quotedSint64Kind, sint64Kind, protowire.VarintType, math.MaxUint64},
	protoreflect.Uint64Kind:   {quotedUint64Kind, uint64Kind, protowire.VarintType, math.MaxUint64},
	protoreflect.Fixed64Kind:  {quotedUint64Kind, uint64Kind, protowire.Fixed64Type, math.MaxUint64},
	protoreflect.FloatKind:    {floatKind, floatKind, protowire.Fixed32Type, math.MaxUint32},
	protoreflect.DoubleKind:   {doubleKind, doubleKind, protowire.Fixed64Type, math.MaxUint64},
	protoreflect.EnumKind:     {enumKind, enumKind, protowire.VarintType, math.MaxUint32},
	protoreflect.MessageKind:  {messageKind, messageKind, protowire.BytesType, math.MaxUint64},
	protoreflect.GroupKind:    {messageKind, messageKind, protowire.StartGroupType, math.MaxUint64},
}

// kindOf returns how a field's values are written and read. quoted applies to 64-bit integers.
func kindOf(fd protoreflect.FieldDescriptor, quoted bool) (_ kind, _ protowire.Type, mask uint64) {
	k := kinds[fd.Kind()]
	switch {
	case fd.IsMap():
		return entryKind, protowire.BytesType, k.mask
	case fd.Enum() != nil && fd.Enum().FullName() == "google.protobuf.NullValue":
		return nullKind, k.wireType, k.mask
	case quoted:
		return k.quoted, k.wireType, k.mask
	}
	return k.plain, k.wireType, k.mask
}

// value appends one value of a field: number if it is a number on the wire, else data.
func (w *walker) value(dst []byte, f *field, number uint64, data []byte) ([]byte, error) {
	switch f.kind {
	case messageKind:
		return w.message(dst, f.plan, data)
	case entryKind:
		return w.entry(dst, f.plan, data)
	case stringKind:
		return w.text(dst, data)
	case bytesKind:
		return w.base64(dst, data)
	case finiteKind:
		if dst = jsonout.Float64(dst, math.Float64frombits(number)); dst[len(dst)-1] == '"' {
			return dst, errNotFinite
		}
		return dst, nil
	}
	return f.appendNumber(dst, number), nil
}

// appendNumber appends a value of boolKind or a later kind.
func (f *field) appendNumber(dst []byte, number uint64) []byte {
	switch f.kind {
	case boolKind:
		return booleans[min(number, 1)].appendTo(dst)
	case int32Kind:
		return jsonout.Int(dst, int64(int32(number)))
	case sint32Kind, sint64Kind:
		return jsonout.Int(dst, protowire.DecodeZigZag(number&f.mask))
	case int64Kind:
		return jsonout.Int(dst, int64(number))
	case uint32Kind, uint64Kind:
		return jsonout.Uint(dst, number&f.mask)
	case quotedInt64Kind:
		return append(jsonout.Int(append(dst, '"'), int64(number)), '"')
	case quotedSint64Kind:
		return append(jsonout.Int(append(dst, '"'), protowire.DecodeZigZag(number)), '"')
	case quotedUint64Kind:
		return append(jsonout.Uint(append(dst, '"'), number), '"')
	case floatKind:
		return jsonout.Float32(dst, math.Float32frombits(uint32(number)))
	case doubleKind:
		return jsonout.Float64(dst, math.Float64frombits(number))
	case enumKind:
		return f.enum.append(dst, int32(number))
	}
	return append(dst, "null"...)
}

var booleans = [2]literal{newLiteral([]byte("false")), newLiteral([]byte("true"))}

func (w *walker) text(dst, text []byte) ([]byte, error) {
	if !jsonout.StringFits(text, w.limit-len(dst)) {
		return dst, decode.ErrRowSize
	}
	dst, ok := jsonout.String(dst, text)
	if !ok {
		return dst, errUTF8
	}
	return dst, nil
}

func (w *walker) base64(dst, data []byte) ([]byte, error) {
	if len(dst)+base64.StdEncoding.EncodedLen(len(data)) > w.limit {
		return dst, decode.ErrRowSize
	}
	return jsonout.Base64(dst, data), nil
}

// packed appends the numbers in data, with commas between them.
func (w *walker) packed(dst []byte, f *field, data []byte) ([]byte, error) {
	for at := 0; at < len(data); {
		number, size := readNumber(f.wireType, data[at:])
		if size < 0 {
			return dst, wireError(size)
		}
		if dst, at = append(f.appendNumber(dst, number), ','), at+size; len(dst) > w.limit {
			return dst, decode.ErrRowSize
		}
	}
	return dst[:len(dst)-1], nil
}
