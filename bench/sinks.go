package main

import (
	"context"
	"fmt"
	"log"

	"github.com/protobridge/protobridge/bench/report"
	"github.com/protobridge/protobridge/bench/rig"
	"github.com/protobridge/protobridge/bench/workload"
)

func (b *bench) sinks(ctx context.Context) (report.Table, error) {
	table := report.Table{
		Title:   "Sinks",
		Caption: "Typical records. CPU time and memory are protobridge's alone; the clock includes the servers' work.",
		Head:    []string{"Sink", "Rows a second", "Rows per CPU-second", "Peak memory"},
	}
	w := b.pool(workload.Typical)
	err := b.withTopic(ctx, w, rig.Layout{}, b.recordsOf(w), func(t *rig.Topic) error {
		var copies runs
		for _, s := range []struct {
			name     string
			variable string // names its server, if it needs one
			drain    func(server string) (rig.Usage, error)
		}{
			{"Standard output", "", func(string) (rig.Usage, error) { return t.Drain(ctx, rig.Product()) }},
			{"Files", "", func(string) (rig.Usage, error) { return t.ToFolder(ctx) }},
			{"Kafka", "", func(string) (rig.Usage, error) { return t.ToKafka(ctx) }},
			{"S3", "TEST_S3_ENDPOINT", func(server string) (rig.Usage, error) { return t.ToS3(ctx, server) }},
			{"ClickHouse", "TEST_CLICKHOUSE_URL", func(server string) (rig.Usage, error) { return t.ToClickHouse(ctx, server) }},
			{"PostgreSQL", "TEST_POSTGRES_URL", func(server string) (rig.Usage, error) {
				usage, bare, err := t.ToPostgres(ctx, server)
				copies = append(copies, bare)
				return usage, err
			}},
		} {
			if b.skips(s.name) {
				continue
			}
			var server string
			if s.variable != "" {
				if server = b.server(s.variable); server == "" {
					log.Printf("%s is left out, since %s is unset", s.name, s.variable)
					continue
				}
			}
			results, err := race(b.rounds, func() (rig.Usage, error) { return s.drain(server) })
			if err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			r := results[0]
			table.Add(s.name, report.Count(r.median(perSecond)), report.Count(r.median(perCPUSecond)), report.Megabytes(r.peakMemory()))
		}
		if copies != nil {
			table.Add("A bare `COPY` of those rows", report.Count(copies.median(perSecond)), "", "")
		}
		return nil
	})
	return table, err
}
