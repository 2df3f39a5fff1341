package dynamic

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/protobridge/protobridge/internal/timestamps"
)

var defaults = Options{ZeroValues: true}

// everyday returns a message whose fields are all set, to unremarkable values.
func (g generator) everyday(md protoreflect.MessageDescriptor, depth int) (wire []byte) {
	if md.Name() == "Timestamp" {
		return slices.Concat(varint(1, 1790000000+g.Uint64N(3e7)), varint(2, g.Uint64N(1000)*1e6))
	}
	for i := range md.Fields().Len() {
		fd := md.Fields().Get(i)
		n, count := fd.Number(), 1
		switch oneof := fd.ContainingOneof(); {
		case oneof != nil && oneof.Fields().Get(0) != fd, fd.Message() != nil && depth > 3:
			count = 0
		case fd.Name() == "soundings", fd.IsPacked():
			count = 40
		case fd.Cardinality() == protoreflect.Repeated:
			count = 1 + g.IntN(6)
		}
		var packed []byte
		for range count {
			var value []byte
			switch degrees := g.Float64()*180 - 90; {
			case fd.Message() != nil:
				value = nested(n, g.everyday(fd.Message(), depth+1))
			case fd.Kind() == protoreflect.DoubleKind:
				value = double(n, math.Round(degrees*1e6)/1e6)
			case fd.Kind() == protoreflect.FloatKind:
				value = protowire.AppendFixed32(protowire.AppendTag(nil, n, protowire.Fixed32Type), math.Float32bits(float32(degrees)))
			case fd.Kind() == protoreflect.StringKind, fd.Kind() == protoreflect.BytesKind:
				value = nested(n, fmt.Appendf(nil, "%x%s", g.Uint32(), pick(g, "", " twice", " after the evening meal")))
			case fd.Kind() == protoreflect.EnumKind:
				value = varint(n, g.Uint64N(3))
			default:
				value = varint(n, g.Uint64N(1<<(3+g.IntN(18))))
			}
			if fd.IsPacked() {
				packed = append(packed, value[protowire.SizeTag(n):]...)
			} else {
				wire = append(wire, value...)
			}
		}
		if packed != nil {
			wire = append(wire, nested(n, packed)...)
		}
	}
	return wire
}

func double(n protowire.Number, f float64) []byte {
	return protowire.AppendFixed64(protowire.AppendTag(nil, n, protowire.Fixed64Type), math.Float64bits(f))
}

func wideSchema(fields int) schema {
	declarations := repeat(fields, func(i int) []byte { return fmt.Appendf(nil, "int32 field_%d = %d;", i, i+1) })
	return compileSchema(`syntax = "proto3"; message Wide {` + string(declarations) + "}")
}

type workload struct {
	name   string
	schema schema
	next   func() []byte
}

func workloads() []workload {
	g := generator{Rand: rand.New(rand.NewPCG(1, 0))}
	small, typical, large := loadSchema("small"), loadSchema("typical"), loadSchema("large")
	mixed := compileSchema(`syntax = "proto3"; package t; import "google/protobuf/any.proto"; import "google/protobuf/struct.proto";
		message M { repeated double reals = 1; string text = 2; map<string, int32> counts = 3; google.protobuf.Struct extra = 4;
			google.protobuf.Any any = 12; }
		message Held { string name = 1; int32 n = 2; }`)
	key := func(i int) []byte { return nested(1, fmt.Append(nil, "key", i)) }
	several := func(count int, part func(int) []byte) func() []byte {
		return func() []byte { return repeat(count, part) }
	}
	return []workload{
		{"small", small, func() []byte { return g.everyday(small.root, 0) }},
		{"typical", typical, func() []byte { return g.everyday(typical.root, 0) }},
		{"large", large, func() []byte { return g.everyday(large.root, 0) }},
		{"sparse", wideSchema(300), several(10, func(i int) []byte { return varint(protowire.Number(1+30*i+g.IntN(30)), 7) })},
		{"full_floats", mixed, func() []byte {
			return nested(1, repeat(100, func(int) []byte { return double(1, g.NormFloat64())[1:] }))
		}},
		{"non_ascii", mixed, func() []byte {
			return nested(2, text(strings.Repeat("荷物は Zürich の倉庫を出ました。", 10)))
		}},
		{"escapes", mixed, func() []byte { return nested(2, text(strings.Repeat(`{"name":"north station","open":true}`, 10))) }},
		{"map", mixed, several(50, func(i int) []byte { return nested(3, key(i), varint(2, g.Uint64N(1000))) })},
		{"struct", mixed, func() []byte {
			return nested(4, repeat(12, func(i int) []byte {
				return nested(1, key(i), nested(2, pick(g, double(2, 21.5), nested(3, text("north")), varint(4, 1))))
			}))
		}},
		{"any", mixed, func() []byte { return anyOf("t.Held", key(1), varint(2, 7)) }},
		{"unknown", mixed, several(20, func(i int) []byte { return nested(protowire.Number(20+i), key(i)) })},
		{"merge_one_field", typical, func() []byte { return append(g.everyday(typical.root, 0), varint(2, 7)...) }},
		{"merge_two_records", typical, several(2, func(int) []byte { return g.everyday(typical.root, 0) })},
	}
}

