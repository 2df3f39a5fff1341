// Package pipeline takes records from any source to any sink. It converts
// them, batches the rows, retries writes and says when they are durable.
package pipeline

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/guard"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/row"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

const (
	// chunkSize is how much JSON is converted before it is passed on: enough to
	// spread the cost of a write, and little enough to stay in the CPU's cache.
	chunkSize = 256 << 10
	// maxKeptChunk keeps one outsized row from holding its memory for good.
	maxKeptChunk = 4 << 20
)

// Options configure a Pipeline.
type Options struct {
	Resolver decode.Resolver
	Format   row.Format
	Sink     sink.Sink
	// Gather holds a topic's rows in memory to write them as one batch.
	// Otherwise each chunk is written, or spooled, as soon as it is converted.
	Gather bool
	// FlushInterval is the longest that a gathered or spooled row waits.
	FlushInterval time.Duration
	// BufferSize bounds the bytes of gathered rows.
	BufferSize int
	Monitor    *monitor.Monitor
	// Stop is told of an error that must end the process.
	Stop func(error)
}

// A Pipeline implements source.Pipeline.
type Pipeline struct {
	Options
	spooler        sink.Spooler // nil unless the sink is one
	storesProgress bool

	converting chan struct{} // bounds the chunks in use
	flushing   chan struct{} // bounds the flushes of spools under way
	chunks     sync.Pool

	mu       guard.Lock
	lanes    map[laneKey]*lane
	gathered int // bytes in all lanes, flushes under way included
	reserved int // the part of gathered that counts against the reserve
	topics   map[string]*topicState
	paused   map[string]bool // what the Monitor shows as paused
	// Flushes carry the rows of many calls of Deliver, so they end with Drain instead.
	flushCtx    context.Context
	stopFlushes context.CancelFunc
}

// New returns a Pipeline into a sink that has been prepared.
func New(opts Options) *Pipeline {
	p := &Pipeline{
		Options: opts,
		// More than the cores, since some will wait for the sink.
		converting: make(chan struct{}, max(16, 2*runtime.GOMAXPROCS(0))),
		flushing:   make(chan struct{}, 16),
		chunks:     sync.Pool{New: func() any { return &sink.Batch{Text: make([]byte, 0, chunkSize+chunkSize/4)} }},
		lanes:      map[laneKey]*lane{},
		topics:     map[string]*topicState{},
		paused:     map[string]bool{},
	}
	if spooler, ok := opts.Sink.(sink.Spooler); ok {
		p.spooler, p.Gather = spooler, false
	}
	_, p.storesProgress = opts.Sink.(sink.ProgressStore)
	p.flushCtx, p.stopFlushes = context.WithCancel(context.Background())
	return p
}

// Deliver implements source.Pipeline.
func (p *Pipeline) Deliver(ctx context.Context, run *source.Run) {
	l, err := p.laneOf(run)
	if err == nil {
		err = p.convert(ctx, l, run)
	}
	p.finish(l, run, err)
}

// Drain implements source.Pipeline.
func (p *Pipeline) Drain(ctx context.Context) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.lanes {
		p.flushBy(l, time.Now())
	}
	stop := context.AfterFunc(ctx, p.stopFlushes)
	defer stop()
	for _, l := range p.lanes {
		p.mu.Await(context.WithoutCancel(ctx), l.idle)
	}
	p.stopFlushes()
	p.flushCtx, p.stopFlushes = context.WithCancel(context.Background())
	clear(p.lanes)
	for what := range p.paused {
		p.Monitor.Resume(what)
	}
	clear(p.paused)
}
