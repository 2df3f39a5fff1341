package kafka

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
)

const (
	// topicLife is how long a topic's settings are trusted.
	topicLife = time.Minute
	// brokerDefault leaves a new topic's partitions or replicas to the cluster.
	brokerDefault = -1
	// largestLetter is the largest record, with room for the added headers.
	largestLetter = decode.MaxRecord + 1<<20
)

// A topic is what is known of an output topic. It is immutable.
type topic struct {
	name       string
	partitions int32
	maxBytes   int // of a record batch; 0 where the settings may not be read
	compacted  bool
	expires    time.Time
}

// A topicSpec says how to make an output topic, should it be missing.
type topicSpec struct {
	name       string
	like       string // a topic whose number of partitions to copy, if any
	forLetters bool
}

func (s *Sink) topic(ctx context.Context, spec topicSpec) (*topic, error) {
	s.mu.Lock()
	known := s.topics[spec.name]
	s.mu.Unlock()
	if known != nil && time.Now().Before(known.expires) {
		return known, nil
	}
	if !isLegal(spec.name) {
		return nil, fault.Topic("%q cannot name a Kafka topic, which allows 249 letters, digits, dots, dashes and underscores", spec.name)
	}
	found := &topic{name: spec.name, expires: time.Now().Add(topicLife)}
	if err := patiently(ctx, func() error { return s.describe(found, spec) }); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.topics[spec.name] = found
	return found, nil
}

// forget makes the next write see a setting that has been changed.
func (s *Sink) forget(t *topic) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.topics, t.name)
}

func (s *Sink) describe(t *topic, spec topicSpec) (err error) {
	t.partitions, err = s.countPartitions(t.name)
	if errors.Is(err, sarama.ErrUnknownTopicOrPartition) {
		if err := s.create(spec); err != nil {
			return err
		}
		t.partitions, err = s.countPartitions(t.name)
	}
	if isAny(err, sarama.ErrTopicAuthorizationFailed, sarama.ErrInvalidTopic) {
		return fault.Topic("Kafka topic %q cannot be written: %w", t.name, err)
	}
	if err != nil {
		return s.unavailable(err)
	}

	admin, err := sarama.NewClusterAdminFromClient(s.client)
	if err != nil {
		return s.unavailable(err)
	}
	var entries []sarama.ConfigEntry
	results, err := admin.DescribeConfigs([]*sarama.ConfigResource{
		{Type: sarama.TopicResource, Name: t.name, ConfigNames: []string{"max.message.bytes", "cleanup.policy"}},
	}, sarama.DescribeConfigsOptions{})
	for _, result := range results {
		if entries = result.Configs; result.ErrorCode != sarama.ErrNoError {
			err = result.ErrorCode
		}
	}
	// A right to write does not bring one to read settings, and some
	// compatible services lack the call. The broker then finds what is too large.
	if err != nil && !isAny(err, sarama.ErrTopicAuthorizationFailed, sarama.ErrUnsupportedVersion, sarama.ErrInvalidRequest) {
		return s.unavailable(err)
	}
	for _, entry := range entries {
		switch entry.Name {
		case "max.message.bytes":
			t.maxBytes, _ = strconv.Atoi(entry.Value)
		case "cleanup.policy":
			t.compacted = strings.Contains(entry.Value, "compact")
		}
	}
	return nil
}

func (s *Sink) countPartitions(name string) (int32, error) {
	if err := s.client.RefreshMetadata(name); err != nil {
		return 0, err
	}
	partitions, err := s.client.Partitions(name)
	return int32(len(partitions)), err
}

func (s *Sink) create(spec topicSpec) error {
	detail := &sarama.TopicDetail{NumPartitions: brokerDefault, ReplicationFactor: brokerDefault}
	if spec.like != "" {
		if partitions, err := s.countPartitions(spec.like); err == nil {
			detail.NumPartitions = partitions
		}
	}
	if spec.forLetters {
		// A dead letter may be a record's last copy, and is often a large one.
		detail.ConfigEntries = map[string]*string{
			"cleanup.policy": new("delete"), "retention.ms": new("-1"), "max.message.bytes": new(strconv.Itoa(largestLetter)),
		}
	}
	admin, err := sarama.NewClusterAdminFromClient(s.client)
	if err != nil {
		return s.unavailable(err)
	}
	err = admin.CreateTopic(spec.name, detail, false)
	if spec.forLetters && isAny(err, sarama.ErrPolicyViolation, sarama.ErrInvalidConfig) {
		delete(detail.ConfigEntries, "max.message.bytes") // hosted clusters cap it
		err = admin.CreateTopic(spec.name, detail, false)
	}
	switch {
	case err == nil:
		s.opts.Monitor.Log.Info("created a topic", "topic", spec.name)
	case errors.Is(err, sarama.ErrTopicAlreadyExists):
	case isAny(err, sarama.ErrTopicAuthorizationFailed, sarama.ErrClusterAuthorizationFailed, sarama.ErrPolicyViolation, sarama.ErrInvalidTopic,
		sarama.ErrInvalidConfig, sarama.ErrInvalidPartitions, sarama.ErrInvalidReplicationFactor, sarama.ErrInvalidRequest, sarama.ErrUnsupportedVersion):
		return fault.Topic("Kafka topic %q is missing and could not be created; create it, or allow that: %w", spec.name, err)
	default:
		return s.unavailable(err)
	}
	return nil
}
