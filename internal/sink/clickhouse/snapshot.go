package clickhouse

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/sink/tables"
	"github.com/protobridge/protobridge/internal/source"
)

// A table that is created again takes over the keys of its predecessor, so merges
// leave one row per partition. Every batch adds a part, so merged ones are removed early.
const progressDDL = `(storage String, topic_id String, partition Int32, version UInt64, state String, last_rows Array(Int64),
	table_id String, table_uuid UUID, progress_uuid UUID) ENGINE = ReplacingMergeTree(version) ORDER BY (storage, topic_id, partition)
	SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 30, index_granularity = 256`

// A restored disk keeps its UUIDs, but takes a restart, which changes the server's start time.
const (
	startTimeSQL = "toInt64(now()) - uptime()"
	// startTimeTolerance, in seconds, allows for rounding. A step of the clock only causes a replay.
	startTimeTolerance = 2
)

// A progressRow is a partition's row in the progress table.
type progressRow struct {
	Partition int32
	Version   uint64
	StateJSON string `json:"state"`
	// LastRows spans the rows of the latest write that had any, or is empty.
	LastRows progress.Range `json:"last_rows"`
	// TableID is the mark's ID of the topic's table, which a restore keeps.
	TableID string `json:"table_id"`
	// The UUIDs of the topic's table and the progress table, which a restore changes.
	TableUUID    string `json:"table_uuid"`
	ProgressUUID string `json:"progress_uuid"`

	state *progress.State // nil if the row belongs to a table that is gone
}

// A tableIdentity changes whenever a topic's table may have lost its latest rows and columns.
type tableIdentity struct {
	uuid            string
	serverStartTime int64
}

func (i tableIdentity) equal(other tableIdentity) bool {
	return i.uuid == other.uuid && max(i.serverStartTime-other.serverStartTime, other.serverStartTime-i.serverStartTime) <= startTimeTolerance
}

// A snapshot is what one statement has read of a topic's table and of some partitions' progress.
type snapshot struct {
	topic   source.Topic // with its storable name, and its id without a suffix
	storage string
	exists  bool
	table   mark
	tableIdentity
	sinkID, progressUUID string // "" without a progress table
	rows                 map[int32]progressRow
	topicIDs             []string // all that have progress in the table
}

// isFormat1 stays true for a table of format 1, whose comment is never changed.
func (s *snapshot) isFormat1() bool { return s.exists && s.table.ID == "" }

// isRestored reports that the partition's progress was written for another copy of the table.
func (s *snapshot) isRestored(partition int32) bool {
	row := s.rows[partition]
	return row.state != nil && row.TableUUID != s.uuid
}

// selectProgress returns the FROM and WHERE clauses for the partitions' current rows.
func (db *database) selectProgress(s *snapshot, partitions []int32) string {
	numbers := []string{"-1"} // IN needs an element
	for _, partition := range partitions {
		numbers = append(numbers, strconv.Itoa(int(partition)))
	}
	return fmt.Sprintf(" FROM %s FINAL WHERE storage = %s AND topic_id = %s AND partition IN (%s)",
		db.qualified(db.names.Own(progressTable)), literal(s.storage), literal(tables.Storable(s.topic.ID)), strings.Join(numbers, ", "))
}

type snapshotReply struct {
	StartTime int64 `json:"start_time"`
	Tables    []struct{ Name, UUID, Comment string }
	Rows      []progressRow
	Topics    []struct{ Table, ID string }
}

func (db *database) querySnapshot(ctx context.Context, s *snapshot, partitions []int32) ([]snapshotReply, error) {
	ctx, cancel := tables.WithDeadline(ctx, 0)
	defer cancel()
	progressName := db.names.Own(progressTable)
	catalogSQL := fmt.Sprintf(`SELECT %s AS start_time, (SELECT groupArray(map('name', name, 'uuid', toString(uuid), 'comment', comment))
		FROM system.tables WHERE database = %s AND name IN (%s, %s)) AS tables`, startTimeSQL, literal(db.database), literal(s.storage), literal(progressName))
	sql := catalogSQL + fmt.Sprintf(`, (SELECT groupArray(CAST((partition, version, state, last_rows, table_id, table_uuid, progress_uuid),
		'Tuple(partition Int32, version UInt64, state String, last_rows Array(Int64), table_id String, table_uuid UUID, progress_uuid UUID)'))%s) AS rows,
		(SELECT groupArray(map('table', table_id, 'id', topic_id)) FROM (SELECT DISTINCT table_id, topic_id FROM %s WHERE storage = %s)) AS topics`,
		db.selectProgress(s, partitions), db.qualified(progressName), literal(s.storage))
	replies, err := query[snapshotReply](ctx, db.client, sql)
	if !hasCode(err, unknownTable) {
		return replies, err
	}
	if !db.started.Load() {
		return query[snapshotReply](ctx, db.client, catalogSQL)
	}
	if err := db.ensureShared(ctx); err != nil {
		return nil, err
	}
	return query[snapshotReply](ctx, db.client, sql)
}

