package main

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/protobridge/protobridge/bench/report"
	"github.com/protobridge/protobridge/bench/rig"
	"github.com/protobridge/protobridge/bench/workload"
)

// A feature is the plain case with one thing changed.
type feature struct {
	shape
	layout   rig.Layout
	settings []string
}

func allFeatures() []feature {
	records := func(name string, makeRecords workload.Maker, settings ...string) feature {
		return feature{shape: shape{name, makeRecords}, settings: settings}
	}
	laidOut := func(name string, layout rig.Layout) feature {
		return feature{shape: shape{name, workload.Typical}, layout: layout}
	}
	all := []feature{records("Nothing, which shows the noise", workload.Typical)}
	for _, mode := range otherModes() {
		all = append(all, feature{shape: mode})
	}
	return append(all,
		records("Avro", workload.Avro),
		records("JSON", workload.JSON),
		records("JSON with `JSON_VALIDATE`", workload.JSON, "JSON_VALIDATE=true"),
		records("CloudEvents, binary with Protobuf", workload.BinaryEvents, "CLOUDEVENTS=true"),
		records("CloudEvents, structured JSON", workload.StructuredEvents, "CLOUDEVENTS=true"),
		records("Four headers", workload.Headers),
		records("Keys decoded from Avro", workload.DecodedKeys),
		// At the default pace, this row would only measure the wait for the schemas.
		records("1,000 schemas", workload.ManySchemas, "REGISTRY_RATE=10000"),
		records("Every record a dead letter", workload.DeadLetters),
		laidOut("1 partition", rig.Layout{Partitions: 1}),
		laidOut("1,000 partitions", rig.Layout{Partitions: 1000}),
		laidOut("Producer batches of 1 KiB", rig.Layout{BatchBytes: 1 << 10}),
		laidOut("Compressed with gzip", rig.Layout{Codec: kgo.GzipCompression()}),
		laidOut("Compressed with snappy", rig.Layout{Codec: kgo.SnappyCompression()}),
		laidOut("Compressed with lz4", rig.Layout{Codec: kgo.Lz4Compression()}),
		laidOut("Compressed with zstd", rig.Layout{Codec: kgo.ZstdCompression()}),
	)
}

func (b *bench) features(ctx context.Context) (report.Table, error) {
	table := report.Table{
		Title:   "Features",
		Caption: "The typical case end to end, with one thing changed. Below 1× is slower than the plain case.",
		Head:    []string{"Change", "Records per CPU-second", "Against plain, in CPU time", "Against plain, on the clock", "Peak memory"},
	}
	typical := b.pool(workload.Typical)
	err := b.withTopic(ctx, typical, rig.Layout{}, b.recordsOf(typical), func(plain *rig.Topic) error {
		for _, f := range allFeatures() {
			if b.skips(f.name) {
				continue
			}
			var results []runs
			err := b.withTopic(ctx, b.pool(f.make), f.layout, plain.Records, func(t *rig.Topic) (err error) {
				results, err = race(b.rounds, draining(ctx, t, rig.Product(f.settings...)), draining(ctx, plain, rig.Product()))
				return err
			})
			if err != nil {
				return fmt.Errorf("%s: %w", f.name, err)
			}
			with, without := results[0], results[1]
			table.Add(f.name, report.Count(with.median(perCPUSecond)), report.Times(with.over(without, perCPUSecond)),
				report.Times(with.over(without, perSecond)), report.Megabytes(with.peakMemory()))
		}
		return nil
	})
	return table, err
}
