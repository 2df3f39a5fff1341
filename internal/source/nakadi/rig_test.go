package nakadi

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	twmb "github.com/twmb/avro"

	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/pipeline"
	"github.com/protobridge/protobridge/internal/row"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source/nakadi/nakaditest"
)

const (
	sales  = "shop.sale"
	saleV1 = `{"type":"record","name":"shop.Sale","fields":[{"name":"n","type":"long"}]}`
	saleV2 = `{"type":"record","name":"shop.Sale","fields":[{"name":"n","type":"long"},{"name":"region","type":"string","default":"none"}]}`
)

var noon = time.Date(2024, 2, 29, 12, 0, 0, 0, time.UTC)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them run at once than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	m.Run()
}

// A rig is a Source between a fake Nakadi and the real pipeline.
type rig struct {
	*testing.T
	server    *nakaditest.Server
	v1        *twmb.Schema
	published int
	opts      Options
	tune      func(*pace)
	sink      memorySink
	// flushInterval makes the pipeline gather rows if it is set.
	flushInterval time.Duration
	log           lockedBuffer
	token         atomic.Value

	cancel context.CancelFunc
	result chan error
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{T: t, server: nakaditest.New(t), tune: func(*pace) {}}
	r.server.AddEventType(sales, 2)
	r.v1 = r.server.AddSchema(sales, "1.0.0", saleV1)
	r.token.Store("")
	r.opts = Options{
		URL: r.server.URL, EventTypes: []string{sales}, Application: "protobridge", ConsumerGroup: "group",
		Transport: r, Monitor: monitor.New(slog.New(slog.NewTextHandler(&r.log, nil))),
	}
	return r
}

func (r *rig) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+r.token.Load().(string))
	return http.DefaultTransport.RoundTrip(request)
}

func eid(n int) string { return fmt.Sprintf("abcdef00-0000-4000-8000-%012d", n) }

// event returns the next event, which goes to the partitions in turn.
func (r *rig) event(version string, payload []byte) nakaditest.Event {
	r.published++
	return nakaditest.Event{Type: sales, Partition: r.published % 2, EID: eid(r.published), OccurredAt: noon, Version: version, Payload: payload}
}

func (r *rig) encode(schema *twmb.Schema, value any) []byte {
	payload, err := schema.Encode(value)
	if err != nil {
		r.Fatal(err)
	}
	return payload
}

func (r *rig) publish(count int) {
	events := make([]nakaditest.Event, count)
	for i := range events {
		events[i] = r.event("1.0.0", r.encode(r.v1, map[string]any{"n": r.published + 1}))
	}
	r.server.Publish(events...)
}

func (r *rig) source() *Source {
	s := New(r.opts)
	s.pace.settle, s.pace.pollLag = 200*time.Millisecond, 20*time.Millisecond
	r.tune(&s.pace)
	return s
}

func (r *rig) start() {
	s := r.source()
	ctx, cancel := context.WithCancel(r.Context())
	to := pipeline.New(pipeline.Options{
		Resolver: s, Format: row.Format{Timestamps: r.opts.Timestamps}, Sink: &r.sink, Monitor: r.opts.Monitor,
		Gather: r.flushInterval > 0, FlushInterval: r.flushInterval, BufferSize: 64 << 20,
		Stop: func(err error) { r.Errorf("the pipeline stopped: %v", err) },
	})
	result, done := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(done)
		result <- s.Run(ctx, to)
	}()
	r.cancel, r.result = cancel, result
	r.Cleanup(func() { <-done })
}

const patience = 30 * time.Second

func (r *rig) wait() error {
	r.Helper()
	select {
	case err := <-r.result:
		return err
	case <-time.After(patience):
		r.Fatalf("Run did not return\n%s", &r.log)
		return nil
	}
}

func (r *rig) stop() {
	r.Helper()
	r.cancel()
	if err := r.wait(); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) await(what string, condition func() bool) {
	r.Helper()
	for end := time.Now().Add(patience); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(end) {
			r.Fatalf("timed out waiting for %s\n%s", what, &r.log)
		}
	}
}

func (r *rig) awaitCommitted() {
	r.Helper()
	r.await("the commit of all events", func() bool { return r.server.Committed() == r.published })
}

// awaitRequests waits for so many more requests of a route.
func (r *rig) awaitRequests(route nakaditest.Route, more int) {
	r.Helper()
	want := r.server.Requests(route) + more
	r.await(string(route), func() bool { return r.server.Requests(route) >= want })
}

func (r *rig) waitsFor() string { return strings.Join(r.opts.Monitor.Waiting(), "\n") }

func (r *rig) awaitReady() {
	r.Helper()
	r.await("readiness", func() bool { return r.waitsFor() == "" })
}

// line is a row or a dead letter.
type line struct {
	EventID  string `json:"event_id"`
	Type     string
	Metadata json.RawMessage
	Value    json.RawMessage
	Cause    string
	Error    string
	Raw      []byte
}

// lines returns what the sink holds, by event id.
func (r *rig) lines() map[string][]line {
	lines := map[string][]line{}
	for text := range strings.Lines(r.sink.text.String()) {
		var l line
		if err := json.Unmarshal([]byte(text), &l); err != nil {
			r.Fatalf("%v in %s", err, text)
		}
		lines[l.EventID] = append(lines[l.EventID], l)
	}
	return lines
}

// expectEach checks that every event of publish is in the sink, as often as one of times.
func (r *rig) expectEach(times ...int) {
	r.Helper()
	lines := r.lines()
	for n := 1; n <= r.published; n++ {
		if got := lines[eid(n)]; !slices.Contains(times, len(got)) || string(got[0].Value) != fmt.Sprintf(`{"n":%d}`, n) {
			r.Fatalf("event %d gave %s", n, got)
		}
	}
}

type memorySink struct {
	sink.Sink
	text lockedBuffer
	// before, if set, may hold up or fail a write.
	before func(context.Context, *sink.Batch) error
}

func (s *memorySink) Write(ctx context.Context, batch *sink.Batch) error {
	if s.before != nil {
		if err := s.before(ctx, batch); err != nil {
			return err
		}
	}
	_, err := s.text.Write(slices.Concat(batch.Text, batch.LetterText))
	return err
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
