package tablestest

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/sinktest"
	"github.com/protobridge/protobridge/internal/sink/tables"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/timestamps"
)

// ExpectColumns waits for the typed columns of prod_events__t to be want.
func (db *Database) ExpectColumns(want ...string) {
	db.Helper()
	db.Await("the columns "+strings.Join(want, ", "), func() bool { return slices.Equal(db.TypedColumns("prod_events__t"), want) })
}

// StartMonitored returns a prepared instance, and a function that returns what its /readyz lists.
func (db *Database) StartMonitored() (to sink.Sink, listWaits func() string) {
	db.Helper()
	opts := Options(db)
	return db.StartWith(opts), func() string { return strings.Join(opts.Monitor.Waiting(), "\n") }
}

func promoteNumbers(db *Database) {
	to, listWaits := db.StartMonitored()
	write := func(offset int64, a, b, c decode.Kind, value string) {
		db.Write(to, Type(Field("a", 0, a), Field("b", 0, b), Field("c", 0, c)), offset, value)
	}
	write(0, decode.Int32, decode.Float32, decode.Int32, `{"a":-1,"b":0.1,"c":1}`)
	db.Query("CREATE VIEW report AS SELECT _offset, a, b FROM prod_events__t")
	write(1, decode.Int64, decode.Float64, decode.Int64, `{"a":"3000000000","b":0.30000000000000004,"c":"2"}`)
	write(2, decode.Uint64, decode.Int64, decode.Float32, `{"a":"18446744073709551615","b":"7","c":2.5}`)
	write(3, decode.JSON, decode.Float64, decode.Float64, `{"a":4,"b":"NaN","c":"-Infinity"}`)
	floatColumn := "c"
	if db.Narrow {
		floatColumn = "c__float32"
		db.ExpectColumns("a", "b", "c", "b__int64", floatColumn, "a__json")
	} else {
		db.ExpectColumns("a", "b", "c", "b__int64", "a__json")
	}
	db.Expect("SELECT a, b FROM report WHERE _offset < 3 ORDER BY _offset", "-1|0.1", "3000000000|0.30000000000000004", "18446744073709551615|7")
	db.Expect("SELECT "+floatColumn+" FROM prod_events__t WHERE _offset < 3 ORDER BY _offset", "1", "2", "2.5")
	db.Expect("SELECT a FROM prod_events__t WHERE "+floatColumn+" < -1e300", "4")
	if waits := listWaits(); waits != "" {
		db.Errorf("/readyz lists %s", waits)
	}
}

func logDefinitions(db *Database) {
	file, err := os.Create(filepath.Join(db.TempDir(), "log"))
	db.Must(err)
	defer file.Close()
	opts := Options(db)
	opts.Monitor = monitor.New(slog.New(slog.NewTextHandler(file, nil)))
	a, b := Field("a", 1, decode.Int32), Field("b", 2, decode.Text)
	for offset, t := range []*decode.Type{Type(a), Type(a), Type(a, b), Type(b)} {
		db.Write(db.StartWith(opts), t, int64(offset), `{}`)
	}
	text, err := os.ReadFile(file.Name())
	db.Must(err)
	for _, want := range []string{
		`"created a table" table=prod_events topic=prod.events`, `"created a view" view=prod_events__t type=T columns=1`,
		`"added columns to a view" view=prod_events__t columns=[b]`, "added columns",
	} {
		if count := strings.Count(string(text), want); count != 1 {
			db.Errorf("the log has %s %d times, want once:\n%s", want, count, text)
		}
	}
}

// restoreUnderWriter restores a backup that lacks a layout which the running instance has recorded.
func restoreUnderWriter(db *Database, writeConflicts bool) {
	to, a, b := db.Start(), Field("a", 1, decode.Int32), Field("b", 2, decode.Int32)
	deliver := func(t *decode.Type, offset int64, value string) {
		db.Must(sinktest.Deliver(db.Context(), to, 0, Batch(db, t, offset, value)))
	}
	deliver(Type(a), 0, `{"a":1}`)
	restore := db.Backup()
	deliver(Type(a, b), 1, `{"a":2,"b":3}`)
	next, err := sinktest.WithProgress(db.Context(), to, Batch(db, Type(a, b), 2, `{"a":4,"b":5}`))
	db.Must(err)
	restore()
	if writeConflicts {
		if err := to.Write(db.Context(), next[0]); !errors.Is(err, source.ErrReplay) {
			db.Fatalf("Write after the restore: %v, want ErrReplay", err)
		}
	}
	deliver(Type(a, b), 1, `{"a":2,"b":3}`)
	deliver(Type(a, b), 2, `{"a":4,"b":5}`)
	db.Expect("SELECT a, b FROM prod_events__t ORDER BY _offset", "1|NULL", "2|3", "4|5")
}

// restoreUnderEventWriter is restoreUnderWriter for events, which have no progress that could conflict.
func restoreUnderEventWriter(db *Database) {
	to, n, celsius := db.Start(), Field("n", 1, decode.Int32), Field("celsius", 2, decode.Float64)
	write := func(t *decode.Type, index int64) {
		db.Must(to.Write(db.Context(), sinktest.Builder{Type: t}.Build(db, events, sinktest.Events(0, index, index+1))))
	}
	write(Type(n), 0)
	restore := db.Backup()
	write(Type(n, celsius), 1)
	restore()
	write(Type(n, celsius), 2)
	db.Expect("SELECT n, celsius FROM orders__t ORDER BY n", "0|0.5", "2|2.5")
}

// wideSample is the type of the dumps of format 1, once its int32 field has become an int64.
var wideSample = Type(Field("a", 1, decode.Int64), Field("added", 3, decode.Int32))

// WriteWideSample adds a row that the column a of a restored dump cannot hold, and a field.
func (db *Database) WriteWideSample(to sink.Sink) {
	db.Helper()
	db.Write(to, wideSample, 5, `{"a":"3000000000","added":7}`)
}

// ExpectWidthColumnsStay goes on from a restored dump. record adds a layout to
// prod_events as format 1 did, which gave each width of a field its own column.
func (db *Database) ExpectWidthColumnsStay(record func(id int64, layout string)) {
	layout := tables.NewLayout(wideSample, timestamps.Google)
	layout.Format = 0
	record(layout.ID, layout.JSON())
	to := db.Start()
	db.WriteWideSample(to)
	db.Write(to, Type(Field("a", 1, decode.Uint64)), 6, `{"a":"10000000000000000000"}`)
	db.ExpectColumns("a", "at", "at__text", "a__int64", "added")
	db.Expect("SELECT sum(a), sum(a__int64) FROM prod_events__t", "10000000003000000003|10000000003000000003")
}
