package objects

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/sink/sinktest"
	"github.com/protobridge/protobridge/internal/source"
)

// stepping calls an action at one step of a store's changes. Each change has a
// step before it and one after it, which is how a lost reply looks.
type stepping struct {
	store
	left   int
	action func() error
}

// interrupt returns whether the step has been reached.
func interrupt(s *Sink, step int, action func() error) (reached func() bool) {
	steps := &stepping{store: s.store, left: step, action: action}
	s.store = steps
	return func() bool { return steps.left < 0 }
}

func (s *stepping) step() error {
	if s.left--; s.left == -1 {
		return s.action()
	}
	return nil
}

func (s *stepping) around(change func() error) error {
	if err := s.step(); err != nil {
		return err
	}
	if err := change(); err != nil {
		return err
	}
	return s.step()
}

func (s *stepping) create(ctx context.Context, key string, content *io.SectionReader) error {
	return s.around(func() error { return s.store.create(ctx, key, content) })
}

func (s *stepping) move(ctx context.Context, from, to string) error {
	return s.around(func() error { return s.store.move(ctx, from, to) })
}

func (s *stepping) remove(ctx context.Context, key string) error {
	return s.around(func() error { return s.store.remove(ctx, key) })
}

// eachStep repeats the test with step 0, 1 and so on, until the work ends before the step.
func eachStep(t *testing.T, in stores, test func(p *place, step int) (reached bool)) {
	in(t, func(t *testing.T, fresh func(testing.TB) *place) {
		step := 0
		for reached := true; reached && !t.Failed(); step++ {
			t.Run(fmt.Sprint("step ", step), func(t *testing.T) { reached = test(fresh(t), step) })
		}
		if step < 10 {
			t.Errorf("only %d steps were tried", step)
		}
	})
}

// mixed is offsets 0 to 9, of which 3 and 4 are dead.
var mixed = sinktest.Spoil(sinktest.Records(0, 0, 10), 3, 4)

