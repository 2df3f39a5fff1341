package tables

import (
	"cmp"
	"flag"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/timestamps"
)

func TestViewsOnlyGrow(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	long := strings.Repeat("é", 40)
	field := rapid.Custom(func(t *rapid.T) decode.Field {
		return decode.Field{
			Key:    rapid.SampledFrom([]string{"a", "A", "a__text", "a__2", "_key", "", "value", long, long + "x"}).Draw(t, "key"),
			Number: rapid.Int32Range(1, 4).Draw(t, "number"),
			Kind:   rapid.SampledFrom([]decode.Kind{decode.Int32, decode.Int64, decode.Float32, decode.Text}).Draw(t, "kind"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		var layouts []*Layout
		var before []Column
		format1Count := rapid.IntRange(0, 4).Draw(t, "format1Count")
		for _, fields := range rapid.SliceOfN(rapid.SliceOfDistinct(field, func(f decode.Field) int32 { return f.Number }), 1, 8).Draw(t, "versions") {
			layouts = append(layouts, NewLayout(&decode.Type{Fields: fields}, timestamps.Google))
			if len(layouts) <= format1Count {
				layouts[len(layouts)-1].Format = 0
			}
			columns, names := Views(layouts)[0].Columns, slices.Clone(RowColumns)
			if !slices.EqualFunc(before, columns[:len(before)], func(a, b Column) bool { return a.Name == b.Name && a.Field == b.Field }) {
				t.Fatalf("columns %v became %v", before, columns)
			}
			for _, c := range columns {
				if c.Name == "" || len(c.Name) > maxName || !utf8.ValidString(c.Name) || slices.Contains(names, c.Name) {
					t.Fatalf("column %q beside %q", c.Name, names)
				}
				names = append(names, c.Name)
			}
			for _, f := range layouts[len(layouts)-1].Fields {
				if !slices.ContainsFunc(columns, func(c Column) bool { return c.Number == f.Number && cmp.Or(c.Numeric, c.Encoding).includes(f.Encoding) }) {
					t.Fatalf("field %v has no column", f)
				}
			}
			before = columns
		}
	})
}

func TestFormat1KeepsAColumnForEachWidth(t *testing.T) {
	for format, want := range map[int][]string{0: {"a", "a__int64", "a__uint64", "a__float32", "a__float64"}, Format: {"a"}} {
		var layouts []*Layout
		for _, kind := range []decode.Kind{decode.Int32, decode.Int64, decode.Uint64, decode.Float32, decode.Float64} {
			layout := NewLayout(&decode.Type{Fields: []decode.Field{{Key: "a", Kind: kind}}}, timestamps.Google)
			layout.Format, layouts = format, append(layouts, layout)
		}
		var got []string
		for _, c := range Views(layouts)[0].Columns {
			got = append(got, c.Name)
		}
		if !slices.Equal(got, want) {
			t.Errorf("layouts of format %d give the columns %q, want %q", format, got, want)
		}
	}
}
