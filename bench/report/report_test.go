package report

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestCount(t *testing.T) {
	for n, want := range map[float64]string{0: "0", 37.4: "37", 349: "349", 14_449: "14,400", 999_600: "1,000,000", 1_186_000: "1,190,000"} {
		if got := Count(n); got != want {
			t.Errorf("Count(%v) = %s, want %s", n, got, want)
		}
	}
}

func TestUpdateKeepsTheWrittenPart(t *testing.T) {
	dir := t.TempDir()
	read := func(dir, name string) []byte {
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	original := read("../../docs", pageName)
	if err := os.WriteFile(filepath.Join(dir, pageName), append(original, "stale"...), 0o644); err != nil {
		t.Fatal(err)
	}
	chart := Chart{Title: "A & B", Series: []string{"a", "b"}, Groups: []Group{{"both", []float64{10, 5}}}}
	table := Table{Title: "Rates", Caption: "Of a.", Head: []string{"Who", "Rate"}, Rows: [][]string{{"a", "10"}}}
	if err := Update(dir, "Here.\n\n", chart, []Table{table}); err != nil {
		t.Fatal(err)
	}

	written, _, _ := strings.Cut(string(original), marker)
	want := written + marker + "\n## Figures\n\nHere.\n\n![A & B](performance.svg)\n\n### Rates\n\nOf a.\n\n| Who | Rate |\n|---|--:|\n| a | 10 |\n"
	if got := string(read(dir, pageName)); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
	type rect struct {
		Width int `xml:"width,attr"`
	}
	var svg struct {
		Rects []rect `xml:"rect"`
	}
	if err := xml.Unmarshal(read(dir, chartName), &svg); err != nil {
		t.Fatal(err)
	}
	if want := []rect{{chartWidth}, {barWidth}, {barWidth / 2}}; !slices.Equal(svg.Rects, want) {
		t.Errorf("the background and bars are %v wide, want %v", svg.Rects, want)
	}
}
