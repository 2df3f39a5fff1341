package postgres

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/sink/tables"
)

// defaultScanPageSize is the most records that one statement of a scan reads.
const defaultScanPageSize = 250_000

// A tableScan reads the identities in a format 1 table in order. It outlives a
// call that fails or is canceled, so that the next one resumes it.
type tableScan struct {
	mu        sync.Mutex
	inference tables.Inference
	// The cursor is the last identity that has been read.
	cursor       tables.PartitionKey
	cursorOffset int64
	pageSize     int64
	done         bool
}

// inferProgress works out the progress of a format 1 table from its rows and
// dead letters. With store it also stores that, unless another instance has.
func (db *database) inferProgress(ctx context.Context, r role, table string, store bool) (tables.Inference, error) {
	var relation uint32
	lookupCtx, cancel := tables.WithDeadline(ctx, 0)
	defer cancel()
	if err := db.pool.QueryRow(lookupCtx, `SELECT $1::text::regclass::oid`, db.qualified(table)).Scan(&relation); err != nil {
		return nil, err
	}
	value, resumed := db.scans.LoadOrStore(relation, &tableScan{inference: tables.Inference{}, cursor: tables.PartitionKey{Partition: math.MinInt32}, pageSize: db.scanPageSize})
	if !resumed && store {
		db.monitor.Log.Info("scanning a table of format 1 to infer its progress", "table", table)
	}
	scan := value.(*tableScan)
	scan.mu.Lock()
	defer scan.mu.Unlock()
	for !scan.done {
		err := db.scanPage(ctx, r, table, scan)
		if ctx.Err() == nil && scan.pageSize > 1 && (isTimeout(err) || errors.Is(err, context.DeadlineExceeded)) {
			scan.pageSize = (scan.pageSize + 3) / 4
		} else if err != nil {
			return nil, err
		}
	}
	if store {
		if err := db.storeInference(ctx, r, relation, scan.inference); err != nil {
			return nil, err
		}
	}
	db.scans.Delete(relation)
	return scan.inference, nil
}

// scanPage reads rows and dead letters in one snapshot, since a redrive turns one into the other.
func (db *database) scanPage(ctx context.Context, r role, table string, scan *tableScan) error {
	if err := db.scanning.Acquire(ctx, 1); err != nil {
		return err
	}
	defer db.scanning.Release(1)
	ctx, cancel := tables.WithDeadline(ctx, 0)
	defer cancel()
	const identity = `_topic_id, _partition, _offset`
	const nextPage = `(` + identity + `) > ($1::text, $2::int, $3::bigint) ORDER BY 1, 2, 3 LIMIT $4`
	type offsetRun struct {
		tables.PartitionKey
		First, Last, Count int64
	}
	var runs []offsetRun
	// The transaction brings lock_timeout, so that a locked table is not taken for a page that is too large.
	err := db.transact(ctx, func(tx pgx.Tx) (err error) {
		rows, _ := tx.Query(ctx, fmt.Sprintf(`SELECT _topic_id, _partition, min(_offset), max(_offset), count(*) FROM (
				SELECT *, _offset - dense_rank() OVER (ORDER BY %[3]s) AS run FROM (
					(SELECT %[3]s FROM %[1]s WHERE %[4]s) UNION ALL (SELECT %[3]s FROM %[2]s WHERE _topic = $5 AND _offset IS NOT NULL AND %[4]s)
					ORDER BY 1, 2, 3 LIMIT $4) page) numbered
			GROUP BY 1, 2, run ORDER BY 1, 2, 3`, db.qualified(table), db.own(lettersTable), identity, nextPage),
			scan.cursor.TopicID, scan.cursor.Partition, scan.cursorOffset, scan.pageSize, r.topic)
		runs, err = pgx.CollectRows(rows, pgx.RowToStructByPos[offsetRun]) // reports the query's error too
		return err
	})
	if err != nil {
		return err
	}
	var count int64
	for _, run := range runs {
		scan.inference.Add(run.PartitionKey, progress.Range{run.First, run.Last + 1})
		scan.cursor, scan.cursorOffset, count = run.PartitionKey, run.Last, count+run.Count
	}
	scan.done = count < scan.pageSize
	return nil
}

// storeInference does nothing if the table has progress by now, or is no longer the scanned relation.
func (db *database) storeInference(ctx context.Context, r role, relation uint32, inference tables.Inference) error {
	var topicIDs, states []string
	var partitions []int32
	var checksums []int64
	for key, state := range inference.States() {
		topicIDs, partitions, states = append(topicIDs, key.TopicID), append(partitions, key.Partition), append(states, state.JSON())
		checksums = append(checksums, computeChecksum(state.AppendJSON(nil)))
	}
	ctx, cancel := tables.WithDeadline(ctx, 0)
	defer cancel()
	// A catalogue of format 1 may have been restored since Prepare.
	if err := db.ensureShared(ctx); err != nil {
		return err
	}
	return db.transact(ctx, func(tx pgx.Tx) error {
		if err := db.lock(ctx, tx, db.names.Own(catalogueTable), namesLock); err != nil {
			return err
		}
		e, err := db.find(ctx, tx, r)
		if err != nil || !e.exists || !e.progressUnknown {
			return err
		}
		var same bool
		if err := tx.QueryRow(ctx, `SELECT $1::text::regclass::oid = $2::oid`, db.qualified(e.name), relation).Scan(&same); err != nil || !same {
			return err
		}
		var batch pgx.Batch
		batch.Queue(db.deleteProgressSQL(r.topic))
		batch.Queue(`INSERT INTO `+db.own(progressTable)+` SELECT $1, * FROM unnest($2::text[], $3::int[], $4::text[], $5::bigint[])`,
			r.topic, topicIDs, partitions, states, checksums)
		if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
			return err
		}
		return db.attachProgress(ctx, tx, r, e)
	})
}
