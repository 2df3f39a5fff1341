package nakadi

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/source/nakadi/nakaditest"
)

func TestRestartResumesTheSameSubscription(t *testing.T) {
	r := newRig(t)
	for range 2 {
		r.publish(2500)
		r.start()
		r.awaitCommitted()
		r.stop()
	}
	r.expectEach(1)
	if n := r.server.Subscriptions(); n != 1 {
		t.Errorf("%d subscriptions", n)
	}
}

func TestBatchVersionChangesInMidStream(t *testing.T) {
	r := newRig(t)
	r.start()
	for _, version := range []int{0, 1, 2, 1, 2} {
		r.server.UseBatchVersion(version)
		r.publish(3)
		r.awaitCommitted()
		metadata := string(r.lines()[eid(r.published)][0].Metadata)
		if strings.Contains(metadata, `"event_owner":"sales"`) != (version >= 1) || strings.Contains(metadata, `"region":"eu"`) != (version == 2) {
			t.Errorf("version %d gave %s", version, metadata)
		}
		if version == 0 && r.server.Requests(nakaditest.BatchVersions) > 0 {
			t.Error("a known version was fetched")
		}
	}
	r.expectEach(1)
	if streams, fetches := r.server.Requests(nakaditest.Stream), r.server.Requests(nakaditest.BatchVersions); streams != 1 || fetches != 1 {
		t.Errorf("%d streams and %d fetches of the versions, want one of each", streams, fetches)
	}
}

func TestKeepAlivesHoldTheStreamAndNeedNoCommit(t *testing.T) {
	r := newRig(t)
	r.tune = func(p *pace) { p.silence = time.Second }
	r.start()
	r.await("keep-alives for longer than a stream may be silent", func() bool { return r.server.KeepAlives() > 60 })
	if streams, commits := r.server.Requests(nakaditest.Stream), r.server.Requests(nakaditest.Commit); streams != 1 || commits != 0 {
		t.Errorf("%d streams and %d commits, want 1 and 0", streams, commits)
	}
	if !strings.Contains(r.log.String(), `info="Stream started"`) {
		t.Errorf("the batch's info is not in the log:\n%s", &r.log)
	}
}

func TestSilentStreamIsReplaced(t *testing.T) {
	r := newRig(t)
	r.tune = func(p *pace) { p.silence = 20 * time.Millisecond } // less than between keep-alives
	r.start()
	r.await("the reason", func() bool { return strings.Contains(r.log.String(), "the stream was silent") })
	r.awaitRequests(nakaditest.Stream, 1)
}

func TestStreamCutInsideABatch(t *testing.T) {
	r := newRig(t)
	r.server.CutNextBatch()
	r.publish(100)
	r.start()
	r.awaitCommitted()
	r.expectEach(1)
	if r.server.Requests(nakaditest.Stream) < 2 {
		t.Error("the stream was not cut")
	}
}

func TestEndOfAStreamIsRoutine(t *testing.T) {
	r := newRig(t)
	r.publish(10)
	r.start()
	r.await("a sound stream", func() bool { return r.server.KeepAlives() > 20 })
	r.server.EndStreams()
	r.await("a second stream", func() bool { return testutil.ToFloat64(r.opts.Monitor.Rebalances) == 2 })
	r.publish(10)
	r.awaitCommitted()
	r.expectEach(1)
	if strings.Contains(r.log.String(), "WARN") {
		t.Errorf("a warning:\n%s", &r.log)
	}
}

func TestStreamsThatKeepEndingAreShown(t *testing.T) {
	r := newRig(t)
	r.tune = func(p *pace) { p.steady = 2 * time.Second }
	r.start()
	r.await("the fault to show", func() bool {
		r.publish(1)
		r.awaitCommitted()
		r.server.EndStreams()
		return strings.Contains(r.waitsFor(), steadyStream)
	})
	r.awaitReady()
}

func TestRefusedCommitIsNotSentAgain(t *testing.T) {
	r := newRig(t)
	r.server.Fail(nakaditest.Commit, http.StatusUnprocessableEntity)
	r.publish(1)
	r.start()
	r.await("the event to come again", func() bool { return len(r.lines()[eid(1)]) > 1 })
	r.server.Fail(nakaditest.Commit, 0)
	r.awaitCommitted()
	if commits, rows := r.server.Requests(nakaditest.Commit), len(r.lines()[eid(1)]); commits != rows {
		t.Errorf("%d commits for %d deliveries", commits, rows)
	}
	r.awaitReady()
}

func TestCommitWaitsOutAnOutage(t *testing.T) {
	r := newRig(t)
	r.server.Fail(nakaditest.Commit, http.StatusServiceUnavailable)
	r.publish(10)
	r.start()
	r.await("the outage to show", func() bool { return strings.Contains(r.waitsFor(), "503") })
	r.publish(10)
	r.await("reading to go on", func() bool { return len(r.lines()) == 20 })
	r.server.Fail(nakaditest.Commit, 0)
	r.awaitCommitted()
	r.awaitReady()
	r.expectEach(1)
}

