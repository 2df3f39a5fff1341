package nakadi

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source/nakadi/nakaditest"
)

func TestLagLeavesOutWhatAnotherCopyReads(t *testing.T) {
	r := newRig(t)
	p := newProgress(r.source(), subscription{}, nil)
	p.opened("mine")
	for streamID, series := range map[string]int{"mine": 1, "other": 0, "": 1} {
		p.update(map[partition]partitionStats{{sales, "0"}: {StreamID: streamID, Unconsumed: new(int64(3))}})
		if got := testutil.CollectAndCount(r.opts.Monitor.Lag); got != series {
			t.Errorf("read by %q: %d series", streamID, got)
		}
	}
}

func TestCommitCountsOnceTowardsTheEnd(t *testing.T) {
	at := partition{sales, "0"}
	p := newProgress(newRig(t).source(), subscription{}, nil)
	done := func(unconsumed int64) bool {
		return p.update(map[partition]partitionStats{at: {Unconsumed: &unconsumed}})
	}
	done(10)
	committed := p.committing(map[partition]durable{at: {events: 5}})
	done(5) // a count that has the commit in it already
	if committed(); done(100) {
		t.Error("done with 5 of 10 events")
	}
	if p.committing(map[partition]durable{at: {events: 5}})(); !done(100) {
		t.Error("not done with all 10")
	}
}

func TestBoundedRunWaitsForTheCounts(t *testing.T) {
	r := newRig(t)
	r.opts.StopAtEnd = true
	r.server.Fail(nakaditest.Stats, http.StatusBadGateway)
	r.publish(4)
	r.start()
	r.awaitCommitted()
	r.await("the outage to show", func() bool { return strings.Contains(r.waitsFor(), "the end of the subscription") })
	r.server.Fail(nakaditest.Stats, 0)
	if err := r.wait(); err != nil {
		t.Error(err)
	}
}

func TestStopAtEnd(t *testing.T) {
	for _, events := range []int{0, 3000} {
		t.Run(strconv.Itoa(events), func(t *testing.T) {
			r := newRig(t)
			r.opts.StopAtEnd, r.flushInterval = true, time.Hour
			r.publish(events)
			r.start()
			if err := r.wait(); err != nil || r.server.Committed() != events {
				t.Fatalf("Run gave %v with %d committed", err, r.server.Committed())
			}
			r.expectEach(1)
		})
	}
}

func TestStopAtEndUnderAProducerThatNeverStops(t *testing.T) {
	r := newRig(t)
	r.opts.StopAtEnd = true
	// Each write publishes more, so the lag never reaches 0.
	r.sink.before = func(_ context.Context, batch *sink.Batch) error {
		r.server.Publish(nakaditest.Event{Type: sales, Partition: int(batch.Rows[0].Record.Partition), EID: "late", OccurredAt: noon})
		return nil
	}
	r.publish(3000)
	r.start()
	if err := r.wait(); err != nil {
		t.Fatal(err)
	}
	r.expectEach(1)
}
