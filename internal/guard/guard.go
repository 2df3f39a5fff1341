// Package guard is a mutex whose holder can wait for a condition or a context.
package guard

import (
	"context"
	"sync"
)

// A Lock guards state that goroutines wait on. The zero value is ready to use.
type Lock struct {
	sync.Mutex
	changed chan struct{}
}

// Changed wakes all that wait. The caller holds the lock.
func (l *Lock) Changed() {
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// Await gives up the lock until ready holds, and reports false if ctx ended
// first. The caller holds the lock, as does ready.
func (l *Lock) Await(ctx context.Context, ready func() bool) bool {
	for !ready() {
		if ctx.Err() != nil {
			return false
		}
		if l.changed == nil {
			l.changed = make(chan struct{})
		}
		changed := l.changed
		l.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		l.Lock()
	}
	return true
}
