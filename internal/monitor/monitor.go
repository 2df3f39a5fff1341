// Package monitor makes the daemon's state visible: what it waits for, its
// metrics and its probes.
package monitor

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Server names what a call depends on, in logs, metrics and /readyz.
type Server string

// The servers that the daemon depends on.
const (
	Source   Server = "source"
	Registry Server = "registry"
	Sink     Server = "sink"
)

// repeatEvery is how often a condition that lasts is logged again.
const repeatEvery = 30 * time.Second

// A Monitor is safe to share.
type Monitor struct {
	Log *slog.Logger
	Metrics

	registry   *prometheus.Registry
	started    atomic.Bool
	panicSites sync.Map // those whose stack has been logged
	mu         sync.Mutex
	waits      map[string]*wait
	retrying   map[Server]int
	told       map[string]*summary
}

type wait struct {
	reason        string
	since, logged time.Time
	failures      int
}

// New returns a Monitor that waits for nothing.
func New(log *slog.Logger) *Monitor {
	registry := prometheus.NewRegistry()
	m := &Monitor{Log: log, Metrics: newMetrics(registry), registry: registry, waits: map[string]*wait{}, retrying: map[Server]int{}, told: map[string]*summary{}}
	for _, server := range []Server{Source, Registry, Sink} {
		m.Retries.WithLabelValues(string(server))
	}
	return m
}

// Started is the source's word that it has been let in. /readyz fails until then.
func (m *Monitor) Started() { m.started.Store(true) }

// Wait lists what the daemon waits for in /readyz, until Resume. It logs the
// first call, and a summary of the rest now and then.
func (m *Monitor) Wait(what string, reason error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	w := m.waits[what]
	if w == nil {
		w = &wait{since: now}
		m.waits[what] = w
		m.Waits.Set(float64(len(m.waits)))
	}
	w.reason = reason.Error()
	w.failures++
	if now.Sub(w.logged) >= repeatEvery {
		w.logged = now
		m.Log.Warn("waiting", "for", what, "reason", w.reason, "tries", w.failures, "waited", now.Sub(w.since).Round(time.Second).String())
	}
}

// Resume ends a Wait, if there is one.
func (m *Monitor) Resume(what string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if w := m.waits[what]; w != nil {
		delete(m.waits, what)
		m.Waits.Set(float64(len(m.waits)))
		m.Log.Info("no longer waiting", "for", what, "waited", time.Since(w.since).Round(time.Millisecond).String())
	}
}

// Waiting returns a line for each thing that the daemon waits for.
func (m *Monitor) Waiting() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	lines := slices.Sorted(maps.Keys(m.waits))
	for i, what := range lines {
		lines[i] = "waiting for " + what + ": " + m.waits[what].reason
	}
	return lines
}
