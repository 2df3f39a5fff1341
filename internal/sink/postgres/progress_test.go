package postgres

import (
	"errors"
	"strings"
	"testing"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/sinktest"
	"github.com/protobridge/protobridge/internal/sink/tables/tablestest"
	"github.com/protobridge/protobridge/internal/source"
)

// deliver stores offsets of partition 0 from first up to next, with their progress.
func deliver(db *tablestest.Database, to sink.Sink, first, next int64) {
	db.Helper()
	db.Must(sinktest.Deliver(db.Context(), to, 0, sinktest.Build(db, tablestest.Topic, sinktest.Records(0, first, next))))
}

func readProgress(db *tablestest.Database, from sink.Sink, topic source.Topic) progress.Topic {
	db.Helper()
	found, err := from.(sink.ProgressStore).ReadProgress(db.Context(), topic, []int32{0, 1})
	db.Must(err)
	return found
}

func expectState(db *tablestest.Database, from sink.Sink, want string) {
	db.Helper()
	if got := readProgress(db, from, tablestest.Topic).Partitions[0].JSON(); got != want {
		db.Errorf("the progress is %s, want %s", got, want)
	}
}

// writeAfter writes the record at offset next, as an instance that has stored all lower offsets.
func writeAfter(db *tablestest.Database, to sink.Sink, next int64) error {
	batch, old := sinktest.Build(db, tablestest.Topic, sinktest.Records(0, next, next+1)), &progress.State{Covered: progress.Offsets{{0, next}}}
	batch.Updates = []progress.Update{{TopicID: tablestest.Topic.ID, Old: old, New: old.WithRange(progress.Range{next, next + 1})}}
	return to.Write(db.Context(), batch)
}

const handOverSQL = `UPDATE protobridge_tables SET relation = 'prod_events' WHERE name = 'prod_events'`

// replaceWithPartitioned hands over a table that is partitioned by _timestamp, with a copy of the rows.
const replaceWithPartitioned = `ALTER TABLE prod_events RENAME TO old;
	CREATE TABLE prod_events (LIKE old, UNIQUE (_topic_id, _partition, _offset, _timestamp)) PARTITION BY RANGE (_timestamp);
	CREATE TABLE prod_events_2023 PARTITION OF prod_events FOR VALUES FROM ('2023-01-01') TO ('2024-01-01');
	INSERT INTO prod_events TABLE old;` + handOverSQL

func TestProgressSurvives(t *testing.T) {
	for name, change := range map[string]func(*tablestest.Database){
		"TRUNCATE":           func(db *tablestest.Database) { db.Query("TRUNCATE prod_events") },
		"a dump and restore": func(db *tablestest.Database) { db.Backup()() },
		"a hand-over":        func(db *tablestest.Database) { db.Query("DELETE FROM prod_events;" + replaceWithPartitioned) },
		"a lost sink id":     func(db *tablestest.Database) { db.Query("DROP TABLE protobridge_sink") },
		"lost layouts":       func(db *tablestest.Database) { db.Query("DROP TABLE protobridge_layouts") },
	} {
		t.Run(name, func(t *testing.T) {
			db := newDatabase(t)
			to := db.Start()
			deliver(db, to, 0, 5)
			id := to.(sink.ProgressStore).ID()
			change(db)
			expectState(db, to, `{"covered":[[0,5]]}`)
			db.Must(writeAfter(db, to, 5))
			expectState(db, db.Start(), `{"covered":[[0,6]]}`)
			db.Expect("SELECT max(n), (SELECT id FROM protobridge_sink), (SELECT count(*) FROM protobridge_layouts) FROM prod_events__acme_reading", "5|"+id+"|1")
		})
	}
}

