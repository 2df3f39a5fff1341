package tables

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/protobridge/protobridge/internal/fault"
)

// defaultConnections is the number of concurrent calls unless Options.Connections is set.
const defaultConnections = 4

// slowInsert is the duration above which a topic's next insert has priorityLow.
const slowInsert = 2 * time.Second

// A priority says how many of the connections a kind of call may hold.
type priority int

const (
	// priorityNewTopic is for DDL before a topic's first insert. It holds at most half of the connections.
	priorityNewTopic priority = iota
	// priorityLow is for other DDL, and for an insert unless the topic's last one succeeded
	// within slowInsert. Together with priorityNewTopic it holds all connections but one.
	priorityLow
	priorityHigh
)

// A limiter bounds the concurrent calls to a warehouse. A call holds the
// semaphore of its priority, and those of all higher priorities.
type limiter [priorityHigh + 1]*semaphore.Weighted

func newLimiter(connections int) *limiter {
	var l limiter
	for p, capacity := range [...]int{priorityNewTopic: connections / 2, priorityLow: connections - 1, priorityHigh: connections} {
		l[p] = semaphore.NewWeighted(int64(max(1, capacity)))
	}
	return &l
}

// run makes a call that moves size bytes. Its deadline starts after the wait for the semaphores.
func (l *limiter) run(ctx context.Context, p priority, size int, call func(context.Context) error) error {
	for _, slots := range l[p:] {
		if err := slots.Acquire(ctx, 1); err != nil {
			return fault.Outage("waiting for a connection: %w", err)
		}
		defer slots.Release(1)
	}
	ctx, cancel := WithDeadline(ctx, size)
	defer cancel()
	return call(ctx)
}
