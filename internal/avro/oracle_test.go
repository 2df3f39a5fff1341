package avro_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"math/big"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	twmb "github.com/twmb/avro"
	"pgregory.net/rapid"

	"github.com/protobridge/protobridge/internal/avro"
)

func TestMain(m *testing.M) {
	// Flags on the command line are parsed later, and so override these.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "400", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// A model is a random writer schema, a reader that can read it, and the writer's values.
type model struct {
	writer, reader string
	value          func(*rapid.T) []byte
}

func drawn[V any](g *rapid.Generator[V]) func(*rapid.T) []byte {
	return func(t *rapid.T) []byte { return wire(g.Draw(t, "value")) }
}

func scalars(name string) []model {
	same := func(schema string, value func(*rapid.T) []byte) model { return model{schema, schema, value} }
	data := rapid.Map(rapid.SliceOfN(rapid.Byte(), 1, 20), func(b []byte) string { return string(b) })
	fixed := func(size int) func(*rapid.T) []byte {
		return func(t *rapid.T) []byte { return rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "fixed") }
	}
	ints, longs := drawn(rapid.IntRange(math.MinInt32, math.MaxInt32)), drawn(rapid.Int())
	const first, last = -62135596800, 253402300799
	return []model{
		same(`"null"`, fixed(0)), same(`"boolean"`, drawn(rapid.SampledFrom([]raw{"\x00", "\x01"}))),
		same(`"int"`, ints), same(`"long"`, longs), same(`"float"`, fixed(4)), same(`"double"`, fixed(8)),
		same(`"string"`, drawn(rapid.String())), same(`"bytes"`, drawn(data)),
		same(`{"type":"fixed","name":"`+name+`","size":3}`, fixed(3)),
		same(`{"type":"fixed","name":"`+name+`","size":16,"logicalType":"uuid"}`, fixed(16)),
		same(`{"type":"fixed","name":"`+name+`","size":12,"logicalType":"duration"}`, fixed(12)),
		same(`{"type":"bytes","logicalType":"decimal","precision":60,"scale":7}`, drawn(data)),
		same(logicalOf("int", "date"), drawn(rapid.IntRange(first/86400, last/86400))),
		same(logicalOf("int", "time-millis"), drawn(rapid.IntRange(0, 86400e3-1))),
		same(logicalOf("long", "time-micros"), drawn(rapid.IntRange(0, 86400e6-1))),
		same(logicalOf("long", "timestamp-millis"), drawn(rapid.IntRange(first*1e3, last*1e3))),
		same(logicalOf("long", "timestamp-micros"), drawn(rapid.IntRange(first*1e6, last*1e6))),
		same(logicalOf("long", "timestamp-nanos"), longs),
		{`"int"`, `"long"`, ints}, {`"int"`, `"float"`, ints}, {`"long"`, `"double"`, longs}, {`"float"`, `"double"`, fixed(4)},
		{`"string"`, `"bytes"`, drawn(rapid.String())}, {`"bytes"`, `["null","string"]`, drawn(rapid.String())},
		{
			`{"type":"enum","name":"` + name + `","symbols":["A","B","C"]}`,
			`{"type":"enum","name":"` + name + `","symbols":["C","X","A"],"default":"X"}`, drawn(rapid.IntRange(0, 2)),
		},
	}
}

