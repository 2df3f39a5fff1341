package postgres

import (
	"context"
	"errors"
	"hash/crc32"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/tables"
)

// database is the tables.Warehouse.
type database struct {
	pool    *pgxpool.Pool
	names   tables.Names
	shape   sink.Shape
	monitor *monitor.Monitor
	schema  atomic.Pointer[string] // set by inspect
	id      atomic.Pointer[string] // the sink id, once it has been read
	// replaying holds the tables whose last batch had records that were stored already.
	replaying sync.Map
	// scans holds a *tableScan for each format 1 table that is being scanned, and scanning lets them share one connection.
	scans        sync.Map
	scanning     *semaphore.Weighted
	scanPageSize int64
	// setSearchPath follows settingsSQL; see takeSearchPath.
	setSearchPath string
}

func identifier(name string) string { return pgx.Identifier{name}.Sanitize() }

// literal quotes text, whatever standard_conforming_strings is.
func literal(text string) string {
	return "E'" + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(text) + "'"
}

// qualified quotes the name of a table or view, with its schema.
func (db *database) qualified(name string) string {
	return pgx.Identifier{*db.schema.Load(), name}.Sanitize()
}

// own is qualified for one of the sink's own tables.
func (db *database) own(name string) string { return db.qualified(db.names.Own(name)) }

// beginSQL and settingsSQL open every transaction. The server ends one whose client
// is frozen between statements, and no commit is acknowledged before it is on disk.
const (
	beginSQL    = `BEGIN ISOLATION LEVEL READ COMMITTED`
	settingsSQL = `SELECT set_config('lock_timeout', '2s', true), set_config('idle_in_transaction_session_timeout', '4s', true), set_config('jit', 'off', true),
		CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`
)

// A busyError says that another copy of the daemon holds a lock of this class.
type busyError struct{ class int32 }

func (busyError) Error() string { return "another copy of protobridge holds the table's lock" }

// transact runs work in a transaction, again for as long as another copy is in its way.
func (db *database) transact(ctx context.Context, work func(pgx.Tx) error) error {
	return db.retryWhileBusy(ctx, func() error {
		return pgx.BeginTxFunc(ctx, db.pool, pgx.TxOptions{BeginQuery: beginSQL + ";" + settingsSQL + db.setSearchPath}, work)
	})
}

func (db *database) retryWhileBusy(ctx context.Context, transaction func() error) error {
	for {
		err := transaction()
		busy, ok := errors.AsType[busyError](err)
		if !ok {
			return err
		}
		if evictErr := db.evictFrozen(ctx, busy.class); evictErr != nil {
			return errors.Join(err, evictErr)
		}
	}
}

// The advisory locks of a table that are not a partition's.
const (
	namesLock = -1 // of the catalogue, to create anything
	viewsLock = -2 // of a topic's table, to change its views
)

// lock takes advisory locks of a table until the transaction ends. Sorted
// numbers rule out a deadlock.
func (db *database) lock(ctx context.Context, tx pgx.Tx, table string, numbers ...int32) error {
	var batch pgx.Batch
	db.queueLock(&batch, table, numbers...)
	return tx.SendBatch(ctx, &batch).Close()
}

// queueLock is lock as a step of a batch, whose later statements see what the last holder committed.
func (db *database) queueLock(batch *pgx.Batch, table string, numbers ...int32) {
	class := int32(crc32.ChecksumIEEE([]byte(db.qualified(table))) >> 1)
	batch.Queue(`SELECT count(pg_advisory_xact_lock($1::int, n)) FROM unnest($2::int[]) n`, class, numbers).Fn = func(results pgx.BatchResults) error {
		_, err := results.Exec()
		if hasState(err, lockNotAvailable, queryCanceled) { // statement_timeout may be below lock_timeout
			return busyError{class}
		}
		return err
	}
}

// evictFrozen ends sessions that hold a lock of the class while their COPY or
// their batch of statements gets no data. No timeout of the server covers a client
// that is frozen there. Should that client wake, it sees an outage and writes again.
func (db *database) evictFrozen(ctx context.Context, class int32) error {
	const progress = `concat_ws(' ', pid, query_start, bytes_processed)`
	const waiting = ` FROM pg_stat_activity LEFT JOIN pg_stat_progress_copy USING (pid, datid)
		WHERE wait_event = 'ClientRead' AND pg_stat_activity.datname = current_database()
		AND (bytes_processed IS NOT NULL OR state_change < now() - interval '4s')
		AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 2 AND classid = $1::int::oid)`
	before, err := collect[string](db.pool.Query(ctx, `SELECT `+progress+waiting, class))
	if len(before) == 0 || !monitor.Sleep(ctx, time.Second) {
		return err
	}
	ended, err := collect[bool](db.pool.Query(ctx, `SELECT pg_terminate_backend(pid)`+waiting+` AND `+progress+` = ANY($2::text[])`, class, before))
	if len(ended) > 0 {
		db.monitor.Log.Warn("ended the PostgreSQL session of a copy of protobridge that stalled while writing", "sessions", len(ended))
	}
	return err
}

// collect returns the only column of a query's rows.
func collect[T any](rows pgx.Rows, err error) ([]T, error) {
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, pgx.RowTo[T])
}
