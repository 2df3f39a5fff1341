package clickhouse

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/sink/tables"
	"github.com/protobridge/protobridge/internal/sink/tables/tablestest"
)

// sampleTable is the table beneath prod_events.
const sampleTable = "protobridge_rows_26f00c0d5d28c8a6"

// restoreFormat1 replaces the contents of the test's database with the dump of format 1.
func restoreFormat1(db *tablestest.Database) *tablestest.Database {
	dump, err := os.ReadFile("testdata/format1.sql")
	db.Must(err)
	for _, name := range db.Names() {
		db.Query("DROP TABLE " + name)
	}
	for statement := range strings.Lines(strings.ReplaceAll(string(dump), "sample", db.URL.Path[1:])) {
		db.Query(statement)
	}
	return db
}

func TestFormat1IsWidenedAtStart(t *testing.T) {
	db := restoreFormat1(newDatabase(t))
	db.Start()
	const typedColumnTypes = "SELECT type FROM system.columns WHERE database = currentDatabase() AND table = '" + sampleTable + "' AND startsWith(name, '" + typedPrefix + "') ORDER BY type"
	awaitMigration(db)
	db.Expect(typedColumnTypes, "Nullable(DateTime64(6, 'UTC'))", "Nullable(Int128)", "Nullable(Int128)", "Nullable(String)")
	db.Expect("SELECT a, toTypeName(a), at, at__text FROM prod_events__t ORDER BY _offset",
		"1|Nullable(Int128)|2020-09-20 23:50:54.000000|NULL", "2|Nullable(Int128)|NULL|noon")
}

func TestWidthColumnsOfFormat1Stay(t *testing.T) {
	db := restoreFormat1(newDatabase(t))
	db.Query("ALTER TABLE " + sampleTable + " ADD INDEX by_a " + typedPrefix + "2760898f6b0aca5e TYPE minmax") // keeps the old columns from being dropped
	db.ExpectWidthColumnsStay(func(id int64, layout string) {
		db.Query(fmt.Sprintf("ALTER TABLE %s ADD COLUMN %s%d UInt8 ALIAS 0 COMMENT %s", sampleTable, layoutPrefix, id, literal(layout)))
	})
}

func TestViewsThatNarrowAColumnAreReported(t *testing.T) {
	db := restoreFormat1(newDatabase(t))
	const report, summary = " VIEW report AS SELECT a AS amount FROM prod_events__t", " VIEW summary AS SELECT max(amount) AS highest FROM report"
	for _, view := range []string{report, summary, " VIEW unaffected AS SELECT _offset, at FROM prod_events__t"} {
		db.Query("CREATE" + view)
	}
	to, listWaits := db.StartMonitored()
	db.WriteWideSample(to)
	db.Expect("SELECT sum(a) FROM prod_events__t", "3000000003")
	db.Await("the first view's report", func() bool { return strings.Contains(listWaits(), `report ["amount"]`) })

	db.Must(to.Close())
	db.Query("CREATE OR REPLACE" + report)
	_, listWaits = db.StartMonitored()
	db.Await("the second view's report", func() bool { return strings.Contains(listWaits(), `summary ["highest"]`) })
	db.Query("CREATE OR REPLACE" + summary)
	db.Await("readiness", func() bool { return listWaits() == "" })
	db.Expect("SELECT highest FROM summary", "3000000000")
}

func TestIntegersStayExactBesideFloats(t *testing.T) {
	db := newDatabase(t)
	to := db.Start()
	integerFirst := tablestest.Type(tablestest.Field("a", 0, decode.Int64), tablestest.Field("b", 0, decode.Float64))
	floatFirst := tablestest.Type(tablestest.Field("a", 0, decode.Float64), tablestest.Field("b", 0, decode.Uint64))
	db.Write(to, integerFirst, 0, `{"a":"9007199254740993","b":0.5}`, `{"a":"-9223372036854775808"}`, `{"a":"9223372036854775807"}`, `{"a":"7"}`)
	db.Query("CREATE VIEW report AS SELECT _offset, a FROM prod_events__t")
	db.Write(to, floatFirst, 4, `{"a":1.5,"b":"18446744073709551615"}`, `{"a":2,"b":"9007199254740994"}`, `{"a":"NaN"}`)
	db.Expect("SELECT a FROM report ORDER BY _offset", "9007199254740993", "-9223372036854775808", "9223372036854775807", "7", "NULL", "2", "NULL")
	db.Expect("SELECT toString(a__float64) FROM prod_events__t ORDER BY _offset", "NULL", "-9223372036854776000", "NULL", "7", "1.5", "2", "nan")
	db.Expect("SELECT toString(b), b__uint64 FROM prod_events__t WHERE _offset IN (0, 4, 5) ORDER BY _offset",
		"0.5|NULL", "NULL|18446744073709551615", "9007199254740994|9007199254740994")
}