func TestReconnectsThroughRefusals(t *testing.T) {
	for _, status := range []int{403, 404, 409, 429, 500, 503} {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			r := newRig(t)
			r.server.Fail(nakaditest.Stream, status)
			r.publish(5)
			r.start()
			r.awaitRequests(nakaditest.Stream, 3)
			// A copy that finds every partition taken is a spare, and ready.
			if shown := strings.Contains(r.waitsFor(), strconv.Itoa(status)); shown == (status == http.StatusConflict) {
				t.Errorf("waits for %q", r.waitsFor())
			}
			r.server.Fail(nakaditest.Stream, 0)
			r.awaitCommitted()
			r.awaitReady()
			r.expectEach(1)
		})
	}
}

func TestExpiredToken(t *testing.T) {
	r := newRig(t)
	r.server.RequireToken("first")
	r.token.Store("first")
	r.publish(5)
	r.start()
	r.awaitCommitted()

	r.server.RequireToken("second")
	r.publish(5)
	r.await("the refusal to show", func() bool { return strings.Contains(r.waitsFor(), "401") })
	r.token.Store("second")
	r.awaitCommitted()
	r.awaitReady()
	r.expectEach(1)
}

func TestNothingIsCommittedBeforeItIsDurable(t *testing.T) {
	r := newRig(t)
	release := make(chan struct{})
	r.flushInterval = time.Millisecond
	r.sink.before = func(context.Context, *sink.Batch) error { <-release; return nil }
	r.publish(10)
	r.start()
	r.await("time to pass", func() bool { return r.server.KeepAlives() > 10 })
	commits := r.server.Requests(nakaditest.Commit)
	lag := func() float64 { return testutil.ToFloat64(r.opts.Monitor.Lag.WithLabelValues(sales, "1")) }
	r.await("the lag to show", func() bool { return lag() == 5 })
	close(release)
	if commits > 0 {
		t.Error("a commit came before the write")
	}
	r.awaitCommitted()
	r.await("the lag to go", func() bool { return lag() == 0 })
}

func TestCommitsDoNotWaitForTheFlushInterval(t *testing.T) {
	for name, tune := range map[string]func(*pace){
		"commit timeout":  func(p *pace) { p.flushWithin = 50 * time.Millisecond },
		"max uncommitted": func(p *pace) { p.flushWithin, p.maxUncommitted = time.Hour, 100 },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.flushInterval, r.tune = time.Hour, tune
			r.publish(1000)
			r.start()
			r.awaitCommitted()
			r.expectEach(1)
		})
	}
}

func TestStopFlushesAndCommits(t *testing.T) {
	r := newRig(t)
	r.flushInterval = time.Hour
	r.publish(10)
	r.start()
	r.await("the events to be read", func() bool { return r.server.KeepAlives() > 10 })
	r.stop()
	if n := r.server.Committed(); n != 10 {
		t.Errorf("%d events committed", n)
	}
	r.expectEach(1)
}

func TestReplayReadsAgainAtOnce(t *testing.T) {
	r := newRig(t)
	r.tune = func(p *pace) { p.afterRefusal = time.Hour }
	var writes atomic.Int32
	r.sink.before = func(context.Context, *sink.Batch) error {
		if writes.Add(1) == 1 {
			return source.ErrReplay
		}
		return nil
	}
	r.publish(5000)
	r.start()
	r.awaitCommitted()
	r.expectEach(1)
}

func TestFailingPartitionHoldsUpNoOther(t *testing.T) {
	r := newRig(t)
	r.tune = func(p *pace) { p.afterRefusal = 300 * time.Millisecond }
	var mended atomic.Bool
	var failures atomic.Int32
	r.sink.before = func(_ context.Context, batch *sink.Batch) error {
		// Only the first batch fails: a commit of a later one would cover it.
		if batch.Rows[0].Record.Event.ID == eid(2) && !mended.Load() {
			failures.Add(1)
			return fault.Topic("no right to write")
		}
		return nil
	}
	r.publish(5000)
	r.start()
	r.await("the other partition, and a second try", func() bool { return r.server.Committed() >= 2500 && failures.Load() > 1 })
	if n := r.server.Committed(); n != 2500 {
		t.Errorf("%d events committed", n)
	}
	mended.Store(true)
	r.awaitCommitted()
	r.expectEach(1)
}

func TestFailingPartitionStaysShownBetweenStreams(t *testing.T) {
	r := newRig(t)
	r.tune = func(p *pace) { p.afterRefusal, p.steady = 50*time.Millisecond, 2*time.Second }
	var tries atomic.Int32
	r.sink.before = func(context.Context, *sink.Batch) error {
		try := tries.Add(1)
		if try > 1 && !strings.Contains(r.waitsFor(), "no right to write") {
			t.Errorf("before try %d, the daemon waits for %q", try, r.waitsFor())
		}
		if try < 3 {
			return fault.Topic("no right to write")
		}
		return nil
	}
	r.publish(1)
	r.start()
	r.awaitCommitted()
	r.awaitReady()
}
