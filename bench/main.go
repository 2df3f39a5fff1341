// Command bench measures protobridge beside stock libraries, checks every row
// and prints tables in Markdown. docs/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/protobridge/protobridge/bench/report"
)

func main() {
	log.SetFlags(0)
	b := bench{brokers: os.Getenv("TEST_KAFKA_BROKERS"), server: os.Getenv}
	megabytes := flag.Float64("mb", 64, "the size of each topic, in MB")
	flag.IntVar(&b.rounds, "rounds", 3, "how often each program runs")
	flag.StringVar(&b.only, "only", "", "run only the rows whose names hold this text")
	update := flag.Bool("update", false, "rewrite the figures and the chart in docs/")
	flag.Usage = func() {
		fmt.Fprintf(os.Stderr, "usage: go -C bench run . [flags] [%s]\n", strings.Join(sectionNames(), "] ["))
		flag.PrintDefaults()
	}
	flag.Parse()
	b.size = int(*megabytes * 1e6)
	if b.size < 1e4 || b.rounds < 1 {
		log.Fatal("-mb must be at least 0.01, and -rounds at least 1")
	}
	if *update && (flag.NArg() > 0 || b.only != "") {
		log.Fatal("-update rewrites every table, so it takes no section and no -only")
	}
	if err := run(&b, flag.Args(), *update); err != nil {
		log.Fatal(err)
	}
}

func run(b *bench, names []string, update bool) (err error) {
	for _, name := range names {
		if !slices.Contains(sectionNames(), name) {
			return fmt.Errorf("no section is called %q: use %s, after any flags", name, strings.Join(sectionNames(), ", "))
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	defer func() { err = errors.Join(err, b.close()) }()

	broker := "the embedded broker"
	if b.brokers != "" {
		broker = "Apache Kafka"
	}
	setting := report.Setting(os.Args[1:], broker)
	fmt.Print(setting)
	var tables []report.Table
	for _, s := range sections {
		if len(names) > 0 && !slices.Contains(names, s.name) {
			continue
		}
		start := time.Now()
		table, err := s.run(b, ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		if len(table.Rows) > 0 {
			fmt.Print(table)
			tables = append(tables, table)
		}
		log.Printf("%s took %s", s.name, time.Since(start).Round(time.Second))
	}
	if update {
		return report.Update("../docs", setting, b.chart, tables)
	}
	return nil
}
