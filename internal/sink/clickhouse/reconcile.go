package clickhouse

import (
	"context"
	"fmt"
	"math"

	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/sink/tables"
	"github.com/protobridge/protobridge/internal/source"
)

// scanPageRows bounds the time and the server's memory for one statement of a scan.
const scanPageRows = 1 << 21

// readReconciledSnapshot is readSnapshot, after the progress of a format 1 table
// or of a restored one has been worked out from its rows. Each partition's result
// is stored at once, so an interrupted scan resumes. A dry run stores nothing.
func (db *database) readReconciledSnapshot(ctx context.Context, topic source.Topic, partitions []int32) (*snapshot, error) {
	const maxAttempts = 5 // the second reads back what the first has stored
	for range maxAttempts {
		s, err := db.readSnapshot(ctx, topic, partitions)
		if err != nil {
			return nil, err
		}
		inserted := false
		for _, partition := range partitions {
			row := progressRow{Partition: partition}
			switch {
			case s.isRestored(partition):
				row.state, err = db.reconcileRestored(ctx, s, s.rows[partition])
			case s.isFormat1() && s.rows[partition].state == nil:
				row.state, err = db.inferState(ctx, s, partition)
			}
			switch {
			case err != nil || row.state == nil:
			case db.started.Load():
				inserted, err = true, db.insertProgress(ctx, s, row)
			default:
				s.rows[partition] = row
			}
			if err != nil {
				return nil, err
			}
		}
		if !inserted {
			return s, nil
		}
	}
	return nil, fmt.Errorf("the table of topic %s changed each time that its progress was worked out", topic.Name)
}

// inferState returns the progress of a partition of format 1, or nil if it has no records.
func (db *database) inferState(ctx context.Context, s *snapshot, partition int32) (*progress.State, error) {
	stored, err := db.scanOffsets(ctx, s, s.topic, partition, scanPageRows)
	if len(stored) == 0 {
		return nil, err
	}
	return &progress.State{Covered: stored}, err
}

// reconcileRestored returns the row's state without the offsets that the restored table may lack.
func (db *database) reconcileRestored(ctx context.Context, s *snapshot, row progressRow) (*progress.State, error) {
	var confirmed progress.Offsets
	var err error
	if row.ProgressUUID == s.progressUUID {
		confirmed, err = db.confirmByScan(ctx, s, row)
	} else {
		confirmed, err = db.confirmByLastRows(ctx, s, row)
	}
	state := *row.state
	state.Covered = intersect(state.Covered, confirmed)
	return &state, err
}

// confirmByScan serves a table that was restored without the progress table, from a backup of any age.
func (db *database) confirmByScan(ctx context.Context, s *snapshot, row progressRow) (confirmed progress.Offsets, err error) {
	for generation := range row.state.Generation + 1 {
		stored, err := db.scanOffsets(ctx, s, s.topic.InGeneration(generation), row.Partition, scanPageRows)
		if err != nil {
			return nil, err
		}
		if generation < row.state.Generation { // from Start on, those offsets have held other records
			stored = intersect(stored, progress.Offsets{{0, row.state.Start}})
		}
		confirmed = confirmed.Union(stored)
	}
	return confirmed, nil
}

// confirmByLastRows serves a database that was restored as a whole. BACKUP reads its
// tables at different moments, so the progress may be a few writes ahead of the rows.
// It is not if the latest write is there, and an empty partition is taken as truncated.
func (db *database) confirmByLastRows(ctx context.Context, s *snapshot, row progressRow) (progress.Offsets, error) {
	ctx, cancel := tables.WithDeadline(ctx, 0)
	defer cancel()
	found, err := query[struct{ Last int64 }](ctx, db.client, fmt.Sprintf(
		"SELECT _offset AS last FROM %s WHERE _topic_id = %s AND _partition = %d AND _offset < %d ORDER BY _offset DESC LIMIT 1",
		db.qualified(s.storage), literal(tables.Storable(s.topic.InGeneration(row.state.Generation).ID)), row.Partition, row.LastRows[1]))
	if len(found) == 0 || found[0].Last >= row.LastRows[0] {
		return row.state.Covered, err
	}
	return progress.Offsets{{0, found[0].Last + 1}, {row.LastRows[1], math.MaxInt64}}, err
}

