package main

import (
	"context"
	"strings"

	"github.com/protobridge/protobridge/bench/report"
	"github.com/protobridge/protobridge/bench/rig"
	"github.com/protobridge/protobridge/bench/workload"
)

// The converters come first, while no broker shares this process's CPU time and heap.
var sections = []struct {
	name string
	run  func(*bench, context.Context) (report.Table, error)
}{
	{"protobuf", (*bench).protobuf},
	{"avro", (*bench).avro},
	{"end-to-end", (*bench).endToEnd},
	{"features", (*bench).features},
	{"sinks", (*bench).sinks},
	{"latency", (*bench).latency},
}

func sectionNames() (names []string) {
	for _, s := range sections {
		names = append(names, s.name)
	}
	return names
}

// A bench is one run of the benchmark.
type bench struct {
	size    int // the bytes in a topic, which the other sizes follow
	rounds  int
	only    string
	brokers string                       // "" for the embedded one
	server  func(variable string) string // a sink's server, or ""

	rig   *rig.Rig // nil until a topic is needed
	chart report.Chart
}

func (b *bench) skips(row string) bool {
	return !strings.Contains(strings.ToLower(row), strings.ToLower(b.only))
}

// pool makes the distinct records that a topic repeats.
func (b *bench) pool(makeRecords workload.Maker) *workload.Workload {
	return makeRecords(min(b.size/4, 1<<20))
}

// recordsOf returns how many records fill a topic. Each counts for more than
// its body, for its key and Kafka's framing.
func (b *bench) recordsOf(w *workload.Workload) int { return max(1, b.size/(w.MeanSize()+50)) }

func (b *bench) withTopic(ctx context.Context, w *workload.Workload, layout rig.Layout, records int, use func(*rig.Topic) error) (err error) {
	if b.rig == nil {
		if b.rig, err = rig.New(ctx, b.brokers); err != nil {
			return err
		}
	}
	return b.rig.WithTopic(ctx, w, layout, records, use)
}

func (b *bench) close() error {
	if b.rig == nil {
		return nil
	}
	return b.rig.Close()
}