func TestProgressIsLost(t *testing.T) {
	const dropTable = "DROP TABLE prod_events CASCADE"
	restoreTable := func(db *tablestest.Database) func() {
		restore := dump(db, "--table=*"+db.Lines("SELECT current_schema()")[0]+".prod_events*", "--exclude-table=*.*__*")
		return func() { restore(dropTable) }
	}
	execute := func(sql string) func(*tablestest.Database) func() {
		return func(db *tablestest.Database) func() { return func() { db.Query(sql) } }
	}
	// Each function is called after offset 2, and its result after offset 4.
	for name, prepare := range map[string]func(*tablestest.Database) (change func()){
		"a renamed table":          execute("ALTER TABLE prod_events RENAME TO archive"),
		"a dropped progress table": execute("DROP TABLE protobridge_progress"),
		"a dropped catalogue":      execute("DROP TABLE protobridge_tables; DROP VIEW prod_events__acme_reading"),
		"a restored table":         restoreTable,
		"a restored table that is handed over": func(db *tablestest.Database) func() {
			restore := restoreTable(db)
			return func() {
				restore()
				db.Query(handOverSQL)
			}
		},
		"a restored partitioned table": func(db *tablestest.Database) func() {
			db.Query(replaceWithPartitioned)
			db.Must(writeAfter(db, db.Start(), 3))
			return restoreTable(db)
		},
		"a table that a redrive has created again": func(db *tablestest.Database) func() {
			return func() {
				db.Query(dropTable)
				db.Must(db.Start().Write(db.Context(), sinktest.Build(db, tablestest.Topic, sinktest.Records(0, 1, 2))))
			}
		},
	} {
		for _, readsFirst := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				db := newDatabase(t)
				to := db.Start()
				deliver(db, to, 0, 3)
				change := prepare(db)
				deliver(db, to, 3, 5)
				change()
				if !readsFirst {
					if err := writeAfter(db, to, 5); !errors.Is(err, source.ErrReplay) {
						t.Errorf("Write: %v, want ErrReplay", err)
					}
				}
				expectState(db, to, "null")
				deliver(db, to, 0, 6)
				db.Expect("SELECT count(*), count(DISTINCT n) FROM prod_events__acme_reading", "6|6")
				expectState(db, to, `{"covered":[[0,6]]}`)
			})
		}
	}
}

func TestTableFaultsInReadProgress(t *testing.T) {
	for word, sql := range map[string]string{
		"no primary key": `ALTER TABLE prod_events RENAME TO old; CREATE TABLE prod_events (LIKE old);
			DO $$ BEGIN EXECUTE format('COMMENT ON TABLE prod_events IS %L', obj_description('old'::regclass)); END $$`,
		"left alone": "DROP TABLE prod_events CASCADE; CREATE TABLE prod_events (n int PRIMARY KEY)",
		"invalid":    "UPDATE protobridge_progress SET state = '{}'",
	} {
		db := newDatabase(t)
		to := db.Start()
		deliver(db, to, 0, 3)
		db.Query(sql)
		if _, err := to.(sink.ProgressStore).ReadProgress(t.Context(), tablestest.Topic, []int32{0}); !fault.IsTopic(err) || !strings.Contains(err.Error(), word) {
			t.Errorf("ReadProgress: %v, want a fault of the topic with %q", err, word)
		}
	}
}

func TestUpdatesOfSeveralPartitionsAreAtomic(t *testing.T) {
	db := newDatabase(t)
	to := db.Start()
	deliver(db, to, 0, 3)
	stored, fresh := &progress.State{Covered: progress.Offsets{{0, 3}}}, &progress.State{Start: 9}
	write := func(updates ...progress.Update) error {
		for i := range updates {
			updates[i].TopicID, updates[i].Partition = tablestest.Topic.ID, int32(i)
		}
		return to.Write(t.Context(), &sink.Batch{Topic: tablestest.Topic, Updates: updates})
	}
	for _, updates := range [][]progress.Update{{{Old: stored, New: fresh}, {Old: stored, New: fresh}}, {{}, {New: fresh}}, {{}}} {
		if err := write(updates...); !errors.Is(err, source.ErrReplay) {
			t.Errorf("Write: %v, want ErrReplay", err)
		}
	}
	db.Must(write(progress.Update{Old: stored, New: stored}, progress.Update{}, progress.Update{New: fresh}))
	db.Expect("SELECT partition, state FROM protobridge_progress ORDER BY 1", `0|{"covered":[[0,3]]}`, `2|{"start":9}`)
}