// intersect returns the offsets that are in both sets.
func intersect(a, b progress.Offsets) (both progress.Offsets) {
	for _, r := range a {
		both = append(both, b.Missing(r).Missing(r)...)
	}
	return both
}

// scanOffsets returns the longest ranges of offsets that have a row or a dead
// letter, and the last range. It reads pages in the order of the sorting key.
func (db *database) scanOffsets(ctx context.Context, s *snapshot, topic source.Topic, partition int32, pageRows int) (progress.Offsets, error) {
	inference, key := tables.Inference{}, tables.PartitionKey{TopicID: tables.Storable(topic.ID), Partition: partition}
	for next := int64(0); ; {
		// A page's first and last range may continue in its neighbours. Many gaps of one offset
		// are closed here, as tables.Inference would close them, since only the longest ranges are sent.
		sql := fmt.Sprintf(`SELECT length(offsets) AS count, arraySort(arrayConcat(arraySlice(ranges, 1, 1), arraySlice(ranges, -1),
			arraySlice(arraySort(r -> r[1] - r[2], ranges), 1, %[1]d))) AS longest
			FROM (SELECT offsets, arrayMap(run -> [run[1], run[-1] + 1], arraySplit((n, step) -> step > max_step, offsets, arrayDifference(offsets))) AS ranges
			FROM (SELECT arraySlice(arraySort(groupArray(n)), 1, %[2]d) AS offsets, if(countEqual(arrayDifference(offsets), 2) >= %[1]d, 2, 1) AS max_step FROM (
				(SELECT _offset AS n FROM %[3]s WHERE _topic_id = %[5]s AND _partition = %[6]d AND _offset >= %[7]d ORDER BY _offset LIMIT %[2]d) UNION ALL
				(SELECT %[9]s AS n FROM %[4]s WHERE _topic = %[8]s AND _topic_id = %[5]s AND %[10]s = '' AND %[11]s = %[6]d AND n >= %[7]d ORDER BY n LIMIT %[2]d))))`,
			tables.MaxInferredRanges, pageRows, db.qualified(s.storage), db.qualified(db.names.Own(lettersTable)),
			literal(key.TopicID), partition, next, literal(topic.Name), letterOffsetSQL, letterEventIDSQL, letterPartitionSQL)
		pageCtx, cancel := context.WithTimeout(ctx, tables.ScanPatience)
		pages, err := query[struct {
			Count   int
			Longest []progress.Range
		}](pageCtx, db.client, sql)
		cancel()
		if err != nil {
			return nil, err
		}
		if len(pages) != 1 {
			return nil, errStranger
		}
		for _, r := range pages[0].Longest {
			inference.Add(key, r)
			next = r[1]
		}
		if pages[0].Count < pageRows {
			return inference[key], nil
		}
	}
}

// hasRecordsOfOtherID looks for what format 1 has stored under another topic id. Both lookups use the sorting key.
func (db *database) hasRecordsOfOtherID(ctx context.Context, s *snapshot) (bool, error) {
	ctx, cancel := tables.WithDeadline(ctx, 0)
	defer cancel()
	id := tables.Storable(s.topic.ID)
	isOther := fmt.Sprintf("_topic_id != %s AND NOT startsWith(_topic_id, %s)", literal(id), literal(id+"."))
	found, err := query[struct{}](ctx, db.client, fmt.Sprintf(
		"SELECT * FROM ((SELECT 1 FROM %[1]s WHERE %[2]s LIMIT 1) UNION ALL (SELECT 1 FROM %[3]s WHERE _topic = %[4]s AND %[2]s AND isNotNull(_offset) LIMIT 1))",
		db.qualified(s.storage), isOther, db.qualified(db.names.Own(lettersTable)), literal(s.topic.Name)))
	return len(found) > 0, err
}
