// Package nakadi reads Avro events from a Nakadi subscription.
package nakadi

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/timestamps"
)

// Options say what to read.
type Options struct {
	URL string
	// Subscription is the id of one that exists. If it is empty, one is found
	// or created for EventTypes, Application and ConsumerGroup.
	Subscription  string
	EventTypes    []string
	Application   string
	ConsumerGroup string
	// FromEnd starts a new subscription after the newest event.
	FromEnd bool
	// StopAtEnd ends Run once the events that were waiting at its start are committed.
	StopAtEnd bool
	// Transport adds credentials, and must renew them after a 401.
	Transport  http.RoundTripper
	Timestamps timestamps.Mode
	// BareValues says that rows have no envelope, whose type would tell a union's branches apart.
	BareValues bool
	// Reader is "writer" (or empty), "latest" or a schema version.
	Reader  string
	Monitor *monitor.Monitor
}

// A Source is a source.Source and the decode.Resolver of its records. The
// Resolver works without Run.
type Source struct {
	opts    Options
	monitor *monitor.Monitor
	pace    pace
	client  *client
	layouts *layouts
	schemas *schemas
}

// pace holds the source's times and counts.
type pace struct {
	maxUncommitted int           // events after which Nakadi waits for a commit
	flushWithin    time.Duration // leaves the sink most of the commit timeout
	settle         time.Duration // a stream that lasts this long is sound
	steady         time.Duration // streams that keep ending sooner are a fault; above flushWithin
	silence        time.Duration // a stream that is quiet this long is dead
	afterRefusal   time.Duration // how long a stream goes on without a partition whose rows failed
	pollLag        time.Duration
	rememberSchema time.Duration // how long "latest" and "unknown" hold
}

// New returns a Source. It makes no request yet.
func New(opts Options) *Source {
	opts.EventTypes = slices.Compact(slices.Sorted(slices.Values(opts.EventTypes)))
	opts.Reader = cmp.Or(opts.Reader, asWritten)
	s := &Source{opts: opts, monitor: opts.Monitor, client: newClient(opts.URL, opts.Transport), pace: pace{
		maxUncommitted: 1_000_000,
		flushWithin:    commitTimeout / 4,
		settle:         2 * time.Second,
		steady:         20 * time.Second,
		silence:        time.Minute,
		afterRefusal:   10 * time.Second,
		pollLag:        10 * time.Second,
		rememberSchema: 30 * time.Second,
	}}
	if opts.StopAtEnd {
		// The end shows only in what is committed, so neither may dawdle.
		s.pace.flushWithin, s.pace.pollLag = time.Second, 500*time.Millisecond
	}
	s.layouts = newLayouts(s.client, opts.Timestamps)
	s.schemas = newSchemas(s)
	return s
}

// Run implements source.Source.
func (s *Source) Run(ctx context.Context, to source.Pipeline) error {
	var sub subscription
	err := s.monitor.Retry(ctx, monitor.Source, func() (err error) {
		sub, err = s.subscribe(ctx)
		return err
	})
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		return err
	}
	s.client.started.Store(true)
	s.monitor.Started()
	s.monitor.Log.Info("reading from Nakadi", "subscription", sub.ID, "event_types", sub.EventTypes)

	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	progress := newProgress(s, sub, stop)
	watcher.Go(func() { progress.watch(ctx) })
	return s.consume(ctx, to, sub, progress)
}

// Nakadi reports an event that it cannot send only by ending the stream. The
// other partitions may well advance, so only a row of such ends shows it.
const (
	steadyStream    = "a stream that lasts"
	maxBriefStreams = 4
)

// consume opens one stream after another.
func (s *Source) consume(ctx context.Context, to source.Pipeline, sub subscription, progress *progress) error {
	const what = string(monitor.Source)
	defer s.monitor.Resume(what)
	defer s.monitor.Resume(steadyStream)
	pauses, standingBy, brief := monitor.NewBackoff(), false, 0
	for {
		st := newStream(s, sub, to, progress)
		steady := time.AfterFunc(s.pace.steady, func() { s.monitor.Resume(steadyStream) })
		err := st.run(ctx)
		if lasted := !steady.Stop(); lasted {
			brief = 0
		}
		if ctx.Err() != nil {
			return nil
		}
		if st.sound.Load() {
			pauses.Reset()
			standingBy = false
		}
		switch {
		case errors.Is(err, errReadAgain):
		case !fault.IsOutage(err):
			return err
		case statusOf(err) == http.StatusConflict:
			// A spare copy is ready, or a rolling update could never replace the working one.
			s.monitor.Resume(what)
			s.monitor.Resume(steadyStream)
			if !standingBy {
				s.monitor.Log.Info("standing by until Nakadi has a partition to give", "reason", err.Error())
			}
			standingBy = true
		case st.sound.Load():
			s.monitor.Log.Info("reconnecting to Nakadi", "reason", err.Error())
			if brief++; brief >= maxBriefStreams {
				s.monitor.Wait(steadyStream, err)
			}
		default:
			s.monitor.Wait(what, err)
			s.monitor.Retries.WithLabelValues(what).Inc()
		}
		if !monitor.Sleep(ctx, pauses.NextBackOff()) {
			return nil
		}
	}
}
