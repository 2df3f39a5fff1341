package resolve

import (
	"bytes"
	"encoding/binary"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/registry"
	"github.com/protobridge/protobridge/internal/registry/registrytest"
	"github.com/protobridge/protobridge/internal/source"
)

const topic = "prod.events"

// A rig is a Resolver after a good start, with a fake registry and a clock
// that tests can put forward.
type rig struct {
	*Resolver
	tb       testing.TB
	registry *registrytest.Fake
	skipped  atomic.Int64
	logged   lockedBuffer
}

type lockedBuffer struct {
	sync.Mutex
	bytes.Buffer
}

func (b *lockedBuffer) Write(text []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.Buffer.Write(text)
}

func newRig(tb testing.TB, opts Options, schemas ...registrytest.Schema) *rig {
	return newRigIn(tb, "", opts, schemas...)
}

func newRigIn(tb testing.TB, context string, opts Options, schemas ...registrytest.Schema) *rig {
	tb.Helper()
	r := &rig{tb: tb, registry: registrytest.New(tb, schemas...)}
	client := r.registry.Client(tb, registry.Options{Context: context})
	if err := client.Check(tb.Context()); err != nil {
		tb.Fatal(err)
	}
	opts.Monitor = monitor.New(slog.New(slog.NewTextHandler(&r.logged, nil)))
	start := time.Now()
	r.Resolver = newResolver(client, opts, func() moment { return time.Since(start) + moment(r.skipped.Load()) })
	return r
}

func (r *rig) skip(d time.Duration) { r.skipped.Add(int64(d)) }

// requests counts those whose path has a prefix.
func (r *rig) requests(prefix string) (n int) {
	for _, request := range r.registry.Requests() {
		if strings.HasPrefix(request, prefix) {
			n++
		}
	}
	return n
}

// convert returns a value's JSON.
func (r *rig) convert(topic string, value []byte) (string, error) {
	payload, err := r.Lookup(source.Topic{Name: topic}).Value(r.tb.Context(), &source.Record{Value: value})
	if err != nil {
		return "", err
	}
	text, err := payload.Schema.Decoder.AppendJSON(r.tb.Context(), nil, payload.Body)
	return string(text), err
}

func (r *rig) want(value []byte, want string) {
	r.tb.Helper()
	if got, err := r.convert(topic, value); got != want || err != nil {
		r.tb.Fatalf("got %s, %v; want %s", got, err, want)
	}
}

func (r *rig) wantBad(value []byte, cause fault.Cause, words string) {
	r.tb.Helper()
	_, err := r.convert(topic, value)
	if got, _ := fault.CauseOf(err); got != cause || !strings.Contains(err.Error(), words) {
		r.tb.Fatalf("got %v (%q); want %q with %q", err, got, cause, words)
	}
}

func (r *rig) wantOutage(value []byte) {
	r.tb.Helper()
	if got, err := r.convert(topic, value); !fault.IsOutage(err) || fault.IsRecord(err) {
		r.tb.Fatalf("got %s, %v; want an outage", got, err)
	}
}

func framed(id int, rest string) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{idMagic}, uint32(id)), rest...)
}

func proto3(id int, subject, declarations string) registrytest.Schema {
	return registrytest.Schema{ID: id, Subject: subject, Version: 1, Format: registry.Protobuf, Text: `syntax = "proto3"; ` + declarations}
}
