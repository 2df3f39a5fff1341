package jsondoc

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

func TestRearrangedSchemasJudgeAsTheLibraryDoes(t *testing.T) {
	const whole, text = `{"type":"integer"}`, `{"type":"string"}`
	values := []string{`[]`, `[1]`, `["a"]`, `[1,2]`, `[1,"a"]`, `["a",1]`, `["a",1,"b"]`, `["a","b",1]`, `[[1],[]]`, `{"a":1}`, `{"ab":"c"}`, `{}`, `1`}
	for _, keywords := range []string{
		`"items":` + whole, `"items":false`, `"items":{"$ref":"#"}`, `"additionalItems":` + whole, `"items":` + whole + `,"additionalItems":false`,
		`"items":[` + text + `],"additionalItems":` + whole, `"items":[` + text + `],"additionalItems":false`, `"items":[` + text + `]`,
		`"prefixItems":[` + text + `],"items":` + whole, `"contains":` + whole, `"contains":` + text + `,"minContains":2`,
		`"contains":` + whole + `,"unevaluatedItems":false`, `"allOf":[{"items":` + whole + `}],"unevaluatedItems":false`,
		`"anyOf":[{"items":` + whole + `},{"prefixItems":[true]}],"unevaluatedItems":` + text, `"not":{"items":` + whole + `}`,
		`"propertyNames":{"maxLength":1}`, `"unevaluatedProperties":` + whole, `"properties":{"a":true},"unevaluatedProperties":false`,
	} {
		for _, draft := range []string{"draft-07", "draft/2019-09", "draft/2020-12"} {
			schema := `{"$schema":"http://json-schema.org/` + draft + `/schema",` + keywords + `}`
			compiler := jsonschema.NewCompiler()
			if err := compiler.AddResource("mem://test/root", parsed(t, schema)); err != nil {
				t.Fatal(err)
			}
			plain, err := compiler.Compile("mem://test/root")
			if err != nil {
				continue // the last draft has no list under "items"
			}
			plan := compile(t, schema, nil, true)
			for _, value := range values {
				_, got := plan.AppendJSON(t.Context(), nil, []byte(value))
				if want := plain.Validate(parsed(t, value)); (got == nil) != (want == nil) || errors.Is(got, errUnexplained) {
					t.Errorf("%s with %s: got %v, want %v", schema, value, got, want)
				}
			}
		}
	}
}

func parsed(t *testing.T, text string) any {
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func TestManyMismatchesTakeLittleMemory(t *testing.T) {
	var names []string
	for i := range 200 {
		names = append(names, fmt.Sprintf(`"n%d"`, i))
	}
	value := []byte("[" + strings.Repeat("{},", 20_000) + "{}]")
	for _, schema := range []string{
		`{"items":{"required":[` + strings.Join(names, ",") + `]}}`,
		`{"items":{"anyOf":[` + strings.Repeat(`{"type":"string"},`, 40) + `false]}}`,
	} {
		plan := compile(t, schema, nil, true)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := plan.AppendJSON(t.Context(), nil, value)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; err == nil || !strings.Contains(err.Error(), "field [0]") || used > 100*uint64(len(value)) {
			t.Errorf("%.30s: got %v after %d bytes of memory", schema, err, used)
		}
	}
}

func TestManyDeepMismatchesAreNotListed(t *testing.T) {
	plan := compile(t, `{"type":"array","items":{"$ref":"#"}}`, nil, true)
	value := strings.Repeat("[", 80) + strings.Repeat("1,", 46_000) + "1" + strings.Repeat("]", 80)
	if _, err := plan.AppendJSON(t.Context(), nil, []byte(value)); !errors.Is(err, errUnexplained) {
		t.Errorf("got %v", err)
	}
}

func TestDefinitionsAreFoundUnderEitherKeyword(t *testing.T) {
	for _, draft := range []string{`"title":"T"`, draft2020} {
		for _, rest := range []string{
			`"#/$defs/a"}],"definitions":{"a":{"type":"null"}},"$defs":{"b":{}}`,
			`"#/definitions/a"}],"$defs":{"a":{"type":"null"}}`,
			`"#/definitions/a"}],"$defs":{"a":{}},"definitions":{"a":{"type":"null"}}`,
		} {
			plan := compile(t, `{`+draft+`,"allOf":[{"$ref":`+rest+`}`, nil, true)
			_, good := plan.AppendJSON(t.Context(), nil, []byte("null"))
			if _, bad := plan.AppendJSON(t.Context(), nil, []byte("1")); good != nil || bad == nil {
				t.Errorf("%s: got %v and %v", rest, good, bad)
			}
		}
	}
}