func TestUnfinishedReplacementIsNotTheView(t *testing.T) {
	db := restoreFormat1(newDatabase(t))
	comment := db.Lines("SELECT comment FROM system.tables WHERE database = currentDatabase() AND name = 'prod_events__t'")[0]
	db.Query("CREATE VIEW _tmp_replace_82ee94d96251f9f0_fukglxbc7edd2556 AS (SELECT 1) COMMENT " + literal(comment))
	db.WriteWideSample(db.Start())
	db.Expect("SELECT sum(added) FROM prod_events__t", "7")
}

func TestNestedColumnIsVerbatim(t *testing.T) {
	db := newDatabase(t)
	want := []string{
		`{"price":19.90,"rate":0.12345678901234567890,"count":1E+2,"zero":-0.0}`,
		`[123456789012345678901234567890,1234567890123456,1e999,true,null]`,
		`["~<1~>","~q~t~b","~","\u007e<","\\","\"1.0\\\"","\ud83d","é\n",1.0]`,
		`"~<"`,
	}
	var values []string
	for _, json := range want {
		values = append(values, `{"n":1.0,"\u00e9~":`+json+`}`)
	}
	to := db.Start()
	db.Write(to, tablestest.Type(tablestest.Field("é~", 0, decode.JSON)), 0, values...)
	db.Expect("SELECT `é~` FROM prod_events__t ORDER BY _offset", want...)
	db.Write(to, &decode.Type{Fields: []decode.Field{{Whole: true}}}, int64(len(want)), want...)
	db.Expect("SELECT value FROM prod_events__value ORDER BY _offset", want...)
}

// The engine of the tests may hold all years, so the bounds of older releases are given to it.
func TestTimesTakeTheNearestBound(t *testing.T) {
	db := newDatabase(t)
	ranges := timeRanges{dates: classicYears, instants: classicYears}
	for _, c := range []struct {
		encoding   tables.Encoding
		json, want string
	}{
		{tables.Date, `"9999-12-31"`, "2299-12-31"},
		{tables.Date, `"1899-12-31"`, "1900-01-01"},
		{tables.RFC3339, `"9999-12-31T23:59:59-05:00"`, "2299-12-31 23:59:59.999999"},
		{tables.DateTime, `"0001-01-01T00:00:00"`, "1900-01-01 00:00:00.000000"},
		{tables.UnixMillis, `253402300799999`, "2299-12-31 23:59:59.999999"},
		{tables.SecondsNanos, `{"seconds":-62135596800,"nanos":1}`, "1900-01-01 00:00:00.000000"},
		{tables.UnixSeconds, `null`, tablestest.Null},
	} {
		_, value := ranges.cast(literal(c.json), c.encoding)
		db.Expect("SELECT "+value, c.want)
	}
}

// The engine of the tests has no users, so a proxy denies each kind of statement in turn.
func TestRightsAreTriedAtStart(t *testing.T) {
	db := newDatabase(t)
	db.Start()
	engine := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: db.URL.Host})
	for _, denied := range []string{"CREATE TABLE", "CREATE OR REPLACE VIEW", "INSERT INTO", "ALTER TABLE"} {
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			statement, _ := io.ReadAll(r.Body) // the engine rejects a partial one
			if r.Body = io.NopCloser(bytes.NewReader(statement)); bytes.HasPrefix(statement, []byte(denied)) {
				http.Error(w, "Code: 497. DB::Exception: Not enough privileges", http.StatusInternalServerError)
			} else {
				engine.ServeHTTP(w, r)
			}
		}))
		u := *db.URL
		u.Host = proxy.Listener.Addr().String()
		if err := open(t, u.String()).Prepare(t.Context()); !fault.IsSetup(err) || !strings.Contains(err.Error(), "DROP TABLE") {
			t.Errorf("Prepare without %s: %v, want a setup error that lists the rights", denied, err)
		}
		proxy.Close()
	}
}
