// Package avrotest holds the records that benchmarks convert.
package avrotest

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/avro"
)

// A Sample is a schema and bodies that differ, so that no branch is always predicted.
type Sample struct {
	Name   string
	Schema string
	Bodies [][]byte
}

// Benchmark runs a converter over the bodies, as a sub-benchmark.
func (s Sample) Benchmark(b *testing.B, name string, convert func(dst, body []byte) ([]byte, error)) {
	b.Run(s.Name+"/"+name, func(b *testing.B) {
		b.ReportAllocs()
		b.SetBytes(int64(len(slices.Concat(s.Bodies...)) / len(s.Bodies)))
		var dst []byte
		for i := 0; b.Loop(); i++ {
			var err error
			if dst, err = convert(dst[:0], s.Bodies[i%len(s.Bodies)]); err != nil {
				b.Fatal(err)
			}
		}
	})
}

const reading = `{"type":"record","name":"Reading","fields":[
	{"name":"device","type":"string"},
	{"name":"taken_at","type":{"type":"long","logicalType":"timestamp-millis"}},
	{"name":"sequence","type":"long"},
	{"name":"celsius","type":"double"},
	{"name":"battery","type":["null","int"]},
	{"name":"online","type":"boolean"},
	{"name":"state","type":{"type":"enum","name":"State","symbols":["IDLE","ACTIVE","FAULT"]}},
	{"name":"site","type":["null","string"]}]}`

const order = `{"type":"record","name":"Order","fields":[
	{"name":"id","type":{"type":"string","logicalType":"uuid"}},
	{"name":"placed_at","type":{"type":"long","logicalType":"timestamp-micros"}},
	{"name":"customer","type":{"type":"record","name":"Customer","fields":[
		{"name":"id","type":"long"},{"name":"name","type":"string"},{"name":"email","type":["null","string"]}]}},
	{"name":"labels","type":{"type":"map","values":"string"}},
	{"name":"items","type":{"type":"array","items":{"type":"record","name":"Item","fields":[
		{"name":"sku","type":"string"},
		{"name":"title","type":"string"},
		{"name":"quantity","type":"int"},
		{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":12,"scale":2}},
		{"name":"weight","type":["null","double"]},
		{"name":"ships_on","type":{"type":"int","logicalType":"date"}}]}}}]}`

type object = map[string]any

// Samples returns a small record, a usual one and a large one, the same on every call.
func Samples() []Sample {
	return []Sample{
		sample("reading", reading, newReading),
		sample("order", order, func(r *rand.Rand) object { return newOrder(r, 4+r.IntN(5)) }),
		sample("bulk_order", order, func(r *rand.Rand) object { return newOrder(r, 250) }),
	}
}

func sample(name, text string, value func(*rand.Rand) object) Sample {
	s, schema, r := Sample{Name: name, Schema: text}, avro.MustParse(text), rand.New(rand.NewPCG(1, 2))
	for range 64 {
		body, err := schema.Encode(value(r))
		if err != nil {
			panic(err)
		}
		s.Bodies = append(s.Bodies, body)
	}
	return s
}

func newReading(r *rand.Rand) object {
	return object{
		"device": fmt.Sprintf("thermostat-%06d", r.IntN(1e6)), "taken_at": instant(r), "sequence": r.Int64N(1e9),
		"celsius": float64(r.IntN(4000)) / 100, "battery": mostly(r, r.Int32N(100)), "online": r.IntN(2) == 0,
		"state": []string{"IDLE", "ACTIVE", "FAULT"}[r.IntN(3)], "site": mostly(r, "Lager Köln, Halle 3"),
	}
}

func newOrder(r *rand.Rand, size int) object {
	items := make([]object, size)
	for i := range items {
		items[i] = object{
			"sku": fmt.Sprintf("SKU-%08d", r.IntN(1e8)), "title": "Waterproof hiking jacket with hood, dark green"[:15+r.IntN(30)],
			"quantity": 1 + r.Int32N(5), "price": big.NewRat(r.Int64N(50000), 100),
			"weight": mostly(r, float64(r.IntN(5000))/1000), "ships_on": instant(r).Truncate(24 * time.Hour),
		}
	}
	return object{
		"id": fmt.Sprintf("%08x-0000-4000-8000-%012x", r.Uint32(), r.Int64N(1<<48)), "placed_at": instant(r), "items": items,
		"customer": object{"id": r.Int64N(1e9), "name": "Customer Number One", "email": mostly(r, "customer@example.com")},
		"labels":   object{"channel": "web", "campaign": "autumn-sale", "locale": "de-DE"},
	}
}

func instant(r *rand.Rand) time.Time { return time.UnixMilli(1.7e12 + r.Int64N(1e10)).UTC() }

func mostly(r *rand.Rand, value any) any {
	if r.IntN(5) == 0 {
		return nil
	}
	return value
}
