package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/IBM/sarama"
	"github.com/dustin/go-humanize/english"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/source/kafka/batches"
)

// maxSampled is how many of a topic's partitions are searched for its newest record.
const maxSampled = 32

// sampleFetch is the bytes that each step of that search may take on the wire.
const sampleFetch = 128 << 10

// Check is a dry run. It joins no group and commits nothing.
func (s *Source) Check(ctx context.Context) ([]source.Finding, error) {
	defer s.client.Close()
	defer context.AfterFunc(ctx, s.hangUp)()
	topics, err := s.catalogue()
	if err != nil {
		return nil, err
	}
	if len(topics) == 0 {
		return nil, errNoTopic
	}
	marks, err := s.awaitMarks(ctx)
	if err != nil {
		return nil, err
	}
	plan, err := s.planStarts(ctx, topics, marks)
	if err != nil {
		return nil, err
	}
	conns := map[string]*connection{}
	defer func() {
		for _, conn := range conns {
			conn.close()
		}
	}()
	var findings []source.Finding
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		finding := source.Finding{Topic: s.identify(name, topics[name].uuid)}
		finding.Err = s.examine(ctx, &finding, topics[name], plan, conns)
		findings = append(findings, finding)
	}
	return findings, nil
}

func (s *Source) examine(ctx context.Context, finding *source.Finding, topic topicInfo, plan *startPlan, conns map[string]*connection) error {
	only := catalogue{finding.Topic.Name: topic}
	if err := cmp.Or(only.checkAvailable(), plan.stored[finding.Topic.Name].err); err != nil {
		return err
	}
	places := only.places()
	starts, err := s.offsetsAt(places, sarama.OffsetOldest)
	if err != nil {
		return err
	}
	ends, err := s.offsetsAt(places, sarama.OffsetNewest)
	if err != nil {
		return err
	}
	var sampled int64
	outlook := outlook{fromEarliest: s.startFrom() == progress.FromEarliest}
	for i, at := range places {
		// The first is fetched even if empty, which tries the right to read.
		isSampled := (i == 0 || starts[at] != ends[at]) && sampled < maxSampled
		leader, epoch, err := s.client.LeaderAndEpoch(at.topic, at.index)
		if err != nil {
			return s.classify("find the leader", err)
		}
		if conns[leader.Addr()] == nil {
			conns[leader.Addr()] = s.connect(ctx, leader.Addr())
		}
		conn, w, log := conns[leader.Addr()], want{partition: &partition{place: at}, epoch: epoch}, logBounds{oldest: starts[at], end: ends[at]}
		var record *source.Record
		if isSampled {
			sampled++
			record, err = lastRecord(conn, w, log.oldest, log.end)
		}
		if err == nil {
			err = outlook.add(conn, w, plan.starts[at], log)
		}
		if errors.Is(err, sarama.ErrTopicAuthorizationFailed) {
			return fault.Setup("TOPIC_EXCLUDE", "no right to read the topic: grant it, or exclude the topic")
		} else if err != nil {
			return fmt.Errorf("fetch from %s, which PROTOBRIDGE_BROKERS name as a leader: %w", leader.Addr(), err)
		}
		if record != nil && (finding.Newest == nil || record.Timestamp > finding.Newest.Timestamp) {
			finding.Newest = record
		}
	}
	finding.Detail = fmt.Sprintf("%s, lag %d", english.Plural(topic.partitions, "partition", ""), outlook.lag)
	finding.Notes = outlook.describe(plan.stored[finding.Topic.Name].Topic)
	return nil
}

// fetchBlock fetches one partition, without waiting for records.
func fetchBlock(conn *connection, w want) (*kmsg.FetchResponseTopicPartition, error) {
	got, err := conn.fetch(request{wants: []want{w}, maxBytes: sampleFetch})
	block := got.blocks[w.place]
	switch {
	case err != nil:
		return nil, err
	case block == nil:
		return nil, sarama.ErrIncompleteResponse
	case block.ErrorCode != 0:
		return nil, sarama.KError(block.ErrorCode)
	}
	return block, nil
}

// lastRecord looks back from the end in growing steps, since the last offsets
// may be markers or aborted records.
func lastRecord(conn *connection, w want, start, end int64) (*source.Record, error) {
	for _, back := range []int64{1, 4, 64, 4096} {
		w.offset = max(start, end-back)
		block, err := fetchBlock(conn, w)
		if err != nil {
			return nil, err
		}
		var last *source.Record
		set, err := new(batches.Reader).Read(block, w.offset, maxResponse)
		for err == nil && set.First < set.Next {
			var run batches.Run
			if err = set.Take(&run); len(run.Records) > 0 {
				last = &run.Records[len(run.Records)-1]
			}
		}
		if err != nil {
			return nil, err
		}
		if last != nil || w.offset == start {
			return last, nil
		}
	}
	return nil, nil
}
