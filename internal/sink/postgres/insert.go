package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/tables"
	"github.com/protobridge/protobridge/internal/source"
)

// Insert implements tables.Warehouse. COPY of the whole batch is fastest, but
// fails on a record that is stored already. From then on, stored records are
// looked up and left out, until a batch is all new.
func (db *database) Insert(ctx context.Context, load *tables.Load) error {
	if err := refuse(load, badEscape); err != nil {
		return err
	}
	in := insertion{database: db, load: load, reach: reachOf(load.Batch)}
	_, in.deduplicate = db.replaying.Load(load.Table)
	err := in.run(ctx)
	if !in.deduplicate && hasState(err, uniqueViolation) {
		in.deduplicate = true
		err = in.run(ctx)
	}
	if refused, ok := errors.AsType[*sink.RefusedError](err); ok {
		return explain(load, refused)
	}
	switch {
	case in.locked && isTimeout(err):
		return &sink.TimeoutError{Err: classify(load.Table, err)}
	case err != nil:
		return classifyWrite(load.Table, err)
	case in.foundStored:
		db.replaying.Store(load.Table, true)
	case len(load.Batch.Rows)+len(load.Batch.Letters) > 0:
		db.replaying.Delete(load.Table)
	}
	load.Batch.Duplicates = len(load.Batch.Rows) - int(in.rowCount)
	return nil
}

// An insertion is the transaction of one batch. It takes three round trips: the
// locks and the progress, the COPY, and the commit.
type insertion struct {
	*database
	load        *tables.Load
	reach       reach
	deduplicate bool // stored records are looked up first

	locked      bool // the transaction has its locks, so a timeout is due to the batch's size
	foundStored bool
	rowCount    int64 // rows copied
}

func (in *insertion) run(ctx context.Context) error {
	return in.retryWhileBusy(ctx, func() error {
		return in.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
			err := in.transfer(ctx, conn.Conn())
			if err != nil {
				_, _ = conn.Exec(ctx, "ROLLBACK") // if this fails, the pool closes the connection
			}
			return err
		})
	})
}

func (in *insertion) transfer(ctx context.Context, conn *pgx.Conn) (err error) {
	// The rows are encoded while the server updates the progress.
	var data []byte
	var encoding sync.WaitGroup
	if !in.deduplicate {
		encoding.Go(func() { data, in.rowCount = encodeRows(in.load) })
	}
	err = in.begin(ctx, conn)
	encoding.Wait()
	if in.locked = err == nil; err != nil {
		return err
	}
	fresh := *in.load
	if in.deduplicate {
		if fresh.Batch, err = in.omitStored(ctx, conn, in.load, in.reach); err != nil {
			return err
		}
	}
	if in.foundStored = fresh.Batch != in.load.Batch; data == nil || in.foundStored {
		data, in.rowCount = encodeRows(&fresh)
	}
	err = copyInto(ctx, conn, in.qualified(in.load.Table), tables.RowColumns, data, in.rowCount)
	// A database in SQL_ASCII has no conversion for an escape such as \u00e9.
	if blamesRow(err) || hasState(err, notSupported) && strings.Contains(err.Error(), "SQL_ASCII") {
		return &sink.RefusedError{Err: fmt.Errorf("postgres refused the row: %w", redactValues(err))}
	}
	if err != nil {
		return err
	}
	data, letterCount := encodeLetters(&fresh)
	if err := copyInto(ctx, conn, in.own(lettersTable), tables.LetterColumns, data, letterCount); err != nil {
		return err
	}
	var batch pgx.Batch
	in.queueClearLetters(&batch, in.load, in.reach)
	batch.Queue("COMMIT")
	return conn.SendBatch(ctx, &batch).Close()
}

// begin takes the locks, checks that the table and the rows' layouts are as
// tables.Writer left them, and updates the progress.
func (in *insertion) begin(ctx context.Context, conn *pgx.Conn) error {
	topic, updates, layoutIDs := in.load.Batch.Topic, in.load.Batch.Updates, in.load.LayoutIDs()
	var batch pgx.Batch
	batch.Queue(beginSQL)
	batch.Queue(settingsSQL + in.setSearchPath)
	in.queueLock(&batch, in.load.Table, in.reach.locks(updates)...)
	batch.Queue(`LOCK TABLE ONLY ` + in.qualified(in.load.Table) + ` IN ROW EXCLUSIVE MODE`)
	batch.Queue(`SELECT progress_relation IS NULL, EXISTS (SELECT FROM pg_index WHERE indrelid = relation AND indisunique AND indisvalid AND indimmediate AND indpred IS NULL
			AND indkey::int2[] <@ ARRAY (SELECT attnum FROM pg_attribute WHERE attrelid = relation AND attname = ANY (string_to_array($1, ', '))))
		FROM `+in.own(catalogueTable)+` WHERE (name, topic, relation) = ($2, $3, $4::text::regclass) AND coalesce(progress_relation = relation, true)
		AND (SELECT count(*) FROM `+in.own(layoutsTable)+` WHERE rows_table = $2 AND id = ANY ($5::bigint[])) = $6`,
		tables.KeyOf(topic), in.load.Table, tables.Storable(topic.Name), in.qualified(in.load.Table), layoutIDs, len(layoutIDs),
	).QueryRow(func(row pgx.Row) error {
		var progressUnknown, identityIsKey bool
		switch err := row.Scan(&progressUnknown, &identityIsKey); {
		case errors.Is(err, pgx.ErrNoRows), hasState(err, undefinedColumn): // the second after a restore of format 1
			return tables.ErrTableChanged
		case err != nil:
			return err
		case progressUnknown && len(updates) > 0:
			return source.ErrReplay
		}
		// The key of a table that is partitioned by another column would let a record in twice.
		in.deduplicate = in.deduplicate || !identityIsKey
		return nil
	})
	in.queueUpdates(&batch, topic.Name, updates)
	return conn.SendBatch(ctx, &batch).Close()
}

func copyInto(ctx context.Context, conn *pgx.Conn, table string, columns []string, data []byte, count int64) error {
	if count == 0 {
		return nil
	}
	_, err := conn.PgConn().CopyFrom(ctx, bytes.NewReader(data), "COPY "+table+" ("+strings.Join(columns, ", ")+") FROM STDIN (FORMAT binary)")
	return err
}
