package postgres

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/tables"
	"github.com/protobridge/protobridge/internal/source"
)

// maxOffsetGap is the largest gap within a range of a reach. The records of a redrive may be a whole table apart.
const maxOffsetGap = 64

// A reach covers the identities of a batch's rows and letters.
type reach struct {
	byEventID bool
	eventIDs  []string
	// Each index is a range of offsets, from first up to, and without, next.
	partitions    []int32
	firsts, nexts []int64
}

func reachOf(batch *sink.Batch) reach {
	r := reach{byEventID: batch.Topic.ByEventID}
	lastRanges, index := map[int32]int{}, -1
	add := func(record *source.Record) {
		if r.byEventID {
			r.eventIDs = append(r.eventIDs, tables.Storable(record.Event.ID))
			return
		}
		found := index >= 0 && r.partitions[index] == record.Partition
		if !found {
			index, found = lastRanges[record.Partition]
		}
		if found && record.Offset >= r.firsts[index] && record.Offset <= r.nexts[index]+maxOffsetGap {
			r.nexts[index] = max(r.nexts[index], record.Offset+1)
			return
		}
		index = len(r.partitions)
		lastRanges[record.Partition] = index
		r.partitions, r.firsts, r.nexts = append(r.partitions, record.Partition), append(r.firsts, record.Offset), append(r.nexts, record.Offset+1)
	}
	for i := range batch.Rows {
		add(batch.Rows[i].Record)
	}
	for i := range batch.Letters {
		add(batch.Letters[i].Record)
	}
	return r
}

// locks keeps two transactions from storing one record, or from updating one
// partition's progress, unseen by each other. An event id may come in any
// partition, so such a table has one lock.
func (r reach) locks(updates []progress.Update) []int32 {
	if r.byEventID {
		return []int32{0}
	}
	const most = 1024 // the server's table of locks is small
	numbers := map[int32]bool{}
	for _, partition := range r.partitions {
		numbers[partition&(most-1)] = true
	}
	for _, update := range updates {
		numbers[update.Partition&(most-1)] = true
	}
	return slices.Sorted(maps.Keys(numbers))
}

// selectWithin returns a query for columns of the rows l of table that are within
// reach and meet condition. Its arguments start with the topic's name and id. The
// subquery keeps the plan to index lookups, however stale the statistics are.
func (r reach) selectWithin(topic source.Topic, table, columns, condition string) (query string, args []any) {
	args = []any{tables.Storable(topic.Name), tables.Storable(topic.ID)}
	each, within := `unnest($3::text[]) r(id)`, `_event_id = r.id`
	if r.byEventID {
		args = append(args, r.eventIDs)
	} else {
		args = append(args, r.partitions, r.firsts, r.nexts)
		each, within = `unnest($3::int[], $4::bigint[], $5::bigint[]) r(part, first, next)`, `_partition = r.part AND _offset >= r.first AND _offset < r.next`
	}
	return fmt.Sprintf(`SELECT found.* FROM %s, LATERAL (SELECT %s FROM %s l WHERE _topic_id = $2 AND %s AND %s OFFSET 0) found`, each, columns, table, within, condition), args
}

// queueClearLetters deletes the letters within reach whose records are rows, whichever came first.
func (db *database) queueClearLetters(batch *pgx.Batch, load *tables.Load, r reach) {
	same := `_partition = l._partition AND _offset = l._offset`
	if r.byEventID {
		same = `_event_id = l._event_id`
	}
	query, args := r.selectWithin(load.Batch.Topic, db.own(lettersTable), "id",
		`_topic = $1 AND (SELECT true FROM `+db.qualified(load.Table)+` WHERE _topic_id = l._topic_id AND `+same+` LIMIT 1)`)
	batch.Queue(`DELETE FROM `+db.own(lettersTable)+` WHERE id = ANY (ARRAY (`+query+`))`, args...)
}

// A recordKey is a record's identity within a topic id, and the table that holds it.
type recordKey struct {
	isLetter  bool
	partition int32
	offset    int64
	eventID   string
}

// omitStored returns the load's batch without the rows and letters that are stored
// already, or the batch itself. The caller holds the locks of the reach. Unlike
// ON CONFLICT, this needs no particular key, and hides no violation of a user's unique index.
func (db *database) omitStored(ctx context.Context, conn *pgx.Conn, load *tables.Load, r reach) (*sink.Batch, error) {
	columns := `_partition, _offset, ''`
	if r.byEventID {
		columns = `0, 0, _event_id`
	}
	rowsQuery, args := r.selectWithin(load.Batch.Topic, db.qualified(load.Table), "false, "+columns, "true")
	lettersQuery, _ := r.selectWithin(load.Batch.Topic, db.own(lettersTable), "true, "+columns, "_topic = $1")
	rows, _ := conn.Query(ctx, rowsQuery+" UNION ALL "+lettersQuery, args...)
	stored := map[recordKey]bool{}
	var key recordKey
	_, err := pgx.ForEachRow(rows, []any{&key.isLetter, &key.partition, &key.offset, &key.eventID}, func() error { // reports the query's error too
		stored[key] = true
		return nil
	})
	if err != nil {
		return nil, err
	}
	isStored := func(isLetter bool, record *source.Record) bool {
		if r.byEventID {
			return stored[recordKey{isLetter: isLetter, eventID: tables.Storable(record.Event.ID)}]
		}
		return stored[recordKey{isLetter: isLetter, partition: record.Partition, offset: record.Offset}]
	}
	fresh := *load.Batch
	fresh.Rows = slices.DeleteFunc(slices.Clone(fresh.Rows), func(row sink.Row) bool { return isStored(false, row.Record) })
	fresh.Letters = slices.DeleteFunc(slices.Clone(fresh.Letters), func(letter sink.Letter) bool { return isStored(true, letter.Record) })
	if len(fresh.Rows)+len(fresh.Letters) == len(load.Batch.Rows)+len(load.Batch.Letters) {
		return load.Batch, nil
	}
	return &fresh, nil
}
