package tables

import (
	"context"
	"errors"
	"time"

	"github.com/protobridge/protobridge/internal/monitor"
)

// refreshViews calls refresh for the table, and leaves a failure or a pending migration to the retrier.
func (w *Writer) refreshViews(ctx context.Context, table string, refresh func(context.Context, string) error) {
	err := refresh(ctx, table)
	if err == nil {
		return
	}
	if !errors.Is(ctx.Err(), context.Canceled) && !errors.Is(err, ErrMigrationPending) {
		w.options.Monitor.Log.Warn("typed views are behind and will be tried again; rows are not held up", "table", table, "reason", err.Error())
	}
	w.catchUp(table)
}

// catchUp refreshes the table's views in the background, until that works or the Writer is closed.
func (w *Writer) catchUp(table string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.behind[table] = true
	if !w.retrying && w.stopped.Err() == nil {
		w.retrying = true
		w.retrier.Go(w.retry)
	}
}

// retry backs off further than an outage does, since a try that waits for a
// view's lock holds up the view's new readers.
func (w *Writer) retry() {
	refresh := w.warehouse.Refresh
	if migrator, ok := w.warehouse.(Migrator); ok {
		refresh = migrator.Migrate
	}
	pauses := monitor.NewBackoff()
	pauses.InitialInterval, pauses.MaxInterval = 500*time.Millisecond, 30*time.Second
	for monitor.Sleep(w.stopped, pauses.NextBackOff()) {
		w.mu.Lock()
		behind := w.behind
		w.behind, w.retrying = map[string]bool{}, len(behind) > 0
		w.mu.Unlock()
		if len(behind) == 0 {
			return
		}
		for table := range behind {
			// The only error is that the Writer has been closed.
			_ = w.limiter.run(w.stopped, priorityLow, 0, func(ctx context.Context) error {
				w.refreshViews(ctx, table, refresh)
				return nil
			})
		}
	}
}
