package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/protobridge/protobridge/bench/report"
	"github.com/protobridge/protobridge/bench/rig"
)

func draining(ctx context.Context, t *rig.Topic, p rig.Program) contender {
	return func() (rig.Usage, error) { return t.Drain(ctx, p) }
}

func (b *bench) endToEnd(ctx context.Context) (report.Table, error) {
	table := report.Table{
		Title:   "End to end",
		Caption: "Kafka to rows on standard output. The ratios say how many times as many records protobridge converts in a CPU-second.",
		Head: []string{
			"Records", "In the topic", "Records per CPU-second", "Against hyperpb + protojson", "Against dynamicpb + protojson",
			"Peak memory", "hyperpb's", "dynamicpb's",
		},
	}
	b.chart = report.Chart{
		Title:  "Protobuf in Kafka to JSON rows: records per CPU-second",
		Series: []string{"protobridge", "hyperpb + protojson", "dynamicpb + protojson"},
	}
	for _, s := range slices.Concat(sizes, hardest) {
		if b.skips(s.name) {
			continue
		}
		w := b.pool(s.make)
		var results []runs
		err := b.withTopic(ctx, w, rig.Layout{}, b.recordsOf(w), func(t *rig.Topic) (err error) {
			results, err = race(b.rounds, draining(ctx, t, rig.Product()), draining(ctx, t, rig.Stock("hyperpb")), draining(ctx, t, rig.Stock("dynamicpb")))
			return err
		})
		if err != nil {
			return table, fmt.Errorf("%s: %w", s.name, err)
		}
		ours, hyperpb, dynamicpb := results[0], results[1], results[2]
		table.Add(s.name, report.Count(float64(b.recordsOf(w))), report.Count(ours.median(perCPUSecond)),
			report.Times(ours.over(hyperpb, perCPUSecond)), report.Times(ours.over(dynamicpb, perCPUSecond)),
			report.Megabytes(ours.peakMemory()), report.Megabytes(hyperpb.peakMemory()), report.Megabytes(dynamicpb.peakMemory()))
		b.chart.Groups = append(b.chart.Groups, report.Group{
			Name:  fmt.Sprintf("%s, %s bytes", s.name, report.Count(float64(w.MeanSize()))),
			Rates: []float64{ours.median(perCPUSecond), hyperpb.median(perCPUSecond), dynamicpb.median(perCPUSecond)},
		})
	}
	return table, nil
}
