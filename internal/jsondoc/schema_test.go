package jsondoc

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
)

type refs = map[string]string

const (
	customer  = `{"title":"Customer","type":"object","properties":{"id":{"type":"integer"}},"required":["id"]}`
	draft2020 = `"$schema":"https://json-schema.org/draft/2020-12/schema"`
)

func compile(t testing.TB, text string, references refs, validate bool) *Plan {
	t.Helper()
	plan, err := Compile(text, references, validate)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func TestTypeDescribesProperties(t *testing.T) {
	plan := compile(t, `{"title":"Order","allOf":[{"$ref":"base.json"},{"properties":{"late":{"type":"boolean"}}}],
	  "properties":{
		"total":{"type":["null","number"]},
		"at":{"oneOf":[{"type":"null","title":"Not included"},{"$ref":"#/$defs/a~1b"}]},
		"day":{"type":"string","format":"date"},
		"state":{"enum":["new",null]},
		"version":{"const":2},
		"amount":{"anyOf":[{"type":"integer"},{"type":"number"}]},
		"mixed":{"type":["string","integer"]},
		"lines":{"type":"array"},
		"parent":{"$ref":"#"},
		"lost":{"$ref":"absent.json"},
		"id":{"minimum":0},
		"data":{"oneOf":[{"type":"null"},{"$ref":"Customer.json"}]}},
	  "required":true,
	  "definitions":{"a/b":{"type":"string","format":"date-time"}}}`,
		refs{"base.json": `{"title":"Base","properties":{"id":{"type":"integer"}}}`, "Customer.json": customer}, false)
	want := &decode.Type{Name: "Order", Fields: []decode.Field{
		{Key: "total", Kind: decode.Float64}, {Key: "at", Kind: decode.TimestampText}, {Key: "day", Kind: decode.Date},
		{Key: "state", Kind: decode.Text}, {Key: "version", Kind: decode.Int64}, {Key: "amount", Kind: decode.Float64},
		{Key: "mixed"}, {Key: "lines"}, {Key: "parent"}, {Key: "lost"}, {Key: "id", Kind: decode.Int64},
		{Key: "data", Object: &decode.Type{Name: "Customer", Fields: []decode.Field{{Key: "id", Kind: decode.Int64}}}},
		{Key: "late", Kind: decode.Bool},
	}}
	if diff := cmp.Diff(want, plan.Type()); diff != "" {
		t.Error(diff)
	}
}

func TestTypeOfOtherRoots(t *testing.T) {
	references := refs{"c": customer, "p": `{"title":"Product","properties":{"id":{"type":"string"},"n":{"type":"integer"}}}`}
	for text, want := range map[string]*decode.Type{
		`{"type":"string"}`:                     {Fields: []decode.Field{{Whole: true, Kind: decode.Text}}},
		`{"type":"array"}`:                      {Fields: []decode.Field{{Whole: true}}},
		`{"properties":{"":{"type":"string"}}}`: {Fields: []decode.Field{{Key: "", Kind: decode.Text}}},
		`{"type":"object"}`:                     {},
		`{"$ref":"c"}`:                          {Name: "Customer", Fields: []decode.Field{{Key: "id", Kind: decode.Int64}}},
		`{"oneOf":[{"$ref":"c"},{"$ref":"p"}]}`: {Fields: []decode.Field{{Key: "id"}, {Key: "n", Kind: decode.Int64}}},
		`true`:                                  {},
	} {
		if diff := cmp.Diff(want, compile(t, text, references, false).Type()); diff != "" {
			t.Errorf("%s: %s", text, diff)
		}
	}
}

func TestReferencesResolve(t *testing.T) {
	const withID = `{"$id":"https://other.test/v1/c.json","properties":{"id":{"$ref":"id.json"}}}`
	const integer = `{"type":"integer"}`
	for name, c := range map[string]struct {
		text       string
		references refs
	}{
		"bare name":          {`{"allOf":[{"$ref":"Customer.json"}]}`, refs{"Customer.json": customer}},
		"name with a space":  {`{"allOf":[{"$ref":"my customer"}]}`, refs{"my customer": customer}},
		"parent folder":      {`{"allOf":[{"$ref":"../c.json"}]}`, refs{"../c.json": customer}},
		"URL":                {`{"$ref":"https://acme.test/c.json#"}`, refs{"https://acme.test/c.json": customer}},
		"under $id":          {`{"$id":"https://acme.test/s/o.json","allOf":[{"$ref":"c.json"}]}`, refs{"c.json": customer}},
		"$id beside $ref":    {`{"$id":"https://acme.test/s/o.json","$ref":"c.json"}`, refs{"c.json": customer}},
		"under a URN":        {`{"$id":"urn:acme:order","allOf":[{"$ref":"c.json"}]}`, refs{"c.json": customer}},
		"a URN":              {`{"allOf":[{"$ref":"urn:acme:c"}]}`, refs{"urn:acme:c": customer}},
		"draft 4":            {`{"$schema":"http://json-schema.org/draft-04/schema#","id":"http://a.test/o","allOf":[{"$ref":"c"}]}`, refs{"c": customer}},
		"draft 2020":         {`{` + draft2020 + `,"$id":"https://acme.test/o","$ref":"c.json"}`, refs{"c.json": customer}},
		"unknown draft":      {`{"$schema":"https://acme.test/meta","$ref":"c.json"}`, refs{"c.json": customer}},
		"nested, own $id":    {`{"$ref":"c.json"}`, refs{"c.json": withID, "id.json": integer}},
		"nested, in folder":  {`{"$ref":"a/c.json"}`, refs{"a/c.json": `{"properties":{"id":{"$ref":"b/id.json"}}}`, "b/id.json": integer}},
		"by its $id":         {`{"$ref":"https://other.test/v1/c.json"}`, refs{"c": withID, "id.json": integer}},
		"fragment":           {`{"$ref":"all.json#/definitions/c"}`, refs{"all.json": `{"definitions":{"c":` + customer + `}}`}},
		"$defs, definitions": {`{` + draft2020 + `,"$ref":"#/$defs/c","definitions":{"c":` + customer + `}}`, nil},
		"the same, draft 7":  {`{"$ref":"#/$defs/c","definitions":{"c":` + customer + `}}`, nil},
		"copied $id":         {`{"$id":"http://example.com/example.json","allOf":[{"$ref":"c"}]}`, refs{"c": `{"$id":"http://example.com/example.json",` + customer[1:]}},
	} {
		t.Run(name, func(t *testing.T) {
			plan := compile(t, c.text, c.references, true)
			if _, err := plan.AppendJSON(t.Context(), nil, []byte(`{"id":12345678901234567890}`)); err != nil {
				t.Error(err)
			}
			if _, err := plan.AppendJSON(t.Context(), nil, []byte(`{"id":"7"}`)); err == nil || !strings.Contains(err.Error(), "field id is string") {
				t.Errorf("a wrong id gives %v", err)
			}
			if diff := cmp.Diff([]decode.Field{{Key: "id", Kind: decode.Int64}}, plan.Type().Fields); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestBadSchemaMattersOnlyWithValidation(t *testing.T) {
	file := filepath.Join(t.TempDir(), "customer.json")
	if err := os.WriteFile(file, []byte(customer), 0o600); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		``:                                "unexpected end",
		`{"type":`:                        "unexpected end",
		`7`:                               "does not compile",
		`{"type":"text"}`:                 "does not compile",
		`{"pattern":"("}`:                 "does not compile",
		`{"$ref":"absent.json"}`:          "absent.json",
		`{"$ref":"file://` + file + `"}`:  "nothing else is loaded",
		`{"maximum":1e999999}`:            "field maximum: number is past the limit",
		`{"enum":` + nested(2000) + `}`:   "depth is past the limit",
		`{"allOf":[` + manySchemas + `]}`: "limit of 20000 objects",
	} {
		_, err := Compile(text, nil, true)
		if _, bad := fault.CauseOf(err); !bad || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v; want a bad record with %q", text, err, want)
		}
		if got, err := compile(t, text, nil, false).AppendJSON(t.Context(), nil, []byte(`{"a": 1}`)); string(got) != `{"a":1}` {
			t.Errorf("%.40s: without validation, got %s, %v", text, got, err)
		}
	}
}

var manySchemas = strings.Repeat("{},", maxSchemaObjects) + "{}"

func TestValidationNamesFieldsAndQuotesNoValue(t *testing.T) {
	plan := compile(t, `{"type":"object","additionalProperties":false,"properties":{
		"items":{"items":{"properties":{"sku":{"pattern":"^[A-Z]+$"},"0":{"maximum":9}},"required":["sku"]}},
		"mail":{"format":"email"}, "state":{"enum":["new"]}, "code":{"pattern":"^(?!secret)\\w+$"},
		"tags":{"propertyNames":{"maxLength":2}}, "both":{"oneOf":[{},{}]},
		"who":{"oneOf":[{"type":"null"},{"$ref":"c"}]}}}`, refs{"c": customer}, true)
	for value, want := range map[string]string{
		`{"code":"open","who":{"id":1.0}}`:         "",
		`"secret"`:                                 "the value is string, not object",
		`{"items":[{"sku":"A"},{"sku":"secret"}]}`: `field items[1].sku breaks "pattern"`,
		`{"items":[{"0":31337}]}`:                  `field items[0].0 breaks "maximum"; field items[0].sku is required`,
		`{"mail":"secret","state":"secret"}`:       `field mail is not in the format email; field state breaks "enum"`,
		`{"code":"secret"}`:                        `field code breaks "pattern"`,
		`{"secret":"secret"}`:                      "field * is not allowed",
		`{"tags":{"secret":1}}`:                    `the value holds a name that breaks "propertyNames"`,
		`{"both":1}`:                               `field both fits more than one branch of "oneOf"`,
		`{"who":{"id":"secret"}}`:                  "field who.id is string, not integer; field who is object, not null",
		`{"items":[{},{},{},{},{},{},{}]}`:         "field items[4].sku is required; and more",
	} {
		got, err := plan.AppendJSON(t.Context(), []byte("x"), []byte(value))
		if want == "" {
			if string(got) != "x"+value {
				t.Errorf("%s: got %s, %v", value, got, err)
			}
			continue
		}
		cause, _ := fault.CauseOf(err)
		if cause != fault.Malformed || string(got) != "x" || !strings.HasSuffix(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %s, %v; want %s", value, got, err, want)
		}
	}
}

func TestValidationEnds(t *testing.T) {
	const tree = `"oneOf":[{"items":{"$ref":"#"},"minItems":1},{"items":{"$ref":"#"},"maxItems":1}]}`
	for name, c := range map[string]struct{ schema, value, next string }{
		"huge exponent":          {`{"multipleOf":3}`, `1e99999999999999999999`, `3`},
		"tiny exponent":          {`{"multipleOf":3}`, `1e-999999`, `3`},
		"long number":            {`{"multipleOf":3}`, strings.Repeat("7", 1<<20), `3`},
		"backtracking":           {`{"pattern":"^(?=a)(a|aa?)+$"}`, `"` + strings.Repeat("a", 80) + `!"`, `"a"`},
		"recursive oneOf":        {`{` + tree, nested(200), `[]`},
		"around a long string":   {`{` + tree, strings.Repeat("[", 200) + `"` + strings.Repeat("x", 1<<18) + `"` + strings.Repeat("]", 200), `[]`},
		"recursive oneOf, newer": {`{` + draft2020 + `,` + tree, nested(200), `[]`},
	} {
		plan := compile(t, c.schema, nil, true)
		_, err := plan.AppendJSON(t.Context(), nil, []byte(c.value))
		if cause, _ := fault.CauseOf(err); cause != fault.Limit {
			t.Errorf("%s: got %v; want a limit", name, err)
		}
		if _, err := plan.AppendJSON(t.Context(), nil, []byte(c.next)); err != nil {
			t.Errorf("%s: the next value gives %v", name, err)
		}
	}
}

func TestLargeValueOfManyBranchesFitsTheBudget(t *testing.T) {
	if os.Getenv("TEST_LONG") != "true" {
		t.Skip("runs with TEST_LONG=true")
	}
	var branches []string
	for i := range 100 {
		branches = append(branches, fmt.Sprintf(`{"allOf":[{"$ref":"c"}],"properties":{"kind":{"const":%d}}}`, i))
	}
	plan := compile(t, `{"items":{"oneOf":[`+strings.Join(branches, ",")+`]}}`, refs{"c": customer}, true)
	const item = `{"id":1,"kind":99,"note":"an item of the last branch"}`
	if _, err := plan.AppendJSON(t.Context(), nil, []byte("["+strings.Repeat(item+",", 3000)+item+"]")); err != nil {
		t.Error(err)
	}
}

func TestDescribingEnds(t *testing.T) {
	var definitions strings.Builder
	for i := range 60 {
		fmt.Fprintf(&definitions, `"%d":{"allOf":[{"$ref":"#/$defs/%d"},{"$ref":"#/$defs/%[2]d"}]},`, i, i+1)
	}
	plan := compile(t, `{"properties":{"a":{"type":"boolean"}},"$ref":"#/$defs/0","$defs":{`+definitions.String()+`"60":{}}}`, nil, false)
	if diff := cmp.Diff([]decode.Field{{Key: "a", Kind: decode.Bool}}, plan.Type().Fields); diff != "" {
		t.Error(diff)
	}
}

func TestValidationIsSafeToShare(t *testing.T) {
	plan := compile(t, `{"$ref":"c"}`, refs{"c": customer}, true)
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for range 200 {
				_, good := plan.AppendJSON(t.Context(), nil, []byte(`{"id":1}`))
				if _, bad := plan.AppendJSON(t.Context(), nil, []byte(`{}`)); good != nil || bad == nil {
					t.Errorf("got %v and %v", good, bad)
					return
				}
			}
		})
	}
	group.Wait()
}

