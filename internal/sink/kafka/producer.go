package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/IBM/sarama"

	"github.com/protobridge/protobridge/internal/auth"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/sink"
)

const (
	// produceVersion is the first with zstd. Kafka 2.1 to 4 all take it.
	produceVersion = 7
	// ackTimeout is how long the leader waits for its replicas.
	ackTimeout = 10 * time.Second
)

// A producer is one idempotent identity. It serves one Write at a time, so
// it has one request in flight and needs no lock.
type producer struct {
	id        int64
	epoch     int16
	sequences map[slot]int32
	stage
}

type slot struct {
	topic     string
	partition int32
}

func (s *Sink) borrow(ctx context.Context) (*producer, error) {
	if p := s.takeIdle(); p != nil {
		return p, nil
	}
	p := &producer{sequences: map[slot]int32{}}
	err := patiently(ctx, func() error {
		if err := s.findBrokers(s.client); err != nil {
			return err
		}
		granted, err := s.client.InitProducerID()
		if err == nil && granted.Err != sarama.ErrNoError {
			err = granted.Err
		}
		if err != nil {
			return s.unavailable(fmt.Errorf("asking for an idempotent producer: %w", err))
		}
		p.id, p.epoch = granted.ProducerID, granted.ProducerEpoch
		return nil
	})
	return p, err
}

func (s *Sink) takeIdle() (p *producer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.idle) - 1; last >= 0 {
		p, s.idle[last] = s.idle[last], nil
		s.idle = s.idle[:last]
	}
	return p
}

func (s *Sink) giveBack(p *producer) {
	p.reset()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = append(s.idle, p)
}

// deliver returns once all in-sync replicas hold the parcel.
func (s *Sink) deliver(ctx context.Context, p *producer, parcel *parcel) error {
	// With the source's own timestamps, retention would delete a backfill on arrival.
	now := time.Now()
	to := slot{parcel.topic.name, parcel.partition}
	records := &sarama.RecordBatch{
		Version: 2, Codec: s.codec, CompressionLevel: sarama.CompressionLevelDefault,
		FirstTimestamp: now, MaxTimestamp: now, PartitionLeaderEpoch: -1,
		ProducerID: p.id, ProducerEpoch: p.epoch, FirstSequence: p.sequences[to],
		Records: parcel.records, LastOffsetDelta: int32(len(parcel.records) - 1),
	}
	err := s.opts.Monitor.Retry(ctx, monitor.Sink, func() error {
		return patiently(ctx, func() error { return s.send(to, records) })
	})
	if code, ok := errors.AsType[sarama.KError](err); ok {
		s.forget(parcel.topic)
		return parcel.classify(code)
	}
	// Sequence numbers start again at 0 after the largest int32.
	p.sequences[to] = (records.FirstSequence + int32(len(parcel.records))) & math.MaxInt32
	return err
}

// send returns a fault.Outage if the same request may work later, else the broker's code.
func (s *Sink) send(to slot, records *sarama.RecordBatch) error {
	err := s.produce(to, records)
	if err == nil {
		return nil
	}
	auth.DropRejectedToken(s.client.Config(), err)
	if _, answered := errors.AsType[sarama.KError](err); answered && !isAny(err, passing...) {
		return err
	}
	if gone := s.client.RefreshMetadata(to.topic); isAny(gone, sarama.ErrUnknownTopicOrPartition, sarama.ErrTopicAuthorizationFailed) {
		return gone
	}
	if partitions, _ := s.client.Partitions(to.topic); len(partitions) > 0 && int(to.partition) >= len(partitions) {
		return sarama.ErrUnknownTopicOrPartition // made again, with fewer
	}
	return fault.Outage("Kafka topic %q, partition %d: %w", to.topic, to.partition, err)
}

// passing are the codes that say nothing against the request itself.
var passing = []sarama.KError{
	sarama.ErrUnknownTopicOrPartition, sarama.ErrLeaderNotAvailable, sarama.ErrNotLeaderForPartition,
	sarama.ErrRequestTimedOut, sarama.ErrBrokerNotAvailable, sarama.ErrReplicaNotAvailable, sarama.ErrNetworkException,
	sarama.ErrNotEnoughReplicas, sarama.ErrNotEnoughReplicasAfterAppend, sarama.ErrKafkaStorageError,
	sarama.ErrSASLAuthenticationFailed, sarama.ErrClusterAuthorizationFailed, sarama.ErrThrottlingQuotaExceeded,
}

func (s *Sink) produce(to slot, records *sarama.RecordBatch) error {
	leader, err := s.client.Leader(to.topic, to.partition)
	if err != nil {
		return err
	}
	request := &sarama.ProduceRequest{Version: produceVersion, RequiredAcks: sarama.WaitForAll, Timeout: int32(ackTimeout.Milliseconds())}
	request.AddBatch(to.topic, to.partition, records)
	response, err := leader.Produce(request)
	if err != nil {
		_ = leader.Close() // the client opens it again
		return err
	}
	switch block := response.GetBlock(to.topic, to.partition); {
	case block == nil:
		return sarama.ErrIncompleteResponse
	case block.Err == sarama.ErrNoError, block.Err == sarama.ErrDuplicateSequenceNumber:
		return nil
	default:
		return block.Err
	}
}

// classify tells the pipeline what follows from the broker's last word on a parcel.
func (p *parcel) classify(code sarama.KError) error {
	err := fmt.Errorf("writing to Kafka topic %q: %w", p.topic.name, code)
	switch code {
	case sarama.ErrMessageSizeTooLarge, sarama.ErrMessageSetSizeTooLarge, sarama.ErrInvalidRecord:
		switch {
		case p.firstRow == letterParcel:
			return letterRefused(err)
		case len(p.records) == 1:
			return &sink.RefusedError{Rows: map[int]error{p.firstRow: err}, Err: err}
		}
		return &sink.RefusedError{Err: err}
	case sarama.ErrUnknownTopicOrPartition, sarama.ErrOutOfOrderSequenceNumber, sarama.ErrUnknownProducerID, sarama.ErrInvalidProducerEpoch:
		// The broker has lost the topic or the producer. The next Write makes them anew.
		return fault.Outage("%w", err)
	}
	return fault.Topic("%w", err)
}
