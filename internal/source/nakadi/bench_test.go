package nakadi

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"testing"
	"time"

	"github.com/protobridge/protobridge/internal/avro"
	"github.com/protobridge/protobridge/internal/avro/avrotest"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/source/nakadi/nakaditest"
)

// endless repeats its bytes, in reads of the size that a socket gives.
type endless struct{ all, rest []byte }

func (e *endless) Read(p []byte) (int, error) {
	if len(e.rest) == 0 {
		e.rest = e.all
	}
	n := copy(p[:min(len(p), 64<<10)], e.rest)
	e.rest = e.rest[n:]
	return n, nil
}

// BenchmarkSource compares the bare conversion of a payload with all that the
// source does for its event: parsing the stream, writing the metadata as JSON,
// finding the schema, and that same conversion.
func BenchmarkSource(b *testing.B) {
	ctx := context.Background()
	for _, sample := range avrotest.Samples() {
		b.Run(sample.Name+"/bare", func(b *testing.B) {
			schema, err := avro.Parse(sample.Schema, nil)
			check(b, err)
			plan, err := avro.Compile(schema, nil, avro.Options{})
			check(b, err)
			var dst []byte
			for i := 0; b.Loop(); i++ {
				dst, err = plan.AppendJSON(ctx, dst[:0], sample.Bodies[i%len(sample.Bodies)])
				check(b, err)
			}
		})
		b.Run(sample.Name+"/source", func(b *testing.B) { benchmarkSource(b, sample, func(int, *nakaditest.Event) {}) })
		b.Run(sample.Name+"/source_published_singly", func(b *testing.B) {
			benchmarkSource(b, sample, func(i int, e *nakaditest.Event) {
				e.OccurredAt, e.FlowID = noon.Add(time.Duration(i)*time.Millisecond), fmt.Sprintf("%022d", i)
			})
		})
	}
}

// benchmarkSource reads events that one request published, unless vary changes them.
func benchmarkSource(b *testing.B, sample avrotest.Sample, vary func(int, *nakaditest.Event)) {
	ctx := context.Background()
	server := nakaditest.New(b)
	server.AddEventType(sales, 1)
	server.AddSchema(sales, "1.0.0", sample.Schema)
	payloads := make([][]byte, batchLimit)
	for i := range payloads {
		payloads[i] = sample.Bodies[i%len(sample.Bodies)]
	}
	sent := batchOf(1, payloads...)
	for i := range sent.Events {
		vary(i, &sent.Events[i])
	}
	s := New(Options{URL: server.URL, Monitor: monitor.New(slog.New(slog.NewTextHandler(io.Discard, nil)))})
	p := newParser(&endless{all: sent.Encode()}, s.layouts)
	var dst []byte
	b.ReportAllocs()
	b.ResetTimer()
	for left := b.N; left > 0; {
		batch, err := p.next(ctx)
		check(b, err)
		lookup := s.Lookup(source.Topic{Name: sales})
		for i := 0; i < len(batch.records) && left > 0; i, left = i+1, left-1 {
			payload, err := lookup.Value(ctx, &batch.records[i])
			check(b, err)
			dst, err = payload.Schema.Decoder.AppendJSON(ctx, dst[:0], payload.Body)
			check(b, err)
		}
	}
}

func check(b *testing.B, err error) {
	if err != nil {
		b.Fatal(err)
	}
}
