package postgres

import (
	"errors"
	"strings"
	"testing"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/sinktest"
	"github.com/protobridge/protobridge/internal/sink/tables/tablestest"
	"github.com/protobridge/protobridge/internal/source"
)

func expectDuplicates(db *tablestest.Database, to sink.Sink, topic source.Topic, records []source.Record, want int) {
	db.Helper()
	batch := sinktest.Build(db, topic, records)
	if db.Must(to.Write(db.Context(), batch)); batch.Duplicates != want {
		db.Errorf("Duplicates is %d, want %d", batch.Duplicates, want)
	}
}

func TestHandedOverTablesHoldEachRecordOnce(t *testing.T) {
	for name, sql := range map[string]string{
		"its own key":               "SELECT",
		"partitioned by _timestamp": replaceWithPartitioned,
		"no key":                    "ALTER TABLE prod_events DROP CONSTRAINT prod_events_pkey",
	} {
		t.Run(name, func(t *testing.T) {
			db := newDatabase(t)
			expectDuplicates(db, db.Start(), tablestest.Topic, sinktest.Records(0, 0, 3), 0)
			db.Query(sql)
			to, later := db.Start(), sinktest.Records(0, 4, 7)
			expectDuplicates(db, to, tablestest.Topic, sinktest.Records(0, 1, 5), 2)
			expectDuplicates(db, to, tablestest.Topic, sinktest.Records(0, 1000, 1001), 0)
			later[0].Timestamp++ // another value of the partition key, for the same identity
			expectDuplicates(db, to, tablestest.Topic, append(later, sinktest.Records(0, 1000, 1001)...), 2)
			db.Expect("SELECT count(*), count(DISTINCT _offset) FROM prod_events", "8|8")
		})
	}
}

func TestMissingPartitionPausesTheTopic(t *testing.T) {
	db := newDatabase(t)
	to, records := db.Start(), sinktest.Records(0, 3, 5)
	deliver(db, to, 0, 3)
	db.Query(replaceWithPartitioned)
	records[1].Timestamp = 1800000000000
	batch := sinktest.Build(db, tablestest.Topic, records)
	if err := sinktest.Deliver(t.Context(), to, 0, batch); !fault.IsTopic(err) || !strings.Contains(err.Error(), "no partition") {
		t.Errorf("Write: %v, want a fault of the topic", err)
	}
	db.Query("CREATE TABLE prod_events_other PARTITION OF prod_events DEFAULT")
	db.Must(sinktest.Deliver(t.Context(), to, 0, batch))
	db.Expect("SELECT count(*), (SELECT count(*) FROM protobridge_dead_letters) FROM prod_events__acme_reading", "5|0")
}

func TestUsersUniqueIndexRejectsARowInAReplayToo(t *testing.T) {
	db := newDatabase(t)
	to := db.Start()
	db.Write(to, narrow, 0, `{"a":1}`)
	db.Query("CREATE UNIQUE INDEX ON prod_events (_value)")
	if _, ok := errors.AsType[*sink.RefusedError](to.Write(t.Context(), tablestest.Batch(t, narrow, 0, `{"a":1}`, `{"a":1}`))); !ok {
		t.Error("a row that violates a unique index is not refused")
	}
}

func TestStatementTimeout(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	deliver(db, db.Start(), 0, 1)
	db.Query(`CREATE FUNCTION delay() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.01); RETURN NEW; END';
		CREATE TRIGGER delay BEFORE INSERT ON prod_events FOR EACH ROW EXECUTE FUNCTION delay()`)
	to := withParameter(db, "statement_timeout", "1000").Start()
	write := func() (isTimeout bool) {
		err := sinktest.Deliver(t.Context(), to, 0, sinktest.Build(db, tablestest.Topic, sinktest.Records(0, 1, 200)))
		if _, isTimeout = errors.AsType[*sink.TimeoutError](err); !fault.IsTopic(err) {
			t.Errorf("Write: %v, want a fault of the topic", err)
		}
		return isTimeout
	}
	if !write() {
		t.Error("a slow COPY is no sink.TimeoutError")
	}
	db.Query("BEGIN; LOCK prod_events IN EXCLUSIVE MODE")
	if write() {
		t.Error("a locked table is a sink.TimeoutError, though no batch would fit")
	}
	db.Query("COMMIT")
	deliver(db, to, 1, 3)
	expectState(db, to, `{"covered":[[0,3]]}`)
}

func TestRowsWaitForTheirLayout(t *testing.T) {
	db := newDatabase(t)
	to := db.Start()
	db.Write(to, narrow, 0, `{"a":1}`)
	db.Query("ALTER TABLE protobridge_layouts ADD CONSTRAINT reject CHECK (position = 1)")
	if err := to.Write(t.Context(), tablestest.Batch(t, wide, 1, `{"b":2}`)); !fault.IsTopic(err) {
		t.Errorf("Write: %v, want a fault of the topic", err)
	}
	db.Expect("SELECT count(*) FROM prod_events", "1")
	db.Query("ALTER TABLE protobridge_layouts DROP CONSTRAINT reject")
	// This instance is not told of the restore by any error.
	restore := db.Backup()
	db.Write(to, wide, 1, `{"b":2}`)
	restore()
	db.Write(to, wide, 1, `{"b":2}`)
	db.Expect("SELECT sum(b) FROM prod_events__t", "2")
}
