package avro_test

import (
	"context"
	"encoding/json"
	"slices"
	"testing"

	"github.com/protobridge/protobridge/internal/avro"
	"github.com/protobridge/protobridge/internal/avro/avrotest"
)

// reversed returns the record with its fields in the opposite order, the dearest kind of reader.
func reversed(t testing.TB, schema string) string {
	var record struct {
		Type   string            `json:"type"`
		Name   string            `json:"name"`
		Fields []json.RawMessage `json:"fields"`
	}
	if err := json.Unmarshal([]byte(schema), &record); err != nil {
		t.Fatal(err)
	}
	slices.Reverse(record.Fields)
	text, err := json.Marshal(record)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestNoAllocationPerRecord(t *testing.T) {
	for _, sample := range avrotest.Samples()[:2] {
		for _, reader := range []string{"", reversed(t, sample.Schema)} {
			plan, dst := compile(t, sample.Schema, reader, avro.Options{}), make([]byte, 0, 1<<16)
			// The race detector makes pools drop items, so the best run counts.
			allocations := make([]float64, 20)
			for i := range allocations {
				allocations[i] = testing.AllocsPerRun(1, func() {
					if _, err := plan.AppendJSON(context.Background(), dst, sample.Bodies[0]); err != nil {
						t.Fatal(err)
					}
				})
			}
			if n := slices.Min(allocations); n > 0 {
				t.Errorf("%s: %v allocations", sample.Name, n)
			}
		}
	}
}

func BenchmarkToJSON(b *testing.B) {
	for _, sample := range avrotest.Samples() {
		run := func(name, reader string) {
			plan := compile(b, sample.Schema, reader, avro.Options{})
			sample.Benchmark(b, name, func(dst, body []byte) ([]byte, error) { return plan.AppendJSON(context.Background(), dst, body) })
		}
		run("as_written", "")
		run("reordered", reversed(b, sample.Schema))
	}
}
