package main

import (
	"context"
	"fmt"
	"runtime"
	"syscall"
	"time"

	"github.com/protobridge/protobridge/bench/rig"
	"github.com/protobridge/protobridge/bench/stock"
	"github.com/protobridge/protobridge/bench/workload"
)

func verify(w *workload.Workload, convert stock.Converter, want func(workload.Sample) []byte) error {
	for i, s := range w.Samples {
		got, err := convert(nil, s.Body)
		if err == nil {
			err = workload.SameJSON(got, want(s))
		}
		if err != nil {
			return fmt.Errorf("record %d: %w", i, err)
		}
	}
	return nil
}

// repeat converts the whole pool again and again until a slice of CPU time is spent.
func repeat(ctx context.Context, w *workload.Workload, convert stock.Converter, slice time.Duration) contender {
	var out []byte
	return func() (u rig.Usage, err error) {
		runtime.GC() // nobody pays for another's garbage
		for start := cpuTime(); u.CPU < slice; u.CPU = cpuTime() - start {
			for i := range w.Samples {
				if out, err = convert(out[:0], w.Samples[i].Body); err != nil {
					return u, err
				}
			}
			u.Records += len(w.Samples)
		}
		return u, ctx.Err()
	}
}

// cpuTime counts every thread, and so the garbage collector too.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
