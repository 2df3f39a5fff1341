// Package report writes the benchmark's results as Markdown and SVG.
package report

import (
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
)

// A Table has a label in its first column and figures in the others.
type Table struct {
	Title, Caption string
	Head           []string
	Rows           [][]string
}

// Add appends a row.
func (t *Table) Add(cells ...string) { t.Rows = append(t.Rows, cells) }

// String returns the table as a section of Markdown.
func (t Table) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "### %s\n\n%s\n\n", t.Title, t.Caption)
	fmt.Fprintf(&b, "| %s |\n|---%s|\n", strings.Join(t.Head, " | "), strings.Repeat("|--:", len(t.Head)-1))
	for _, row := range t.Rows {
		fmt.Fprintf(&b, "| %s |\n", strings.Join(row, " | "))
	}
	return b.String() + "\n"
}

// Count writes a rate or a size with three significant digits, which is all that repeats.
func Count(n float64) string {
	unit := math.Pow10(max(0, int(math.Log10(max(n, 1)))-2))
	return humanize.Comma(int64(math.Round(n/unit) * unit))
}

// Times writes a ratio.
func Times(ratio float64) string {
	if ratio < 2 {
		return fmt.Sprintf("%.2f×", ratio)
	}
	return fmt.Sprintf("%.1f×", ratio)
}

// Megabytes writes a size in bytes, which is 0 if it is not known.
func Megabytes(size uint64) string {
	if size == 0 {
		return "–"
	}
	return fmt.Sprintf("%.0f MB", float64(size)/1e6)
}
