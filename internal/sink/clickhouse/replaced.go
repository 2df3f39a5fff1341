package clickhouse

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/tables"
	"github.com/protobridge/protobridge/internal/source"
)

// deleteReplacedLetters deletes those of a topic's dead letters that meet the
// condition and whose records are rows. The view hides them only while the row
// exists, so a redrive would otherwise bring back a row that a user has erased.
// The topic's name is storable.
func (db *database) deleteReplacedLetters(ctx context.Context, topic source.Topic, condition string) error {
	const pageSize = 10000
	letters, key := db.qualified(db.names.Own(lettersTable)), "_topic_id, "+letterPartitionSQL+", "+letterOffsetSQL
	ofTopic := "_topic = " + literal(topic.Name) + " AND " + letterEventIDSQL + " = '' AND isNotNull(_offset)"
	if topic.ByEventID {
		key, ofTopic = "_topic_id, "+letterEventIDSQL, "_topic = "+literal(topic.Name)+" AND isNull(_offset)"
	}
	for {
		found, err := query[struct{ Tuple string }](ctx, db.client, fmt.Sprintf(
			"SELECT DISTINCT toString((%[1]s)) AS tuple FROM %[2]s WHERE (%[1]s) IN (SELECT %[3]s FROM %[4]s WHERE %[5]s AND %[6]s) LIMIT %[7]d",
			tables.KeyOf(topic), db.qualified(db.storage(topic)), key, letters, ofTopic, condition, pageSize))
		if len(found) == 0 || err != nil {
			return err
		}
		// A mutation with a subquery would block the table's later ones if the topic's table were dropped.
		tuples := make([]string, len(found))
		for i, row := range found {
			tuples[i] = row.Tuple
		}
		err = db.define(ctx, fmt.Sprintf("DELETE FROM %s WHERE %s AND (%s) IN (%s) SETTINGS lightweight_deletes_sync = 1", letters, ofTopic, key, strings.Join(tuples, ", ")))
		if len(found) < pageSize || err != nil {
			return err
		}
	}
}

// matchLetters returns a condition for the dead letters of a batch's records, which has at least one.
func matchLetters(batch *sink.Batch) string {
	var terms []string
	ofID := "_topic_id = " + literal(tables.Storable(batch.Topic.ID))
	if batch.Topic.ByEventID {
		for i := range batch.Rows {
			terms = append(terms, literal(tables.Storable(batch.Rows[i].Record.Event.ID)))
		}
		for _, letter := range batch.Letters {
			terms = append(terms, literal(tables.Storable(letter.Record.Event.ID)))
		}
		return ofID + " AND " + letterEventIDSQL + " IN (" + strings.Join(terms, ", ") + ")"
	}
	ranges := sink.FindOffsetRanges(batch.Rows, batch.Letters)
	for _, partition := range slices.Sorted(maps.Keys(ranges)) {
		terms = append(terms, fmt.Sprintf("%s = %d AND %s BETWEEN %d AND %d", letterPartitionSQL, partition, letterOffsetSQL, ranges[partition][0], ranges[partition][1]-1))
	}
	return ofID + " AND (" + strings.Join(terms, " OR ") + ")"
}

// deleteAllReplacedLetters covers what format 1 and an interrupted redrive have left.
func (db *database) deleteAllReplacedLetters(ctx context.Context) error {
	topics, err := db.listLetterTopics(ctx)
	for i := 0; i < len(topics) && err == nil; i++ {
		topicCtx, cancel := context.WithTimeout(ctx, tables.ScanPatience)
		err = db.deleteReplacedLetters(topicCtx, source.Topic{Name: topics[i].Name, ByEventID: topics[i].Events == 1}, "_topic_id = "+literal(topics[i].ID))
		cancel()
		if hasCode(err, unknownTable) { // the topic has no rows
			err = nil
		}
	}
	return err
}

// newLetterCleanup returns the controls of a deleteAllReplacedLetters in the
// background, since it may read the keys of large tables.
func (db *database) newLetterCleanup() (start, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	run := func() {
		if err := db.deleteAllReplacedLetters(ctx); err != nil && ctx.Err() == nil {
			db.monitor.Log.Warn("could not delete the dead letters whose records are rows; the next start tries again", "reason", err.Error())
		}
	}
	return sync.OnceFunc(func() { running.Go(run) }), func() {
		cancel()
		running.Wait()
	}
}
