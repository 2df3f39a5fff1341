package tablestest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/sink/sinktest"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/timestamps"
)

// values gives, by kind, JSON and what its column shows. A "~" precedes a decimal's result in a Narrow warehouse.
var values = []struct {
	kind decode.Kind
	want map[string]string
}{
	{decode.Bool, map[string]string{`true`: "true", `false`: "false", `"true"`: Null, `1`: Null}},
	{decode.Int32, map[string]string{`-2147483648`: "-2147483648", `2147483648`: "2147483648", `1.0`: "1", `1e3`: "1000", `1.5`: Null, `"7"`: "7"}},
	{decode.Int64, map[string]string{
		`"-9223372036854775808"`: "-9223372036854775808", `9223372036854775808`: "9223372036854775808", `9007199254740993.0`: "9007199254740993",
		"-" + strings.Repeat("9", 38): "-" + strings.Repeat("9", 38), strings.Repeat("9", 39): Null,
	}},
	{decode.Uint64, map[string]string{`"18446744073709551615"`: "18446744073709551615", `18446744073709551615`: "18446744073709551615", `-1`: "-1"}},
	{decode.Decimal, map[string]string{
		`"-12345678901234567890.123456789012345678901"`: "-12345678901234567890.123456789012345678901", `12`: "12", `"1.2.3"`: Null,
		`"1` + strings.Repeat("0", 40) + `"`:     "1" + strings.Repeat("0", 40) + "~" + Null,
		`"0.` + strings.Repeat("1", 40) + `"`:    "0." + strings.Repeat("1", 40) + "~0." + strings.Repeat("1", 38),
		`"0.` + strings.Repeat("1", 17000) + `"`: Null + "~0." + strings.Repeat("1", 38),
	}},
	{decode.Float32, map[string]string{`0.1`: "0.1", `3.4028235e38`: "3.4028235e+38", `1e-45`: "1e-45", `1e39`: "1e+39", `"NaN"`: "NaN", `true`: Null}},
	{decode.Float64, map[string]string{
		`0.30000000000000004`: "0.30000000000000004", `5e-324`: "5e-324", `1.7976931348623157e308`: "1.7976931348623157e+308", `0`: "0",
		`100000000000000000000`: "1e+20", `"NaN"`: "NaN", `"Infinity"`: "+Inf", `"-Infinity"`: "-Inf", `"1.5"`: Null, `"-7"`: "-7", `false`: Null,
	}},
	{decode.Text, map[string]string{`"it's \"é\" \\ \n"`: "it's \"é\" \\ \n", `7`: "7", `""`: "", `"x y"`: "x y", `true`: Null}},
	{decode.Bytes, map[string]string{`"AP/+"`: "00fffe", `"QQ=="`: "41", `""`: "", `"QQ"`: Null, `"Q==="`: Null, `1234`: Null}},
	{decode.TimestampText, map[string]string{
		`"2024-02-29t09:47:25.123456999z"`: "2024-02-29 09:47:25.123456", `"1950-01-01T00:00:00.5-05:30"`: "1950-01-01 05:30:00.5",
		`"9999-12-31T23:59:59Z"`: "9999-12-31 23:59:59", `"0001-01-01T00:00:00Z"`: "0001-01-01 00:00:00",
		`"1899-12-31T23:30:00-01:00"`: "1900-01-01 00:30:00", `"2299-12-31T23:30:00-01:00"`: "2300-01-01 00:30:00", `"2300-01-01T00:30:00+01:45"`: "2299-12-31 22:45:00",
		`"2023-02-29T00:00:00Z"`: Null, `"0000-01-01T00:00:00Z"`: Null, `"2024-01-01T00:00:00+23:00"`: Null, `"now"`: Null, `"2024-01-01T00:00:00"`: Null,
	}},
	{decode.LocalTimestamp, map[string]string{`"2024-02-29T09:47:25.5"`: "2024-02-29 09:47:25.5", `"9999-12-31T00:00:00"`: "9999-12-31 00:00:00", `"2024-04-31T00:00:00"`: Null}},
	{decode.Date, map[string]string{`"2000-02-29"`: "2000-02-29", `"1900-01-01"`: "1900-01-01", `"1900-02-29"`: Null, `"0001-01-01"`: "0001-01-01", `"9999-12-31"`: "9999-12-31", `"0000-01-01"`: Null}},
	{decode.TimeOfDay, map[string]string{`"09:47:25.5"`: "09:47:25.5", `"25:00:00"`: Null}},
	{decode.JSON, map[string]string{
		`[1]`: "[1]", `"x y"`: `"x y"`, `{}`: "{}",
		`[19.90]`: "[19.90]", `[0.12345678901234567890123]`: "[0.12345678901234567890123]", `-1.0`: "-1.0", `[123456789012345678901234567890]`: "[123456789012345678901234567890]",
	}},
}

// misfits are NULL under every kind that does not list them.
var misfits = []string{`null`, `{}`, `[1]`, `"x y"`, `""`, `1e999`}

