package avro_test

import (
	"strings"
	"testing"

	"github.com/protobridge/protobridge/internal/avro"
)

func TestResolution(t *testing.T) {
	a, b, c := fieldOf("a", `"int"`), fieldOf("b", `"string"`), fieldOf("c", mapOf(`"int"`))
	z := fieldOf("z", `"int"`, `"default":9`)
	abc := wire(1, "x", 2, "k", 1, "k", 2, 0)
	named := func(name string, more ...string) string {
		return `{"type":"record","name":"` + name + `",` + strings.Join(append(more, `"fields":[`+a+`]}`), ",")
	}
	millis, micros := logicalOf("long", "timestamp-millis"), logicalOf("long", "timestamp-micros")
	for name, c := range map[string]struct {
		writer, reader string
		body           []byte
		want           string
	}{
		"dropped fields":       {recordOf(a, b, c), recordOf(b), abc, `{"b":"x"}`},
		"all dropped":          {recordOf(a, b, c), recordOf(), abc, `{}`},
		"default in any place": {recordOf(a, b, c), recordOf(z, a, fieldOf("y", `"null"`, `"default":null`), c), abc, `{"z":9,"a":1,"y":null,"c":{"k":2}}`},
		"reader's order":       {recordOf(a, b, c), recordOf(c, z, a), abc, `{"c":{"k":2},"z":9,"a":1}`},
		"order in recursion": {
			recordOf(a, fieldOf("r", `["null","R"]`)), recordOf(fieldOf("r", `["null","R"]`), a),
			wire(1, 1, 2, 0), `{"r":{"r":null,"a":2},"a":1}`,
		},
		"field alias":       {recordOf(a), recordOf(fieldOf("n", `"int"`, `"aliases":["x","a"]`)), wire(1), `{"n":1}`},
		"name before alias": {recordOf(a), recordOf(fieldOf("n", `"int"`, `"aliases":["a"],"default":0`), a), wire(1), `{"n":0,"a":1}`},
		"other namespace":   {named("old.R"), named("new.R"), wire(1), `{"a":1}`},
		"type alias":        {named("x.Old"), named("x.New", `"aliases":["Old"]`), wire(1), `{"a":1}`},
		"other name":        {named("A"), named("B"), wire(1), "!written as record A, which the reader's record B cannot read"},
		"no default":        {recordOf(a), recordOf(a, b), wire(1), "!field b: the writer's schema lacks it, and the reader's gives no default"},
		"retyped":           {recordOf(a), recordOf(fieldOf("a", `"string"`)), wire(1), "!field a: written as int, which the reader's string cannot read"},
		"error in a skip":   {recordOf(a, b, c), recordOf(a), abc[:len(abc)-2], "!field c[1]: the record is cut short"},

		"int to long":       {`"int"`, `"long"`, wire(-5), `-5`},
		"long to float":     {`"long"`, `"float"`, wire(1<<24 + 1), `16777216`},
		"long to double":    {`"long"`, `"double"`, wire(1<<24 + 1), `16777217`},
		"float to double":   {`"float"`, `"double"`, wire(float32(0.1)), `0.10000000149011612`},
		"string to bytes":   {`"string"`, `"bytes"`, wire("hi"), `"aGk="`},
		"bytes to string":   {`"bytes"`, `"string"`, wire("\xff"), "!invalid UTF-8"},
		"no narrowing":      {`"long"`, `"int"`, wire(1), "!written as long, which the reader's int cannot read"},
		"unread items":      {arrayOf(`"long"`), arrayOf(`"int"`), wire(0), `[]`},
		"fixed sizes":       {`{"type":"fixed","name":"F","size":1}`, `{"type":"fixed","name":"F","size":2}`, wire(0), "!written as a fixed of size 1, but the reader's has size 2"},
		"enum by symbol":    {suit, `{"type":"enum","name":"Suit","symbols":["CLUBS"]}`, wire(1), `"CLUBS"`},
		"unknown symbol":    {suit, `{"type":"enum","name":"Suit","symbols":["CLUBS"]}`, wire(0), "!the reader's enum Suit has no symbol HEARTS and no default"},
		"enum default":      {suit, `{"type":"enum","name":"Suit","symbols":["OTHER"],"default":"OTHER"}`, wire(0), `"OTHER"`},
		"out of a union":    {`["null","int"]`, `"long"`, wire(1, 5), `5`},
		"unreadable branch": {`["null","int"]`, `["long","string"]`, wire(0), "!written as null, which the reader's [long, string] cannot read"},
		"same type first":   {`"long"`, `["float","long"]`, wire(1<<24 + 1), `16777217`},
		"full name first":   {named("b.R"), `[{"type":"record","name":"a.R","fields":[]},` + named("b.R") + `]`, wire(1), `{"a":1}`},

		"millis to micros":    {millis, micros, wire(1600645854322), `"2020-09-20T23:50:54.322Z"`},
		"micros to millis":    {micros, millis, wire(1600645854322001), `"2020-09-20T23:50:54.322001Z"`},
		"time of day's unit":  {logicalOf("int", "time-millis"), logicalOf("long", "time-micros"), wire(1500), `"00:00:01.500"`},
		"logical type added":  {`"long"`, millis, wire(1000), `"1970-01-01T00:00:01Z"`},
		"logical type gone":   {millis, `"long"`, wire(1000), `1000`},
		"days are no instant": {logicalOf("int", "date"), millis, wire(1), "!written as date, which the reader's timestamp-millis cannot read"},
		"zone is not guessed": {logicalOf("long", "local-timestamp-millis"), millis, wire(1), "!written as local-timestamp-millis, which the reader's timestamp-millis cannot read"},
		"text is no decimal":  {`"string"`, money, wire("1.5"), "!written as string, which the reader's decimal cannot read"},
		"other scale":         {money, strings.Replace(money, `"scale":2`, `"scale":3`, 1), wire("\x01"), "!written as decimal(9,2), but the reader has decimal(9,3)"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := convert(t, compile(t, c.writer, c.reader, avro.Options{}), c.body); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestDefaults(t *testing.T) {
	const unfit = "!field f: the writer's schema lacks it, and the reader's default does not fit its type"
	point := `{"type":"record","name":"P","fields":[{"name":"x","type":"int"},{"name":"y","type":"int","default":2}]}`
	for _, c := range []struct{ schema, value, want string }{
		{arrayOf(`"boolean"`), `[true,false]`, `[true,false]`},
		{`"long"`, `9223372036854775807`, `9223372036854775807`},
		{`"float"`, `0.1`, `0.1`},
		{`"double"`, `1`, `1`},
		{`"double"`, `"-Infinity"`, `"-Infinity"`},
		{`"string"`, `"\u00ff\n"`, `"ÿ\n"`},
		{`"bytes"`, `"\u00ff\u0000"`, `"/wA="`},
		{`{"type":"fixed","name":"F","size":1}`, `"\u00ff"`, `"/w=="`},
		{suit, `"CLUBS"`, `"CLUBS"`},
		{arrayOf(point), `[{"x":1},{"y":4,"x":3}]`, `[{"x":1,"y":2},{"x":3,"y":4}]`},
		{mapOf(`["null","int"]`), `{"b":1,"a":null}`, `{"a":null,"b":1}`},
		{`["null","string"]`, `null`, `null`},
		{`["null","string"]`, `"second"`, `"second"`},
		{`["float","long"]`, `16777217`, `16777216`},
		{linked, `{"next":{"next":null}}`, `{"next":{"next":null}}`},
		{money, `"\u00ff"`, `"-0.01"`},
		{logicalOf("long", "timestamp-millis"), `0`, `"1970-01-01T00:00:00Z"`},
		{logicalOf("int", "date"), `1`, `"1970-01-02"`},

		{`"string"`, `null`, unfit},
		{`"int"`, `2147483648`, unfit},
		{`"int"`, `1.5`, unfit},
		{`"bytes"`, `"\u0100"`, unfit},
		{`{"type":"fixed","name":"F","size":2}`, `"a"`, unfit},
		{suit, `"SPADES"`, unfit},
		{point, `{}`, unfit},
		{`{"type":"record","name":"S","fields":[{"name":"s","type":"S","default":{}}]}`, `{}`, unfit},
		{logicalOf("int", "time-millis"), `-1`, "!field f: the reader's default: time of day is out of range"},
	} {
		got := convert(t, compile(t, recordOf(), recordOf(fieldOf("f", c.schema, `"default":`+c.value)), avro.Options{}), nil)
		if got != c.want && got != `{"f":`+c.want+`}` {
			t.Errorf("%s as %s: got %s, want %s", c.value, c.schema, got, c.want)
		}
	}
}
