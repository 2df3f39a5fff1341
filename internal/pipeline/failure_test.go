package pipeline_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/pipeline"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

func TestASpoolThatIsLostAsTheSessionEndsIsNotReportedDurable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		to := &spool{flush: func() error { return nil }}
		r := newRig(t, pipeline.Options{Sink: to, FlushInterval: time.Minute})
		r.deliver("a", 0, "x")
		ctx, cancel := context.WithCancel(t.Context())
		to.before = func(context.Context, *sink.Batch) error {
			cancel()
			return source.ErrReplay
		}
		r.Deliver(ctx, r.run("a", 1, "y"))
		r.Drain(t.Context())
		expect(t, "results", r.done(), source.ErrReplay, source.ErrReplay)
	})
}

func TestDoneMeansDurableWhateverTheSinkDoes(t *testing.T) {
	for seed := range uint64(40) {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			random := rand.New(rand.NewPCG(seed, 0))
			upTo := func(n int) int {
				mu.Lock()
				defer mu.Unlock()
				return random.IntN(n)
			}
			to := &memory{before: func(context.Context, *sink.Batch) error {
				time.Sleep(time.Duration(upTo(30)) * time.Millisecond)
				return []error{nil, nil, nil, nil, fault.Outage("down"), fault.Topic("no table")}[upTo(6)]
			}}
			r := newRig(t, pipeline.Options{Sink: to, Gather: seed%2 == 0, FlushInterval: 20 * time.Millisecond, BufferSize: 6 << 10})
			const partitions, runs = 6, 30
			answered := make([]int64, partitions)
			var sources sync.WaitGroup
			for partition := range int32(partitions) {
				sources.Go(func() {
					for offset := range int64(runs) {
						value := fmt.Sprint(partition, "@", offset)
						run := r.run(fmt.Sprint(partition%2), offset, value)
						run.Partition, run.Done = partition, func(err error) {
							to.mu.Lock()
							defer to.mu.Unlock()
							if answered[partition] != offset || err == nil && !slices.Contains(to.rows, value) {
								t.Errorf("seed %d: %s is answered with %v, after %d others", seed, value, err, answered[partition])
							}
							answered[partition]++
						}
						r.Deliver(t.Context(), run)
						time.Sleep(time.Duration(upTo(10)) * time.Millisecond)
					}
				})
			}
			sources.Wait()
			r.Drain(t.Context())
			expect(t, "answers", answered, slices.Repeat([]int64{runs}, partitions)...)
		})
	}
}
