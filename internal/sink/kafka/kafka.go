// Package kafka writes rows to Kafka topics that a template names, at least once.
//
// It sends whole record batches, not single messages through sarama's
// producer. So each topic has its own size limit, a write can be cancelled,
// and a failure never lets later rows overtake earlier ones.
package kafka

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/IBM/sarama"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/sink"
)

// Options are what a Sink needs beside its URL.
type Options struct {
	// Brokers are the source's cluster, which is also the destination when the
	// URL names no host. Leave it empty if neither is the case.
	Brokers []string
	// Config returns a new configuration for Brokers, with the version, TLS and SASL.
	Config func() *sarama.Config
	// SinkConfig, if not nil, replaces Config for the hosts in the URL.
	SinkConfig func() *sarama.Config
	Monitor    *monitor.Monitor
}

// A Sink implements sink.Sink.
type Sink struct {
	settings
	opts    Options
	client  sarama.Client
	id      atomic.Pointer[string]
	started atomic.Bool // once set, refused credentials are an outage

	mu     sync.Mutex
	topics map[string]*topic
	idle   []*producer
}

var errOwnInput = fault.Setup("SINK", "a bare %s on the source's cluster would write into the topics being read: add a prefix or suffix, as in %s", placeholder, defaultRows)

// New returns the Sink of kafka://[host:port,…]/TEMPLATE.
func New(u *url.URL, opts Options) (*Sink, error) {
	settings, err := parseURL(u)
	if err != nil {
		return nil, err
	}
	s := &Sink{settings: settings, opts: opts, topics: map[string]*topic{}}
	brokers := s.brokers
	if len(brokers) == 0 {
		if brokers = opts.Brokers; s.keepsNames() {
			return nil, errOwnInput
		}
	}
	newConfig := opts.Config
	if opts.SinkConfig != nil {
		newConfig = opts.SinkConfig
	}
	if s.client, err = newClient(brokers, newConfig()); err != nil {
		return nil, fault.Setup("SINK", "%w", err)
	}
	return s, nil
}

func (s *Sink) keepsNames() bool { return s.rows.keepsName() || s.letters.keepsName() }

// newClient does no I/O, since the client is told to know no topic yet.
func newClient(brokers []string, config *sarama.Config) (sarama.Client, error) {
	config.Metadata.Full = false
	config.Metadata.AllowAutoTopicCreation = false
	config.Metadata.RefreshFrequency = 0
	config.Metadata.Retry.Max = 0
	config.Metadata.SingleFlight = false // one topic's error would be given for another
	return sarama.NewClient(brokers, config)
}

// Owns reports whether the sink may write to a topic of this name, which the
// source must then never read.
func (s *Sink) Owns(topic string) bool { return s.rows.gives(topic) || s.letters.gives(topic) }

// ID identifies the destination by its cluster id and the row template, not by
// its addresses. It returns "" until Check or Prepare has succeeded.
func (s *Sink) ID() string {
	if id := s.id.Load(); id != nil {
		return *id
	}
	return ""
}

// Check implements sink.Sink.
func (s *Sink) Check(ctx context.Context) error {
	return await(ctx, func() error {
		destination, err := s.clusterID(s.client)
		if err != nil {
			return err
		}
		hash := sha256.Sum256([]byte(destination + "/" + s.rows.name(placeholder)))
		s.id.Store(new("kafka:" + hex.EncodeToString(hash[:8])))
		if !s.keepsNames() || len(s.opts.Brokers) == 0 {
			return nil
		}
		// Other addresses do not prove another cluster.
		client, err := newClient(s.opts.Brokers, s.opts.Config())
		if err != nil {
			return fault.Setup("BROKERS", "%w", err)
		}
		defer client.Close()
		source, err := s.clusterID(client)
		if err == nil && source == destination {
			return errOwnInput
		}
		return err
	})
}

