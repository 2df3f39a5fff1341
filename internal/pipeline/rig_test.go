package pipeline_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/pipeline"
	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

// quoter is a format whose values are text; "bad" is a bad record.
type quoter struct{ before func() error }

func (q quoter) Lookup(source.Topic) decode.Lookup { return q }

var quoted = &decode.Schema{ID: 1, Decoder: quoter{}}

func (q quoter) Value(_ context.Context, r *source.Record) (decode.Payload, error) {
	if q.before != nil {
		if err := q.before(); err != nil {
			return decode.Payload{}, err
		}
	}
	return decode.Payload{Schema: quoted, Body: r.Value}, nil
}

func (quoter) Key(context.Context, *source.Record) (decode.Payload, error) {
	return decode.Payload{}, nil
}

func (quoter) AppendJSON(_ context.Context, dst, body []byte) ([]byte, error) {
	if string(body) == "bad" {
		return dst, fault.Record(fault.Malformed, "bad")
	}
	return fmt.Appendf(dst, "%q", body), nil
}

// memory is a sink that notes what it was given.
type memory struct {
	sink.ProgressStore
	before func(context.Context, *sink.Batch) error

	mu      sync.Mutex
	writes  int
	rows    []string // values
	letters []string // raw values
	ranges  []progress.Range
}

func (m *memory) Write(ctx context.Context, batch *sink.Batch) error {
	if m.before != nil {
		if err := m.before(ctx, batch); err != nil {
			return err
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.writes++
	for _, update := range batch.Updates {
		for _, covered := range update.New.Value().Covered {
			m.ranges = append(m.ranges, update.Old.Value().Covered.Missing(covered)...)
		}
	}
	for _, r := range batch.Rows {
		m.rows = append(m.rows, strings.Trim(string(r.Value.In(batch.Text)), `"`))
	}
	for _, letter := range batch.Letters {
		m.letters = append(m.letters, string(letter.Record.Value))
	}
	return nil
}

type spool struct {
	memory
	flush              func() error
	flushes, discarded int
}

func (s *spool) Flush(context.Context, source.Topic, int32) error {
	s.flushes++
	return s.flush()
}

func (s *spool) Discard(source.Topic, int32) { s.discarded++ }

type rig struct {
	*pipeline.Pipeline
	t *testing.T

	mu      sync.Mutex
	results []error
	stopped error
}

func newRig(t *testing.T, opts pipeline.Options) *rig {
	r := &rig{t: t}
	if opts.Resolver == nil {
		opts.Resolver = quoter{}
	}
	if opts.BufferSize == 0 {
		opts.BufferSize = 24 << 20
	}
	opts.Monitor = monitor.New(slog.New(slog.DiscardHandler))
	t.Cleanup(opts.Monitor.Close)
	opts.Stop = func(err error) { r.stopped = err }
	r.Pipeline = pipeline.New(opts)
	return r
}

func (r *rig) run(topic string, first int64, values ...string) *source.Run {
	run := &source.Run{Topic: source.Topic{Name: topic}, First: first, Next: first + int64(len(values)), Done: func(err error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.results = append(r.results, err)
	}}
	run.Progress, run.Stream = &progress.Update{}, &source.Stream{}
	for i, value := range values {
		run.Records = append(run.Records, source.Record{Offset: first + int64(i), Timestamp: time.Now().UnixMilli(), Value: []byte(value)})
	}
	return run
}

// deliver overwrites the records afterwards, as a source that reuses its memory would.
func (r *rig) deliver(topic string, first int64, values ...string) {
	run := r.run(topic, first, values...)
	r.Deliver(r.t.Context(), run)
	for _, record := range run.Records {
		clear(record.Value)
	}
	clear(run.Records)
}

func (r *rig) done() []error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.results
}
