package pipeline_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/pipeline"
	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/sink"
)

func TestStalledTopicsDoNotBlockAHealthyOne(t *testing.T) {
	// Few topics with many partitions would fill the conversion slots, and many topics the buffer.
	for _, topicCount := range []int{1, 100} {
		synctest.Test(t, func(t *testing.T) {
			to := &memory{before: func(ctx context.Context, batch *sink.Batch) error {
				if batch.Topic.Name != "healthy" {
					<-ctx.Done()
				}
				return ctx.Err()
			}}
			r := newRig(t, pipeline.Options{Sink: to, Gather: true, FlushInterval: time.Second, BufferSize: 4 << 20})
			r.deliver("healthy", 0, "x")
			pass(time.Second)
			ctx, cancel := context.WithCancel(t.Context())
			large := strings.Repeat("x", 100<<10)
			for i := range 200 {
				go r.Deliver(ctx, r.run(fmt.Sprint("stalled-", i%topicCount), 0, large))
			}
			pass(time.Minute)
			go r.Deliver(ctx, r.run("healthy", 1, slices.Repeat([]string{large}, 50)...))
			pass(time.Second)
			to.mu.Lock()
			rowCount := len(to.rows)
			to.mu.Unlock()
			cancel()
			synctest.Wait()
			r.Drain(ctx)
			if rowCount != 51 {
				t.Errorf("beside %d stalled topics, %d of 51 rows are stored", topicCount, rowCount)
			}
		})
	}
}

func TestBatchShrinksAfterATimeoutAndGrowsAgain(t *testing.T) {
	for name, newError := range map[string]func(string, ...any) error{"outage": fault.Outage, "fault of the topic": fault.Topic} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var maxRecords, timeouts, lastSize atomic.Int64
				to := &memory{before: func(_ context.Context, batch *sink.Batch) error {
					if lastSize.Store(int64(len(batch.Rows) + len(batch.Letters))); batch.Topic.Name == "a" && lastSize.Load() > maxRecords.Load() {
						timeouts.Add(1)
						return &sink.TimeoutError{Err: newError("timeout")}
					}
					return nil
				}}
				r := newRig(t, pipeline.Options{Sink: to, Gather: true, FlushInterval: time.Second})
				values := slices.Repeat([]string{"bad"}, 100)
				for i := range 60 {
					values[i] = strconv.Itoa(i)
				}
				write := func(topic string) {
					r.deliver(topic, 0, values...)
					r.Drain(t.Context())
				}
				maxRecords.Store(15)
				write("a")
				expect(t, "rows", to.rows, values[:60]...)
				expect(t, "dead letters", to.letters, values[60:]...)
				expect(t, "the first parts' ranges", to.ranges[:2], progress.Range{0, 12}, progress.Range{12, 24})
				write("a")
				write("b")
				expect(t, "timeouts, and the size of another topic's batch", []int64{timeouts.Load(), lastSize.Load()}, 3, 100)

				maxRecords.Store(1000)
				pass(2 * time.Minute)
				for range 3 {
					write("a")
				}
				expect(t, "timeouts, and the size after recovery", []int64{timeouts.Load(), lastSize.Load()}, 3, 100)
				expect(t, "results", r.done(), nil, nil, nil, nil, nil, nil)
			})
		})
	}
}

func TestTimeoutOfOneRecordPausesTheTopic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		to := &memory{before: func(context.Context, *sink.Batch) error { return &sink.TimeoutError{Err: fault.Topic("timeout")} }}
		r := newRig(t, pipeline.Options{Sink: to, Gather: true, FlushInterval: time.Second})
		r.deliver("a", 0, "x", "y", "z")
		pass(time.Second)
		expect(t, "waits", r.Monitor.Waiting(), "waiting for topic a: timeout")
		expect(t, "dead letters", to.letters)
	})
}
