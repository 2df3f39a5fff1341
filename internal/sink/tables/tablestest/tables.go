package tablestest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/sinktest"
	"github.com/protobridge/protobridge/internal/source"
)

var events = source.Topic{Name: "orders", ID: "bus", ByEventID: true}

var tableStories = []story{
	{"a dead connection and a lost server", func(db *Database) {
		link := db.NewLink()
		to, batch := link.Start(), Batch(db, Type(), 0, `{}`, `"stall here"`)
		db.Write(to, Type(), 2, `{}`)
		stalled := link.StallAt("stall here")
		ctx, cancel := context.WithCancel(db.Context())
		go func() {
			<-stalled
			cancel()
		}()
		if err := to.Write(ctx, batch); !fault.IsOutage(err) {
			db.Errorf("Write on a dead connection: %v, want an outage", err)
		}
		link.SetDown(true)
		if err := to.Write(db.Context(), batch); !fault.IsOutage(err) {
			db.Errorf("Write with no server: %v, want an outage", err)
		}
		if err := link.Open(Options(db)).Prepare(db.Context()); !fault.IsOutage(err) {
			db.Errorf("Prepare with no server: %v, want an outage", err)
		}
		link.SetDown(false)
		db.Await("delivery", func() bool { return to.Write(db.Context(), batch) == nil })
		db.Expect("SELECT count(*) FROM prod_events", "3")
	}},
	{"others' tables are left alone", func(db *Database) {
		for _, name := range []string{"prod_events", "x_protobridge_dead_letters", "y_protobridge_tables"} {
			db.Query("CREATE TABLE " + name + " (n int)" + db.Engine)
		}
		db.Write(db.Start(), Type(), 0, `{}`)
		db.Expect("SELECT count(*) FROM prod_events", "0")
		db.Expect("SELECT count(*) FROM "+db.Lines("SELECT name FROM protobridge_tables WHERE kind = 'rows'")[0], "1")
		for _, prefix := range []string{"x_", "y_"} {
			opts := Options(db)
			opts.Names.Prefix = prefix
			if err := db.Open(opts).Prepare(db.Context()); !fault.IsSetup(err) || !strings.Contains(err.Error(), "TABLE_PREFIX") {
				db.Errorf("Prepare with the prefix %s: %v", prefix, err)
			}
		}
	}},
	{"a prefix keeps everything apart", func(db *Database) {
		opts := Options(db)
		opts.Names.Prefix, opts.Shape = "v2_", sink.Shape{"TIMESTAMP_MODE": "UNIX"}
		db.Write(db.Start(), Type(), 0, `{}`, `{}`)
		db.Must(db.StartWith(opts).Write(db.Context(), sinktest.Build(db, Topic, sinktest.Spoil(sinktest.Records(0, 0, 2), 1))))
		db.Expect("SELECT _offset FROM v2_prod_events__acme_reading", "0")
		db.Expect("SELECT _offset FROM v2_protobridge_dead_letters", "1")
		db.Expect("SELECT count(*) FROM protobridge_dead_letters", "0")
	}},
	{"the envelope's columns", func(db *Database) {
		records := sinktest.Events(3, 0, 1)
		records[0].Event.Metadata = []byte(`["metadata"]`)
		batch := sinktest.Build(db, events, records)
		row := &batch.Rows[0]
		row.Schema = &decode.Schema{ID: decode.NoID, GUID: "the-guid", Type: Type()}
		row.CloudEvent.Start, batch.Text = uint32(len(batch.Text)), append(batch.Text, `["attributes"]`...)
		row.CloudEvent.End = uint32(len(batch.Text))
		db.Must(db.Start().Write(db.Context(), batch))
		db.Expect("SELECT _topic_id, _partition, _offset, _key, _schema_id, _schema_guid, _type, _cloudevent, _metadata FROM orders__t",
			`bus|3|NULL|"key-3-0"|NULL|the-guid|T|["attributes"]|["metadata"]`)
		if got := canonical(decode.Timestamp, db.Lines("SELECT _timestamp FROM orders")[0]); got != "2023-11-14 22:13:20.123" {
			db.Errorf("_timestamp is %s", got)
		}
	}},
	{"the first write of an event wins", func(db *Database) {
		to, ids := db.Start(), []string{"a", "a", "nul\x00", strings.Repeat("long", 5000), "a", "nul\x00"}
		records := slices.Concat(sinktest.Events(0, 0, 4), sinktest.Events(1, 4, 6))
		for i, id := range ids {
			records[i].Event.ID = id
		}
		for _, part := range [][]source.Record{records[:4], records[4:], sinktest.Spoil(records[4:])} {
			db.Must(to.Write(db.Context(), sinktest.Build(db, events, part)))
		}
		db.Expect("SELECT n FROM orders__acme_reading ORDER BY n", "0", "2", "3")
		db.Expect("SELECT count(*) FROM protobridge_dead_letters", "0")
	}},
	{"a row races its letter", func(db *Database) {
		rows, letters := db.Start(), db.Start()
		for n := range int64(10) {
			records, done := sinktest.Records(0, n*20, n*20+20), make(chan error)
			spoiled := sinktest.Build(db, Topic, sinktest.Spoil(records))
			go func() { done <- letters.Write(db.Context(), spoiled) }()
			db.Must(errors.Join(rows.Write(db.Context(), sinktest.Build(db, Topic, records)), <-done))
		}
		db.Expect("SELECT count(*), (SELECT count(*) FROM protobridge_dead_letters) FROM prod_events", "200|0")
	}},
	{"any letter comes back whole", func(db *Database) {
		records, size := sinktest.Records(0, 0, 5003), 7<<20
		if Long() {
			size = 100 << 20
		}
		records[0].Key, records[0].Headers, records[0].Timestamp = []byte{0}, []source.Header{{Name: []byte("a\x00\t\\b")}}, math.MaxInt64
		records[1].Value = bytes.Repeat([]byte{0}, size)
		to, batch := db.Start(), sinktest.Build(db, Topic, sinktest.Spoil(records))
		db.Must(to.Write(db.Context(), batch))
		var listed []byte
		pages := 0
		db.Must(to.Letters(db.Context(), func(lines [][]byte, _ sink.Replace) error {
			listed, pages = append(listed, bytes.Join(lines, nil)...), pages+1
			return nil
		}))
		if !bytes.Equal(listed, batch.LetterText) || pages < 2 {
			db.Errorf("%d bytes are listed in %d pages, of %d written", len(listed), pages, len(batch.LetterText))
		}
	}},
}

