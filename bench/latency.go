package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/protobridge/protobridge/bench/report"
	"github.com/protobridge/protobridge/bench/rig"
	"github.com/protobridge/protobridge/bench/workload"
)

func (b *bench) latency(ctx context.Context) (report.Table, error) {
	const name = "Standard output"
	table := report.Table{
		Title:   "Latency",
		Caption: "From the call that produces a record on an idle topic to its row, read from a pipe.",
		Head:    []string{"Sink", "Records", "p50", "p99", "Longest"},
	}
	if b.skips(name) {
		return table, nil
	}
	err := b.withTopic(ctx, b.pool(workload.Typical), rig.Layout{}, 0, func(t *rig.Topic) error {
		waits, err := t.Latencies(ctx, max(10, b.size/128_000))
		if err != nil {
			return err
		}
		at := func(share float64) string { return fmt.Sprintf("%.1f ms", quantile(waits, share).Seconds()*1000) }
		table.Add(name, strconv.Itoa(len(waits)), at(0.5), at(0.99), at(1))
		return nil
	})
	return table, err
}
