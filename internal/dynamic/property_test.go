package dynamic

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"pgregory.net/rapid"

	"github.com/protobridge/protobridge/internal/timestamps"
)

func optionsFrom(bits uint8) Options {
	return Options{
		JSONNames: bits&1 != 0, ZeroValues: bits&2 != 0, Int64Numbers: bits&4 != 0,
		Timestamps: timestamps.Mode(int(bits>>3) % len(timestamps.Names)),
	}
}

func TestAgreesWithProtojson(t *testing.T) {
	accepted, total := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		o := compileSchema(drawSchema(t)).oracle(optionsFrom(rapid.Uint8().Draw(t, "options")))
		g := generator{Rand: rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)), root: o.root}
		for i := range 36 {
			g.faulty = i%3 == 0
			wire := g.message(o.root, 0)
			inputs := [][]byte{wire, append(g.message(o.root, 0), wire...), wire[:g.IntN(len(wire)+1)]}
			if !g.faulty { // and as a producer would send it
				inputs[2] = must(proto.MarshalOptions{AllowPartial: true, Deterministic: true}.Marshal(must(o.parse(o.root, wire))))
			}
			for _, input := range inputs {
				ok, err := o.agree(input)
				if err != nil {
					t.Fatal(err)
				}
				if total++; ok {
					accepted++
				}
			}
		}
	})
	if accepted < total/2 || accepted > total*19/20 {
		t.Errorf("%d of %d inputs were accepted: too few of one kind to show much", accepted, total)
	}
}

func FuzzAppendJSON(f *testing.F) {
	s := loadSchema("everything")
	var oracles [40]oracle
	for i := range oracles {
		oracles[i] = s.oracle(optionsFrom(uint8(i)))
	}
	g := generator{Rand: rand.New(rand.NewPCG(1, 0)), root: s.root}
	for i := range uint8(60) {
		f.Add(i, g.message(s.root, 1))
	}
	f.Fuzz(func(t *testing.T, options uint8, wire []byte) {
		if _, err := oracles[int(options)%len(oracles)].agree(wire); err != nil {
			t.Fatal(err)
		}
	})
}

var (
	keyTypes   = strings.Fields("string bool int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64")
	plainTypes = append(strings.Fields("float double bytes E"), keyTypes...)
	wellKnown  = strings.Fields(`Timestamp Duration Any Struct Value ListValue NullValue FieldMask Empty BoolValue
		Int32Value Int64Value UInt32Value UInt64Value FloatValue DoubleValue StringValue BytesValue`)
)

// drawSchema returns a file of three messages that may hold each other.
func drawSchema(t *rapid.T) string {
	oneOf := func(from ...string) string { return rapid.SampledFrom(from).Draw(t, "choice") }
	anyType := func() string {
		return oneOf(oneOf(plainTypes...), oneOf("M0", "M1", "M2"), "google.protobuf."+oneOf(wellKnown...))
	}
	syntax := oneOf(`syntax = "proto3"`, `syntax = "proto2"`, `edition = "2023"`)
	proto2, editions := strings.Contains(syntax, "proto2"), strings.Contains(syntax, "edition")
	label, first := "", 0
	if proto2 {
		label, first = "optional", rapid.IntRange(0, 1).Draw(t, "first enum value")
	}
	text := syntax + "; package t;\n"
	for _, name := range strings.Fields("any duration empty field_mask struct timestamp wrappers") {
		text += `import "google/protobuf/` + name + `.proto";`
	}
	text += fmt.Sprintf("\nenum E { option allow_alias = true; A = %d; B = 2; ALIAS = 2; C = -1; D = 300; }\n", first)
	for m := range 3 {
		text += fmt.Sprintf("message M%d {\n", m)
		count := rapid.SampledFrom([]int{5, 12, 1, 0, 140}).Draw(t, "fields")
		for i := range count {
			n := 2*(count-i) - 1 + rapid.SampledFrom([]int{0, 0, 0, 1 << 28}).Draw(t, "number")
			name := fmt.Sprintf("%s_%d = %d", oneOf("f", "a_field_with_a_name_of_many_words"), i, n)
			choices := []string{
				fmt.Sprintf("%s %s %s;", label, anyType(), name),
				fmt.Sprintf("repeated %s %s;", anyType(), name),
				fmt.Sprintf("map<%s, %s> %s;", oneOf(keyTypes...), strings.Replace(anyType()+" ", "E ", "bytes ", first), name),
				fmt.Sprintf("oneof o%d { %s %s; %s other_%d = %d; }", i, anyType(), name, anyType(), i, n+1),
			}
			switch {
			case proto2:
				choices = append(choices, "required int64 "+name+" [default = 7];",
					fmt.Sprintf("%s group G%d = %d { optional M0 m = 1; repeated E e = 2 [packed = true]; }", oneOf("optional", "repeated"), i, n))
			case editions:
				choices = append(choices, oneOf(plainTypes...)+" "+name+" [features.field_presence = IMPLICIT];",
					oneOf("M0 ", "repeated M1 ", "google.protobuf.Duration ")+name+" [features.message_encoding = DELIMITED];")
			default:
				choices = append(choices, "optional "+anyType()+" "+name+";")
			}
			text += oneOf(choices...) + "\n"
		}
		if proto2 || editions {
			text += fmt.Sprintf("extensions 1000 to 1001; extend M%d { %s %s x = 1000; repeated %s y = 1001; }", m, label, anyType(), anyType())
		}
		text += "}\n"
	}
	return text
}