// findBrokers brings the client's list of brokers up to date. Any topic will
// do to ask for; RefreshController would fail for one that has gone missing.
func (s *Sink) findBrokers(client sarama.Client) error {
	err := client.RefreshMetadata(s.letters.name("a"))
	if err == nil || isAny(err, sarama.ErrUnknownTopicOrPartition, sarama.ErrTopicAuthorizationFailed) {
		return nil
	}
	return s.classifyClusterError(client, err)
}

func (s *Sink) clusterID(client sarama.Client) (string, error) {
	if err := s.findBrokers(client); err != nil {
		return "", err
	}
	broker, err := client.Controller()
	if err != nil {
		return "", s.classifyClusterError(client, err)
	}
	request := sarama.NewMetadataRequest(client.Config().Version, nil)
	request.Topics = []string{} // none, where nil means all
	metadata, err := broker.GetMetadata(request)
	if err != nil {
		_ = broker.Close()
		return "", s.classifyClusterError(client, err)
	}
	if metadata.ClusterID == nil {
		return "", nil
	}
	return *metadata.ClusterID, nil
}

// Prepare implements sink.Sink. Topics are made when they are first needed.
func (s *Sink) Prepare(ctx context.Context) error {
	if err := s.Check(ctx); err != nil {
		return err
	}
	p, err := s.borrow(ctx)
	if err == nil {
		s.giveBack(p)
		s.started.Store(true)
	}
	return err
}

// Write implements sink.Sink. Once it has begun to send, it waits out an
// outage itself: only the same sequence numbers let the broker drop a repeat.
func (s *Sink) Write(ctx context.Context, batch *sink.Batch) error {
	letters, rows, err := s.destinations(ctx, batch)
	if err != nil {
		return err
	}
	p, err := s.borrow(ctx)
	if err != nil {
		return err
	}
	// Letters go first. If their topic is at fault, the batch comes again and
	// again, and would double its rows each time.
	if err = p.stageLetters(batch, letters); err == nil {
		err = p.stageRows(batch, rows)
	}
	if err != nil {
		s.giveBack(p)
		if fault.IsTopic(err) {
			s.forget(letters)
		}
		return err
	}
	for i := range p.parcels {
		// After a failure p is dropped: its sequence numbers are in doubt,
		// and an abandoned request may still read its memory.
		if err := s.deliver(ctx, p, &p.parcels[i]); err != nil {
			return err
		}
	}
	s.giveBack(p)
	return nil
}

// destinations returns nil for a topic that the batch does not need.
func (s *Sink) destinations(ctx context.Context, batch *sink.Batch) (letters, rows *topic, err error) {
	source := batch.Topic.Name
	if len(batch.Letters) > 0 {
		letters, err = s.topic(ctx, topicSpec{name: s.letters.name(source), forLetters: true})
	}
	if len(batch.Rows) > 0 && err == nil {
		spec := topicSpec{name: s.rows.name(source)}
		if spec.name == s.letters.name(source) {
			return nil, nil, fault.Topic("Kafka topic %q is for dead letters, so it cannot take rows: change PROTOBRIDGE_SINK", spec.name)
		}
		if s.rows.perTopic && len(s.brokers) == 0 {
			spec.like = source
		}
		rows, err = s.topic(ctx, spec)
	}
	return letters, rows, err
}

// Close implements sink.Sink.
func (s *Sink) Close() error { return s.client.Close() }

// await returns early if ctx ends, since sarama's calls take no context. The
// call then ends by its own timeout, so it must not touch the caller's memory.
func await(ctx context.Context, call func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	result := make(chan error, 1)
	go func() { result <- call() }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// patiently is await with a few quick repeats, so that a new topic or a
// change of leader is not reported as an outage.
func patiently(ctx context.Context, call func() error) error {
	const tries = 5
	err := await(ctx, call)
	for pauses, n := monitor.NewBackoff(), 1; n < tries && fault.IsOutage(err); n++ {
		monitor.Sleep(ctx, pauses.NextBackOff())
		err = await(ctx, call)
	}
	return err
}
