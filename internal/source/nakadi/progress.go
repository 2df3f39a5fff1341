package nakadi

import (
	"context"
	"sync"

	"github.com/protobridge/protobridge/internal/monitor"
)

// A partition is one of an event type's, as Nakadi names it.
type partition struct{ eventType, name string }

type partitionStats struct {
	Partition string `json:"partition"`
	StreamID  string `json:"stream_id"`
	// Unconsumed is absent until the subscription has been streamed once.
	Unconsumed *int64 `json:"unconsumed_events"`
}

func (s *Source) stats(ctx context.Context, sub subscription) (map[partition]partitionStats, error) {
	type eventTypeStats struct {
		EventType  string           `json:"event_type"`
		Partitions []partitionStats `json:"partitions"`
	}
	reply, err := call[list[eventTypeStats]](ctx, s.client, request{path: []string{"subscriptions", sub.ID, "stats"}, setting: s.opts.setting()})
	stats := map[partition]partitionStats{}
	for _, item := range reply.Items {
		for _, stat := range item.Partitions {
			stats[partition{item.EventType, stat.Partition}] = stat
		}
	}
	return stats, err
}

// progress follows the subscription's lag, for the metric and for the end of a
// bounded run. Offsets are opaque, so both rest on Nakadi's own counts.
type progress struct {
	*Source
	sub  subscription
	stop func()

	mu       sync.Mutex
	streamID string
	// owed is how many of the events that were waiting at the first count
	// are not known to be committed.
	owed map[partition]int64
}

func newProgress(s *Source, sub subscription, stop func()) *progress {
	return &progress{Source: s, sub: sub, stop: stop, owed: map[partition]int64{}}
}

func (p *progress) watch(ctx context.Context) {
	const what = "the end of the subscription"
	defer p.monitor.Resume(what)
	for ok := true; ok; ok = monitor.Sleep(ctx, p.pace.pollLag) {
		stats, err := p.stats(ctx, p.sub)
		switch {
		case err == nil:
			p.monitor.Resume(what)
			if p.update(stats) && p.opts.StopAtEnd {
				p.stop()
			}
		case p.opts.StopAtEnd && ctx.Err() == nil:
			p.monitor.Wait(what, err)
		default:
			p.monitor.Log.Debug("the lag is not known", "reason", err.Error())
		}
	}
}

// update reports whether nothing is owed.
func (p *progress) update(stats map[partition]partitionStats) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	done := len(stats) > 0
	for at, stat := range stats {
		if stat.Unconsumed == nil {
			done = false
			continue
		}
		// Each copy leaves out what another one reads, so that sums are right.
		if stat.StreamID == "" || stat.StreamID == p.streamID {
			p.monitor.Lag.WithLabelValues(at.eventType, at.name).Set(float64(*stat.Unconsumed))
		} else {
			p.monitor.Lag.DeleteLabelValues(at.eventType, at.name)
		}
		if owed, ok := p.owed[at]; !ok || *stat.Unconsumed < owed {
			p.owed[at] = *stat.Unconsumed
		}
		done = done && p.owed[at] <= 0
	}
	return done
}

func (p *progress) opened(streamID string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.streamID = streamID
}

// committing is called before a commit is sent, and its result once Nakadi has
// taken all of it. It starts from what was owed before, since a count that
// arrives in between may or may not include the commit.
func (p *progress) committing(due map[partition]durable) (committed func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	after := map[partition]int64{}
	for at, d := range due {
		if owed, ok := p.owed[at]; ok {
			after[at] = owed - int64(d.events)
		}
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		for at, owed := range after {
			p.owed[at] = min(p.owed[at], owed)
		}
	}
}