// drawModel names its types after their place, which makes the names unique.
func drawModel(t *rapid.T, name string, inUnion bool) model {
	const maxDepth = 4
	shape := rapid.SampledFrom([]string{"record", "scalar", "array", "map", "union", "scalar"}).Draw(t, "shape")
	switch {
	case len(name) > maxDepth:
	case shape == "record":
		return drawRecord(t, name)
	case shape == "array":
		item := drawModel(t, name+"a", false)
		return model{arrayOf(item.writer), arrayOf(item.reader), blocks(item.value)}
	case shape == "map":
		item := drawModel(t, name+"m", false)
		return model{mapOf(item.writer), mapOf(item.reader), blocks(func(t *rapid.T) []byte {
			return append(wire(rapid.StringOfN(rapid.RuneFrom([]rune("ab\"é")), 0, 2, -1).Draw(t, "key")), item.value(t)...)
		})}
	case shape == "union" && !inUnion:
		m, other := drawModel(t, name+"u", true), `{"type":"enum","name":"`+name+`","symbols":["U"]}`
		// The other library does not say which branch it read, so bytes beside an enum have a test of their own.
		isBase64 := func(schema string) bool {
			return schema == `"bytes"` || strings.HasPrefix(schema, `{"type":"fixed"`) && !strings.Contains(schema, "logicalType")
		}
		if !strings.HasPrefix(m.reader, "[") && !isBase64(m.writer) && !isBase64(m.reader) {
			return model{"[" + other + "," + m.writer + "]", "[" + m.reader + "," + other + "]", func(t *rapid.T) []byte {
				if rapid.Bool().Draw(t, "second") {
					return append(wire(1), m.value(t)...)
				}
				return wire(0, 0)
			}}
		}
	}
	all := scalars(name)
	return all[rapid.IntRange(0, len(all)-1).Draw(t, "scalar")]
}

func drawRecord(t *rapid.T, name string) model {
	var written, read []string
	var values []func(*rapid.T) []byte
	for i := range rapid.IntRange(0, 6).Draw(t, "fields") {
		key := "f" + strconv.Itoa(i)
		m := drawModel(t, name+strconv.Itoa(i), false)
		written, values = append(written, fieldOf(key, m.writer)), append(values, m.value)
		switch rapid.SampledFrom([]string{"kept", "kept", "renamed", "dropped", "replaced"}).Draw(t, "fate") {
		case "kept":
			read = append(read, fieldOf(key, m.reader))
		case "renamed":
			read = append(read, fieldOf("new_"+key, m.reader, `"aliases":["`+key+`"]`))
		case "replaced":
			read = append(read, fieldOf("new_"+key, arrayOf(`"double"`), `"default":[1.5]`))
		}
	}
	if rapid.Bool().Draw(t, "reorder") {
		read = rapid.Permutation(read).Draw(t, "order")
	}
	record := func(fields []string) string { return strings.Replace(recordOf(fields...), `"R"`, `"`+name+`"`, 1) }
	return model{record(written), record(read), func(t *rapid.T) (body []byte) {
		for _, value := range values {
			body = append(body, value(t)...)
		}
		return body
	}}
}

// blocks draws the items of an array or map, in blocks with and without a size.
func blocks(item func(*rapid.T) []byte) func(*rapid.T) []byte {
	return func(t *rapid.T) (body []byte) {
		for _, count := range rapid.SliceOfN(rapid.IntRange(1, 5), 0, 2).Draw(t, "blocks") {
			var items []byte
			for range count {
				items = append(items, item(t)...)
			}
			if rapid.Bool().Draw(t, "sized") {
				body = slices.Concat(body, wire(-count, len(items)), items)
			} else {
				body = slices.Concat(body, wire(count), items)
			}
		}
		return append(body, 0)
	}
}

func TestAgreesWithAnotherLibrary(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		m := drawModel(rt, "T", false)
		writer, body := twmb.MustParse(m.writer), m.value(rt)
		resolved, err := twmb.Resolve(writer, twmb.MustParse(m.reader))
		if err != nil {
			rt.Fatal(err)
		}
		for reader, oracle := range map[string]*twmb.Schema{"": writer, m.reader: resolved} {
			var value, got any
			if _, err := oracle.Decode(body, &value); err != nil {
				rt.Fatal(err)
			}
			plan := compile(t, m.writer, reader, avro.Options{})
			text := convert(t, plan, body)
			in := json.NewDecoder(strings.NewReader(text))
			in.UseNumber()
			if err := in.Decode(&got); err != nil {
				rt.Fatalf("%v in %s", err, text)
			}
			if diff := cmp.Diff(asRow(value), got, dateAsMidnight); diff != "" {
				rt.Fatalf("writer %s\nreader %s\n%s", m.writer, reader, diff)
			}
			if len(body) > 0 {
				if cut := convert(t, plan, body[:rapid.IntRange(0, len(body)-1).Draw(rt, "cut")]); !strings.HasSuffix(cut, "cut short") {
					rt.Fatalf("a body that was cut gave %s", cut)
				}
			}
		}
		if got, want := parse(t, m.writer).Fingerprint(), writer.Fingerprint(twmb.NewRabin()); fmt.Sprintf("%016x", got) != fmt.Sprintf("%x", want) {
			rt.Fatalf("fingerprint %x, want %x", got, want)
		}
	})
}

