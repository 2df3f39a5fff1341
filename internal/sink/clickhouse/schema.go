package clickhouse

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/protobridge/protobridge/internal/sink/tables"
	"github.com/protobridge/protobridge/internal/source"
)

// The sink's own tables and views, by the ends of their names.
const (
	catalogueView = "tables"
	lettersView   = "dead_letters"
	lettersTable  = "letters"
	progressTable = "progress"
)

// hashDigits is how much of a topic's hash the name of its table holds.
const hashDigits = 16

// Of rows with one key the engine keeps the highest rank, which falls with
// time so that the first write wins. There is no partition key: duplicates
// merge only within a partition, and a replay may come at any time.
const (
	rankColumn = tables.HiddenPrefix + "rank"
	rankDDL    = rankColumn + ` UInt64 MATERIALIZED bitNot(toUInt64(toUnixTimestamp64Nano(now64(9))))`
	engineDDL  = ` ENGINE = ReplacingMergeTree(` + rankColumn + `) ORDER BY (%s) SETTINGS fsync_after_insert = 1, fsync_part_directory = 1`
)

var rowColumns = strings.Join(tables.RowColumns, ", ")

// storage returns the name of the table beneath a topic's views. It follows from
// the topic's storable name alone, so copies of the daemon need not agree on anything.
func (db *database) storage(topic source.Topic) string {
	return db.names.Own(tables.KindOf(topic) + "_" + topicHash(topic.Name))
}

// topicOf undoes storage. A mark alone proves nothing, as a user's copy of the table has it too.
func (db *database) topicOf(name string, m mark) (source.Topic, bool) {
	for _, topic := range bothKinds {
		if topic.Name = m.Topic; m.Kind == storageKind && name == db.storage(topic) {
			return topic, true
		}
	}
	return source.Topic{}, false
}

func topicHash(storable string) string { return tables.Hash(storable)[:hashDigits] }

// rowsDDL is what follows the name in the definition of a topic's table.
func rowsDDL(topic source.Topic) string {
	identity := `_offset Int64 CODEC(Delta, ZSTD), _event_id Nullable(String)`
	if topic.ByEventID {
		identity = `_offset Nullable(Int64), _event_id String`
	}
	return `(_topic_id LowCardinality(String), _partition Int32, ` + identity + `, _timestamp Nullable(DateTime64(3, 'UTC')),
		_key Nullable(String), _headers Nullable(String), _schema_id Nullable(Int64), _schema_guid LowCardinality(Nullable(String)),
		_type LowCardinality(Nullable(String)), _value Nullable(String) CODEC(ZSTD), _cloudevent Nullable(String), _metadata Nullable(String),
		_layout Nullable(Int64), ` + rankDDL + `, ` + mendedDDL + `)` + fmt.Sprintf(engineDDL, tables.KeyOf(topic))
}

// The parts of the dead letters' sorting key. A condition uses the index only if it repeats them.
const (
	letterEventIDSQL   = `ifNull(_event_id, '')`
	letterPartitionSQL = `if(isNull(_offset), -1, _partition)`
	letterOffsetSQL    = `ifNull(_offset, -1)`
)

var lettersDDL = `(_topic_id LowCardinality(String), _partition Int32, _offset Nullable(Int64), _event_id Nullable(String),
	_timestamp Nullable(DateTime64(3, 'UTC')), _topic LowCardinality(String), cause LowCardinality(String), error String, raw Nullable(String) CODEC(ZSTD), line String CODEC(ZSTD),
	written_at DateTime('UTC') MATERIALIZED now(), ` + rankDDL + `)` +
	fmt.Sprintf(engineDDL, "_topic, _topic_id, "+letterEventIDSQL+", "+letterPartitionSQL+", "+letterOffsetSQL)

// bothKinds stands for the two kinds of table.
var bothKinds = [...]source.Topic{{}, {ByEventID: true}}

// listedLetters selects the letters that meet the condition and whose records
// are not rows, in the tables whose hashes match the pattern. An empty table
// of each kind always matches, since merge fails if none does.
func (db *database) listedLetters(columns, condition, hashPattern string) string {
	letters := db.qualified(db.names.Own(lettersTable))
	sql := fmt.Sprintf("SELECT %s FROM %s FINAL WHERE %s", columns, letters, condition)
	for _, kind := range bothKinds {
		key, present := "_topic_id, _partition, assumeNotNull(_offset)", "isNotNull(_offset)"
		if kind.ByEventID {
			key, present = "_topic_id, assumeNotNull(_event_id)", "isNotNull(_event_id)"
		}
		pattern := "^" + db.names.Own(tables.KindOf(kind)) + "(_" + hashPattern + ")?$"
		sql += fmt.Sprintf(` AND NOT (%[1]s AND (lower(left(hex(SHA256(_topic)), %[2]d)), %[3]s) IN (
			SELECT right(_table, %[2]d), %[4]s FROM merge(%[5]s, %[6]s) WHERE (%[4]s) IN (SELECT %[3]s FROM %[7]s WHERE %[1]s AND %[8]s)))`,
			present, hashDigits, key, tables.KeyOf(kind), literal(db.database), literal(pattern), letters, condition)
	}
	return sql
}

// A definition is a table or view to create.
type definition struct {
	view bool
	body string // what follows the name, or the view's query
	mark mark
}

// A sharedDefinition is one that all topics share.
type sharedDefinition struct {
	name string
	definition
}

// shared lists those in the order of their creation.
func (db *database) shared() (all []sharedDefinition) {
	add := func(name string, view bool, body string) {
		all = append(all, sharedDefinition{db.names.Own(name), definition{view: view, body: body, mark: db.mark("shared")}})
	}
	add(lettersTable, false, lettersDDL)
	for _, kind := range bothKinds {
		add(tables.KindOf(kind), false, rowsDDL(kind))
	}
	add(lettersView, true, db.listedLetters(strings.Join(tables.LetterColumns, ", ")+", written_at", "1", fmt.Sprintf("[0-9a-f]{%d}", hashDigits)))
	add(catalogueView, true, fmt.Sprintf(`SELECT name, JSONExtractString(comment, 'kind') AS kind, JSONExtractString(comment, 'topic') AS topic,
		JSONExtractString(comment, 'type') AS type, JSONExtractString(comment, 'storage') AS storage, JSONExtractInt(comment, 'protobridge') AS format,
		JSONExtractRaw(comment, 'settings') AS settings FROM system.tables
		WHERE database = %s AND format > 0 AND JSONExtractString(comment, 'prefix') = %s`, literal(db.database), literal(db.names.Prefix)))
	add(progressTable, false, progressDDL)
	all[len(all)-1].mark.ID = cmp.Or(db.sinkID(), rand.Text())
	return all
}
