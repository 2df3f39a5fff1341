package objects

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/row"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/sinktest"
	"github.com/protobridge/protobridge/internal/source"
)

func (p *place) log() *commitLog { return &commitLog{store: p.store, name: logName(readings, 0)} }

func (p *place) path(key string) string { return p.store.(*disk).path(key) }

type counting struct {
	store
	calls, listed int
}

func (c *counting) read(ctx context.Context, key string) ([]byte, error) {
	c.calls++
	return c.store.read(ctx, key)
}

func (c *counting) list(ctx context.Context, dir string, deep bool) ([]string, error) {
	keys, err := c.store.list(ctx, dir, deep)
	c.calls, c.listed = c.calls+1, c.listed+len(keys)
	return keys, err
}

// The older entries are missing, as after a bucket's rule has expired them.
func TestHeadOfAMillionEntriesTakesFourRequests(t *testing.T) {
	everywhere(t, func(t *testing.T, fresh func(testing.TB) *place) {
		p := fresh(t)
		log := p.log()
		for _, sequence := range []int64{500_000, 999_999, 1_000_000, 1_000_001, 1_000_002} {
			must(t, createDocument(t.Context(), p.store, log.key(sequence), entry{header: current, Sequence: sequence, State: progress.State{Covered: progress.Offsets{{0, sequence}}}}))
		}
		counted := &counting{store: p.store}
		log.store = counted
		must(t, log.catchUp(t.Context()))
		if log.head != 1_000_002 || log.state.End() != 1_000_002 || counted.calls > 4 || counted.listed > 6 {
			t.Errorf("found entry %d with %d requests that listed %d keys", log.head, counted.calls, counted.listed)
		}
	})
}

func TestStrayFilesAndEmptyFoldersDoNotHideTheHead(t *testing.T) {
	p := inFolder(t)
	p.deliver(p.start(), mixed)
	folder := filepath.Dir(p.path(p.log().key(1)))
	must(t, os.Mkdir(filepath.Dir(p.path(p.log().key(entriesPerFolder))), 0o777))
	for _, stray := range []string{folder + "/.DS_Store", folder + "/000000000009-copy", folder + "/../notes", p.path(lettersDir) + "/._x.json.gz"} {
		must(t, os.WriteFile(stray, []byte("stray"), 0o666))
	}
	s := p.start()
	p.deliver(s, mixed)
	if count, err := sinktest.CountDeadLetters(t.Context(), s); count != 2 || err != nil || len(p.lines(readings.Name)) != 8 {
		t.Errorf("%d rows, %d dead letters, error %v", len(p.lines(readings.Name)), count, err)
	}
}

func TestEntriesMergeRangesAndKeepGaps(t *testing.T) {
	p := inFolder(t)
	s := p.start()
	p.deliver(s, sinktest.Records(0, 0, 5))
	marker := &sink.Batch{Topic: readings, Updates: buildAfter(t, sinktest.Records(0, 5, 6)).Updates}
	must(t, sinktest.WriteDurably(t.Context(), s, 0, marker))
	p.deliver(s, sinktest.Records(0, 6, 9))
	p.deliver(s, sinktest.Records(0, 20, 30))
	p.deliver(s, sinktest.Records(0, 22, 25))
	log := p.log()
	must(t, log.catchUp(t.Context()))
	if want := (progress.Offsets{{0, 9}, {20, 30}}); log.head != 4 || !slices.Equal(log.state.Covered, want) || len(p.keys(readings.Name)) != 3 {
		t.Errorf("entry %d covers %v, want entry 4 and %v; the files are %v", log.head, log.state.Covered, want, p.keys(readings.Name))
	}
}