// A generator writes fields in any order and any number of times.
type generator struct {
	*rand.Rand
	root   protoreflect.MessageDescriptor
	faulty bool // now and then a wrong wire type, a bad value or a damaged byte
}

func pick[T any](g generator, from ...T) T { return from[g.IntN(len(from))] }

func (g generator) fault() bool { return g.faulty && g.IntN(16) == 0 }

func (g generator) message(md protoreflect.MessageDescriptor, depth int) (wire []byte) {
	switch name := md.Name(); {
	case g.fault():
	case name == "Timestamp" || name == "Duration":
		return slices.Concat(varint(1, pick[uint64](g, 0, 1, 1600645854)), varint(2, pick[uint64](g, 0, 1, 1000, 322e6)))
	case name == "FieldMask":
		return slices.Concat(nested(1, []byte("a")), nested(1, []byte(pick(g, "first_name", "user.home_town2", "_a"))))
	case name == "Any":
		held := pick(g, g.root, md, g.root.ParentFile().Imports().Get(g.IntN(6)).Messages().Get(0))
		if depth > 4 {
			return nil
		}
		return slices.Concat(nested(1, []byte("x/"+held.FullName())), nested(2, g.message(held, depth+1)))
	case name == "Value":
		wire = pick(g, varint(1, 0), nested(3, []byte("text")))
	}
	var fields []protoreflect.FieldDescriptor
	for i := range md.Fields().Len() {
		fields = append(fields, md.Fields().Get(i))
	}
	for _, extensions := range []protoreflect.ExtensionDescriptors{md.Extensions(), md.ParentFile().Extensions()} {
		for i := range extensions.Len() {
			if extensions.Get(i).ContainingMessage() == md {
				fields = append(fields, extensions.Get(i))
			}
		}
	}
	if md.IsMapEntry() && fields[1].Message() != nil {
		wire = g.field(fields[1], depth) // a Value must not be absent
	}
	for range g.IntN(max(1, 8-2*depth)) {
		if len(fields) == 0 || g.IntN(12) == 0 && (g.faulty || !md.IsMapEntry() && !isSpecial(md)) {
			wire = append(wire, pick(g, varint(900, 1), nested(901, []byte("?")), grouped(902, grouped(1, varint(1, 1))))...)
			continue
		}
		for fd, more := pick(g, fields...), true; more; more = fd.Cardinality() == protoreflect.Repeated && g.IntN(2) == 0 {
			wire = append(wire, g.field(fd, depth)...)
		}
	}
	if len(wire) > 0 && g.fault() {
		wire[g.IntN(len(wire))] = byte(g.Uint32())
	}
	return wire
}

func (g generator) field(fd protoreflect.FieldDescriptor, depth int) []byte {
	wireType := kinds[fd.Kind()].wireType
	switch n := fd.Number(); {
	case g.fault():
		return pick(g, varint(n, 1), nested(n, []byte("\xff")), nested(n, []byte("A_b")), grouped(n, nil))
	case wireType == protowire.StartGroupType:
		return grouped(n, g.message(fd.Message(), depth+1))
	case fd.Message() != nil:
		return nested(n, g.message(fd.Message(), depth+1))
	case wireType == protowire.BytesType:
		return nested(n, []byte(pick(g, "", "a", "b", "\"\\\n\x00 and on", "Zürich 東京")))
	case fd.IsList() && g.IntN(2) == 0:
		var packed []byte
		for range g.IntN(4) {
			packed = g.number(packed, wireType, true)
		}
		return nested(n, packed)
	}
	return g.number(protowire.AppendTag(nil, fd.Number(), wireType), wireType, g.faulty || fd.Name() != "number_value")
}

func (g generator) number(wire []byte, wireType protowire.Type, allowNaN bool) []byte {
	n := pick(g, 0, 0, 1, 2, 300, 1<<31, 1<<32, 1<<32+1, 1<<63, math.MaxUint64, g.Uint64(), math.Float64bits(g.NormFloat64()))
	if !allowNaN {
		n &^= 1 << 52
	}
	switch wireType {
	case protowire.Fixed32Type:
		return protowire.AppendFixed32(wire, uint32(n))
	case protowire.Fixed64Type:
		return protowire.AppendFixed64(wire, n)
	}
	return protowire.AppendVarint(wire, n)
}

func varint(n protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, n, protowire.VarintType), value)
}

func nested(n protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, n, protowire.BytesType), slices.Concat(parts...))
}

func grouped(n protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendGroup(protowire.AppendTag(nil, n, protowire.StartGroupType), n, slices.Concat(parts...))
}