// ContinueSample goes on from a restored dump, which holds two versions of a
// type, an event and a letter of each kind, with a replay and a new field.
func (db *Database) ContinueSample() {
	other := Options(db)
	other.Shape["TIMESTAMP_MODE"] = "UNIX"
	if err := db.StartWith(other).Write(db.Context(), Batch(db, Type(), 9, `{}`)); !fault.IsSetup(err) {
		db.Errorf("a write with other settings: %v", err)
	}
	to := db.Start()
	listed := 0
	db.Must(to.Letters(db.Context(), func(lines [][]byte, _ sink.Replace) error {
		listed += len(lines)
		return nil
	}))
	db.Write(to, Type(Field("a", 1, decode.Int32), Field("new", 3, decode.Int32)), 1, `{"a":-1}`, `{"a":3,"new":4}`)
	db.Must(to.Write(db.Context(), sinktest.Build(db, events, sinktest.Events(0, 0, 2))))
	db.Expect(`SELECT a, at__text, "new" FROM prod_events__t ORDER BY _offset`, "1|NULL|NULL", "2|noon|NULL", "3|NULL|4")
	db.Expect("SELECT n FROM orders__acme_reading ORDER BY n", "0", "1")
	db.Expect(fmt.Sprintf("SELECT %d, count(*) FROM protobridge_dead_letters", listed), "2|0")
}
