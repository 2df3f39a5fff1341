package integration

import (
	"net/http"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestThreeBrokersRestartedAndKilled(t *testing.T) {
	needLong(t)
	t.Parallel()
	r, brokers := newClusterRig(t)
	sink := r.useFiles()
	stopOrders, stopPayments := r.load(r.topic("orders", 6)), r.load(r.topic("payments", 6))
	daemons := []*process{r.start(), r.start()}
	// catchUp waits until every partition has been read from its present leader, and committed.
	catchUp := func() {
		for topic := range r.partitions {
			probes := r.ledger.expect(r.events(topic, 6))
			r.produce(probes)
			r.eventually("the commits of "+topic, func() bool {
				commits := r.commits()[topic]
				return !slices.ContainsFunc(probes, func(probe *kgo.Record) bool { return commits[probe.Partition].At <= probe.Offset })
			})
		}
		for _, daemon := range daemons {
			daemon.awaitProbe("/readyz", http.StatusOK)
		}
	}
	without := func(broker *ownServer, end func(*ownServer)) {
		end(broker)
		catchUp()
		broker.restart()
		r.awaitBalance()
		catchUp()
	}
	r.awaitMembers(2)
	for _, broker := range brokers {
		without(broker, (*ownServer).shutDown)
	}
	without(brokers[r.coordinator()], (*ownServer).crash)
	without(brokers[(r.coordinator()+1)%3], (*ownServer).crash)
	stopOrders()
	stopPayments()
	r.finish(sink, daemons...)
}
