// Package demo is a broker and a registry inside the process, on loopback,
// that hold 50 events from made-up weather stations.
package demo

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr/srfake"
)

const (
	// Topic holds the events.
	Topic = "demo.readings"
	// Events is how many there are.
	Events = 50
	// CloudEvents is the format that needs the setting of that name.
	CloudEvents = "cloudevents"

	schemaID = 1
)

// Formats are the ways in which the events can be written, the default first.
var Formats = []string{"protobuf", "avro", "json", CloudEvents}

// Servers are a running broker and registry.
type Servers struct {
	Brokers     []string
	RegistryURL string

	cluster  *kfake.Cluster
	registry *srfake.Registry
}

// Start starts the servers and produces the events in one of the Formats.
func Start(name string) (*Servers, error) {
	format, ok := formats[name]
	if !ok {
		return nil, fmt.Errorf("demo: no format %q: use one of %s", name, strings.Join(Formats, ", "))
	}
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, Topic), kfake.GroupMinSessionTimeout(time.Second))
	if err != nil {
		return nil, fmt.Errorf("demo: start the broker: %w", err)
	}
	registry := srfake.New()
	registry.SeedSchema(Topic+"-value", 1, schemaID, format.schema)
	s := &Servers{Brokers: cluster.ListenAddrs(), RegistryURL: registry.URL(), cluster: cluster, registry: registry}
	if err := s.produce(format); err != nil {
		s.Close()
		return nil, fmt.Errorf("demo: produce: %w", err)
	}
	return s, nil
}

func (s *Servers) produce(format format) error {
	encode, err := format.encoder(format.schema.Schema)
	if err != nil {
		return err
	}
	var records []*kgo.Record
	for _, r := range readings() {
		body, err := encode(r)
		if err != nil {
			return err
		}
		records = append(records, &kgo.Record{
			Topic: Topic, Key: []byte(r.Station), Timestamp: r.TakenAt.Add(40 * time.Millisecond),
			Value: append([]byte{0, 0, 0, 0, schemaID}, body...),
		})
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(s.Brokers...))
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	return client.ProduceSync(ctx, records...).FirstErr()
}

// Close stops the servers.
func (s *Servers) Close() {
	s.cluster.Close()
	s.registry.Close()
}
