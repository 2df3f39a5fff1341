package avro_test

import (
	"strings"
	"testing"

	"github.com/protobridge/protobridge/internal/avro"
	"github.com/protobridge/protobridge/internal/decode"
)

func unionOf(branches ...string) string { return "[" + strings.Join(branches, ",") + "]" }

func namedRecordOf(name string, fields ...string) string {
	return strings.Replace(recordOf(fields...), `"R"`, `"`+name+`"`, 1)
}

func fixedOf(name, size string) string {
	return `{"type":"fixed","name":"` + name + `","size":` + size + `}`
}

func enumOf(name string, symbols ...string) string {
	return `{"type":"enum","name":"` + name + `","symbols":["` + strings.Join(symbols, `","`) + `"]}`
}

var (
	intField, textField = fieldOf("n", `"int"`), fieldOf("s", `"string"`)
	opened, closed      = namedRecordOf("a.Opened", intField), namedRecordOf("a.Closed", intField)
)

func TestAmbiguousBranchesAreTagged(t *testing.T) {
	for name, c := range map[string]struct {
		writer, reader string // of an array's items
		items          []byte // two of them
		want           string
	}{
		"records":        {unionOf(`"null"`, opened, closed), "", wire(1, 7, 2, 7), `{"@type":"a.Opened","n":7},{"@type":"a.Closed","n":7}`},
		"one record":     {unionOf(`"null"`, opened, `"string"`), "", wire(1, 7, 2, "x"), `{"n":7},"x"`},
		"empty records":  {unionOf(namedRecordOf("A"), namedRecordOf("B")), "", wire(0, 1), `{"@type":"A"},{"@type":"B"}`},
		"record and map": {unionOf(opened, mapOf(`"int"`)), "", wire(0, 7, 1, 1, "n", 7, 0), `{"@type":"a.Opened","n":7},{"n":7}`},
		"field named @type": {
			unionOf(namedRecordOf("A", fieldOf("@type", `"int"`)), opened), "", wire(0, 7, 1, 7),
			`{"@type":"A","value":{"@type":7}},{"@type":"a.Opened","n":7}`,
		},
		"same record outside a union": {
			unionOf(opened, namedRecordOf("B", fieldOf("o", `"a.Opened"`))), "", wire(0, 7, 1, 7),
			`{"@type":"a.Opened","n":7},{"@type":"B","o":{"n":7}}`,
		},
		"recursion": {
			unionOf(opened, namedRecordOf("B", fieldOf("next", `["B","a.Opened"]`))), "", wire(0, 7, 1, 1, 7),
			`{"@type":"a.Opened","n":7},{"@type":"B","next":{"@type":"a.Opened","n":7}}`,
		},
		"string and bytes":  {`["string","bytes"]`, "", wire(0, "YQ==", 1, "a"), `"YQ==",{"base64":"YQ=="}`},
		"string and fixed":  {unionOf(`"string"`, fixedOf("F", "1")), "", wire(0, "YQ==", 1, raw("a")), `"YQ==",{"base64":"YQ=="}`},
		"enum and bytes":    {unionOf(enumOf("E", "YWJj"), `"bytes"`), "", wire(0, 0, 1, "abc"), `"YWJj",{"base64":"YWJj"}`},
		"decimal and fixed": {unionOf(money, fixedOf("F", "1")), "", wire(0, "\x01", 1, raw("a")), `"0.01",{"base64":"YQ=="}`},
		"bytes and no text": {`["null","int","bytes"]`, "", wire(1, 7, 2, "a"), `7,"YQ=="`},
		"shared symbol": {
			unionOf(enumOf("A", "X"), enumOf("B", "Y", "X")), "", wire(0, 0, 1, 1), `{"@type":"A","value":"X"},{"@type":"B","value":"X"}`,
		},
		"distinct symbols": {unionOf(enumOf("A", "X"), enumOf("B", "Y")), "", wire(0, 0, 1, 0), `"X","Y"`},
		"fixed of one size": {
			unionOf(fixedOf("A", "1"), fixedOf("B", "1")), "", wire(0, raw("a"), 1, raw("a")),
			`{"@type":"A","value":"YQ=="},{"@type":"B","value":"YQ=="}`,
		},
		"record like tagged bytes": {
			unionOf(`"string"`, `"bytes"`, namedRecordOf("Blob", fieldOf("base64", `"string"`))), "", wire(1, "a", 2, "YQ=="),
			`{"base64":"YQ=="},{"@type":"Blob","base64":"YQ=="}`,
		},
		"recursive record like tagged bytes": {
			namedRecordOf("B", fieldOf("base64", `["string","bytes","B"]`)), "", wire(1, "a", 2, 0, "YQ=="),
			`{"base64":{"base64":"YQ=="}},{"base64":{"@type":"B","base64":"YQ=="}}`,
		},
		"record with base64 and another field": {
			unionOf(`"string"`, `"bytes"`, namedRecordOf("Blob", fieldOf("base64", `"string"`), intField)), "", wire(1, "a", 2, "YQ==", 7),
			`{"base64":"YQ=="},{"base64":"YQ==","n":7}`,
		},
		"record like a tagged enum": {
			unionOf(enumOf("A", "X"), enumOf("B", "X"), recordOf(fieldOf("@type", `"string"`), fieldOf("value", `"string"`))), "", wire(0, 0, 2, "A", "X"),
			`{"@type":"A","value":"X"},{"@type":"R","value":{"@type":"A","value":"X"}}`,
		},
		"map like tagged bytes": {
			unionOf(`"string"`, `"bytes"`, mapOf(`"string"`)), "", wire(1, "a", 2, 2, "base64", "", "base64", "YQ==", 0),
			`{"base64":"YQ=="},{"@type":"map","value":{"base64":"YQ=="}}`,
		},
		"maps unlike tagged bytes": {
			unionOf(`"string"`, `"bytes"`, mapOf(`"string"`)), "", wire(2, 0, 2, 2, "base64", "YQ==", "@type", "A", 0),
			`{},{"base64":"YQ==","@type":"A"}`,
		},
		"map like a tagged record": {
			unionOf(namedRecordOf("A", textField), mapOf(`"string"`)), "", wire(0, "x", 1, 2, "s", "x", "@type", "A", 0),
			`{"@type":"A","s":"x"},{"@type":"map","value":{"s":"x","@type":"A"}}`,
		},
		"map beside no tag": {
			unionOf(`"null"`, mapOf(`"string"`)), "", wire(1, 1, "base64", "", 0, 1, 1, "@type", "A", 0), `{"base64":""},{"@type":"A"}`,
		},
		"string and NaN":     {`["string","float"]`, "", wire(0, "NaN", 1, raw("\x00\x00\xc0\x7f")), `"NaN","NaN"`},
		"string and decimal": {unionOf(`"string"`, money), "", wire(0, "0.01", 1, "\x01"), `"0.01","0.01"`},

		"union in the reader alone": {opened, unionOf(closed, opened), wire(7, 8), `{"@type":"a.Opened","n":7},{"@type":"a.Opened","n":8}`},
		"union in the writer alone": {`["string","bytes"]`, `"bytes"`, wire(0, "a", 1, "a"), `"YQ==","YQ=="`},
		"reordered and renamed by the reader": {
			unionOf(namedRecordOf("A", intField, textField), closed), unionOf(closed, namedRecordOf("b.A", textField, intField)), wire(0, 7, "x", 1, 7),
			`{"@type":"b.A","s":"x","n":7},{"@type":"a.Closed","n":7}`,
		},
		"default of the reader": {
			recordOf(), recordOf(fieldOf("u", unionOf(opened, closed), `"default":{"n":1}`)), nil,
			`{"u":{"@type":"a.Opened","n":1}},{"u":{"@type":"a.Opened","n":1}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			reader := ""
			if c.reader != "" {
				reader = arrayOf(c.reader)
			}
			plan := compile(t, arrayOf(c.writer), reader, avro.Options{})
			body := wire(2, raw(c.items), 0)
			if got := convert(t, plan, body); got != "["+c.want+"]" {
				t.Errorf("got  %s\nwant [%s]", got, c.want)
			}
		})
	}
}

func TestErrorInTaggedBranchHasItsPath(t *testing.T) {
	plan := compile(t, recordOf(fieldOf("u", unionOf(opened, namedRecordOf("B", textField), `"string"`, `"bytes"`))), "", avro.Options{})
	for want, body := range map[string][]byte{"!field u.s: invalid UTF-8": wire(1, "\xff"), "!field u: the record is cut short": wire(3, 9)} {
		if got := convert(t, plan, body); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTaggedBranchesHaveJSONColumn(t *testing.T) {
	schema := recordOf(fieldOf("u", unionOf(enumOf("A", "X"), enumOf("B", "X"))))
	if got := compile(t, schema, "", avro.Options{}).Type().Fields[0].Kind; got != decode.JSON {
		t.Errorf("got kind %d, want JSON", got)
	}
}

func TestUnreadableSymbolErrorDoesNotDependOnValue(t *testing.T) {
	plan := compile(t, enumOf("E", "A", "B", "C"), enumOf("E", "A"), avro.Options{})
	for _, index := range []int{1, 2} {
		if got, want := convert(t, plan, wire(index)), "!the reader's enum E has no symbol B or C and no default"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