func TestDamagedEntryPausesItsTopicAlone(t *testing.T) {
	for name, text := range map[string]string{
		"empty":             "",
		"cut short":         `{"version":1,"sequence":1,"cov`,
		"no version":        `{"sequence":1}`,
		"wrong sequence":    `{"version":1,"sequence":7}`,
		"ranges backwards":  `{"version":1,"sequence":1,"covered":[[9,12],[0,3]]}`,
		"path outside":      `{"version":1,"sequence":1,"files":[{"staged":"_staging/a","path":"../a"}]}`,
		"removes other":     `{"version":1,"sequence":1,"removes":"_format"}`,
		"stages other file": `{"version":1,"sequence":1,"files":[{"staged":"_format","path":"a"}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			p := inFolder(t)
			p.unpublished()
			must(t, os.WriteFile(p.path(p.log().key(1)), []byte(text), 0o666))
			s := p.start()
			if err := sinktest.Deliver(t.Context(), s, 0, sinktest.Build(t, readings, mixed)); !fault.IsTopic(err) || !strings.Contains(err.Error(), p.log().key(1)) {
				t.Errorf("Write: %v, want a fault of the topic that names the entry", err)
			}
			must(t, sinktest.Deliver(t.Context(), s, 0, sinktest.Build(t, source.Topic{Name: "other", ID: "1"}, mixed)))
		})
	}
}

func TestFilesWithoutALogPauseTheirTopicUntilTheyAreGone(t *testing.T) {
	p := inFolder(t)
	s := p.start()
	p.deliver(s, mixed)
	p.removeAll(logDir)
	if _, err := s.ReadProgress(t.Context(), readings, []int32{0}); !fault.IsTopic(err) || !strings.Contains(err.Error(), "commit log") {
		t.Errorf("ReadProgress: %v, want a fault of the topic", err)
	}
	p.load()
	p.deliver(s, mixed)
	p.expect(10, 3, 4)
}

func TestNewerFormatIsRefused(t *testing.T) {
	p := inFolder(t)
	must(t, createDocument(t.Context(), p.store, formatKey, header{Version: current.Version + 1}))
	if err := p.open(Options{}).Prepare(t.Context()); !fault.IsSetup(err) || !strings.Contains(err.Error(), "newer release") {
		t.Errorf("Prepare: %v", err)
	}
}

// testdata/format1 must never change. It covers offsets 0 to 19 of partition 0,
// after a redrive of offset 4, and the files of its last entry are still staged.
func TestFormat1StillOpens(t *testing.T) {
	p := inFolder(t)
	must(t, os.CopyFS(p.path("."), os.DirFS("testdata/format1")))
	s := p.start()
	p.expect(20, 3, 6, 12)
	found, err := s.ReadProgress(t.Context(), readings, []int32{0})
	if want := (&progress.State{Covered: progress.Offsets{{0, 20}}}); err != nil || !found.Format1 || found.Inferred || !found.Partitions[0].Equal(want) {
		t.Errorf("the progress is %+v, error %v", found, err)
	}
	p.deliver(s, sinktest.Records(0, 0, 25))
	must(t, redrive(t.Context(), t, s))
	p.expect(25, 3)

	reshaped := p.open(Options{Shape: sink.Shape{"TIMESTAMP_MODE": "UNIX"}})
	must(t, reshaped.Prepare(t.Context()))
	if err := reshaped.Write(t.Context(), sinktest.Build(t, readings, mixed)); !fault.IsSetup(err) {
		t.Errorf("Write with other settings: %v", err)
	}
}

func TestBareTombstonesMakeNoFile(t *testing.T) {
	p := inFolder(t)
	records := sinktest.Records(0, 0, 2)
	records[0].Value = nil
	bare, s := sinktest.Builder{Format: row.Format{Bare: true}}, p.start()
	must(t, sinktest.Deliver(t.Context(), s, 0, bare.Build(t, readings, records[:1])))
	must(t, sinktest.Deliver(t.Context(), s, 0, bare.Build(t, readings, records)))
	if lines := p.lines(readings.Name); len(p.keys(readings.Name)) != 1 || len(lines) != 1 || string(lines[0]) != string(records[1].Value)+"\n" {
		t.Errorf("the files %v hold %q", p.keys(readings.Name), lines)
	}
}

func TestFolderNames(t *testing.T) {
	for text, want := range map[string]string{
		"prod.events_v2-EU": "prod.events_v2-EU", "_schemas": "@5Fschemas", ".hidden": "@2Ehidden", "..": "@2E@2E",
		"a/b c@é": "a@2Fb@20c@40@C3@A9", "": "@@e3b0c44298fc1c149afbf4c8996fb924",
	} {
		if got := folderName(text); got != want {
			t.Errorf("folderName(%q) = %q, want %q", text, got, want)
		}
	}
}

func FuzzFolderName(f *testing.F) {
	f.Add("_a", "@5Fa")
	f.Add(strings.Repeat("/", 90)+"a", strings.Repeat("/", 90)+"b")
	f.Fuzz(func(t *testing.T, a, b string) {
		name := folderName(a)
		if !fs.ValidPath(name) || strings.ContainsAny(name, "/=%") || strings.ContainsAny(name[:1], "_.") || len(name) > maxName {
			t.Errorf("%q gives %q", a, name)
		}
		if a != b && name == folderName(b) {
			t.Errorf("%q and %q share %q", a, b, name)
		}
	})
}

func FuzzEntry(f *testing.F) {
	f.Add(`{"version":1,"sequence":1,"covered":[[0,3],[5,9]],"removes":"_dead_letters/a","files":[{"staged":"_staging/a","path":"b"}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		e, err := parseDocument[entry]("entry", []byte(text))
		if err != nil {
			if !fault.IsTopic(err) && !fault.IsSetup(err) {
				t.Errorf("an error of no class: %v", err)
			}
			return
		}
		if !e.isIntact(1) {
			return
		}
		for _, file := range e.Files {
			if !filepath.IsLocal(file.Path) || !filepath.IsLocal(file.Staged) {
				t.Errorf("%+v leaves the sink", file)
			}
		}
		if len(e.WithRange(progress.Range{4, 6}).Covered.Missing(progress.Range{4, 6})) > 0 {
			t.Errorf("%v cannot be extended", e.Covered)
		}
	})
}

func TestOneOfManyRacersCreatesAFile(t *testing.T) {
	p := inFolder(t)
	for round := range int64(20) {
		var racers sync.WaitGroup
		var winners atomic.Int64
		for range 4 {
			racers.Go(func() {
				if err := createDocument(t.Context(), p.store, p.log().key(round), current); err == nil {
					winners.Add(1)
				} else if !errors.Is(err, fs.ErrExist) {
					t.Error(err)
				}
			})
		}
		if racers.Wait(); winners.Load() != 1 {
			t.Errorf("%d racers won", winners.Load())
		}
	}
}
