package nakadi

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/monitor"
)

// commitPause lets the cursors of a fast sink gather into fewer requests.
const commitPause = 50 * time.Millisecond

// A cursor is the position of a batch's last event.
type cursor struct {
	Partition string `json:"partition"`
	Offset    string `json:"offset"`
	EventType string `json:"event_type"`
	Token     string `json:"cursor_token"`
}

func (c cursor) partition() partition { return partition{c.EventType, c.Partition} }

// durable is a cursor that may be committed, and how many events that covers.
type durable struct {
	cursor cursor
	events int
}

// cursors collects what is durable, on its way to a commit.
type cursors struct {
	ready   chan struct{}
	drained chan struct{} // closed when no more will come

	mu        sync.Mutex
	due       map[partition]durable
	parts     map[partition]int // durable events of a batch that is not yet complete
	abandoned map[partition]bool
}

func newCursors() cursors {
	return cursors{
		ready: make(chan struct{}, 1), drained: make(chan struct{}),
		due: map[partition]durable{}, parts: map[partition]int{}, abandoned: map[partition]bool{},
	}
}

// advance notes durable events. Their cursor counts only if they complete its batch.
func (c *cursors) advance(to cursor, events int, complete bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := to.partition()
	if c.parts[at] += events; !complete || c.abandoned[at] {
		return
	}
	c.due[at] = durable{to, c.due[at].events + c.parts[at]}
	c.parts[at] = 0
	select {
	case c.ready <- struct{}{}:
	default:
	}
}

// abandon disregards a partition's later cursors, which would cover the events that failed.
func (c *cursors) abandon(at partition) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.abandoned[at] = true
}

func (c *cursors) isAbandoned(at partition) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.abandoned[at]
}

func (c *cursors) take() map[partition]durable {
	c.mu.Lock()
	defer c.mu.Unlock()
	due := c.due
	c.due = map[partition]durable{}
	return due
}

// commitAll commits cursors as they become due, until the stream is drained or
// Nakadi refuses one. What is left uncommitted comes again in the next stream.
func (st *stream) commitAll(ctx context.Context) error {
	for last := false; !last; {
		select {
		case <-st.cursors.ready:
		case <-st.cursors.drained:
			last = true
		}
		due := st.cursors.take()
		if len(due) == 0 {
			continue
		}
		err := st.monitor.Retry(ctx, monitor.Source, func() error { return st.commit(ctx, due) })
		if p, ok := errors.AsType[*problem](err); ok && p.status == http.StatusUnprocessableEntity {
			// The stream is gone or a partition has moved, so these cursors are void.
			err = fault.Outage("Nakadi refused a commit: %w", p)
		}
		if err != nil {
			st.monitor.Log.Warn("cursors were not committed, so their events will come again", "reason", err.Error())
			return err
		}
		monitor.Sleep(ctx, commitPause)
	}
	return nil
}

func (st *stream) commit(ctx context.Context, due map[partition]durable) error {
	var cursors list[cursor]
	for _, d := range due {
		cursors.Items = append(cursors.Items, d.cursor)
	}
	body, err := json.Marshal(cursors)
	if err != nil {
		return err
	}
	type result struct{ Result string }
	committed := st.progress.committing(due)
	reply, err := call[list[result]](ctx, st.client, request{
		path: []string{"subscriptions", st.sub.ID, "cursors"}, header: http.Header{streamIDHeader: {st.id}}, post: body, setting: st.opts.setting(),
	})
	if err != nil {
		return err
	}
	if !slices.Contains(reply.Items, result{"outdated"}) {
		committed()
	}
	st.proveSound()
	return nil
}
