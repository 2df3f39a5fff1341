package avro_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/protobridge/protobridge/internal/avro"
	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/timestamps"
)

// raw is bytes that wire writes as they are.
type raw string

// wire encodes ints as varints, strings with their length, and floats.
func wire(values ...any) []byte {
	var body []byte
	for _, v := range values {
		switch v := v.(type) {
		case int:
			body = binary.AppendVarint(body, int64(v))
		case string:
			body = append(binary.AppendVarint(body, int64(len(v))), v...)
		case float32:
			body = binary.LittleEndian.AppendUint32(body, math.Float32bits(v))
		case float64:
			body = binary.LittleEndian.AppendUint64(body, math.Float64bits(v))
		default:
			body = append(body, v.(raw)...)
		}
	}
	return body
}

func parse(t testing.TB, text string, references ...string) *avro.Schema {
	t.Helper()
	s, err := avro.Parse(text, references)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func compile(t testing.TB, writer, reader string, opts avro.Options) *avro.Plan {
	t.Helper()
	var r *avro.Schema
	if reader != "" {
		r = parse(t, reader)
	}
	plan, err := avro.Compile(parse(t, writer), r, opts)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

// convert returns the JSON, or the error's text after "!".
func convert(t testing.TB, plan *avro.Plan, body []byte) string {
	t.Helper()
	const before = "kept"
	out, err := plan.AppendJSON(context.Background(), []byte(before), body)
	if err == nil {
		return strings.TrimPrefix(string(out), before)
	}
	if _, ok := fault.CauseOf(err); !ok || string(out) != before {
		t.Fatalf("error %v is no record fault, or left %q", err, out)
	}
	return "!" + err.Error()
}

// recordOf returns a record R with these fields.
func recordOf(fields ...string) string {
	return `{"type":"record","name":"R","fields":[` + strings.Join(fields, ",") + `]}`
}

func fieldOf(name, schema string, more ...string) string {
	return `{` + strings.Join(append([]string{`"name":"` + name + `"`, `"type":` + schema}, more...), ",") + `}`
}

func logicalOf(base, name string) string {
	return `{"type":"` + base + `","logicalType":"` + name + `"}`
}
func connectDecimalOf(attributes string) string {
	return `{"type":"bytes","connect.name":"org.apache.kafka.connect.data.Decimal",` + attributes + `}`
}
func arrayOf(items string) string { return `{"type":"array","items":` + items + `}` }
func mapOf(values string) string  { return `{"type":"map","values":` + values + `}` }

const (
	money    = `{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}`
	suit     = `{"type":"enum","name":"Suit","symbols":["HEARTS","CLUBS"]}`
	linked   = `{"type":"record","name":"Node","fields":[{"name":"next","type":["null","Node"]}]}`
	outOfAge = "!time is out of range (years 1 to 9999, nanos 0 to 999999999)"
)

func TestValues(t *testing.T) {
	for name, c := range map[string]struct {
		schema string
		body   []byte
		want   string
	}{
		"null":               {`"null"`, nil, `null`},
		"booleans":           {arrayOf(`"boolean"`), wire(2, raw("\x01\x00"), 0), `[true,false]`},
		"longs stay exact":   {arrayOf(`"long"`), wire(2, math.MaxInt64, math.MinInt64, 0), `[9223372036854775807,-9223372036854775808]`},
		"float is shortest":  {`"float"`, wire(float32(0.1)), `0.1`},
		"not finite":         {arrayOf(`"double"`), wire(3, math.NaN(), math.Inf(1), math.Inf(-1), 0), `["NaN","Infinity","-Infinity"]`},
		"string":             {`{"type":"string","avro.java.string":"String"}`, wire("é\"\n"), `"é\"\n"`},
		"bytes":              {`"bytes"`, wire("\xff\x00"), `"/wA="`},
		"fixed":              {`{"type":"fixed","name":"F","size":2}`, wire(raw("\xff\x00")), `"/wA="`},
		"enum":               {suit, wire(1), `"CLUBS"`},
		"union is unwrapped": {arrayOf(`["null","int",` + suit + `]`), wire(3, 0, 1, 7, 2, 0, 0), `[null,7,"HEARTS"]`},
		"empty things":       {recordOf(fieldOf("a", arrayOf(`"int"`)), fieldOf("m", mapOf(`"int"`)), fieldOf("r", `{"type":"record","name":"E","fields":[]}`)), wire(0, 0), `{"a":[],"m":{},"r":{}}`},
		"recursion":          {linked, wire(1, 1, 0), `{"next":{"next":{"next":null}}}`},
		"several blocks":     {arrayOf(`"int"`), wire(1, 7, -2, 2, 8, 9, 0), `[7,8,9]`},
		"map blocks":         {mapOf(`"int"`), wire(-1, 3, "a", 1, 1, "b", 2, 0), `{"a":1,"b":2}`},
		"items of no width":  {arrayOf(`"null"`), wire(3, 0), `[null,null,null]`},
		"last key wins":      {mapOf(`"int"`), wire(2, "a", 1, "b", 2, 2, "a", 3, "a", 4, 0), `{"b":2,"a":4}`},
		"last of many keys":  {mapOf(`"int"`), wire(9, "a", 1, "b", 2, "c", 3, "d", 4, "a", 5, "e", 6, "f", 7, "a", 8, "c", 9, 0), `{"b":2,"d":4,"e":6,"f":7,"a":8,"c":9}`},
		"keys of inner maps": {mapOf(mapOf(`"int"`)), wire(2, "a", 2, "a", 1, "a", 2, 0, "b", 1, "a", 3, 0, 0), `{"a":{"a":2},"b":{"a":3}}`},

		"decimal":          {arrayOf(money), wire(3, "\x21", "\xff", "\x00\x80", 0), `["0.33","-0.01","1.28"]`},
		"fixed decimal":    {`{"type":"fixed","name":"F","size":2,"logicalType":"decimal","precision":4}`, wire(raw("\xff\x00")), `"-256"`},
		"big decimal":      {arrayOf(logicalOf("bytes", "big-decimal")), wire(2, string(wire("\x7b", 2)), string(wire("\x7b", -2)), 0), `["1.23","12300"]`},
		"uuid string":      {logicalOf("string", "uuid"), wire("AB"), `"AB"`},
		"uuid fixed":       {`{"type":"fixed","name":"F","size":16,"logicalType":"uuid"}`, wire(raw("0123456789abcde\xff")), `"30313233-3435-3637-3839-6162636465ff"`},
		"duration":         {`{"type":"fixed","name":"F","size":12,"logicalType":"duration"}`, wire(raw("\x01\x00\x00\x00\x02\x00\x00\x00\xff\xff\xff\xff")), `{"months":1,"days":2,"milliseconds":4294967295}`},
		"dates":            {arrayOf(logicalOf("int", "date")), wire(3, 19782, -1, -719162, 0), `["2024-02-29","1969-12-31","0001-01-01"]`},
		"time millis":      {arrayOf(logicalOf("int", "time-millis")), wire(2, 0, 86399999, 0), `["00:00:00","23:59:59.999"]`},
		"time micros":      {logicalOf("long", "time-micros"), wire(1), `"00:00:00.000001"`},
		"before 1970":      {logicalOf("long", "timestamp-nanos"), wire(-1), `"1969-12-31T23:59:59.999999999Z"`},
		"local time":       {logicalOf("long", "local-timestamp-millis"), wire(1500), `"1970-01-01T00:00:01.500"`},
		"unknown logical":  {logicalOf("long", "fortnights"), wire(5), `5`},
		"wrong base":       {logicalOf("int", "timestamp-millis"), wire(5), `5`},
		"scale too large":  {`{"type":"bytes","logicalType":"decimal","precision":1,"scale":2}`, wire("\x01"), `"AQ=="`},
		"fixed too small":  {`{"type":"fixed","name":"F","size":1,"logicalType":"decimal","precision":3}`, wire(raw("\x01")), `"AQ=="`},
		"uuid of bad size": {`{"type":"fixed","name":"F","size":1,"logicalType":"uuid"}`, wire(raw("\x01")), `"AQ=="`},

		"Connect scale above precision":   {connectDecimalOf(`"logicalType":"decimal","precision":1,"scale":3`), wire("\x0c"), `"0.012"`},
		"Connect negative scale":          {connectDecimalOf(`"logicalType":"decimal","precision":5,"scale":-2`), wire("\xf4"), `"-1200"`},
		"Connect scale in parameters":     {connectDecimalOf(`"connect.parameters":{"scale":"-1"}`), wire("\x0c"), `"120"`},
		"Connect with no scale":           {connectDecimalOf(`"connect.version":1`), wire("\x0c"), `"DA=="`},
		"Connect with no metadata":        {`{"type":"bytes","logicalType":"decimal","precision":64,"scale":65}`, wire("\x0c"), `"0.` + strings.Repeat("0", 63) + `12"`},
		"negative scale with no metadata": {`{"type":"bytes","logicalType":"decimal","precision":5,"scale":-2}`, wire("\x0c"), `"1200"`},

		"path of an error": {
			recordOf(fieldOf("items", arrayOf(`["null",{"type":"record","name":"I","fields":[{"name":"sku","type":"string"}]}]`))),
			wire(2, 0, 0, 1, 1, "\xff", 0), "!field items[2].sku: invalid UTF-8",
		},
		"invalid key":       {mapOf(`"int"`), wire(2, "a", 1, "\xc0", 2, 0), "!field [1]: invalid UTF-8"},
		"trailing bytes":    {`"int"`, wire(1, 1), "!trailing bytes after the Avro value; another schema may have written it"},
		"int overflow":      {`"int"`, wire(1 << 31), "!number overflows an int"},
		"long overflow":     {`"long"`, wire(raw("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02")), "!number overflows a long"},
		"bad boolean":       {`"boolean"`, wire(raw("\x02")), "!boolean is neither 0 nor 1"},
		"negative length":   {`"string"`, wire(-1), "!negative length"},
		"negative size":     {arrayOf(`"int"`), wire(-1, -1, 1, 0), "!negative length"},
		"bad branch":        {recordOf(fieldOf("u", `["null","int"]`)), wire(-1), "!field u: union index is out of range"},
		"bad symbol":        {suit, wire(2), "!enum index is out of range"},
		"midnight at 24":    {logicalOf("int", "time-millis"), wire(86400000), "!time of day is out of range"},
		"negative time":     {logicalOf("long", "time-micros"), wire(-1), "!time of day is out of range"},
		"year 10000":        {logicalOf("int", "date"), wire(2932897), outOfAge},
		"end of time":       {logicalOf("long", "timestamp-millis"), wire(math.MaxInt64), outOfAge},
		"local end of time": {logicalOf("long", "local-timestamp-micros"), wire(math.MinInt64), outOfAge},
		"bad big decimal":   {logicalOf("bytes", "big-decimal"), wire(string(wire("\x7b"))), "!invalid big-decimal"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := convert(t, compile(t, c.schema, "", avro.Options{}), c.body); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestLargeMapWithEveryKeyRepeated(t *testing.T) {
	const keys = 1000
	body, want := wire(2*keys), make([]string, keys)
	for i := range 2 * keys {
		body = append(body, wire(strconv.Itoa(i%keys), i)...)
		want[i%keys] = fmt.Sprintf(`"%d":%d`, i%keys, i)
	}
	if got := convert(t, compile(t, mapOf(`"int"`), "", avro.Options{}), append(body, 0)); got != "{"+strings.Join(want, ",")+"}" {
		t.Errorf("got %s", got)
	}
}

func TestOnlyInstantsFollowTheTimestampMode(t *testing.T) {
	schema := recordOf(fieldOf("at", logicalOf("long", "timestamp-micros")), fieldOf("local", logicalOf("long", "local-timestamp-micros")))
	for mode, want := range map[timestamps.Mode]string{
		timestamps.Google:        `"2020-09-20T23:50:54.322Z"`,
		timestamps.Unix:          `1600645854`,
		timestamps.UnixMillis:    `1600645854322`,
		timestamps.PreserveProto: `{"seconds":1600645854,"nanos":322000000}`,
	} {
		got := convert(t, compile(t, schema, "", avro.Options{Timestamps: mode}), wire(1600645854322000, 0))
		if want := `{"at":` + want + `,"local":"1970-01-01T00:00:00"}`; got != want {
			t.Errorf("%v: got %s, want %s", mode, got, want)
		}
	}
}

func TestRawBytes(t *testing.T) {
	opts := avro.Options{RawBytes: true}
	for _, c := range []struct{ writer, reader, body, want string }{
		{`"bytes"`, "", "\x21", `"IQ=="`},
		{`"bytes"`, "", "", `""`},
		{money, "", "\x21", `"0.33"`},
		{`"bytes"`, `"string"`, "hi", `"hi"`},
		{`"string"`, `"bytes"`, "\x02\x21", `"IQ=="`},
		{`["null","bytes"]`, "", "\x02\x02\x21", `"IQ=="`},
	} {
		if got := convert(t, compile(t, c.writer, c.reader, opts), []byte(c.body)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.writer, got, c.want)
		}
	}
}

func TestBranchNamesTheTypeThatWasWritten(t *testing.T) {
	union := parse(t, `["a.X","bytes"]`, `{"type":"record","name":"a.X","fields":[{"name":"n","type":"int"}]}`)
	for _, c := range []struct {
		body       []byte
		name, want string
	}{{wire(0, 7), "a.X", `{"n":7}`}, {wire(1, "!"), "bytes", `"IQ=="`}} {
		branch, rest, err := union.Branch(c.body)
		if err != nil {
			t.Fatal(err)
		}
		plan, err := avro.Compile(branch, union, avro.Options{RawBytes: true})
		if err != nil {
			t.Fatal(err)
		}
		if got := convert(t, plan, rest); got != c.want || branch.Name() != c.name || plan.Type().Name != c.name {
			t.Errorf("got %s of %s and %s, want %s of %s", got, branch.Name(), plan.Type().Name, c.want, c.name)
		}
	}
	for _, body := range [][]byte{nil, wire(2)} {
		if _, _, err := union.Branch(body); err == nil {
			t.Errorf("Branch(%x) gave no error", body)
		}
	}
}

func TestTypeDescribesColumns(t *testing.T) {
	want := &decode.Type{Name: "R"}
	var fields []string
	for i, c := range []struct {
		schema string
		kind   decode.Kind
	}{
		{`"boolean"`, decode.Bool}, {`"int"`, decode.Int32}, {`["long","null"]`, decode.Int64},
		{`"float"`, decode.Float32}, {`"double"`, decode.Float64}, {`"bytes"`, decode.Bytes},
		{`["null","string",` + suit + `]`, decode.Text}, {money, decode.Decimal},
		{logicalOf("int", "date"), decode.Date}, {logicalOf("int", "time-millis"), decode.TimeOfDay},
		{logicalOf("long", "timestamp-nanos"), decode.Timestamp}, {logicalOf("long", "local-timestamp-nanos"), decode.LocalTimestamp},
		{`["int","string"]`, decode.JSON}, {arrayOf(`"int"`), decode.JSON}, {`"null"`, decode.JSON},
	} {
		name := string(rune('a' + i))
		fields = append(fields, fieldOf(name, c.schema))
		want.Fields = append(want.Fields, decode.Field{Key: name, Kind: c.kind})
	}
	if diff := cmp.Diff(want, compile(t, recordOf(fields...), "", avro.Options{}).Type()); diff != "" {
		t.Error(diff)
	}
	want = &decode.Type{Name: "long", Fields: []decode.Field{{Whole: true, Kind: decode.Int64}}}
	if diff := cmp.Diff(want, compile(t, `"int"`, `["null","long"]`, avro.Options{}).Type()); diff != "" {
		t.Error(diff)
	}
}

func TestTypeDescribesData(t *testing.T) {
	a := `{"type":"record","name":"A","fields":[{"name":"n","type":"int"},{"name":"x","type":"int"}]}`
	b := `{"type":"record","name":"B","fields":[{"name":"x","type":"string"},{"name":"n","type":["null","int"]},{"name":"ok","type":"boolean"}]}`
	n := decode.Field{Key: "n", Kind: decode.Int32}
	for schema, want := range map[string]*decode.Type{
		`["null",` + a + `]`:    {Name: "A", Fields: []decode.Field{n, {Key: "x", Kind: decode.Int32}}},
		`[` + a + `,` + b + `]`: {Fields: []decode.Field{n, {Key: "x"}, {Key: "ok", Kind: decode.Bool}}},
		`["null","R"]`:          {Name: "R", Fields: []decode.Field{{Key: "data"}}},
		arrayOf(a):              nil,
	} {
		if diff := cmp.Diff(want, compile(t, recordOf(fieldOf("data", schema)), "", avro.Options{}).Type().Fields[0].Object); diff != "" {
			t.Errorf("%s: %s", schema, diff)
		}
	}
}
