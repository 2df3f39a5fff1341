// Package kafka reads every topic that matches a pattern, as a member of a
// consumer group.
//
// sarama keeps the membership, the metadata, the offsets and the connections.
// Records are fetched whole batches at a time: sarama's per-message channel
// costs as much CPU as the conversion, holds a buffer per partition, and hides
// the offsets of transaction markers, which a bounded run needs.
package kafka

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/source"
)

// Options configure a Source.
type Options struct {
	Brokers []string
	// Config returns a new configuration that can connect to the cluster.
	Config          func() *sarama.Config
	Group, Instance string
	SessionTimeout  time.Duration

	// Reads selects the topics, which are looked for every Refresh.
	Reads   func(topic string) bool
	Refresh time.Duration
	// Epoch stands in for topic ids where the broker has none. With NeedIDs,
	// having neither is a wrong set-up.
	Epoch   string
	NeedIDs bool

	// SinkID returns the id that commits name. It is nil in a Check that could not reach the sink.
	SinkID func() string
	// ReadProgress is sink.ProgressStore's, or nil for a sink that stores no
	// progress. Idle partitions are compared with it every CompareInterval.
	ReadProgress    func(ctx context.Context, topic source.Topic, partitions []int32) (progress.Topic, error)
	CompareInterval time.Duration

	// StartAt is sarama.OffsetOldest, sarama.OffsetNewest or milliseconds since 1970.
	StartAt   int64
	StopAtEnd bool
	// Progress, if set, is told how many offsets of a bounded run are done.
	Progress func(done, total int64)

	// BufferSize bounds the bytes of records fetched and not yet converted.
	BufferSize int
	Monitor    *monitor.Monitor
}

// A Source implements source.Source. It serves one call of Run or Check.
type Source struct {
	Options
	// client asks about topics and offsets, until hangUp.
	client sarama.Client
	hangUp context.CancelFunc
	admin  sarama.ClusterAdmin
	// groupClient joins, sends heartbeats and commits. A sarama client has one
	// call under way per broker, and a slow lookup must not cost the membership.
	groupClient sarama.Client
	strategy    *strategy
	// connected and joined mark a good start, after which a refusal is an outage.
	connected, joined atomic.Bool
	goal              *goal // nil unless the run is bounded
	// firstOffsets is where START_FROM has put a new group, in case their commit is rejected.
	firstOffsets groupOffsets
}

// New returns a Source. It does no I/O.
func New(opts Options) (*Source, error) {
	s := &Source{Options: opts, strategy: &strategy{BalanceStrategy: sarama.NewBalanceStrategyRoundRobin(), startedAt: time.Now()}}
	var connected context.Context
	connected, s.hangUp = context.WithCancel(context.Background())
	var err error
	s.client, err = sarama.NewClient(opts.Brokers, s.clientConfig(connected))
	return s, err
}

func (s *Source) clientConfig(ctx context.Context) *sarama.Config {
	config := s.dialConfig(ctx)
	config.Metadata.Full = false
	config.Metadata.RefreshFrequency = 0           // see watch
	config.Metadata.AllowAutoTopicCreation = false // a refresh could revive a deleted topic
	config.Metadata.Retry.Max, config.Metadata.Retry.Backoff = 2, 100*time.Millisecond
	config.Metadata.Timeout = greetingTimeout * time.Duration(len(s.Brokers)) // a silent broker is tried once
	config.Admin.Retry.Max = 2
	return config
}

// Run implements source.Source.
func (s *Source) Run(ctx context.Context, to source.Pipeline) error {
	defer s.client.Close()
	// The delay lets a session end first, which then shows no broken call as an outage.
	defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, s.hangUp) })()
	var err error
	// The last commit and the leave come after ctx has ended.
	if s.groupClient, err = sarama.NewClient(s.Brokers, s.groupConfig(context.WithoutCancel(ctx))); err != nil {
		return err
	}
	defer s.groupClient.Close()
	group, err := sarama.NewConsumerGroupFromClient(s.Group, tolerantClient{s.groupClient})
	if err != nil {
		return err
	}
	defer group.Close()

	err = s.Monitor.Retry(ctx, monitor.Source, func() error { return s.start(ctx, to) })
	for err == nil && ctx.Err() == nil && !s.goal.reached() {
		// Retry is left as soon as a session begins, so that an outage shows as over.
		over := make(chan error, 1)
		if err = s.Monitor.Retry(ctx, monitor.Source, func() error { return s.join(ctx, group, to, over) }); err != nil {
			break
		}
		s.Monitor.Started()
		if err = <-over; fault.IsOutage(err) {
			s.Monitor.Tell("joining the group again", 1, "reason", err.Error())
			monitor.Sleep(ctx, 200*time.Millisecond)
			err = nil
		}
	}
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}

// start does what precedes the first session.
func (s *Source) start(ctx context.Context, to source.Pipeline) error {
	topics, err := s.catalogue()
	if s.StopAtEnd && err == nil {
		err = topics.checkAvailable()
	}
	if err != nil {
		return err
	}
	if err := s.commitStart(ctx, topics, to); err != nil {
		return err
	}
	if s.StopAtEnd {
		if len(topics) == 0 {
			s.Monitor.Log.Warn("nothing to read", "reason", errNoTopic.Error())
		}
		s.goal, err = s.newGoal(topics)
	}
	return err
}

var errNoTopic = errors.New("no topic matches PROTOBRIDGE_TOPIC_PATTERN, a regular expression over the whole name " +
	`(such as prod\..* or orders|payments), outside PROTOBRIDGE_TOPIC_EXCLUDE and with the right to be described`)

// join returns once a session has begun, whose result then goes to over.
func (s *Source) join(ctx context.Context, group sarama.ConsumerGroup, to source.Pipeline, over chan<- error) error {
	topics, err := s.awaitTopics(ctx)
	if err != nil {
		return err
	}
	if len(topics) == 0 { // those of a bounded run have been deleted
		over <- nil
		return nil
	}
	s.refreshSinkID(ctx, topics)
	s.strategy.seen, s.strategy.claims, s.strategy.sinkID = topics, nil, s.SinkID()
	began, failed := make(chan struct{}), make(chan error, 1)
	go func() {
		h := &handler{run: func(member sarama.ConsumerGroupSession) {
			partitions, err := s.claim(topics)
			if err != nil {
				failed <- err
				return
			}
			s.joined.Store(true)
			close(began)
			over <- s.runSession(ctx, member, topics, partitions, to)
		}}
		if err := group.Consume(ctx, topics.names(), h); !h.ran {
			failed <- s.classify("join group "+s.Group, err)
		}
	}()
	select {
	case <-began:
		return nil
	case err := <-failed:
		return err
	}
}

// awaitTopics waits until a topic matches.
func (s *Source) awaitTopics(ctx context.Context) (catalogue, error) {
	const what = "a topic"
	defer s.Monitor.Resume(what)
	for {
		topics, err := s.catalogue()
		if err != nil || len(topics.names()) > 0 {
			return topics, err
		}
		if err := topics.checkAvailable(); err != nil {
			return nil, err
		}
		if s.goal != nil {
			return nil, s.goal.update(ctx, s, topics, nil)
		}
		s.Monitor.Resume(string(monitor.Source))
		s.Monitor.Wait(what, errNoTopic)
		if !monitor.Sleep(ctx, s.Refresh) {
			return nil, ctx.Err()
		}
	}
}
