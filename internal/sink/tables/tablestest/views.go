package tablestest

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/tables"
)

// Type returns a version of the type T, whose view is prod_events__t.
func Type(fields ...decode.Field) *decode.Type { return &decode.Type{Name: "T", Fields: fields} }

// Field returns a field of a Type.
func Field(key string, number int32, kind decode.Kind) decode.Field {
	return decode.Field{Key: key, Number: number, Kind: kind}
}

// TypedColumns names a view's columns without the row's own.
func (db *Database) TypedColumns(view string) []string {
	columns := db.Columns(view)
	return columns[min(len(columns), len(tables.RowColumns)):]
}

var viewStories = []story{
	{"values of every kind", everyKind},
	{"every timestamp mode", everyMode},
	{"added, renamed, retyped and swapped fields", func(db *Database) {
		to := db.Start()
		db.Write(to, Type(Field("a", 1, decode.Int32), Field("b", 2, decode.Int32)), 0, `{"a":1,"b":2}`)
		db.Query("CREATE VIEW report AS SELECT _offset, a FROM prod_events__t")
		db.Write(to, Type(Field("c", 3, decode.Text), Field("renamed", 1, decode.Int32)), 1, `{"renamed":11,"c":"new"}`)
		db.Write(to, Type(Field("b", 1, decode.Int32), Field("a", 2, decode.Int32)), 2, `{"b":21,"a":22}`)
		db.Write(db.Start(), Type(Field("a", 1, decode.Int64), Field("b", 2, decode.Text)), 3, `{"a":"31","b":"32"}`, `{"a":"5000000000"}`)
		db.Write(to, Type(Field("a", 9, decode.Int32)), 5, `{"a":59}`)
		db.Expect("SELECT a, b, c, b__text, a__9 FROM prod_events__t ORDER BY _offset",
			"1|2|NULL|NULL|NULL", "11|NULL|new|NULL|NULL", "21|22|NULL|NULL|NULL",
			"31|NULL|NULL|32|NULL", "5000000000|NULL|NULL|NULL|NULL", "NULL|NULL|NULL|NULL|59")
		db.Expect("SELECT a FROM report WHERE _offset < 5 ORDER BY _offset", "1", "11", "21", "31", "5000000000")
	}},
	{"compatible changes of a number keep its column", promoteNumbers},
	{"new tables, views and columns are logged", logDefinitions},
	{"columns return after a restore that a write detects", func(db *Database) { restoreUnderWriter(db, true) }},
	{"columns return after a restore that reading the progress detects", func(db *Database) { restoreUnderWriter(db, false) }},
	{"columns of events return after a restore", restoreUnderEventWriter},
	{"copies extend one view at once", func(db *Database) {
		instances := []sink.Sink{db.Open(Options(db)), db.Open(Options(db)), db.Open(Options(db))}
		var all sync.WaitGroup
		for i, to := range instances {
			all.Go(func() {
				err := to.Prepare(db.Context())
				for n := i; n < 9 && err == nil; n += len(instances) {
					key := fmt.Sprint("f", n)
					err = to.Write(db.Context(), Batch(db, Type(Field(key, int32(n+1), decode.Int32)), int64(n), fmt.Sprintf(`{%q:%d}`, key, n)))
				}
				if err != nil {
					db.Error(err)
				}
			})
		}
		all.Wait()
		db.Await("nine columns", func() bool { return len(db.TypedColumns("prod_events__t")) == 9 })
		db.Expect("SELECT count(*), sum(f1), sum(f5), sum(f8) FROM prod_events__t", "9|1|5|8")
		db.Expect("SELECT count(*) FROM protobridge_tables WHERE kind IN ('rows', 'view')", "2")
	}},
	{"awkward field names", func(db *Database) {
		long := strings.Repeat("é", 40)
		keys := []string{"select", "id", "ID", "_key", "_own", "_hidden_rank", "it's \"`\\; --", "a.b", "{x}", "", long + "1", long + "2", "line\nfeed", "xmin"}
		t, members, want := &decode.Type{Name: `it's "T" \`}, []string{}, []string{}
		for i, key := range keys {
			t.Fields, members, want = append(t.Fields, Field(key, 0, decode.Int32)), append(members, fmt.Sprintf("%q:%d", key, i)), append(want, fmt.Sprint(i))
		}
		db.Write(db.Start(), t, 0, "{"+strings.Join(members, ",")+"}")
		const view = "prod_events__it_s__t___"
		if got := db.Query("SELECT * FROM " + view)[0][len(tables.RowColumns):]; !slices.Equal(got, want) {
			db.Errorf("columns %q hold %q", db.TypedColumns(view), got)
		}
		db.Expect(`SELECT "select", "ID", _key__int32, _own, value FROM `+view, "0|2|3|4|9")
	}},
	{"types without a name, without fields, or unknown", func(db *Database) {
		to := db.Start()
		db.Write(to, &decode.Type{Fields: []decode.Field{{Whole: true, Kind: decode.Text}}}, 0, `"text"`, `{"":"x"}`)
		db.Write(to, Type(), 2, `{}`)
		unknown := Batch(db, nil, 3, `[1]`)
		unknown.Rows[0].Schema = &decode.Schema{ID: decode.NoID}
		db.Must(to.Write(db.Context(), unknown))
		db.Expect("SELECT _offset, value FROM prod_events__value ORDER BY _offset", "0|text", "1|NULL")
		db.Expect("SELECT _offset FROM prod_events__t", "2")
		db.Expect("SELECT _value, _schema_id, _type FROM prod_events WHERE _offset = 3", "[1]|NULL|NULL")
	}},
	{"a single field with an empty name", func(db *Database) {
		db.Write(db.Start(), Type(Field("", 0, decode.Text)), 0, `{"":"x"}`, `"text"`)
		db.Expect("SELECT value FROM prod_events__t ORDER BY _offset", "x", Null)
	}},
	{"an empty name leaves the column value to its field", func(db *Database) {
		db.Write(db.Start(), Type(Field("", 0, decode.Text), Field("value", 0, decode.Text)), 0, `{"":"x","value":"y"}`)
		db.Expect("SELECT value__text, value FROM prod_events__t", "x|y")
	}},
	{"thousands of fields", func(db *Database) {
		if db.Narrow && !Long() {
			db.Skip("hundreds of stored columns take long; set TEST_LONG=true")
		}
		t, members := Type(), []string{}
		for n := range 3000 {
			t.Fields, members = append(t.Fields, Field(fmt.Sprint("f", n), int32(n+1), decode.Int32)), append(members, fmt.Sprintf(`"f%d":%[1]d`, n))
		}
		to := db.Start()
		db.Write(to, t, 0, "{"+strings.Join(members, ",")+"}")
		db.Await("the view", func() bool { return len(db.TypedColumns("prod_events__t")) == tables.MaxColumns })
		db.Expect(`SELECT f0, f999 FROM prod_events__t WHERE CAST(_value AS text) LIKE '%"f2999"%'`, "0|999")
		db.Write(to, &decode.Type{Name: "U", Fields: []decode.Field{Field("late", 1, decode.Int32)}}, 1, `{"late":7}`)
		db.Await("the next view", func() bool { return len(db.TypedColumns("prod_events__u")) == 1 })
		db.Expect("SELECT late FROM prod_events__u", "7")
	}},
	{"a dropped view returns at the next start", func(db *Database) {
		db.Write(db.Start(), Type(Field("a", 1, decode.Int32)), 0, `{"a":1}`)
		db.Query("DROP VIEW prod_events__t")
		db.Start()
		db.Await("the view", func() bool { return len(db.TypedColumns("prod_events__t")) == 1 })
	}},
}
