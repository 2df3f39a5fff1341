package nakadi

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/source"
)

const (
	commitTimeout = 60 * time.Second // the most that Nakadi allows
	batchLimit    = 1000

	// Together these end a stream well within the 10 s that follow SIGTERM.
	drainTimeout      = 6 * time.Second
	lastCommitTimeout = 2 * time.Second
)

var errReadAgain = errors.New("some rows did not become durable")

// A stream is one connection, with the commits that belong to it.
type stream struct {
	*Source
	sub      subscription
	to       source.Pipeline
	progress *progress

	id    string
	end   context.CancelCauseFunc
	sound atomic.Bool // it has committed or lasted, so its end is routine
	// refusal is why the sink would not take a partition's rows.
	refusal atomic.Pointer[error]

	delivering sync.Mutex
	unflushed  map[partition]int // events since a flush was last demanded
	streams    map[partition]*source.Stream
	cursors    cursors
}

func newStream(s *Source, sub subscription, to source.Pipeline, progress *progress) *stream {
	return &stream{Source: s, sub: sub, to: to, progress: progress, unflushed: map[partition]int{}, streams: map[partition]*source.Stream{}, cursors: newCursors()}
}

// run returns why the stream ended, once all that it delivered is committed or dropped.
func (st *stream) run(ctx context.Context) error {
	// Nakadi takes commits only from an open stream, so the connection outlives ctx.
	lasting := context.WithoutCancel(ctx)
	connection, hangUp := context.WithCancel(lasting)
	defer hangUp()
	ctx, st.end = context.WithCancelCause(ctx)
	defer st.end(nil)
	watchdog := time.AfterFunc(st.pace.silence, func() { st.end(fault.Outage("the stream was silent for %v", st.pace.silence)) })
	defer watchdog.Stop()

	keep := context.AfterFunc(ctx, hangUp)
	body, err := st.open(connection)
	if keep(); err != nil {
		st.end(err)
		return context.Cause(ctx)
	}
	defer body.Close()

	var reader, committer sync.WaitGroup
	commits, giveUp := context.WithCancel(lasting)
	defer giveUp()
	committer.Go(func() { st.end(st.commitAll(commits)) })
	reader.Go(func() { st.end(st.read(ctx, &watched{body, watchdog, st.pace.silence})) })
	if monitor.Sleep(ctx, st.pace.settle) {
		st.proveSound()
	}
	<-ctx.Done()

	st.drain(lasting)
	defer time.AfterFunc(lastCommitTimeout, giveUp).Stop()
	close(st.cursors.drained)
	committer.Wait()
	hangUp()
	reader.Wait()
	return context.Cause(ctx)
}

func (st *stream) open(ctx context.Context) (io.ReadCloser, error) {
	r := request{
		path: []string{"subscriptions", st.sub.ID, "events"},
		query: url.Values{
			"batch_limit":            {strconv.Itoa(min(batchLimit, st.pace.maxUncommitted))},
			"batch_flush_timeout":    {"1"},
			"max_uncommitted_events": {strconv.Itoa(st.pace.maxUncommitted)},
			"commit_timeout":         {strconv.Itoa(int(commitTimeout.Seconds()))},
		},
		// With any other type listed beside it, Nakadi sends JSON.
		header:  http.Header{"Accept": {"application/avro-binary"}},
		setting: st.opts.setting(),
	}
	response, err := st.client.open(ctx, r)
	if err != nil {
		return nil, err
	}
	if st.id = response.Header.Get(streamIDHeader); st.id == "" {
		response.Body.Close()
		return nil, st.client.foreign(r, "no stream id")
	}
	st.progress.opened(st.id)
	st.monitor.Rebalances.Inc()
	return response.Body, nil
}

func (st *stream) proveSound() {
	if !st.sound.Swap(true) {
		st.monitor.Resume(string(monitor.Source))
	}
}

func (st *stream) drain(ctx context.Context) {
	st.delivering.Lock()
	defer st.delivering.Unlock()
	if reason := st.refusal.Load(); reason != nil {
		// Drain ends the partition's pause, though nothing is known to be mended.
		st.monitor.Wait(steadyStream, *reason)
	}
	ctx, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	st.to.Drain(ctx)
}

func (st *stream) read(ctx context.Context, body io.Reader) error {
	p := newParser(body, st.layouts)
	for ctx.Err() == nil {
		b, err := p.next(ctx)
		if err != nil {
			return err
		}
		if b.info != "" {
			st.monitor.Log.Info("Nakadi says", "event_type", b.cursor.EventType, "partition", b.cursor.Partition, "info", b.info)
		}
		if len(b.records) > 0 {
			st.deliver(ctx, b)
		}
	}
	return nil
}

func (st *stream) deliver(ctx context.Context, b *batch) {
	st.delivering.Lock()
	defer st.delivering.Unlock()
	to, events, complete := b.cursor, len(b.records), b.complete
	if ctx.Err() != nil || st.cursors.isAbandoned(to.partition()) {
		return
	}
	if st.streams[to.partition()] == nil {
		st.streams[to.partition()] = new(source.Stream)
	}
	st.to.Deliver(ctx, &source.Run{
		Topic:     topicOf(to.EventType),
		Partition: b.partition,
		Records:   b.records,
		Stream:    st.streams[to.partition()],
		Deadline:  st.deadline(to.partition(), events),
		Done: func(err error) {
			if err == nil {
				st.cursors.advance(to, events, complete)
			} else {
				st.readAgain(to.partition(), err)
			}
		},
	})
}

func topicOf(eventType string) source.Topic {
	return source.Topic{Name: eventType, ID: eventType, ByEventID: true}
}

// readAgain ends the stream, as only a new one repeats events. Unless that is
// wanted at once, the other partitions first get their turn.
func (st *stream) readAgain(at partition, reason error) {
	st.cursors.abandon(at)
	if fault.IsTopic(reason) {
		st.refusal.Store(&reason)
	}
	if errors.Is(reason, source.ErrReplay) {
		st.end(errReadAgain)
	} else {
		time.AfterFunc(st.pace.afterRefusal, func() { st.end(errReadAgain) })
	}
}

// deadline demands a flush whenever a partition has used half of its share of
// the uncommitted events, so that Nakadi can go on sending while the sink writes.
func (st *stream) deadline(at partition, events int) time.Time {
	if st.unflushed[at] += events; st.unflushed[at] < st.pace.maxUncommitted/2/len(st.unflushed) {
		return time.Now().Add(st.pace.flushWithin)
	}
	st.unflushed[at] = 0
	return time.Now()
}

// watched runs a timer only during reads, so that a slow sink is not taken
// for a silent server.
type watched struct {
	io.Reader
	timer *time.Timer
	limit time.Duration
}

func (w *watched) Read(p []byte) (int, error) {
	w.timer.Reset(w.limit)
	defer w.timer.Stop()
	return w.Reader.Read(p)
}
