package avro_test

import (
	"strings"
	"testing"

	"github.com/protobridge/protobridge/internal/avro"
	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
)

func TestSchemasThatRegistriesHold(t *testing.T) {
	unit := `{"type":"enum","name":"Unit","namespace":"m","symbols":["KG"]}`
	holder := func(name, schema string) string {
		return `{"type":"record","name":"` + name + `","fields":[` + fieldOf("f", schema) + `]}`
	}
	for name, c := range map[string]struct {
		text       string
		references []string
		fullName   string
		want       string // of a body of zeros
	}{
		"invalid default":     {text: recordOf(fieldOf("f", `"string"`, `"default":null`)), fullName: "R", want: `{"f":""}`},
		"invalid names":       {text: `{"type":"record","name":"a-b","namespace":"1.c d","fields":[{"name":"x\"y","type":"int"}]}`, fullName: "1.c d.a-b", want: `{"x\"y":0}`},
		"error is a record":   {text: `{"type":"error","name":"E","fields":[` + fieldOf("f", `{"type":{"type":"int"}}`) + `]}`, fullName: "E", want: `{"f":0}`},
		"dotted name wins":    {text: `{"type":"enum","name":"a.E","namespace":"b","symbols":["X"]}`, fullName: "a.E", want: `"X"`},
		"reference":           {text: holder("R", `"m.Unit"`), references: []string{unit}, fullName: "R", want: `{"f":"KG"}`},
		"inherited namespace": {text: holder("m.R", `"Unit"`), references: []string{unit}, fullName: "m.R", want: `{"f":"KG"}`},
		"null namespace":      {text: holder("m.R", `"Suit"`), references: []string{suit}, fullName: "m.R", want: `{"f":"HEARTS"}`},
		"only a name":         {text: `"m.Unit"`, references: []string{unit}, fullName: "m.Unit", want: `"KG"`},
		"diamond":             {text: holder("R", `"B"`), references: []string{unit, holder("A", `"m.Unit"`), unit, holder("B", `"A"`)}, fullName: "R", want: `{"f":{"f":{"f":"KG"}}}`},
		"alias of a field":    {text: recordOf(fieldOf("f", `"int"`, `"aliases":["f"]`)), fullName: "R", want: `{"f":0}`},
		"type defined twice":  {text: holder("R", `"B"`), references: []string{holder("A", unit), holder("B", unit)}, fullName: "R", want: `{"f":{"f":"KG"}}`},
		"type named record":   {text: holder("R", `"record"`), references: []string{holder("record", `"int"`)}, fullName: "R", want: `{"f":{"f":0}}`},
	} {
		t.Run(name, func(t *testing.T) {
			s := parse(t, c.text, c.references...)
			plan, err := avro.Compile(s, nil, avro.Options{})
			if err != nil {
				t.Fatal(err)
			}
			if got := convert(t, plan, []byte{0}); got != c.want || s.Name() != c.fullName {
				t.Errorf("got %s of %s, want %s of %s", got, s.Name(), c.want, c.fullName)
			}
		})
	}
}

func TestBadSchemas(t *testing.T) {
	f := fieldOf("f", `"int"`)
	for _, c := range []struct {
		text  string
		cause fault.Cause
		want  string
	}{
		{``, fault.BadSchema, "not JSON"},
		{`"int" "int"`, fault.BadSchema, "text after its end"},
		{`7`, fault.BadSchema, "a type must be"},
		{`{"type":"array","name":"x"}`, fault.BadSchema, "a type must be"},
		{`{"type":"record","name":"a.R","fields":[{"name":"f","type":"Missing"}]}`, fault.BadSchema, `field f: unknown type "a.Missing"`},
		{`{"type":"record","fields":[]}`, fault.BadSchema, "has no name"},
		{`{"type":"record","name":"R"}`, fault.BadSchema, "no list of fields"},
		{recordOf(`7`), fault.BadSchema, "field 1 of record R has no name"},
		{recordOf(f, f), fault.BadSchema, "two fields named f"},
		{`[` + suit + `,` + suit + `]`, fault.BadSchema, "Suit is defined twice"},
		{`[["int"]]`, fault.BadSchema, "another union"},
		{`{"type":"enum","name":"E","symbols":[1]}`, fault.BadSchema, "no list of symbols"},
		{`{"type":"fixed","name":"F","size":-1}`, fault.BadSchema, "no valid size"},
		{nestedArrays(decode.MaxDepth + 1), fault.Limit, "1000 levels"},
		{`"int"` + strings.Repeat(" ", decode.MaxSchema), fault.Limit, "16 MiB"},
	} {
		_, err := avro.Parse(c.text, nil)
		if cause, _ := fault.CauseOf(err); cause != c.cause || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.80s: got %v, want %s", c.text, err, c.want)
		}
	}
}

func nestedArrays(depth int) string {
	return strings.Repeat(`{"type":"array","items":`, depth) + `"int"` + strings.Repeat("}", depth)
}
