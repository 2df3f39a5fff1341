package tables

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

// A Warehouse does the steps of a Writer. Any step may be repeated, and may
// race with any other, here or in another copy of the daemon.
type Warehouse interface {
	// Prepare creates the shared tables, and returns the tables whose views are behind.
	Prepare(ctx context.Context) (behind []string, err error)
	// Open finds or creates the topic's table and matches its settings.
	Open(ctx context.Context, topic source.Topic) (table string, err error)
	// Record appends those layouts that the table's list lacks, and fails as Insert does.
	Record(ctx context.Context, table string, layouts []*Layout) error
	// Refresh makes the table's typed views agree with its recorded layouts.
	Refresh(ctx context.Context, table string) error
	// Insert stores rows and letters, and fails as sink.Sink's Write does or with ErrTableChanged.
	Insert(ctx context.Context, load *Load) error
}

// A Migrator is a Warehouse whose Refresh leaves slow work on stored columns to the background.
type Migrator interface {
	// Migrate is Refresh, and also does the work that Refresh reports with ErrMigrationPending.
	Migrate(ctx context.Context, table string) error
}

// ErrMigrationPending is returned by a Migrator's Refresh if the views are correct but Migrate has work.
var ErrMigrationPending = errors.New("the migration of the table's columns is pending")

// ErrTableChanged says that a table has been dropped, replaced or restored
// since Open. The Writer then opens it again and repeats the write, once.
var ErrTableChanged = errors.New("the table or its metadata is missing or has been replaced")

// reviewEvery is the minimum interval between checks for dropped views. Only a successful Write starts a check.
const reviewEvery = time.Minute

// A Writer writes batches, and extends typed views as new layouts pass. It
// remembers what it has seen, so that the usual batch is one Insert.
type Writer struct {
	warehouse Warehouse
	options   Options
	stop      context.CancelFunc
	stopped   context.Context
	retrier   sync.WaitGroup
	prepared  atomic.Bool
	limiter   *limiter

	mu sync.Mutex
	// The keys are a name and a kind of identity, without the ID.
	topics     map[source.Topic]*opened
	priorities map[source.Topic]priority // of the next insert
	// behind holds the tables whose views wait for another try.
	behind   map[string]bool
	retrying bool
	reviewed time.Time
}

type opened struct {
	table   string
	layouts map[int64]bool
}

// NewWriter returns a Writer, which must be closed.
func NewWriter(warehouse Warehouse, options Options) *Writer {
	w := &Writer{
		warehouse: warehouse, options: options, limiter: newLimiter(cmp.Or(options.Connections, defaultConnections)),
		topics: map[source.Topic]*opened{}, priorities: map[source.Topic]priority{}, behind: map[string]bool{}, reviewed: time.Now(),
	}
	w.stopped, w.stop = context.WithCancel(context.Background())
	return w
}

// Prepare prepares the warehouse, and resumes work on views that are behind.
func (w *Writer) Prepare(ctx context.Context) error {
	ctx, cancel := WithDeadline(ctx, 0)
	defer cancel()
	behind, err := w.warehouse.Prepare(ctx)
	if err != nil {
		return err
	}
	w.prepared.Store(true)
	for _, table := range behind {
		w.catchUp(table)
	}
	return nil
}

// Prepared reports a good start, after which refused credentials are an outage.
func (w *Writer) Prepared() bool { return w.prepared.Load() }

// Write is sink.Sink's Write, and also a sink.Replace.
func (w *Writer) Write(ctx context.Context, batch *sink.Batch) error {
	if len(batch.Rows)+len(batch.Letters)+len(batch.Updates) == 0 {
		return nil
	}
	topic := source.Topic{Name: batch.Topic.Name, ByEventID: batch.Topic.ByEventID}
	err := w.writeOnce(ctx, topic, batch)
	if errors.Is(err, ErrTableChanged) {
		err = w.writeOnce(ctx, topic, batch)
	}
	if errors.Is(err, ErrTableChanged) {
		return fault.Topic("table of topic %s: %w", topic.Name, err)
	}
	if err == nil && w.reviewIsDue() {
		_ = w.Prepare(ctx) // the batch is stored, and the next review tries again
	}
	return err
}

func (w *Writer) writeOnce(ctx context.Context, topic source.Topic, batch *sink.Batch) error {
	w.mu.Lock()
	p := w.priorities[topic]
	w.mu.Unlock()
	var duration time.Duration
	load, err := w.prepareLoad(ctx, topic, batch, min(p, priorityLow))
	if err == nil {
		err = w.limiter.run(ctx, max(p, priorityLow), load.RowBytes()+load.LetterBytes(), func(insertCtx context.Context) error {
			start := time.Now()
			err := w.warehouse.Insert(insertCtx, load)
			if duration = time.Since(start); fault.IsOutage(err) && insertCtx.Err() != nil && ctx.Err() == nil {
				return &sink.TimeoutError{Err: err}
			}
			return err
		})
	}
	_, refused := errors.AsType[*sink.RefusedError](err)
	failed := err != nil && !refused
	if failed {
		w.forgetTopic(topic)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case !failed && duration < slowInsert:
		w.priorities[topic] = priorityHigh
	case load != nil || p == priorityHigh:
		w.priorities[topic] = priorityLow
	}
	return err
}

// forgetTopic makes the topic's next Write open its table and record its layouts
// again, as is needed after the table was dropped or restored from a backup.
func (w *Writer) forgetTopic(topic source.Topic) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.topics, source.Topic{Name: topic.Name, ByEventID: topic.ByEventID})
}

// prepareLoad opens the table and records the batch's layouts, so that no row
// is stored whose layout is unknown. Views that fail to grow do not fail it.
func (w *Writer) prepareLoad(ctx context.Context, topic source.Topic, batch *sink.Batch, p priority) (*Load, error) {
	load := NewLoad("", batch, w.options.Timestamps)
	w.mu.Lock()
	state := w.topics[topic]
	fresh := slices.DeleteFunc(slices.Clone(load.order), func(l *Layout) bool { return state != nil && state.layouts[l.ID] })
	w.mu.Unlock()
	if state == nil || len(fresh) > 0 {
		err := w.limiter.run(ctx, p, 0, func(callCtx context.Context) (err error) {
			if state == nil {
				state = &opened{layouts: map[int64]bool{}}
				state.table, err = w.warehouse.Open(callCtx, topic)
			}
			if err != nil || len(fresh) == 0 {
				return err
			}
			if err = w.warehouse.Record(callCtx, state.table, fresh); err == nil {
				w.refreshViews(callCtx, state.table, w.warehouse.Refresh)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.topics[topic] = state
		for _, l := range fresh {
			state.layouts[l.ID] = true
		}
	}
	load.Table = state.table
	return load, nil
}

// reviewIsDue reports true to one caller in each period.
func (w *Writer) reviewIsDue() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.reviewed) < reviewEvery {
		return false
	}
	w.reviewed = time.Now()
	return true
}

// Close ends the work in the background.
func (w *Writer) Close() {
	w.mu.Lock()
	w.stop()
	w.mu.Unlock()
	w.retrier.Wait()
}
