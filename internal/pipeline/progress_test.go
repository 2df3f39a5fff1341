package pipeline_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/pipeline"
	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

func TestCoveredOffsetsAreSkippedAndCountedApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		to := &memory{}
		r := newRig(t, pipeline.Options{Sink: to})
		stored := &progress.State{Covered: progress.Offsets{{0, 2}, {3, 4}}}
		run := r.run("a", 0, "deleted", "bad", "hole", "deleted", "new")
		run.Progress.Old, run.Progress.New = stored, stored
		r.Deliver(t.Context(), run)
		expect(t, "rows and dead letters", append(to.rows, to.letters...), "hole", "new")
		expect(t, "covered offsets", run.Progress.New.Covered, progress.Range{0, 5})
		expect(t, "counted rows and skipped offsets", []float64{testutil.ToFloat64(r.Monitor.Rows), testutil.ToFloat64(r.Monitor.Skipped)}, 2, 3)

		again := r.run("a", 0, "deleted", "bad")
		again.Progress = run.Progress
		r.Deliver(t.Context(), again)
		expect(t, "results", r.done(), nil, nil)
		expect(t, "writes", []int{to.writes}, 1)
	})
}

func TestEachPartOfABatchAdvancesTheProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ends []int64
		to := &memory{before: func(_ context.Context, batch *sink.Batch) error {
			if len(batch.Rows) > 2 {
				return &sink.RefusedError{Err: errors.New("one of them")}
			}
			ends = append(ends, batch.Updates[0].Old.End(), batch.Updates[0].New.End())
			return nil
		}}
		r := newRig(t, pipeline.Options{Sink: to, Gather: true, FlushInterval: time.Second})
		first, second := r.run("a", 5, "v", "w"), r.run("a", 7, "x", "y")
		first.Progress.Old = &progress.State{Start: 5}
		first.Progress.New, second.Progress = first.Progress.Old, first.Progress
		r.Deliver(t.Context(), first)
		r.Deliver(t.Context(), second)
		r.Drain(t.Context())
		expect(t, "old and new end of each write", ends, 5, 7, 7, 9)
	})
}

func TestRunsThatFollowAFailedFlushStayOutOfTheSink(t *testing.T) {
	for _, gather := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			failure := fault.Topic("the table is locked")
			answers := []error{failure, nil, nil}
			to := &memory{before: func(context.Context, *sink.Batch) (err error) {
				err, answers = answers[0], answers[1:]
				return err
			}}
			r := newRig(t, pipeline.Options{Sink: to, Gather: gather, FlushInterval: time.Second})
			deliver := func(stream *source.Stream, first int64, value string) {
				run := r.run("a", first, value)
				run.Stream = stream
				r.Deliver(t.Context(), run)
				pass(time.Second)
			}
			failed, replay := new(source.Stream), new(source.Stream)
			deliver(failed, 0, "x")
			deliver(failed, 1, "y") // the source has not heard of the failure yet
			deliver(replay, 0, "x")
			deliver(replay, 1, "y")
			expect(t, "results", r.done(), failure, failure, nil, nil)
			expect(t, "rows", to.rows, "x", "y")
		})
	}
}
