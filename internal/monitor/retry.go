package monitor

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/protobridge/protobridge/internal/fault"
)

// NewBackoff returns the pauses between tries in an outage, which stay under 5 s.
func NewBackoff() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: 100 * time.Millisecond, RandomizationFactor: 0.25, Multiplier: 2, MaxInterval: 4 * time.Second}
}

// Retry repeats try while it returns a fault.Outage, and shows the wait. If
// ctx ends first, it returns the context's error.
func (m *Monitor) Retry(ctx context.Context, server Server, try func() error) error {
	err := try()
	if !fault.IsOutage(err) {
		return err
	}
	m.countRetrying(server, 1)
	defer m.countRetrying(server, -1)
	for pauses := NewBackoff(); fault.IsOutage(err); err = try() {
		if ctx.Err() == nil {
			m.Wait(string(server), err)
		}
		if !Sleep(ctx, pauses.NextBackOff()) {
			return ctx.Err()
		}
		m.Retries.WithLabelValues(string(server)).Inc()
	}
	return err
}

// stalledAfter is how long a call may take before it shows as a wait.
const stalledAfter = 20 * time.Second

// Attend makes a call, and shows a wait for as long as it is overdue. A call
// that hangs, as on a pipe that nobody reads, never returns an error to show.
func (m *Monitor) Attend(server Server, call func() error) error {
	var shown sync.WaitGroup
	shown.Add(1)
	overdue := time.AfterFunc(stalledAfter, func() {
		defer shown.Done()
		m.countRetrying(server, 1)
		m.Wait(string(server), fmt.Errorf("a call has been under way for more than %s", stalledAfter))
	})
	defer m.Observe(server, time.Now())
	err := call()
	if !overdue.Stop() {
		shown.Wait()
		m.countRetrying(server, -1)
	}
	return err
}

// countRetrying ends the wait for a server when its last caller is through.
func (m *Monitor) countRetrying(server Server, change int) {
	m.mu.Lock()
	m.retrying[server] += change
	done := m.retrying[server] == 0
	m.mu.Unlock()
	if done {
		m.Resume(string(server))
	}
}

// Observe records the time of a request that began at start.
func (m *Monitor) Observe(server Server, start time.Time) {
	m.Latency.WithLabelValues(string(server)).Observe(time.Since(start).Seconds())
}

// Sleep pauses for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
