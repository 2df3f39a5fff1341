package jsondoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
)

func nested(levels int) string { return strings.Repeat("[", levels) + strings.Repeat("]", levels) }

func wide(members int, last string) string {
	var text strings.Builder
	for i := range members {
		fmt.Fprintf(&text, `"k%d":0,`, i)
	}
	return "{" + text.String() + `"` + last + `":0}`
}

var passing = []struct{ name, sent, want string }{
	{"white space goes", "\r\n{ \"a b\" :\t[ 1 , { } , [ ] ]\n} \n", `{"a b":[1,{},[]]}`},
	{"byte order mark goes", byteOrderMark + ` {"a":1}`, `{"a":1}`},
	{"numbers", `[2.50,-0,1E+2,1e-999999,12345678901234567890123]`, ""},
	{"escapes", `"\u00e9\/\"\\\n\ud83d\ude00\u0000\ufffd"`, ""},
	{"text", `["naïve 日本語 😀 <&>` + "\u2028\ufffd\x7f" + `"]`, ""},
	{"scalar", ` true `, `true`},
	{"one name in several objects", `{"a":{"a":1,"b":{"a":2}},"b":[{"a":1},{"a":1}],"A":null,"":false}`, ""},
	{"many names", wide(500, "k"), ""},
	{"repeated name", `{"o":{ "a":{"x":1,"x":2} , "b":2.50,"a":2,"a":[{"c":1,"c":3}]}}`, `{"o":{"b":2.50,"a":[{"c":3}]}}`},
	{"repeated through an escape", `{"é":1,"\u00E9":2}`, `{"\u00E9":2}`},
	{"repeated among many", wide(500, `\u006b7`), strings.Replace(wide(500, `\u006b7`), `"k7":0,`, "", 1)},
	{"repeated throughout", "{" + strings.Repeat(`"a":1,"b":2,`, 5000) + `"a":3}`, `{"b":2,"a":3}`},
	{"deepest", nested(decode.MaxDepth), ""},
}

var refused = []struct{ name, sent, want string }{
	{"empty", ``, "byte 0: the value is cut short"},
	{"cut short", `{"a":[1,"x`, "invalid JSON at byte 10: the value is cut short"},
	{"text after the value", `{"a":1},"offset":9`, "byte 7: more follows"},
	{"two lines", "{}\n{}", "more follows"},
	{"NUL after the value", "{}\x00", "more follows"},
	{"trailing comma", `{"a":1,}`, "expected a name"},
	{"trailing comma in an array", `[1,]`, "invalid JSON at byte 3: expected a value"},
	{"no colon", `{"a" 1}`, "expected a colon"},
	{"wrong bracket", `{"a":1]`, "expected a comma"},
	{"leading zero", `[01]`, "expected a comma"},
	{"bare point", `[1.e3]`, "expected a digit"},
	{"bare exponent", `[1e]`, "expected a digit"},
	{"NaN", `{"a":NaN}`, "no NaN or Infinity"},
	{"wrong word", `[nulL]`, "expected a value"},
	{"raw line feed", "\"a\nb\"", "control character"},
	{"bad escape", `"\x41"`, "invalid escape"},
	{"bad hex", `"\u00g1"`, "invalid escape"},
	{"Latin-1", "{\"items\":[{\"sku\":\"caf\xe9\"}]}", "invalid JSON at byte 21: invalid UTF-8"},
	{"encoded surrogate", "\"\xed\xa0\x80\"", "invalid UTF-8"},
	{"high surrogate alone", `"\ud83d!"`, "surrogate"},
	{"bad hex in a pair", `"\ud800\udCX0"`, "surrogate"},
	{"low surrogate first", `"\ude00\ud83d"`, "surrogate"},
	{"too deep", nested(decode.MaxDepth + 1), "depth is past the limit"},
}

func TestValuesPassAsSent(t *testing.T) {
	for _, c := range passing {
		want := c.want
		if want == "" {
			want = c.sent
		}
		if got, err := Append([]byte("x"), []byte(c.sent)); err != nil || string(got) != "x"+want {
			t.Errorf("%s: got %s, %v; want x%s", c.name, got, err, want)
		}
	}
}

func TestBadValuesAreRefused(t *testing.T) {
	for _, c := range refused {
		got, err := Append([]byte("x"), []byte(c.sent))
		if _, bad := fault.CauseOf(err); !bad || !strings.Contains(err.Error(), c.want) || len(err.Error()) > 400 || string(got) != "x" {
			t.Errorf("%s: got %q, %v; want a bad record with %q", c.name, got, err, c.want)
		}
	}
	if _, err := Append(nil, make([]byte, decode.MaxRow+1)); !errors.Is(err, decode.ErrRowSize) {
		t.Errorf("past the row limit: got %v", err)
	}
}

func TestErrorsHoldNoMemberName(t *testing.T) {
	plan := compile(t, `{"properties":{"byUser":{"additionalProperties":{"properties":{"age":{"type":"integer"}},"required":["id"]}}}}`, nil, true)
	for value, want := range map[string]string{
		`{"secret":{"secret":nul}}`:                      "invalid JSON at byte 20: expected a value",
		`{"secret":` + nested(decode.MaxDepth) + `}`:     decode.ErrDepth.Error(),
		`{"byUser":{"secret":{"age":1e9999}}}`:           "field byUser.*.age: " + errNumberSize.Error(),
		`{"byUser":{"secret1":{"age":""},"secret2":{}}}`: "JSON Schema validation: field byUser.*.age is string, not integer; field byUser.*.id is required",
	} {
		if _, err := plan.AppendJSON(t.Context(), nil, []byte(value)); err == nil || err.Error() != want {
			t.Errorf("%.50s: got %v, want %s", value, err, want)
		}
	}
}

