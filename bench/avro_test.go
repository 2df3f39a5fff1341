package main

import (
	"context"
	"testing"

	"github.com/protobridge/protobridge/internal/avro/avrotest"
)

func BenchmarkAvro(b *testing.B) {
	for _, sample := range avrotest.Samples() {
		plan, twmb, goavro, err := avroConverters(sample.Schema)
		if err != nil {
			b.Fatal(err)
		}
		sample.Benchmark(b, "protobridge", func(dst, body []byte) ([]byte, error) { return plan.AppendJSON(context.Background(), dst, body) })
		sample.Benchmark(b, "twmb", twmb)
		sample.Benchmark(b, "goavro", goavro)
	}
}