// asRow turns the other library's value into what a row should hold.
func asRow(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for key := range v {
			v[key] = asRow(v[key])
		}
	case []any:
		items := make([]any, len(v))
		for i := range v {
			items[i] = asRow(v[i])
		}
		return items
	case int32, int64, float32, float64:
		if text, err := json.Marshal(v); err == nil {
			return json.Number(text)
		}
		return strings.NewReplacer("+Inf", "Infinity", "-Inf", "-Infinity").Replace(fmt.Sprint(v))
	case []byte:
		return base64.StdEncoding.EncodeToString(v)
	case [16]byte:
		return fmt.Sprintf("%x-%x-%x-%x-%x", v[:4], v[4:6], v[6:8], v[8:10], v[10:])
	case *big.Rat:
		return v.FloatString(7)
	case twmb.Duration:
		return asRow(map[string]any{"months": int64(v.Months), "days": int64(v.Days), "milliseconds": int64(v.Milliseconds)})
	case time.Duration:
		return clock(time.Time{}.Add(v))
	case time.Time:
		return v.UTC().Format(time.DateOnly) + "T" + clock(v.UTC()) + "Z"
	}
	return value
}

// dateAsMidnight is needed since the other library gives a date as an instant.
var dateAsMidnight = cmp.Comparer(func(a, b string) bool { return a == b || a == b+"T00:00:00Z" || b == a+"T00:00:00Z" })

func clock(t time.Time) string {
	text := t.Format("15:04:05.000000000")
	for strings.HasSuffix(text, "000") && strings.Contains(text, ".") {
		text = strings.TrimSuffix(strings.TrimSuffix(text, "000"), ".")
	}
	return text
}

// FuzzPlan feeds any schemas and bytes. What is not refused must be JSON that
// has no repeated key, and skipping must find the same end as writing.
func FuzzPlan(f *testing.F) {
	for seed := range 30 {
		type example struct {
			model
			body []byte
		}
		e := rapid.Custom(func(t *rapid.T) example {
			m := drawRecord(t, "T")
			return example{m, m.value(t)}
		}).Example(seed)
		f.Add(e.writer, e.reader, e.body)
	}
	f.Add(linked, linked, wire(1, 1, 0))
	f.Add(logicalOf("bytes", "big-decimal"), `"bytes"`, wire(string(wire("\x7b", 2))))
	f.Fuzz(func(t *testing.T, writerText, readerText string, body []byte) {
		writer, err := avro.Parse(writerText, nil)
		if err != nil {
			return
		}
		reader, _ := avro.Parse(readerText, nil)
		plan, err := avro.Compile(writer, reader, avro.Options{})
		if err != nil {
			return
		}
		text := convert(t, plan, body)
		if strings.HasPrefix(text, "!") || len(text) > 1<<16 {
			return
		}
		var value any
		in := json.NewDecoder(strings.NewReader(text))
		in.UseNumber()
		if err := in.Decode(&value); err != nil || !json.Valid([]byte(text)) {
			t.Fatalf("%v in %s", err, text)
		}
		if again, _ := json.Marshal(value); tokens(again) != tokens([]byte(text)) {
			t.Errorf("a key is repeated in %s", text)
		}
		if _, size, err := writer.Next(body); err != nil || size != len(body) {
			t.Errorf("skipping took %d of %d bytes: %v", size, len(body), err)
		}
	})
}

func tokens(text []byte) (count int) {
	for in := json.NewDecoder(bytes.NewReader(text)); ; count++ {
		if _, err := in.Token(); err != nil {
			return count
		}
	}
}