func TestOrdinaryInputAllocatesNothing(t *testing.T) {
	dst := make([]byte, 0, 1<<20)
	test := func(name string, s schema, wire []byte) {
		d := s.plan(defaults).Decoder(func(context.Context, protoreflect.FullName) (*Plan, error) { return nil, nil })
		// The least of several: under the race detector a sync.Pool drops items at random.
		least := math.Inf(1)
		for range 20 {
			least = min(least, testing.AllocsPerRun(1, func() { must(d.AppendJSON(context.Background(), dst, wire)) }))
		}
		if least > 0 {
			t.Errorf("%s: %v allocations", name, least)
		}
	}
	for _, w := range workloads() {
		if !strings.HasPrefix(w.name, "merge") {
			test(w.name, w.schema, w.next())
		}
	}
	s := loadSchema("everything")
	test("split list", s, slices.Concat(varint(5, 1), varint(1, 1), varint(5, 2)))
	test("any from outside", s, anyOf("a.name.that.is.longer.than.a.stack.Buffer"))
}

func benchmark(b *testing.B, s schema, opts Options, records ...[]byte) {
	d := s.plan(opts).Decoder(nil)
	dst := must(d.AppendJSON(b.Context(), nil, records[0]))
	b.SetBytes(int64(len(slices.Concat(records...)) / len(records)))
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		dst = must(d.AppendJSON(context.Background(), dst[:0], records[i%len(records)]))
	}
}

func (w workload) records() (records [][]byte) {
	for range 256 {
		records = append(records, w.next())
	}
	return records
}

func BenchmarkConvert(b *testing.B) {
	for _, w := range workloads() {
		records := w.records()
		b.Run(w.name+"/protobridge", func(b *testing.B) { benchmark(b, w.schema, defaults, records...) })
		b.Run(w.name+"/dynamicpb+protojson", func(b *testing.B) {
			options := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true, Resolver: w.schema.types}
			var dst []byte
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				dst = must(options.MarshalAppend(dst[:0], must(w.schema.parse(w.schema.root, records[i%len(records)]))))
			}
		})
	}
}

func BenchmarkTimestampModes(b *testing.B) {
	w := workloads()[0]
	records := w.records()
	for mode := range timestamps.Mode(len(timestamps.Names)) {
		b.Run(mode.String(), func(b *testing.B) { benchmark(b, w.schema, Options{ZeroValues: true, Timestamps: mode}, records...) })
	}
}

// BenchmarkGrowth runs large inputs at a tenth of their size and in full.
// Linear growth shows as the same MB/s.
func BenchmarkGrowth(b *testing.B) {
	s := loadSchema("everything")
	item := nested(3, varint(1, 77), nested(4, text(strings.Repeat("north ", 15))), varint(5, 1))
	for _, tenths := range []int{1, 10} {
		run := func(name string, size int, s schema, wire []byte) {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) { benchmark(b, s, defaults, wire) })
		}
		record := slices.Repeat(item, tenths*1e6/len(item))
		run("megabytes", tenths, s, record)
		run("merged_megabytes", tenths, s, append(nested(2, record), nested(2)...))
		run("map_entries", tenths*1e4, s, repeat(tenths*1e4, func(i int) []byte { return nested(14, varint(1, uint64(i)), nested(2, text("v"))) }))
		run("fields", tenths*200, wideSchema(tenths*200), repeat(tenths*200, func(i int) []byte { return varint(protowire.Number(i+1), 7) }))
		for _, name := range []string{"sent_twice", "split_messages", "groups"} {
			run("levels_of_"+name, tenths*100, s, wrap(tenths*100-1, nil, nestings[name]))
		}
	}
}
