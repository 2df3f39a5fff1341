package postgres

import (
	"context"
	"errors"
	"testing"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/sinktest"
	"github.com/protobridge/protobridge/internal/sink/tables/tablestest"
	"github.com/protobridge/protobridge/internal/source"
)

func TestFormat1Progress(t *testing.T) {
	db := newDatabase(t)
	restoreFormat1(db) // rows at offsets 0 and 1, and a dead letter at 2
	db.Query(`INSERT INTO prod_events (_topic_id, _partition, _offset) SELECT 'first', 0, generate_series(5, 7) UNION ALL VALUES ('first', 1, 4), ('first.1', 0, 9)`)
	expectInferred := func(from sink.Sink, first string) {
		t.Helper()
		found := readProgress(db, from, tablestest.Topic)
		if !found.Exists || !found.Format1 || !found.Inferred || found.HasOtherID || len(found.Partitions) != 2 ||
			found.Partitions[0].JSON() != first || found.Partitions[1].JSON() != `{"covered":[[4,5]]}` {
			t.Errorf("the progress is %+v, with %s for partition 0", found, found.Partitions[0].JSON())
		}
		if other := readProgress(db, from, source.Topic{Name: tablestest.Topic.Name, ID: "second"}); !other.HasOtherID || len(other.Partitions) > 0 {
			t.Errorf("another topic id has %+v", other)
		}
	}
	readOnly := withParameter(db, "default_transaction_read_only", "on").Open(tablestest.Options(t))
	db.Must(readOnly.Check(t.Context()))
	expectInferred(readOnly, `{"covered":[[0,3],[5,8]]}`)

	to := db.Start()
	if err := sinktest.WriteDurably(t.Context(), to, 0, &sink.Batch{Topic: tablestest.Topic, Updates: []progress.Update{{TopicID: "first", New: &progress.State{}}}}); !errors.Is(err, source.ErrReplay) {
		t.Errorf("Write before the scan: %v, want ErrReplay", err)
	}
	expectInferred(to, `{"covered":[[0,3],[5,8]]}`)
	db.Query("DELETE FROM prod_events WHERE _offset <> 0")
	deliver(db, db.Start(), 0, 9)
	db.Expect("SELECT _offset FROM prod_events ORDER BY 1", "0", "3", "4", "8")
	expectInferred(db.Start(), `{"covered":[[0,9]]}`)

	// pg_restore --clean leaves the tables that only format 2 has.
	db.Query("DROP TABLE orders, prod_events, protobridge_tables, protobridge_layouts, protobridge_dead_letters CASCADE")
	loadFormat1(db)
	if err := writeAfter(db, to, 9); !errors.Is(err, source.ErrReplay) {
		t.Errorf("Write after a restore of format 1: %v, want ErrReplay", err)
	}
	expectState(db, to, `{"covered":[[0,3]]}`)

	db.DropTopic(tablestest.Topic.Name)
	deliver(db, to, 0, 1)
	if found := readProgress(db, to, tablestest.Topic); found.Format1 || found.Inferred {
		t.Errorf("a table that is created again has %+v", found)
	}
}

// withParameter returns the database with a parameter added to its URL.
func withParameter(db *tablestest.Database, name, value string) *tablestest.Database {
	changed, u, parameters := *db, *db.URL, db.URL.Query()
	parameters.Set(name, value)
	u.RawQuery, changed.URL = parameters.Encode(), &u
	return &changed
}

func TestFormat1ScanFitsTheStatementTimeout(t *testing.T) {
	t.Parallel()
	db := restoreFormat1(newDatabase(t))
	// The view stands in for a huge table: reading all of it takes longer than the timeout.
	db.Query(`ALTER TABLE prod_events RENAME TO stored;
		INSERT INTO stored (_topic_id, _partition, _offset) SELECT 'first', 0, n FROM generate_series(3, 24) n WHERE n <> 8;
		CREATE FUNCTION delay() RETURNS boolean LANGUAGE plpgsql STABLE AS 'BEGIN PERFORM pg_sleep(0.025); RETURN true; END';
		CREATE VIEW prod_events AS SELECT * FROM stored WHERE delay() OR _offset < 0;` + handOverSQL)
	to := withParameter(withParameter(db, "statement_timeout", "500"), "enable_sort", "off").Open(tablestest.Options(t)).(*Sink)
	to.db.scanPageSize = 40
	db.Must(to.Check(t.Context()))
	canceled, cancel := context.WithCancel(t.Context())
	result := make(chan error)
	go func() {
		_, err := to.ReadProgress(canceled, tablestest.Topic, []int32{0})
		result <- err
	}()
	db.Await("the scan", func() bool { return len(db.Lines("SELECT 1 FROM pg_locks WHERE relation = 'stored'::regclass")) > 0 })
	if cancel(); !fault.IsOutage(<-result) {
		t.Error("a canceled scan is not an outage")
	}
	expectState(db, to, `{"covered":[[0,8],[9,25]]}`)
}