func TestLooks(t *testing.T) {
	for value, want := range map[string]bool{
		`{`: true, " \r\n[": true, byteOrderMark + "\t{": true,
		"": false, " ": false, `"a"`: false, "12": false, "\x00{": false,
	} {
		if got := Looks([]byte(value)); got != want {
			t.Errorf("Looks(%q) = %v", value, got)
		}
	}
}

func TestNoAllocationPerValue(t *testing.T) {
	value, dst := []byte(`[ {"\u00e9": "\ud83d\ude00", "b": 1}, `+wide(100, "k")+`]`), make([]byte, 0, 4096)
	// The race detector makes the pool drop some scanners, so take the best run.
	least := 1.0
	for range 20 {
		least = min(least, testing.AllocsPerRun(1, func() { _, _ = Unframed.Decoder.AppendJSON(t.Context(), dst, value) }))
	}
	if least != 0 {
		t.Error("a value allocates")
	}
}

// FuzzAppend checks the scanner, Members and the validator's tree against encoding/json.
func FuzzAppend(f *testing.F) {
	for _, c := range append(passing, refused...) {
		if len(c.sent) < 200 {
			f.Add([]byte(c.sent))
		}
	}
	f.Add([]byte(wide(fewNames+1, "k")))
	f.Fuzz(func(t *testing.T, sent []byte) {
		got, err := Append(nil, sent)
		if errors.Is(err, decode.ErrDepth) {
			return
		}
		var compact bytes.Buffer
		valid := json.Compact(&compact, bytes.TrimPrefix(sent, []byte(byteOrderMark))) == nil &&
			utf8.Valid(sent) && !hasLoneSurrogate(sent)
		if valid != (err == nil) || valid && (repeatsName(decoder(got)) || !repeatsName(decoder(compact.Bytes())) && !bytes.Equal(got, compact.Bytes())) {
			t.Fatalf("got %q, %v; want %q, valid %v", got, err, compact.Bytes(), valid)
		}
		if !valid {
			return
		}
		var want any
		if err := decoder(compact.Bytes()).Decode(&want); err != nil {
			t.Fatal(err)
		}
		if tree, err := new(treeBuilder).build(got); !errors.Is(err, errNumberSize) && !reflect.DeepEqual(tree, want) {
			t.Fatalf("tree is %#v, %v; want %#v", tree, err, want)
		}
		members, wantMembers := map[string]json.RawMessage{}, map[string]json.RawMessage{}
		for name, value := range Members(got) {
			members[string(Unquote(nil, name))] = value
		}
		if got[0] == '{' && json.Unmarshal(got, &wantMembers) != nil || !reflect.DeepEqual(members, wantMembers) {
			t.Fatalf("members are %s; want %s", members, wantMembers)
		}
	})
}

func decoder(text []byte) *json.Decoder {
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	return d
}

var escapes = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\ud[89a-f]..|\\.`)

func hasLoneSurrogate(text []byte) bool {
	for _, escape := range escapes.FindAll(text, -1) {
		if len(escape) == len(`\ud800`) {
			return true
		}
	}
	return false
}

func repeatsName(tokens *json.Decoder) bool {
	opening, _ := tokens.Token()
	if _, ok := opening.(json.Delim); !ok {
		return false
	}
	for seen := map[json.Token]bool{}; tokens.More(); {
		if opening == json.Delim('{') {
			name, _ := tokens.Token()
			if seen[name] {
				return true
			}
			seen[name] = true
		}
		if repeatsName(tokens) {
			return true
		}
	}
	_, _ = tokens.Token()
	return false
}

func BenchmarkAppend(b *testing.B) {
	const item = `{"sku":"SKU-123456","name":"Café table, oak","quantity":3,"price":129.95,"tags":["home","sale"],"gift":false}`
	const schema = `{"properties":{"sku":{"type":"string"},"quantity":{"type":"integer"},"price":{"type":"number"}},"items":{"$ref":"#"}}`
	for _, value := range [][]byte{[]byte(item), []byte("[" + strings.Repeat(item+",", 120) + item + "]")} {
		run := func(name string, convert func(dst []byte) ([]byte, error)) {
			b.Run(fmt.Sprintf("%dB/%s", len(value), name), func(b *testing.B) {
				dst := make([]byte, 0, 2*len(value))
				b.SetBytes(int64(len(value)))
				b.ReportAllocs()
				for b.Loop() {
					if _, err := convert(dst); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
		validating := compile(b, schema, nil, true)
		run("checked", func(dst []byte) ([]byte, error) { return Append(dst, value) })
		run("validated", func(dst []byte) ([]byte, error) { return validating.AppendJSON(b.Context(), dst, value) })
		run("json.Compact", func(dst []byte) ([]byte, error) { return nil, json.Compact(bytes.NewBuffer(dst), value) })
	}
}
