package kafka

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/IBM/sarama"

	"github.com/protobridge/protobridge/internal/progress"
)

// groupOffsets is the group's committed offsets, or some that are to be committed.
type groupOffsets map[place]progress.Commit

// find returns nil unless the partition has an offset that belongs to the topic with this id.
func (g groupOffsets) find(at place, uuid string) *progress.Commit {
	if commit, ok := g[at]; ok && commit.BelongsTo(uuid) {
		return &commit
	}
	return nil
}

// marks returns all of the group's committed positions.
func (s *Source) marks() (groupOffsets, error) {
	response, err := s.admin.ListConsumerGroupOffsets(s.Group, nil)
	marks := groupOffsets{}
	if errors.Is(err, sarama.ErrGroupIDNotFound) { // some brokers' word for a new group
		return marks, nil
	} else if err != nil {
		return nil, s.classify("read the group's offsets", err)
	}
	for name, blocks := range response.Blocks {
		for index, block := range blocks {
			if block.Err != sarama.ErrNoError {
				return nil, s.classify("read the group's offsets", block.Err)
			}
			if block.Offset >= 0 {
				marks[place{name, index}] = progress.ParseCommit(block.Offset, block.Metadata)
			}
		}
	}
	return marks, nil
}

// commit is the one place that commits offsets. member is nil outside a
// session. It returns the partitions that the coordinator refused, which
// sarama's own Commit would keep to itself.
func (s *Source) commit(member sarama.ConsumerGroupSession, marks groupOffsets) (map[place]error, error) {
	request := sarama.NewOffsetCommitRequest(s.client.Config(), s.Group)
	request.ConsumerGroupGeneration = sarama.GroupGenerationUndefined
	if member != nil {
		request.ConsumerID, request.ConsumerGroupGeneration = member.MemberID(), member.GenerationID()
		if s.Instance != "" {
			request.GroupInstanceId = &s.Instance
		}
	}
	for at, m := range marks {
		request.AddBlockWithLeaderEpoch(at.topic, at.index, m.Offset, -1, 0, m.Metadata())
	}
	var response *sarama.OffsetCommitResponse
	coordinator, err := s.groupClient.Coordinator(s.Group)
	if err == nil {
		response, err = coordinator.CommitOffset(request)
	}
	refused := map[place]error{}
	for at := range marks {
		if err != nil {
			break
		}
		switch code, ok := response.Errors[at.topic][at.index]; {
		case !ok:
			err = sarama.ErrIncompleteResponse
		case code == sarama.ErrTopicAuthorizationFailed || code == sarama.ErrUnknownTopicOrPartition:
			refused[at] = code
		case code != sarama.ErrNoError:
			err = code
		}
	}
	if err != nil {
		_ = s.groupClient.RefreshCoordinator(s.Group) // the next try reports it if this fails too
	}
	return refused, err
}

// offsetsAt asks the leaders for the offset at a time, or at sarama.OffsetOldest
// or sarama.OffsetNewest, which stops short of an open transaction. It returns
// what it has learnt even with an error.
func (s *Source) offsetsAt(places []place, at int64) (map[place]int64, error) {
	offsets := map[place]int64{}
	query := map[string]map[int32]int64{}
	var failure error
	for _, p := range places {
		// sarama would read the metadata again for each such partition.
		if s.client.PartitionNotReadable(p.topic, p.index) {
			failure = fmt.Errorf("%s/%d: %w", p.topic, p.index, errNoLeader)
			continue
		}
		if query[p.topic] == nil {
			query[p.topic] = map[int32]int64{}
		}
		query[p.topic][p.index] = at
	}
	var results map[string]map[int32]*sarama.OffsetResult
	if len(query) > 0 {
		var err error
		results, err = s.admin.ListOffsets(query, &sarama.ListOffsetsOptions{IsolationLevel: sarama.ReadCommitted})
		failure = cmp.Or(err, failure)
	}
	for name, partitions := range results {
		for index, result := range partitions {
			if result.Err == nil || errors.Is(result.Err, sarama.ErrNoError) {
				offsets[place{name, index}] = result.Offset
			} else {
				failure = fmt.Errorf("%s/%d: %w", name, index, result.Err)
			}
		}
	}
	if failure != nil {
		return offsets, s.classify("list offsets", failure)
	}
	return offsets, nil
}
