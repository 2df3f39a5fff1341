package pipeline_test

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/pipeline"
	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/source"
)

// slowSchemas takes a minute to load the schema of the value "slow".
type slowSchemas struct{ quoter }

func (s slowSchemas) Lookup(source.Topic) decode.Lookup { return s }

func (s slowSchemas) Value(ctx context.Context, r *source.Record) (decode.Payload, error) {
	if string(r.Value) == "slow" {
		if !decode.MayWait(ctx) {
			return decode.Payload{}, decode.ErrWouldWait
		}
		time.Sleep(time.Minute)
	}
	return s.quoter.Value(ctx, r)
}

func TestWaitingForSchemasHoldsUpNoOtherPartition(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		to := &memory{}
		r := newRig(t, pipeline.Options{Sink: to, Resolver: slowSchemas{}})
		for i := range 16 + 2*runtime.GOMAXPROCS(0) {
			go r.deliver(fmt.Sprint("topic-", i), 0, "slow")
		}
		pass(time.Second)
		go r.deliver("known", 0, "x")
		pass(time.Second)
		to.mu.Lock()
		expect(t, "rows", to.rows, "x")
		to.mu.Unlock()
		pass(time.Hour)
	})
}

func TestRecordsAroundAWaitKeepTheirOrderAndRanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		to := &memory{}
		r := newRig(t, pipeline.Options{Sink: to, Resolver: slowSchemas{}})
		r.deliver("a", 0, "x", "slow", "y", "slow")
		expect(t, "rows", to.rows, "x", "slow", "y", "slow")
		expect(t, "ranges", to.ranges, progress.Range{0, 1}, progress.Range{1, 2}, progress.Range{2, 3}, progress.Range{3, 4})
		expect(t, "results", r.done(), nil)
	})
}
