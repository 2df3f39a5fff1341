package main

import (
	"cmp"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/modfile"

	"github.com/protobridge/protobridge/bench/rig"
)

// Every section checks its rows, so at a tiny size the benchmark is its own test.
func TestSections(t *testing.T) {
	b := &bench{size: 100_000, rounds: 1, server: os.Getenv}
	t.Cleanup(func() {
		if err := b.close(); err != nil {
			t.Error(err)
		}
	})
	leastRows := map[string]int{
		"protobuf": len(sizes) + len(otherModes()) + len(shapes) + len(hardest), "end-to-end": len(sizes) + len(hardest),
		"features": len(allFeatures()), "sinks": 3,
	}
	for _, s := range sections {
		t.Run(s.name, func(t *testing.T) {
			table, err := s.run(b, t.Context())
			if err != nil {
				t.Fatal(err)
			}
			if want := cmp.Or(leastRows[s.name], 1); len(table.Rows) < want {
				t.Errorf("%d rows, want at least %d", len(table.Rows), want)
			}
			for _, row := range table.Rows {
				if len(row) != len(table.Head) {
					t.Errorf("row %q does not fit the head %q", row, table.Head)
				}
			}
		})
	}
}

func TestRatiosArePairedByRound(t *testing.T) {
	taking := func(seconds ...time.Duration) (r runs) {
		for _, s := range seconds {
			r = append(r, rig.Usage{Records: 1024, CPU: s * time.Second})
		}
		return r
	}
	// The ratios are 8, 2 and 2, though the medians are 2 and 8.
	if got := taking(1, 2, 4).over(taking(8, 4, 8), perCPUSecond); got != 2 {
		t.Errorf("got %v, want 2", got)
	}
}

func TestQuantile(t *testing.T) {
	var values []float64
	for n := 200.0; n > 0; n-- {
		values = append(values, n)
	}
	for share, want := range map[float64]float64{0.5: 100, 0.99: 198, 1: 200} {
		if got := quantile(values, share); got != want {
			t.Errorf("quantile %v is %v, want %v", share, got, want)
		}
	}
}

// The converter is measured inside this module, so it must get the libraries that it ships with.
func TestVersionsFollowTheProduct(t *testing.T) {
	product := requirements(t, "../go.mod")
	var stale []string
	for path, version := range requirements(t, "go.mod") {
		if want, shared := product[path]; shared && version != want {
			stale = append(stale, path+"@"+want)
		}
	}
	if stale != nil {
		t.Errorf("run: go -C bench get %s", strings.Join(stale, " "))
	}
}

func requirements(t *testing.T, path string) map[string]string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	file, err := modfile.Parse(path, text, nil)
	if err != nil {
		t.Fatal(err)
	}
	versions := map[string]string{}
	for _, r := range file.Require {
		versions[r.Mod.Path] = r.Mod.Version
	}
	return versions
}
