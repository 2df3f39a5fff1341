package kafka

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/protobridge/protobridge/internal/fault"
)

// The offsets in what strategy.SubscriptionUserData writes.
const startedAtOffset, sinkIDOffset = 8, 16

// A member is one instance in the group.
type member struct {
	host      string
	sinkID    string // "" if its subscription names none
	startedAt time.Time
	claims    map[string][]int32
}

// describeMembers reports false unless the group is stable, since brokers describe no other.
func (s *Source) describeMembers() (members []member, isStable bool) {
	groups, err := s.admin.DescribeConsumerGroups([]string{s.Group})
	if err != nil || len(groups) != 1 || groups[0].State != "Stable" {
		return nil, false
	}
	for _, description := range groups[0].Members {
		m := member{host: description.ClientHost}
		assignment, err := description.GetMemberAssignment()
		if err != nil {
			return nil, false
		}
		if assignment != nil {
			m.claims = assignment.Topics
		}
		if subscription, err := description.GetMemberMetadata(); err == nil && subscription != nil && len(subscription.UserData) > sinkIDOffset {
			m.startedAt = time.Unix(0, int64(binary.BigEndian.Uint64(subscription.UserData[startedAtOffset:])))
			m.sinkID = string(subscription.UserData[sinkIDOffset:])
		}
		members = append(members, m)
	}
	return members, true
}

// refreshSinkID precedes a rejoin, so that a member does not announce the id of
// a sink that has been deleted, and created again by the instance that is joining.
func (s *Source) refreshSinkID(ctx context.Context, topics catalogue) {
	if name := topics.names()[0]; s.joined.Load() {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, _ = s.readProgress(ctx, name, topics[name].uuid, nil) // the session reports a sink that fails
	}
}

// checkMembers returns a wrong set-up if a member that started earlier writes
// to another sink, since each sink would get only a part of the partitions.
func (s *Source) checkMembers(members []member) error {
	for _, m := range members {
		if m.sinkID != "" && m.sinkID != s.SinkID() && m.startedAt.Before(s.strategy.startedAt) {
			return fault.Setup("GROUP_ID", "group %s has a running member, at %q, that writes to another sink; give each sink a group of its own", s.Group, m.host)
		}
	}
	return nil
}

// hasOrphan reports whether the group leaves a partition without an owner. That
// happens when its leader planned from stale metadata, or a static member came
// back to more topics than it had left.
func hasOrphan(members []member, topics catalogue) bool {
	owned := map[string]int{}
	for _, m := range members {
		for name, partitions := range m.claims {
			owned[name] += len(partitions)
		}
	}
	for name, topic := range topics {
		if owned[name] < topic.partitions {
			return true
		}
	}
	return false
}
