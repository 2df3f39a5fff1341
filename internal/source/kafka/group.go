package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"time"

	"github.com/IBM/sarama"
)

// rebalanceTimeout is how long the group waits for a member to flush and rejoin.
const rebalanceTimeout = 30 * time.Second

func (s *Source) groupConfig(ctx context.Context) *sarama.Config {
	config := s.clientConfig(ctx)
	config.Net.ReadTimeout = rebalanceTimeout + 5*time.Second // a join is answered that late
	config.Consumer.Offsets.AutoCommit.Enable = false
	group := &config.Consumer.Group
	group.InstanceId = s.Instance
	group.Session.Timeout = s.SessionTimeout
	group.Heartbeat.Interval = min(s.SessionTimeout/5, time.Second) // also how soon a rebalance is noticed
	group.Rebalance.Timeout = rebalanceTimeout
	group.Rebalance.Retry.Backoff = 200 * time.Millisecond
	group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{s.strategy}
	return config
}

// handler runs a whole session inside sarama's Setup, while sarama sends the
// heartbeats. Setup then fails, so that sarama never starts consumers of its own.
type handler struct {
	run func(sarama.ConsumerGroupSession)
	ran bool
}

var errSessionOver = errors.New("the session is over")

func (h *handler) Setup(member sarama.ConsumerGroupSession) error {
	h.ran = true
	h.run(member)
	return errSessionOver
}

func (*handler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (*handler) ConsumeClaim(sarama.ConsumerGroupSession, sarama.ConsumerGroupClaim) error {
	return errSessionOver
}

// strategy adds what this member knows of the topics to its subscription. The
// broker rebalances only for a subscription that has changed, and the names
// alone stay the same when partitions are added.
type strategy struct {
	sarama.BalanceStrategy
	seen catalogue
	// forced is when this member last found a partition that nobody owns.
	forced time.Time
	// sinkID and startedAt tell the other members which of two sinks had the group first.
	sinkID    string
	startedAt time.Time
	// claims are this member's partitions, by topic.
	claims map[string][]int32
}

// OnAssignment takes the partitions away from sarama, which would ask for
// their offsets one request after another, in every rebalance.
func (s *strategy) OnAssignment(assignment *sarama.ConsumerGroupMemberAssignment, _ int32) {
	s.claims = maps.Clone(assignment.Topics)
	clear(assignment.Topics)
}

func (s *strategy) SubscriptionUserData(topics []string) ([]byte, error) {
	hash := fnv.New64()
	for _, name := range topics {
		fmt.Fprintln(hash, s.seen[name].uuid, s.seen[name].partitions)
	}
	fmt.Fprintln(hash, s.forced)
	return append(binary.BigEndian.AppendUint64(hash.Sum(nil), uint64(s.startedAt.UnixNano())), s.sinkID...), nil
}

// tolerantClient lets a group form while a partition has no leader, which
// would otherwise stop the reading of all the others.
type tolerantClient struct{ sarama.Client }

func (c tolerantClient) RefreshMetadata(topics ...string) error {
	if err := c.Client.RefreshMetadata(topics...); !errors.Is(err, sarama.ErrLeaderNotAvailable) {
		return err
	}
	return nil
}