func FuzzCompile(f *testing.F) {
	f.Add(`{"properties":{"data":{"oneOf":[{"$ref":"c#/properties/id"},{"enum":[1,"\ud800"]}]}},"$id":"a/b"}`, customer, `{"data":1}`)
	f.Add(`{`+draft2020+`,"items":{"$ref":"#/$defs/a"},"definitions":{"a":{"$ref":"c"}}}`, `{"propertyNames":false}`, `[{"a":[]}]`)
	f.Fuzz(func(t *testing.T, text, reference, value string) {
		if compile(t, text, refs{"c": reference}, false).Type() == nil {
			t.Fatal("no type")
		}
		plan, err := Compile(text, refs{"c": reference}, true)
		if err == nil {
			_, err = plan.AppendJSON(t.Context(), nil, []byte(value))
		}
		if _, bad := fault.CauseOf(err); err != nil && !bad {
			t.Fatalf("not a bad record: %v", err)
		}
	})
}

func TestRepeatedIDsAndAnchors(t *testing.T) {
	const draft4 = `"$schema":"http://json-schema.org/draft-04/schema#",`
	// Each subschema stands under the properties a and b, and allows only integers.
	for name, c := range map[string]struct{ top, subschema string }{
		"relative":            {`"$id":"/edit/1",`, `{"$id":"/part/1","type":"integer"}`},
		"URN":                 {"", `{"$id":"urn:part","type":"integer"}`},
		"the root's own":      {`"$id":"https://a.test/r",`, `{"$id":"https://a.test/r","type":"integer"}`},
		"draft 4":             {draft4, `{"id":"part","type":"integer"}`},
		"with inner pointer":  {"", `{"$id":"/part","allOf":[{"$ref":"#/definitions/n"}],"definitions":{"n":{"type":"integer"}}}`},
		"with inner id":       {"", `{"$id":"/p/1","allOf":[{"$ref":"n"}],"definitions":{"n":{"$id":"n","type":"integer"}}}`},
		"with reference":      {"", `{"$id":"part","allOf":[{"$ref":"n.json"}]}`},
		"named from outside":  {`"$defs":{"x":{"$id":"/part"}},"additionalProperties":{"$ref":"/part"},`, `{"$id":"/part","type":"integer"}`},
		"anchor in $id":       {"", `{"$id":"#part","type":"integer"}`},
		"$anchor":             {draft2020 + ",", `{"$anchor":"part","type":"integer"}`},
		"$dynamicAnchor":      {draft2020 + ",", `{"$anchor":"part","$dynamicAnchor":"part","type":"integer"}`},
		"beside $ref in 2020": {draft2020 + ",", `{"$id":"/part","$ref":"#/$defs/n","$defs":{"n":{"type":"integer"}}}`},
		"in a constant":       {"", `{"$id":"/part","anyOf":[{"type":"integer"},{"const":{"$id":"/part"}}]}`},
	} {
		t.Run(name, func(t *testing.T) {
			plan := compile(t, `{`+c.top+`"properties":{"a":`+c.subschema+`,"b":`+c.subschema+`}}`, refs{"n.json": `{"type":"integer"}`}, true)
			for value, isValid := range map[string]bool{
				`{"a":1,"b":2}`: true, `{"a":""}`: false, `{"b":""}`: false, `{"b":{"$id":"/part"}}`: name == "in a constant",
			} {
				if _, err := plan.AppendJSON(t.Context(), nil, []byte(value)); (err == nil) != isValid {
					t.Errorf("%s: got %v", value, err)
				}
			}
		})
	}
}
