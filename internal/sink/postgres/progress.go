package postgres

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc64"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/sink/tables"
	"github.com/protobridge/protobridge/internal/source"
)

// ID implements sink.ProgressStore.
func (s *Sink) ID() string { return s.db.getID() }

func (db *database) getID() string {
	if id := db.id.Load(); id != nil {
		return *id
	}
	return ""
}

// queueReadID takes over the stored sink id, and sets found if there is one.
func (db *database) queueReadID(batch *pgx.Batch, found *bool) {
	batch.Queue(`SELECT max(id) FROM ` + db.own(sinkTable)).QueryRow(func(row pgx.Row) error {
		var id *string
		err := row.Scan(&id)
		if *found = id != nil; *found {
			db.id.Store(id)
		}
		return err
	})
}

// claimID stores the id that this instance knows, or a random one, unless there is one.
func (db *database) claimID(ctx context.Context, tx pgx.Tx) error {
	var batch pgx.Batch
	batch.Queue(`INSERT INTO `+db.own(sinkTable)+` (id) VALUES ($1) ON CONFLICT DO NOTHING`, cmp.Or(db.getID(), rand.Text()))
	db.queueReadID(&batch, new(bool))
	return tx.SendBatch(ctx, &batch).Close()
}

// storedProgress is what one round trip reads of a topic.
type storedProgress struct {
	table    entry
	hasID    bool
	topicIDs []string
	states   map[int32]*progress.State
}

// ReadProgress implements sink.ProgressStore. It takes one round trip, unless
// a shared table is missing or a table of format 1 must be scanned.
func (s *Sink) ReadProgress(ctx context.Context, topic source.Topic, partitions []int32) (progress.Topic, error) {
	mayWrite := s.writer.Prepared()
	stored, err := s.db.readProgress(ctx, topic, partitions, mayWrite)
	for err == nil && stored.table.exists && stored.table.progressUnknown {
		var inference tables.Inference
		if inference, err = s.db.inferProgress(ctx, newTopicRole(topic), stored.table.name, mayWrite); !mayWrite {
			stored.setInferred(inference, topic, partitions)
			break
		}
		if err == nil {
			stored, err = s.db.readProgress(ctx, topic, partitions, mayWrite)
		}
	}
	if err != nil {
		return progress.Topic{}, classify("of topic "+topic.Name, err)
	}
	if e := stored.table; !e.exists || e.restored {
		return progress.Topic{Exists: e.exists}, nil
	}
	return progress.Topic{
		Partitions: stored.states, Exists: true, Format1: stored.table.format == 1, Inferred: stored.table.format == 1,
		HasOtherID: slices.ContainsFunc(stored.topicIDs, func(id string) bool { return tables.IsOtherID(id, topic) }),
	}, nil
}

func (stored *storedProgress) setInferred(inference tables.Inference, topic source.Topic, partitions []int32) {
	stored.topicIDs, stored.states = nil, map[int32]*progress.State{}
	for key, state := range inference.States() {
		stored.topicIDs = append(stored.topicIDs, key.TopicID)
		if key.TopicID == tables.Storable(topic.ID) && slices.Contains(partitions, key.Partition) {
			stored.states[key.Partition] = state
		}
	}
}

// readProgress takes a missing shared table for an empty one, or with mayWrite creates it.
func (db *database) readProgress(ctx context.Context, topic source.Topic, partitions []int32, mayWrite bool) (storedProgress, error) {
	ctx, cancel := tables.WithDeadline(ctx, 0)
	defer cancel()
	stored, err := db.queryProgress(ctx, topic, partitions)
	if incomplete := hasState(err, undefinedTable) || err == nil && !stored.hasID; !incomplete {
		return stored, err
	}
	if !mayWrite {
		return stored, nil
	}
	if err := db.ensureShared(ctx); err != nil {
		return stored, err
	}
	return db.queryProgress(ctx, topic, partitions)
}

