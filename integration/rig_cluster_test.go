package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
)

// A cluster is three real brokers, by their ids. Its controller is a node of its own, and stays up.
type cluster map[int32]*ownServer

// newClusterRig returns a rig whose topics have a replica on each broker.
func newClusterRig(t *testing.T) (*rig, cluster) {
	controller := freeAddress()
	node := func(id int32, role, listener string) *ownServer {
		return ownKafka(t, fmt.Sprintf(`KAFKA_PROPERTIES=
node.id=%d
process.roles=%s
listeners=%s
controller.quorum.voters=9@%s
offsets.topic.replication.factor=3
min.insync.replicas=2`, id, role, listener, controller))
	}
	node(9, "controller", "CONTROLLER://"+controller)
	brokers, addresses := cluster{}, []string{freeAddress(), freeAddress(), freeAddress()}
	for i, address := range addresses {
		brokers[int32(i)] = node(int32(i), "broker", "PLAINTEXT://"+address)
	}
	r := newRigOn(t, strings.Join(addresses, ","))
	r.replicas = 3
	return r, brokers
}

// awaitBalance waits until all replicas are in sync, and moves each partition back to its first leader.
func (r *rig) awaitBalance() {
	r.t.Helper()
	r.eventually("the replicas to be in sync", func() bool {
		topics, err := r.admin.ListTopicsWithInternal(r.t.Context())
		balanced := err == nil && topics.Error() == nil
		topics.EachPartition(func(p kadm.PartitionDetail) {
			balanced = balanced && len(p.ISR) == len(p.Replicas) && slices.Index(p.Replicas, p.Leader) == 0
		})
		if !balanced {
			_, _ = r.admin.ElectLeaders(r.t.Context(), kadm.ElectPreferredReplica, topics.TopicsSet()) // The next look shows a failure.
		}
		return balanced
	})
}

// coordinator returns the id of the broker that keeps the group.
func (r *rig) coordinator() int32 {
	r.t.Helper()
	found := r.admin.FindGroupCoordinators(r.t.Context(), r.name)[r.name]
	noError(r.t, found.Err)
	return found.NodeID
}
