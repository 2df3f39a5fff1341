package integration

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// client returns a producer that obeys each record's Partition and outlasts outages.
func (r *rig) client(options ...kgo.Opt) *kgo.Client {
	r.t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(strings.Split(r.brokers, ",")...),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.UnknownTopicRetries(-1),
		kgo.ProducerLinger(0),
		kgo.RequestTimeoutOverhead(time.Minute),
	}, options...)...)
	noError(r.t, err)
	r.t.Cleanup(client.Close)
	return client
}

// topic creates a topic that the pattern matches, and returns its full name.
func (r *rig) topic(name string, partitions int32, configs ...string) string {
	r.t.Helper()
	return r.createTopic(r.name+"."+name, partitions, configs...)
}

// createTopic takes the topic's configs as name=value.
func (r *rig) createTopic(topic string, partitions int32, configs ...string) string {
	r.t.Helper()
	values := map[string]*string{"retention.ms": new("-1")} // Some records are dated years back.
	for _, config := range configs {
		name, value, _ := strings.Cut(config, "=")
		values[name] = &value
	}
	_, err := r.admin.CreateTopic(r.t.Context(), partitions, r.replicas, values, topic)
	noError(r.t, err)
	r.awaitPartitions(topic, partitions)
	return topic
}

func (r *rig) addPartitions(topic string, count int) {
	r.t.Helper()
	added, err := r.admin.CreatePartitions(r.t.Context(), count, topic)
	noError(r.t, errors.Join(err, added.Error()))
	r.awaitPartitions(topic, r.partitions[topic]+int32(count))
}

func (r *rig) awaitPartitions(topic string, partitions int32) {
	r.t.Helper()
	r.eventually("the leaders of "+topic, func() bool {
		ends, err := r.admin.ListEndOffsets(r.t.Context(), topic)
		return err == nil && ends.Error() == nil && len(ends[topic]) == int(partitions)
	})
	r.partitions[topic] = partitions
}

func (r *rig) exists(topic string) bool {
	r.t.Helper()
	topics, err := r.admin.ListTopics(r.t.Context())
	noError(r.t, err)
	return topics.Has(topic)
}

func (r *rig) deleteTopic(topic string) {
	r.t.Helper()
	_, err := r.admin.DeleteTopic(r.t.Context(), topic)
	noError(r.t, err)
	delete(r.partitions, topic)
	r.eventually(topic+" to be gone", func() bool { return !r.exists(topic) })
}

// deleteTopics only tidies a shared broker, so a failure does not matter.
func (r *rig) deleteTopics() {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_, _ = r.admin.DeleteTopics(ctx, slices.Collect(maps.Keys(r.partitions))...)
}

// produce uses a new client, which knows the topics as they are now.
func (r *rig) produce(records []*kgo.Record, options ...kgo.Opt) {
	r.t.Helper()
	client := r.client(options...)
	defer client.Close()
	noError(r.t, produceWith(client, records))
}

func produceWith(client *kgo.Client, records []*kgo.Record) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return client.ProduceSync(ctx, records...).FirstErr()
}

// send produces new events over the topic's partitions, and expects a row of each.
func (r *rig) send(topic string, count int) {
	r.t.Helper()
	r.produce(r.ledger.expect(r.events(topic, count)))
}

// sendUnwanted produces events that must not become rows.
func (r *rig) sendUnwanted(topic string, count int) {
	r.t.Helper()
	r.produce(r.events(topic, count))
}

// load keeps sending until the function that it returns is called.
func (r *rig) load(topic string) (stop func()) {
	client, partitions := r.client(), r.partitions[topic]
	ctx, cancel := context.WithTimeout(r.t.Context(), 20*time.Minute)
	var sender sync.WaitGroup
	sender.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			if err := produceWith(client, r.ledger.expect(r.ledger.events(topic, partitions, 24))); err != nil {
				r.t.Errorf("load on %s: %v", topic, err)
				return
			}
		}
	})
	stop = func() {
		cancel()
		sender.Wait()
	}
	r.t.Cleanup(stop)
	return stop
}

// commits returns the group's offsets, which are none before the group exists.
func (r *rig) commits() (offsets kadm.OffsetResponses) {
	r.t.Helper()
	r.eventually("the group's offsets", func() bool {
		var err error
		offsets, err = r.admin.FetchOffsets(r.t.Context(), r.name)
		return err == nil && offsets.Error() == nil || errors.Is(err, kerr.GroupIDNotFound)
	})
	return offsets
}

// committed returns the sum of the group's offsets in a topic.
func (r *rig) committed(topic string) (sum int64) {
	r.t.Helper()
	for _, offset := range r.commits()[topic] {
		sum += max(offset.At, 0)
	}
	return sum
}

// awaitCommits waits until the group has committed all of the topics.
func (r *rig) awaitCommits(topics ...string) {
	r.t.Helper()
	r.eventually("the commits to reach the end", func() bool {
		ends, err := r.admin.ListEndOffsets(r.t.Context(), topics...)
		reached, commits := err == nil && ends.Error() == nil, r.commits()
		ends.Each(func(end kadm.ListedOffset) {
			reached = reached && max(commits[end.Topic][end.Partition].At, 0) == end.Offset
		})
		return reached
	})
}

// awaitMembers waits for a settled group of that size, in which each member has partitions.
func (r *rig) awaitMembers(count int) {
	r.t.Helper()
	idle := func(member kadm.DescribedGroupMember) bool {
		assigned, ok := member.Assigned.AsConsumer()
		return !ok || len(assigned.Topics) == 0
	}
	r.eventually(fmt.Sprint("a group of ", count), func() bool {
		groups, err := r.admin.DescribeGroups(r.t.Context(), r.name)
		group := groups[r.name]
		if errors.Is(group.Err, kerr.GroupIDNotFound) {
			return count == 0
		}
		return err == nil && group.Err == nil && len(group.Members) == count &&
			(count == 0 || group.State == "Stable") && !slices.ContainsFunc(group.Members, idle)
	})
}
