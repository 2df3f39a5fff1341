// Package tablestest is the suite that both SQL sinks pass: that of sinktest,
// read through SQL, and the stories of tables and typed views.
package tablestest

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/sinktest"
	"github.com/protobridge/protobridge/internal/sink/tables"
	"github.com/protobridge/protobridge/internal/source"
)

// Null is how Database.Query shows NULL.
const Null = "NULL"

// A Database is one empty database, for one test.
type Database struct {
	testing.TB
	URL *url.URL
	New func(*url.URL, tables.Options) (sink.LetterStore, error)
	// Query runs one statement, and returns its values as the warehouse prints them.
	Query func(sql string) [][]string
	// Columns names a view's columns in order, and Names all tables and views.
	Columns func(view string) []string
	Names   func() []string
	// DeleteRows, DropTopic and Backup are those of sinktest.Harness, for a sink.ProgressStore.
	DeleteRows, DropTopic func(topic string)
	Backup                func() (restore func())
	// Hex is an expression for the bytes of column %s in lower-case hexadecimal.
	Hex string
	// Engine ends a CREATE TABLE.
	Engine string
	// Narrow says that decimals are of 38 digits a side, and that times may be of the years 1900 to 2299.
	Narrow bool
}

// Options returns default options that log to the test.
func Options(tb testing.TB) tables.Options {
	return tables.Options{Shape: sink.Shape{"TIMESTAMP_MODE": "GOOGLE"}, Monitor: monitor.New(slog.New(slog.NewTextHandler(tb.Output(), nil)))}
}

// Open returns an instance that is closed when the test ends.
func (db *Database) Open(opts tables.Options) sink.LetterStore {
	db.Helper()
	instance, err := db.New(db.URL, opts)
	db.Must(err)
	db.Cleanup(func() { instance.Close() })
	return instance
}

// Start returns a prepared instance with default options.
func (db *Database) Start() sink.LetterStore { return db.StartWith(Options(db)) }

// StartWith returns a prepared instance.
func (db *Database) StartWith(opts tables.Options) sink.LetterStore {
	db.Helper()
	instance := db.Open(opts)
	db.Must(instance.Prepare(db.Context()))
	return instance
}

// Must ends the test on an error.
func (db *Database) Must(err error) {
	db.Helper()
	if err != nil {
		db.Fatal(err)
	}
}

// Topic is the topic of most stories. Its table is prod_events.
var Topic = source.Topic{Name: "prod.events", ID: "first"}

// Batch makes rows of Topic from JSON values, at offsets from first.
func Batch(tb testing.TB, t *decode.Type, first int64, values ...string) *sink.Batch {
	records := sinktest.Records(0, first, first+int64(len(values)))
	for i, value := range values {
		records[i].Value = []byte(value)
	}
	return sinktest.Builder{ID: 1, Type: t}.Build(tb, Topic, records)
}

// Write stores a Batch.
func (db *Database) Write(to sink.Sink, t *decode.Type, first int64, values ...string) {
	db.Helper()
	db.Must(to.Write(db.Context(), Batch(db, t, first, values...)))
}

// Lines is Query with each row's values joined by bars.
func (db *Database) Lines(sql string) (lines []string) {
	db.Helper()
	for _, row := range db.Query(sql) {
		lines = append(lines, strings.Join(row, "|"))
	}
	return lines
}

// Expect compares a query's Lines.
func (db *Database) Expect(sql string, want ...string) {
	db.Helper()
	if diff := cmp.Diff(want, db.Lines(sql)); diff != "" {
		db.Errorf("%s (-want +got):\n%s", sql, diff)
	}
}

// Await waits for a condition.
func (db *Database) Await(what string, holds func() bool) {
	db.Helper()
	ctx, cancel := context.WithTimeout(db.Context(), time.Minute)
	defer cancel()
	for !holds() {
		if !monitor.Sleep(ctx, 50*time.Millisecond) {
			db.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Long reports whether the longer proofs are asked for.
func Long() bool { return os.Getenv("TEST_LONG") == "true" }

// Harness reads the database for sinktest.
func (db *Database) Harness() sinktest.Harness {
	const identity = "SELECT _topic_id, _partition, coalesce(_offset, 0), coalesce(_event_id, ''), "
	return sinktest.Harness{
		Open: func(shape sink.Shape) sink.Sink {
			opts := Options(db)
			opts.Shape = shape
			return db.Open(opts)
		},
		Rows: func(topic string) (rows []sinktest.Row) {
			for _, table := range db.Query("SELECT name FROM protobridge_tables WHERE kind IN ('rows', 'events') AND topic = '" + topic + "'") {
				for _, r := range db.Query(identity + `_key, _headers, _value FROM "` + table[0] + `"`) {
					rows = append(rows, sinktest.Row{Identity: db.identity(r), Key: rawJSON(r[4]), Headers: rawJSON(r[5]), Value: rawJSON(r[6])})
				}
			}
			return rows
		},
		Letters: func(topic string) (letters []sinktest.Letter) {
			for _, r := range db.Query(identity + "error, line, " + fmt.Sprintf(db.Hex, "raw") + " FROM protobridge_dead_letters WHERE _topic = '" + topic + "'") {
				letter := sinktest.Parse[sinktest.Letter](db, []byte(r[5]))
				if letter.Identity != db.identity(r) || letter.Error != r[4] || fmt.Sprintf("%x", letter.Raw) != r[6] {
					db.Errorf("a letter's columns differ from its line: %q", r)
				}
				letters = append(letters, letter)
			}
			return letters
		},
		DeleteRows: db.DeleteRows, DropTopic: db.DropTopic, Backup: db.Backup,
		Contents: db.Names, ExactlyOnce: true, EventsOnce: true,
	}
}

func (db *Database) identity(r []string) sinktest.Identity {
	partition, err := strconv.ParseInt(r[1], 10, 32)
	db.Must(err)
	offset, err := strconv.ParseInt(r[2], 10, 64)
	db.Must(err)
	return sinktest.Identity{TopicID: r[0], Partition: int32(partition), Offset: offset, EventID: r[3]}
}

func rawJSON(text string) json.RawMessage {
	if text == Null {
		return nil
	}
	return json.RawMessage(text)
}

// Run plays both suites, each story on a new Database.
func Run(t *testing.T, newDatabase func(testing.TB) *Database) {
	t.Run("sink", func(t *testing.T) {
		sinktest.Run(t, func(t *testing.T) sinktest.Harness { return newDatabase(t).Harness() })
	})
	for _, s := range append(tableStories, viewStories...) {
		t.Run(s.name, func(t *testing.T) { s.play(newDatabase(t)) })
	}
}

type story struct {
	name string
	play func(*Database)
}
