package resolve

import (
	"fmt"
	"testing"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/registry"
	"github.com/protobridge/protobridge/internal/registry/registrytest"
	"github.com/protobridge/protobridge/internal/source"
)

// eachHotPath gives measure a step for each kind of traffic, which looks up one record's value and key.
func eachHotPath(tb testing.TB, measure func(name string, step func())) {
	const alternating = 1000
	schemas := []registrytest.Schema{
		proto3(1, "framed-key", "message A {} message B { message C {} }"),
		proto3(2, "any", envelope),
		avroRecord(3, 1),
		{ID: 4, Subject: "json", Format: registry.JSON, Text: "{}"},
	}
	var many []source.Record
	for id := 100; id < 100+alternating; id++ {
		schemas = append(schemas, proto3(id, fmt.Sprint(id), "message A {}"))
		many = append(many, source.Record{Value: framed(id, "\x00")})
	}
	plain := newRig(tb, Options{}, schemas...)
	reading := newRig(tb, Options{AvroReader: "latest"}, schemas...)
	header := []source.Header{{Name: []byte(decode.ValueSchemaHeader), Value: framed(1, "\x00")}}
	for _, c := range []struct {
		name    string
		lookup  decode.Lookup
		records []source.Record
		bad     bool
	}{
		{name: "one schema", lookup: plain.Lookup(source.Topic{Name: topic}), records: []source.Record{{Key: []byte("device-7"), Value: framed(1, "\x00")}}},
		{name: "1000 schemas", lookup: plain.Lookup(source.Topic{Name: topic}), records: many},
		{name: "nested type", lookup: plain.Lookup(source.Topic{Name: topic}), records: []source.Record{{Value: framed(1, "\x04\x02\x00")}}},
		{name: "no indexes", lookup: plain.Lookup(source.Topic{Name: topic}), records: []source.Record{{Value: framed(1, "\x0a\x02ab")}}},
		{name: "with Any", lookup: plain.Lookup(source.Topic{Name: topic}), records: []source.Record{{Value: framed(2, "\x00")}}},
		{name: "id in header", lookup: plain.Lookup(source.Topic{Name: topic}), records: []source.Record{{Key: []byte("device-7"), Value: []byte{}, Headers: header}}},
		{name: "integer key", lookup: plain.Lookup(source.Topic{Name: topic}), records: []source.Record{{Key: framed(9, "123"), Value: framed(1, "\x00")}}},
		{name: "framed key", lookup: plain.Lookup(source.Topic{Name: "framed"}), records: []source.Record{{Key: framed(1, "\x00"), Value: framed(4, "{}")}}},
		{name: "Avro", lookup: plain.Lookup(source.Topic{Name: topic}), records: []source.Record{{Value: framed(3, "")}}},
		{name: "Avro reader", lookup: reading.Lookup(source.Topic{Name: topic}), records: []source.Record{{Value: framed(3, "")}}},
		{name: "unframed JSON", lookup: plain.Lookup(source.Topic{Name: topic}), records: []source.Record{{Value: []byte("{}")}}},
		{name: "unknown ids", lookup: plain.Lookup(source.Topic{Name: topic}), records: []source.Record{{Value: framed(99, "")}, {Value: framed(98, "")}}, bad: true},
	} {
		ctx, at := tb.Context(), 0
		step := func() {
			record := &c.records[at]
			if at++; at == len(c.records) {
				at = 0
			}
			if _, err := c.lookup.Value(ctx, record); (err != nil) != c.bad {
				tb.Fatalf("%s: %v", c.name, err)
			}
			if record.Key != nil {
				must(c.lookup.Key(ctx, record))
			}
		}
		for range c.records {
			step()
		}
		measure(c.name, step)
	}
}

func TestKnownFramesAllocateNothing(t *testing.T) {
	eachHotPath(t, func(name string, step func()) {
		if n := testing.AllocsPerRun(2000, step); n != 0 {
			t.Errorf("%s: %v allocations a record", name, n)
		}
	})
}

func BenchmarkLookup(b *testing.B) {
	eachHotPath(b, func(name string, step func()) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				step()
			}
		})
	})
}