func everyKind(db *Database) {
	t, columns := Type(Field("n", 0, decode.Int32)), []string{"n"}
	type cell struct {
		kind       int
		json, want string
	}
	var cells []cell
	var rows []string
	add := func(kind int, json, want string) {
		rows, cells = append(rows, fmt.Sprintf(`{"k%d":%s,"n":%d}`, kind, json, len(rows))), append(cells, cell{kind, json, want})
	}
	for i, v := range values {
		column := fmt.Sprint("k", i)
		if t.Fields = append(t.Fields, Field(column, 0, v.kind)); v.kind == decode.Bytes {
			column = fmt.Sprintf(db.Hex, column)
		}
		columns = append(columns, column)
		for json, want := range v.want {
			add(i, json, want)
		}
		for _, json := range misfits {
			_, listed := v.want[json]
			printsDiffer := (json == `1e999` || json == `""`) && slices.Contains([]decode.Kind{decode.JSON, decode.Text, decode.Decimal}, v.kind)
			if !listed && !printsDiffer {
				add(i, json, Null)
			}
		}
	}
	// The rows stand twice: from before their columns existed, and from after.
	to := db.Start()
	db.Write(to, Type(), 0, rows...)
	db.Write(to, t, int64(len(rows)), rows...)
	got := db.Query("SELECT " + strings.Join(columns, ", ") + " FROM prod_events__t ORDER BY _offset")
	if len(got) != 2*len(rows) {
		db.Fatalf("%d rows, want %d", len(got), 2*len(rows))
	}
	narrowTimes := db.hasNarrowTimes()
	for i, row := range got {
		c := cells[i%len(rows)]
		if shown, want := canonical(values[c.kind].kind, row[1+c.kind]), db.within(values[c.kind].kind, c.want, narrowTimes); shown != want || row[0] != fmt.Sprint(i%len(rows)) {
			db.Errorf("row %s, kind %d: %.60s shows as %.60q, want %q", row[0], values[c.kind].kind, c.json, shown, want)
		}
	}
}

// hasNarrowTimes reports whether dates and times are of the years 1900 to 2299.
func (db *Database) hasNarrowTimes() bool {
	return db.Narrow && db.Lines("SELECT toYear(toDateTime64('9999-01-01 00:00:00', 6, 'UTC'))")[0] != "9999"
}

// within returns what this warehouse shows for the value want.
func (db *Database) within(kind decode.Kind, want string, narrowTimes bool) string {
	switch wide, narrow, differs := strings.Cut(want, "~"); {
	case differs && db.Narrow:
		return narrow
	case differs || want == Null || !narrowTimes:
		return wide
	case kind == decode.Date:
		return min(max(want, "1900-01-01"), "2299-12-31")
	case kind == decode.Timestamp || kind == decode.TimestampText || kind == decode.LocalTimestamp:
		return min(max(want, "1900-01-01 00:00:00"), "2299-12-31 23:59:59.999999")
	}
	return want
}

// canonical undoes the differences in how the warehouses print a value.
func canonical(kind decode.Kind, text string) string {
	switch {
	case text == Null:
	case kind == decode.Bool:
		b, _ := strconv.ParseBool(text)
		return strconv.FormatBool(b)
	case kind == decode.Float32 || kind == decode.Float64:
		if f, err := strconv.ParseFloat(text, 64); err == nil {
			return strconv.FormatFloat(f, 'g', -1, 64)
		}
	case kind == decode.Timestamp || kind == decode.TimestampText || kind == decode.LocalTimestamp:
		if t, err := time.Parse(time.DateTime, strings.TrimSuffix(text, "+00")); err == nil {
			return t.Format(instantLayout)
		}
	}
	return text
}

const instantLayout = "2006-01-02 15:04:05.999999"

func everyMode(db *Database) {
	instants := []time.Time{
		time.Date(1, 1, 1, 0, 0, 0, 1000, time.UTC), time.Date(1899, 12, 31, 23, 59, 59, 999999999, time.UTC), time.Date(1900, 1, 1, 0, 0, 0, 0, time.UTC),
		time.Unix(-1, 250001000), time.Unix(0, 0), time.Unix(1600645854, 322123999),
		time.Date(2299, 12, 31, 23, 59, 59, 999999999, time.UTC), time.Date(9999, 12, 31, 23, 59, 59, 999999999, time.UTC),
	}
	units := map[timestamps.Mode]time.Duration{timestamps.Unix: time.Second, timestamps.UnixMillis: time.Millisecond}
	narrowTimes := db.hasNarrowTimes()
	for m, name := range timestamps.Names {
		mode, opts := timestamps.Mode(m), Options(db)
		opts.Timestamps = mode
		var written, want []string
		for _, t := range instants {
			json, err := mode.Append(nil, t.Unix(), int32(t.Nanosecond()))
			db.Must(err)
			shown := db.within(decode.Timestamp, t.UTC().Truncate(units[mode]).Format(instantLayout), narrowTimes)
			written, want = append(written, string(json)), append(want, shown)
		}
		for _, json := range append(misfits, `99999999999999999999`, `{"seconds":1e19,"nanos":0}`, `{"seconds":1,"nanos":-1}`) {
			written, want = append(written, json), append(want, Null)
		}
		records := sinktest.Records(0, 0, int64(len(written)))
		for i, json := range written {
			records[i].Value = []byte(`{"t":` + json + `}`)
		}
		batch := sinktest.Builder{Type: Type(Field("t", 1, decode.Timestamp))}.Build(db, source.Topic{Name: name}, records)
		db.Must(db.StartWith(opts).Write(db.Context(), batch))
		got := db.Lines("SELECT t FROM " + strings.ToLower(name) + "__t ORDER BY _offset")
		for i := range want {
			if shown := canonical(decode.Timestamp, got[i]); shown != want[i] {
				db.Errorf("%s: %s shows as %s, want %s", name, written[i], shown, want[i])
			}
		}
	}
}
