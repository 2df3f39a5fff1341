package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/pipeline"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

// The tests run on synctest's clock, so that waits are exact and take no time.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func expect[T comparable](t *testing.T, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func TestChunksKeepOrderAndCoverTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		to := &memory{}
		r := newRig(t, pipeline.Options{Sink: to})
		values := make([]string, 5000)
		for i := range values {
			values[i] = strconv.Itoa(i)
		}
		run := r.run("a", 10, values...)
		run.First, run.Next = 7, run.Next+2 // markers on both sides
		r.Deliver(t.Context(), run)

		expect(t, "results", r.done(), nil)
		expect(t, "rows", to.rows, values...)
		next := run.First
		for _, covered := range to.ranges {
			if covered[0] != next {
				t.Fatalf("ranges %v have a gap", to.ranges)
			}
			next = covered[1]
		}
		if next != run.Next || to.writes < 2 {
			t.Fatalf("%d writes cover %v, want several that end at %d", to.writes, to.ranges, run.Next)
		}
	})
}

func TestGatheredRowsWaitForTheIntervalOrADeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		to := &memory{}
		r := newRig(t, pipeline.Options{Sink: to, Gather: true, FlushInterval: time.Minute})
		r.deliver("a", 0, "x", "bad")
		pass(59 * time.Second)
		r.deliver("a", 2, "y")
		r.deliver("a", 3) // no records, yet it must not overtake them
		expect(t, "results before the flush", r.done())
		pass(time.Second)
		expect(t, "results", r.done(), nil, nil, nil)
		expect(t, "rows", to.rows, "x", "y")
		expect(t, "letters", to.letters, "bad")

		run := r.run("a", 3, "z")
		run.Deadline = time.Now().Add(time.Second)
		r.Deliver(t.Context(), run)
		pass(time.Second)
		expect(t, "rows", to.rows, "x", "y", "z")
		expect(t, "writes and counted records", []int{to.writes, int(testutil.ToFloat64(r.Monitor.Records))}, 2, 4)
	})
}

func TestOutagesAreWaitedOutAndMakeNoLetter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		downFor := func(d time.Duration) error {
			if time.Since(start) < d {
				return fault.Outage("down")
			}
			return nil
		}
		to := &memory{before: func(context.Context, *sink.Batch) error { return downFor(time.Hour) }}
		r := newRig(t, pipeline.Options{Sink: to, Resolver: quoter{before: func() error { return downFor(time.Minute) }}})
		go r.deliver("a", 0, "x")
		pass(time.Second)
		expect(t, "waits", r.Monitor.Waiting(), "waiting for registry: a/0@0: down")
		pass(time.Hour - 2*time.Second)
		expect(t, "waits", r.Monitor.Waiting(), "waiting for sink: down")
		expect(t, "results in the outage", r.done())
		pass(6 * time.Second)
		expect(t, "results", r.done(), nil)
		expect(t, "rows and letters", append(to.rows, to.letters...), "x")
		expect(t, "waits", r.Monitor.Waiting())
	})
}

func TestRefusedRowsBecomeLettersWithTheirBytes(t *testing.T) {
	for _, named := range []bool{true, false} {
		t.Run(fmt.Sprint("named=", named), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				to := &memory{before: func(_ context.Context, batch *sink.Batch) error {
					reasons := map[int]error{}
					for i, r := range batch.Rows {
						if strings.Contains(string(r.Value.In(batch.Text)), "no") {
							reasons[i] = errors.New("no")
						}
					}
					switch {
					case len(reasons) == 0:
						return nil
					case !named:
						reasons = nil
					}
					return &sink.RefusedError{Rows: reasons, Err: errors.New("no")}
				}}
				r := newRig(t, pipeline.Options{Sink: to, Gather: true, FlushInterval: time.Second})
				r.deliver("a", 0, "a", "no 1", "b", "bad")
				r.deliver("a", 4, "c", "d", "no 2")
				r.Drain(t.Context())
				expect(t, "results", r.done(), nil, nil)
				expect(t, "rows", to.rows, "a", "b", "c", "d")
				expect(t, "letters", slices.Sorted(slices.Values(to.letters)), "bad", "no 1", "no 2")
			})
		})
	}
}

