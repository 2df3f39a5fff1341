package main

import (
	"context"
	"maps"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/protobridge/protobridge/internal/auth"
	"github.com/protobridge/protobridge/internal/config"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/clickhouse"
	kafkasink "github.com/protobridge/protobridge/internal/sink/kafka"
	"github.com/protobridge/protobridge/internal/sink/objects"
	"github.com/protobridge/protobridge/internal/sink/postgres"
	"github.com/protobridge/protobridge/internal/sink/stdout"
	"github.com/protobridge/protobridge/internal/sink/tables"
)

// A destination is a sink, with what the wiring must know of it.
type destination struct {
	sink.Sink
	// kind names it in the log, where its URL has no place.
	kind string
	// interval is the default of FLUSH_INTERVAL.
	interval time.Duration
	// owns reports whether a topic is the sink's own output.
	owns func(topic string) bool
	// config says which topics are read, and how their rows are shaped.
	config *config.Config
	// isUnreachable is set by a check that has failed on the sink, and goes on without it.
	isUnreachable bool
}

// id returns what commits call the sink. Every standard output is the same one.
func (d *destination) id() string {
	if identified, ok := d.Sink.(interface{ ID() string }); ok {
		return identified.ID()
	}
	return d.kind
}

func (a *app) openSink() (*destination, error) {
	d := &destination{kind: config.Stdout, owns: func(string) bool { return false }, config: a.Config}
	if a.Sink == config.Stdout {
		d.Sink = stdout.New(os.Stdout, a.screen)
		return d, nil
	}
	u, err := url.Parse(a.Sink)
	if err != nil {
		return nil, err
	}
	sql := tables.Options{Names: tables.Names{Prefix: a.TablePrefix}, Shape: a.Shape(), Timestamps: a.Timestamps(), Monitor: a.monitor}
	switch d.kind = u.Scheme; u.Scheme {
	case "postgres", "postgresql":
		d.interval = time.Second
		d.Sink, err = postgres.New(u, sql)
	case "clickhouse":
		d.interval = time.Second
		d.Sink, err = clickhouse.New(u, sql)
	case "kafka":
		return d, a.openKafkaSink(u, d)
	default:
		d.interval = time.Minute
		d.Sink, err = objects.New(u, objects.Options{Shape: a.Shape(), SpoolDir: a.SpoolDir, Monitor: a.monitor})
	}
	return d, err
}

func (a *app) openKafkaSink(u *url.URL, d *destination) error {
	connect, err := auth.Kafka(a.Kafka)
	if err != nil {
		return err
	}
	options := kafkasink.Options{Brokers: a.Brokers, Config: connect, Monitor: a.monitor}
	if a.SinkKafka != nil {
		if options.SinkConfig, err = auth.SinkKafka(*a.SinkKafka); err != nil {
			return err
		}
	}
	if a.Source != "kafka" && u.Host != "" {
		options.Brokers = nil // there is no source cluster to compare the destination with
	}
	producer, err := kafkasink.New(u, options)
	if err != nil {
		return err
	}
	d.Sink, d.owns = producer, producer.Owns
	return nil
}

// Check is the sink's, and also matches the shapes.
func (d *destination) Check(ctx context.Context) error {
	if err := d.Sink.Check(ctx); err != nil {
		return err
	}
	return d.matchShapes(ctx)
}

// Prepare is the sink's, and also matches the shapes.
func (d *destination) Prepare(ctx context.Context) error {
	if err := d.Sink.Prepare(ctx); err != nil {
		return err
	}
	return d.matchShapes(ctx)
}

// matchShapes refuses other settings at once, where a Write would do so only
// when a quiet topic gets its next record.
func (d *destination) matchShapes(ctx context.Context) error {
	store, ok := d.Sink.(sink.ShapeStore)
	if !ok {
		return nil
	}
	stored, err := store.Shapes(ctx)
	for _, topic := range slices.Sorted(maps.Keys(stored)) {
		if err == nil && d.config.Reads(topic) {
			err = sink.Shape(d.config.Shape()).Match(topic, stored[topic])
		}
	}
	return err
}

// exactlyOnce reports whether the sink goes by records' identities, as all do that keep their dead letters.
func (d *destination) exactlyOnce() bool {
	_, ok := d.Sink.(sink.LetterStore)
	return ok
}
