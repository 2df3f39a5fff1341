package main

import (
	"context"
	"os"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/protobridge/protobridge/internal/auth"
	"github.com/protobridge/protobridge/internal/cloudevents"
	"github.com/protobridge/protobridge/internal/config"
	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/dynamic"
	"github.com/protobridge/protobridge/internal/registry"
	"github.com/protobridge/protobridge/internal/resolve"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/source/kafka"
)

// An origin is a source, with the means to decode its records.
type origin struct {
	source.Source
	// address is the setting that says where the source is.
	address  string
	resolver decode.Resolver
	// checkRegistry is nil where schemas come from the source itself.
	checkRegistry func(context.Context) error
	// checkSubjects is nil there too.
	checkSubjects func(context.Context, source.Topic, *source.Record) error
	// selectTopics returns a predicate for the topics that the settings read, whether or not they still exist.
	selectTopics func(context.Context) (func(source.Topic) bool, error)
}

func (a *app) openSource(to *destination) (from *origin, err error) {
	if a.Source == "nakadi" {
		from, err = a.openNakadi()
	} else {
		from, err = a.openKafka(to)
	}
	if err == nil && a.Cloudevents {
		from.resolver = cloudevents.Wrap(from.resolver, a.Timestamps())
	}
	return from, err
}

func (a *app) openKafka(to *destination) (*origin, error) {
	transport, err := auth.Registry(a.Registry)
	if err != nil {
		return nil, err
	}
	client, err := registry.New(registry.Options{
		URLs: a.Registry.URL, Context: a.Registry.Context, Rate: float64(a.Registry.Rate), Transport: transport, Monitor: a.monitor,
	})
	if err != nil {
		return nil, err
	}
	resolver := resolve.New(client, resolve.Options{
		Protobuf: dynamic.Options{
			Timestamps: a.Timestamps(), JSONNames: a.FieldNames == "json", ZeroValues: bool(a.ZeroValues), Int64Numbers: a.Int64 == "number",
		},
		IndexMapEntries: a.IndexMapEntries, KeyFormat: a.KeyFormat, KeySubject: a.KeySubject, ValueSubject: a.ValueSubject,
		AvroReader: a.AvroReader, JSONValidate: bool(a.JSONValidate), BareValues: !bool(a.Envelope),
		CacheSize: int(a.SchemaCacheSize), Monitor: a.monitor,
	})

	connect, err := auth.Kafka(a.Kafka)
	if err != nil {
		return nil, err
	}
	options := kafka.Options{
		Brokers: a.Brokers, Config: connect, Group: a.GroupID, Instance: a.GroupInstanceID, SessionTimeout: a.SessionTimeout.Duration,
		Reads: a.readsBeside(to), Refresh: a.TopicRefresh.Duration, Epoch: a.TopicEpoch, NeedIDs: to.exactlyOnce(),
		StartAt: startAt(a.StartFrom), StopAtEnd: bool(a.StopAtEnd), BufferSize: fetchBuffer(a.Config), Monitor: a.monitor,
	}
	if !to.isUnreachable {
		options.SinkID = to.id
	}
	if store, ok := to.Sink.(sink.ProgressStore); ok {
		options.ReadProgress, options.CompareInterval = store.ReadProgress, time.Minute
	}
	// Rows on the same terminal would tear the bar.
	if a.screen.terminal && (to.kind != config.Stdout || !isTerminal(os.Stdout)) {
		options.Progress = a.screen.progress
	}
	consumer, err := kafka.New(options)
	selectTopics := func(context.Context) (func(source.Topic) bool, error) {
		return func(topic source.Topic) bool { return !topic.ByEventID && a.Reads(topic.Name) }, nil
	}
	return &origin{
		Source: consumer, address: "PROTOBRIDGE_BROKERS", resolver: resolver,
		checkRegistry: client.Check, checkSubjects: resolver.CheckSubjects, selectTopics: selectTopics,
	}, err
}

// readsBeside selects the topics of the patterns, less the sink's own output.
func (a *app) readsBeside(to *destination) func(string) bool {
	var told sync.Map
	return func(topic string) bool {
		if !a.Reads(topic) {
			return false
		}
		if !to.owns(topic) {
			return true
		}
		if _, again := told.LoadOrStore(topic, true); !again {
			a.monitor.Log.Info("not reading a topic that is named like the sink's output", "topic", topic)
		}
		return false
	}
}

func startAt(start config.Start) int64 {
	switch {
	case start.Latest:
		return sarama.OffsetNewest
	case start.Time.UnixMilli() > 0:
		return start.Time.UnixMilli()
	}
	return sarama.OffsetOldest
}