func TestAFaultOfOneTopicLeavesTheOthersRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mended atomic.Bool
		to := &memory{before: func(_ context.Context, batch *sink.Batch) error {
			if len(batch.Letters) > 0 && !mended.Load() {
				return &sink.RefusedError{Err: errors.New("too large")}
			}
			return nil
		}}
		r := newRig(t, pipeline.Options{Sink: to, Gather: true, FlushInterval: time.Second})
		r.deliver("a", 0, "bad")
		pass(time.Second)
		r.deliver("b", 0, "x")
		pass(time.Second)
		if done := r.done(); len(done) != 2 || !fault.IsTopic(done[0]) || done[1] != nil || r.stopped != nil {
			t.Fatalf("results %v, stopped by %v", done, r.stopped)
		}
		expect(t, "waits", r.Monitor.Waiting(), "waiting for topic a: the sink refuses a dead letter: too large")

		mended.Store(true)
		r.deliver("a", 0, "bad")
		pass(time.Second)
		expect(t, "letters", to.letters, "bad")
		expect(t, "waits", r.Monitor.Waiting())
	})
}

func TestAnErrorOfNoClassStopsTheProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broken := errors.New("broken")
		r := newRig(t, pipeline.Options{Sink: &memory{before: func(context.Context, *sink.Batch) error { return broken }}})
		r.deliver("a", 0, "x")
		expect(t, "result and reason to stop", append(r.done(), r.stopped), broken, broken)
	})
}

func TestAStalledSinkHoldsUpTheSourceAndDrainGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const buffer, size = 4 << 20, 100 << 10
		to := &memory{before: func(context.Context, *sink.Batch) error { return fault.Outage("down") }}
		r := newRig(t, pipeline.Options{Sink: to, Gather: true, FlushInterval: time.Hour, BufferSize: buffer})
		ctx, revoke := context.WithCancel(t.Context())
		var taken atomic.Int64
		go func() {
			for ctx.Err() == nil {
				r.Deliver(ctx, r.run(fmt.Sprint("topic-", taken.Add(1)), 0, strings.Repeat("x", size)))
			}
		}()
		pass(time.Minute)
		// Each value is held twice, as a row and as its record.
		if held := taken.Load() * 2 * size; held < buffer/2 || held > buffer+4*size {
			t.Fatalf("holds %d bytes with a buffer of %d", held, buffer)
		}
		revoke()
		synctest.Wait()
		grace, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		r.Drain(grace)
		if done := r.done(); len(done) != int(taken.Load()) || slices.Contains(done, nil) || r.stopped != nil {
			t.Fatalf("%d runs gave %v, stopped by %v", taken.Load(), done, r.stopped)
		}

		to.before = nil
		r.deliver("a", 0, "x")
		r.Drain(t.Context())
		expect(t, "rows of the next session", to.rows, "x")
	})
}

func TestSpooledRunsAreDoneOnlyAfterTheFlush(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers := []error{fault.Outage("down"), nil, source.ErrReplay}
		to := &spool{flush: func() (err error) {
			err, answers = answers[0], answers[1:]
			return err
		}}
		r := newRig(t, pipeline.Options{Sink: to, FlushInterval: time.Minute})
		r.deliver("a", 0, "x")
		pass(time.Minute)
		expect(t, "results in the outage", r.done())
		pass(time.Second)
		expect(t, "results", r.done(), nil)

		r.deliver("a", 1, "y")
		r.deliver("a", 2, "z")
		r.Drain(t.Context())
		expect(t, "results", r.done(), nil, source.ErrReplay, source.ErrReplay)
		expect(t, "flushes, discards and counted rows", []int{to.flushes, to.discarded, int(testutil.ToFloat64(r.Monitor.Rows))}, 3, 1, 1)
		expect(t, "reason to stop", []error{r.stopped}, nil)
	})
}