// TestVictim is the process that kill starts.
func TestVictim(t *testing.T) {
	address := os.Getenv("VICTIM_URL")
	if address == "" {
		return
	}
	step, err := strconv.Atoi(os.Getenv("VICTIM_STEP"))
	must(t, err)
	p := newPlace(t, address)
	s := p.start()
	interrupt(s, step, func() error {
		must(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
		select {}
	})
	if os.Getenv("VICTIM_JOB") == "redrive" {
		must(t, redrive(t.Context(), t, s))
	} else {
		p.deliver(s, mixed)
	}
}

// kill runs a job in a process that gets SIGKILL at the step, if it comes so far.
func (p *place) kill(job string, step int) (killed bool) {
	p.Helper()
	victim := exec.CommandContext(p.Context(), os.Args[0], "-test.run=^TestVictim$")
	victim.Env = append(os.Environ(), "VICTIM_URL="+p.url, "VICTIM_JOB="+job, fmt.Sprint("VICTIM_STEP=", step), "GORACE=atexit_sleep_ms=0")
	output, err := victim.CombinedOutput()
	if killed = victim.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL; err != nil && !killed {
		p.Fatalf("%v: %s", err, output)
	}
	return killed
}

func TestKillAtEachStepOfAFlush(t *testing.T) {
	eachStep(t, everywhereIfLong, func(p *place, step int) bool {
		next := p.start() // earlier, so that its Prepare cannot do the mending
		killed := p.kill("flush", step)
		p.lines(readings.Name) // no file is torn
		p.deliver(next, mixed)
		p.expect(10, 3, 4)
		return killed
	})
}

func TestKillAtEachStepOfARedrive(t *testing.T) {
	eachStep(t, everywhereIfLong, func(p *place, step int) bool {
		p.deliver(p.start(), mixed)
		killed := p.kill("redrive", step)
		if rows, letters := len(p.lines(readings.Name)), len(p.lines(lettersDir)); rows == 9 && letters > 1 {
			p.Error("offset 4 is both a row and a dead letter")
		}
		must(p, redrive(p.Context(), p, p.start()))
		p.expect(10, 3)
		return killed
	})
}

func TestFailureAtEachStepIsRetried(t *testing.T) {
	eachStep(t, everywhereIfLong, func(p *place, step int) bool {
		s, batch := p.start(), buildAfter(p, mixed)
		reached := interrupt(s, step, func() error { return syscall.ENOSPC })
		for _, call := range []func() error{
			func() error { return s.Write(p.Context(), batch) },
			func() error { return s.Flush(p.Context(), readings, 0) },
			func() error { return redrive(p.Context(), p, s) },
		} {
			err := call()
			if fault.IsOutage(err) {
				err = call()
			}
			must(p, err)
		}
		p.deliver(p.start(), sinktest.Records(0, 10, 11))
		p.expect(11, 3)
		return reached()
	})
}

// load takes the published files away, as loaders do, and returns their lines.
func (p *place) load() int {
	p.Helper()
	lines := len(p.lines(readings.Name)) + len(p.lines(lettersDir))
	for _, key := range append(p.keys(readings.Name), p.keys(lettersDir)...) {
		must(p, p.store.remove(p.Context(), key))
	}
	return lines
}

func TestZombieAtEachStepBringsNothingBack(t *testing.T) {
	eachStep(t, everywhereIfLong, func(p *place, step int) bool {
		zombie, next, loaded := p.start(), p.start(), 0
		takeOver := func() error {
			loaded += p.load()
			p.deliver(next, mixed)
			p.deliver(next, sinktest.Records(0, 10, 12))
			loaded += p.load()
			return nil
		}
		reached := interrupt(zombie, step, takeOver)
		p.deliver(zombie, mixed)
		must(p, takeOver())
		if loaded != 12 {
			p.Errorf("the loader took %d records, want 12", loaded)
		}
		p.expect(0)
		return reached()
	})
}

// unpublished leaves an entry whose files are still staged, and returns its writer.
func (p *place) unpublished() *Sink {
	p.Helper()
	const afterTheEntry = 7 // the topic's record, two files and the entry have two steps each
	s := p.start()
	interrupt(s, afterTheEntry, func() error { return errors.New("the reply was lost") })
	must(p, s.Write(p.Context(), buildAfter(p, mixed)))
	if err := s.Flush(p.Context(), readings, 0); !fault.IsOutage(err) || len(p.keys(logDir)) != 1 || len(p.keys(stagingDir)) != 2 {
		p.Fatalf("Flush: %v, with the entries %v and staged %v", err, p.keys(logDir), p.keys(stagingDir))
	}
	return s
}

func TestStartPublishesWhatNoRecordWillAskFor(t *testing.T) {
	everywhere(t, func(t *testing.T, fresh func(testing.TB) *place) {
		p := fresh(t)
		p.unpublished().Discard(readings, 0)
		must(t, createDocument(t.Context(), p.store, tempDir+"/left-by-a-kill", current))
		p.start()
		p.expect(10, 3, 4)
	})
}

func TestWriteSettlesAnUnclearFlushFirst(t *testing.T) {
	p := inFolder(t)
	p.deliver(p.unpublished(), sinktest.Records(0, 10, 15))
	p.expect(15, 3, 4)
}

func TestRestoreAtEachStepOfAFlushLosesNothing(t *testing.T) {
	eachStep(t, everywhereIfLong, func(p *place, step int) bool {
		s := p.start()
		var restore func()
		reached := interrupt(s, math.MaxInt, func() error {
			restore()
			return nil
		})
		p.deliver(s, mixed[:2])
		restore = p.backUp()
		p.deliver(s, mixed[:3])
		s.store.(*stepping).left = step
		p.deliver(s, mixed)
		if !reached() {
			return false
		}
		p.deliver(s, mixed)
		p.expect(10, 3, 4)
		return true
	})
}

// A store with a hierarchical namespace lists directories as objects, and cannot delete one that is in use.
type hierarchicalStore struct{ store }

func (h hierarchicalStore) list(ctx context.Context, dir string, deep bool) ([]string, error) {
	keys, err := h.store.list(ctx, dir, deep)
	for _, key := range keys {
		for parent := path.Dir(key); deep && parent != dir; parent = path.Dir(parent) {
			keys = append(keys, parent)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys), err
}

func TestDirectoriesListedAsObjectsAreLeftAlone(t *testing.T) {
	p := inFolder(t)
	p.unpublished().Discard(readings, 0)
	s := p.open(Options{Shape: shape})
	s.store = hierarchicalStore{s.store}
	must(t, s.Prepare(t.Context()))
	p.expect(10, 3, 4)
	p.deliver(s, mixed[:1])
	must(t, sinktest.Deliver(t.Context(), s, 0, sinktest.Build(t, source.Topic{Name: "named.json.gz", ID: "1"}, mixed)))
	if count, err := sinktest.CountDeadLetters(t.Context(), s); count != 4 || err != nil {
		t.Errorf("%d dead letters, error %v", count, err)
	}
}

func TestRaceLostInAWriteFailsTheFlushToo(t *testing.T) {
	p := inFolder(t)
	slow := p.start()
	const beforeTheEntry = 6
	interrupt(slow, beforeTheEntry, func() error { return syscall.EIO })
	must(t, slow.Write(t.Context(), buildAfter(t, mixed)))
	if err := slow.Flush(t.Context(), readings, 0); !fault.IsOutage(err) {
		t.Fatalf("Flush: %v, want an outage", err)
	}
	p.deliver(p.start(), mixed[:2])
	wrote := slow.Write(t.Context(), buildAfter(t, sinktest.Records(0, 10, 12)))
	if flushed := slow.Flush(t.Context(), readings, 0); !errors.Is(wrote, source.ErrReplay) || !errors.Is(flushed, source.ErrReplay) {
		t.Errorf("Write: %v, and Flush: %v, want ErrReplay from both", wrote, flushed)
	}
	p.expect(2)
}

func TestLostRaceWithOverlapLeavesNothingStaged(t *testing.T) {
	p := inFolder(t)
	slow := p.start()
	must(t, slow.Write(t.Context(), buildAfter(t, mixed)))
	p.deliver(p.start(), mixed[:2])
	if err := slow.Flush(t.Context(), readings, 0); !errors.Is(err, source.ErrReplay) {
		t.Errorf("Flush: %v, want ErrReplay", err)
	}
	p.expect(2)
}