func (db *database) queryProgress(ctx context.Context, topic source.Topic, partitions []int32) (stored storedProgress, err error) {
	stored.states = map[int32]*progress.State{}
	r := newTopicRole(topic)
	var batch pgx.Batch
	// The entry comes first: a table that is created later has deleted the old progress.
	db.queueFind(&batch, r, &stored.table)
	batch.Queue(`SELECT partition, state, checksum FROM `+db.own(progressTable)+` WHERE (topic, topic_id) = ($1, $2) AND partition = ANY ($3::int[])`,
		r.topic, tables.Storable(topic.ID), partitions).Query(func(rows pgx.Rows) error {
		var partition int32
		var text []byte
		var checksum int64
		_, err := pgx.ForEachRow(rows, []any{&partition, &text, &checksum}, func() (err error) {
			if stored.states[partition], err = progress.ParseState(text); err == nil && computeChecksum(stored.states[partition].AppendJSON(nil)) != checksum {
				err = errors.New("its checksum differs") // no update would match it
			}
			if err != nil {
				return tableError{fmt.Errorf("the state of partition %d in %s is invalid; delete that row: %w", partition, db.names.Own(progressTable), err)}
			}
			return nil
		})
		return err
	})
	batch.Queue(`SELECT array_agg(DISTINCT topic_id) FROM `+db.own(progressTable)+` WHERE topic = $1`, r.topic).
		QueryRow(func(row pgx.Row) error { return row.Scan(&stored.topicIDs) })
	db.queueReadID(&batch, &stored.hasID)
	err = db.pool.SendBatch(ctx, &batch).Close()
	return stored, err
}

func (db *database) deleteProgressSQL(topic string) string {
	return `DELETE FROM ` + db.own(progressTable) + ` WHERE topic = ` + literal(topic)
}

var checksumTable = crc64.MakeTable(crc64.ECMA)

// computeChecksum stands for a state's JSON in the comparison of an update, which halves what is sent. It is never 0.
func computeChecksum(state []byte) int64 { return int64(crc64.Checksum(state, checksumTable) | 1) }

// queueUpdates applies the updates of one topic id, and fails with
// source.ErrReplay unless each Old is stored. The caller holds the partitions' locks.
func (db *database) queueUpdates(batch *pgx.Batch, topic string, updates []progress.Update) {
	if len(updates) == 0 {
		return
	}
	// The new states are lines of one text, since an array would need each quote escaped. An empty line is no change.
	const typicalStateSize = 768
	lines := make([]byte, 0, len(updates)*typicalStateSize)
	partitions, oldSums, newSums := make([]int32, len(updates)), make([]int64, len(updates)), make([]int64, len(updates))
	for i, u := range updates {
		start := len(lines)
		if partitions[i] = u.Partition; u.Old != nil {
			oldSums[i] = computeChecksum(u.Old.AppendJSON(lines[start:]))
		}
		if !u.New.Equal(u.Old) {
			lines = u.New.AppendJSON(lines)
			newSums[i] = computeChecksum(lines[start:])
		}
		lines = append(lines, '\n')
	}
	// The subquery keeps the plan to index lookups, however stale the statistics are.
	batch.Queue(fmt.Sprintf(`WITH matched AS MATERIALIZED (
			SELECT u.partition, line, new_sum, stored.ctid AS address
			FROM ROWS FROM (unnest($3::int[]), unnest($4::bigint[]), unnest($5::bigint[]), string_to_table($6, chr(10))) u (partition, old_sum, new_sum, line)
			LEFT JOIN LATERAL (SELECT ctid, checksum FROM %[1]s WHERE (topic, topic_id, partition) = ($1, $2, u.partition) OFFSET 0) stored ON true
			WHERE coalesce(checksum, 0) = old_sum),
		updated AS (UPDATE %[1]s p SET state = line, checksum = new_sum FROM matched WHERE p.ctid = address AND new_sum <> 0 RETURNING 1),
		inserted AS (INSERT INTO %[1]s SELECT $1, $2, partition, line, new_sum FROM matched WHERE address IS NULL AND new_sum <> 0 ON CONFLICT DO NOTHING RETURNING 1)
		SELECT (SELECT count(*) FROM matched WHERE new_sum = 0) + (SELECT count(*) FROM updated) + (SELECT count(*) FROM inserted)`, db.own(progressTable)),
		tables.Storable(topic), tables.Storable(updates[0].TopicID), partitions, oldSums, newSums, string(lines),
	).QueryRow(func(row pgx.Row) error {
		var applied int
		if err := row.Scan(&applied); err != nil || applied == len(updates) {
			return err
		}
		return source.ErrReplay
	})
}