// readSnapshot takes one statement, unless the progress table is missing.
func (db *database) readSnapshot(ctx context.Context, topic source.Topic, partitions []int32) (*snapshot, error) {
	topic.Name = tables.Storable(topic.Name)
	s := &snapshot{topic: topic, storage: db.storage(topic), rows: map[int32]progressRow{}}
	replies, err := db.querySnapshot(ctx, s, partitions)
	if err != nil {
		return nil, err
	}
	if len(replies) != 1 {
		return nil, errStranger
	}
	reply := replies[0]
	s.serverStartTime = reply.StartTime
	for _, table := range reply.Tables {
		m := parseMark(table.Comment)
		if err := tables.CheckFormat(table.Name, m.Format); err != nil {
			return nil, err
		}
		if table.Name != s.storage {
			s.sinkID, s.progressUUID = m.ID, table.UUID
		} else if _, s.exists = db.topicOf(table.Name, m); s.exists {
			s.table, s.uuid = m, table.UUID
		}
	}
	for _, row := range reply.Rows {
		if s.exists && row.TableID == s.table.ID {
			if row.state, err = progress.ParseState([]byte(row.StateJSON)); err != nil {
				return nil, fault.Topic("clickhouse: the state of topic %s, partition %d, in %s is invalid: %w", topic.Name, row.Partition, db.names.Own(progressTable), err)
			}
		}
		s.rows[row.Partition] = row
	}
	for _, stored := range reply.Topics {
		if s.exists && stored.Table == s.table.ID {
			s.topicIDs = append(s.topicIDs, stored.ID)
		}
	}
	return s, nil
}

// insertProgress stores the next version of each row, or of none if the table or
// one of the rows has changed since the snapshot. Two such statements that overlap
// may both insert. Either version is then true, since its rows were stored first.
func (db *database) insertProgress(ctx context.Context, s *snapshot, rows ...progressRow) error {
	ctx, cancel := tables.WithDeadline(ctx, 0)
	defer cancel()
	var tuples []string
	var partitions []int32
	var versionSum uint64 // versions only grow, so any change shows in their sum
	for _, row := range rows {
		version := s.rows[row.Partition].Version
		versionSum, partitions = versionSum+version, append(partitions, row.Partition)
		tuples = append(tuples, fmt.Sprintf("(%d, %d, %s, [%d, %d])", row.Partition, version+1, literal(row.state.JSON()), row.LastRows[0], row.LastRows[1]))
	}
	return db.define(ctx, fmt.Sprintf(`INSERT INTO %[1]s (storage, topic_id, partition, version, state, last_rows, table_id, table_uuid, progress_uuid)
		SELECT %[2]s, %[3]s, r.1, r.2, r.3, r.4, %[4]s, %[5]s, %[6]s FROM (SELECT arrayJoin([%[7]s]) AS r)
		WHERE (SELECT sum(version)%[8]s) = %[9]d AND abs(%[10]s - %[11]d) <= %[12]d
		AND (SELECT count() FROM system.tables WHERE database = %[13]s AND name = %[2]s AND toString(uuid) = %[5]s AND JSONExtractString(comment, 'id') = %[4]s) = 1`,
		db.qualified(db.names.Own(progressTable)), literal(s.storage), literal(tables.Storable(s.topic.ID)),
		literal(s.table.ID), literal(s.uuid), literal(s.progressUUID), strings.Join(tuples, ", "),
		db.selectProgress(s, partitions), versionSum, startTimeSQL, s.serverStartTime, startTimeTolerance, literal(db.database)))
}
