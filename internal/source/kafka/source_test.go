package kafka_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/source/kafka"
)

func bounded(o *kafka.Options) { o.StopAtEnd = true }

func TestNothingIsLostWhileTheClusterChanges(t *testing.T) {
	r := newRig(t, kfake.SeedTopics(9, "a"))
	var runs atomic.Int32
	r.verdict = func(*source.Run) error {
		if runs.Add(1)%7 == 0 {
			return source.ErrReplay
		}
		return nil
	}
	once := func(key kmsg.Key, err *kerr.Error) func() {
		return func() { r.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Err: err}) }
	}
	steady, passing := r.start(), r.start()
	changes := []func(){
		r.ShufflePartitionLeaders, r.RehashCoordinators,
		once(kmsg.Fetch, kerr.KafkaStorageError), once(kmsg.Fetch, kerr.OffsetOutOfRange), once(kmsg.Fetch, kerr.UnknownTopicOrPartition),
		once(kmsg.OffsetCommit, kerr.RequestTimedOut), once(kmsg.OffsetCommit, kerr.IllegalGeneration), once(kmsg.OffsetFetch, kerr.UnstableOffsetCommit),
		func() {
			passing.stop()
			r.noError(r.awaitEnd(passing))
			passing = r.start()
		},
	}
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(len(changes)) {
		changes[i]()
		r.send("a", 9, 20)
		r.awaitRecords(r.sent)
	}
	r.eventually("the commits", func() bool { return r.committed() == r.sent })
	r.awaitPage(steady, "/readyz", "ready")
}

func TestAFailedCommitShowsAndIsRepeated(t *testing.T) {
	r := newRig(t, kfake.SeedTopics(2, "a"))
	m := r.start()
	r.awaitPage(m, "/readyz", "ready")
	refusal := r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.CoordinatorLoadInProgress, Count: -1})
	r.send("a", 2, 5)
	r.awaitPage(m, "/readyz", "waiting for a commit")
	refusal.Remove()
	r.eventually("the commits", func() bool { return r.committed() == 10 })
	r.awaitPage(m, "/readyz", "ready")
	if records, repeats := r.received(); records != 10 || repeats != 0 {
		t.Errorf("%d records and %d repeats", records, repeats)
	}
}

func TestJoiningTakesNoRequestPerPartition(t *testing.T) {
	r := newRig(t, kfake.SeedTopics(300, "a"))
	asked := r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Observe: true, Count: -1})
	r.send("a", 300, 1)
	r.start()
	r.awaitRecords(300)
	if asked.Hits() > 10 {
		t.Errorf("the offsets were asked for %d times", asked.Hits())
	}
}

func TestOffsetsThatCannotBeReadShowAsAWait(t *testing.T) {
	r := newRig(t, kfake.SeedTopics(1, "a"))
	var joined atomic.Bool
	r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.JoinGroup}, Observe: true, Count: -1, When: func(kmsg.Request) bool { return joined.Swap(true) }})
	refusal := r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Count: -1, When: func(kmsg.Request) bool { return joined.Load() }})
	r.send("a", 1, 3)
	m := r.start()
	r.awaitPage(m, "/readyz", "read the group's offsets")
	refusal.Remove()
	r.awaitRecords(3)
}

func TestATopicWithNoRightToReadIsOneWaitAndKeepsItsLag(t *testing.T) {
	r := newRig(t, kfake.SeedTopics(6, "open", "closed"))
	r.send("closed", 6, 7)
	r.send("open", 6, 1)
	denial := r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: "closed", Err: kerr.TopicAuthorizationFailed, Count: -1})
	m := r.start()
	r.awaitRecords(6)
	r.awaitPage(m, "/metrics", `protobridge_lag_records{partition="5",topic="closed"} 7`)
	if waits := m.Monitor.Waiting(); len(waits) != 1 || !strings.Contains(waits[0], "topic closed: no right to read") {
		t.Errorf("waiting for %q", waits)
	}
	denial.Remove()
	r.awaitRecords(48)
	r.awaitPage(m, "/readyz", "ready")
}

func TestATopicThatTheSinkRefusesKeepsItsLag(t *testing.T) {
	r := newRig(t, kfake.SeedTopics(1, "a"))
	r.verdict = func(*source.Run) error { return fault.Topic("no such table") }
	r.send("a", 1, 4)
	r.awaitPage(r.start(), "/metrics", `protobridge_lag_records{partition="0",topic="a"} 4`)
	if r.committed() != 0 {
		t.Errorf("%d are committed", r.committed())
	}
}

func TestLatestJoinsAGroupThatStartedBeforeItsTopic(t *testing.T) {
	r := newRig(t)
	latest := func(o *kafka.Options) { o.StartAt = sarama.OffsetNewest }
	first := r.start(latest)
	r.awaitPage(first, "/readyz", "no topic matches")
	r.noError(r.CreateTopic("a", 2, nil))
	r.awaitPage(first, "/readyz", "ready")
	r.awaitPage(r.start(latest), "/readyz", "ready")
}

func TestTwoCopiesShareABoundedRun(t *testing.T) {
	r := newRig(t, kfake.SeedTopics(8, "a"))
	r.send("a", 8, 50)
	// No run succeeds until the second copy has joined.
	var shared atomic.Bool
	r.verdict = func(*source.Run) error {
		if !shared.Load() {
			return errors.New("not yet")
		}
		return nil
	}
	first, second := r.start(bounded), r.start(bounded)
	_, err := r.WaitGroupStable(t.Context(), group, 2)
	r.noError(err)
	shared.Store(true)
	r.noError(errors.Join(r.awaitEnd(first), r.awaitEnd(second)))
	if records, repeats := r.received(); records != 400 || repeats != 0 || r.committed() != 400 {
		t.Errorf("%d records, %d repeats and %d committed", records, repeats, r.committed())
	}
}

func TestACopyWithTheSameInstanceIDEndsTheFirst(t *testing.T) {
	r := newRig(t, kfake.SeedTopics(1, "a"))
	static := func(o *kafka.Options) { o.Instance = "pod-0" }
	first := r.start(static)
	r.awaitPage(first, "/readyz", "ready")
	r.start(static)
	if err := r.awaitEnd(first); !fault.IsSetup(err) || !strings.Contains(err.Error(), "GROUP_INSTANCE_ID") {
		t.Errorf("got %v", err)
	}
}

func TestACommitCountsOnlyForTheTopicThatItNames(t *testing.T) {
	r := newRig(t, kfake.SeedTopics(3, "a"))
	r.send("a", 3, 10)
	ours := fmt.Sprintf(`{"protobridge":1,"topic_id":%q}`, sarama.Uuid(r.TopicInfo("a").TopicID).String())
	var offsets kadm.Offsets
	for partition, metadata := range []string{ours, `{"protobridge":1,"topic_id":"q1Sh-9_ISia_zwGINzRvyQ"}`, "set by a tool"} {
		offsets.Add(kadm.Offset{Topic: "a", Partition: int32(partition), At: 9, LeaderEpoch: -1, Metadata: metadata})
	}
	r.noError(kadm.NewClient(r.producer).CommitAllOffsets(t.Context(), group, offsets))
	r.noError(r.awaitEnd(r.start(bounded)))
	if records, _ := r.received(); records != 1+10+1 {
		t.Errorf("%d records", records)
	}
	if got := r.GroupInfo(group).Commits["a"][1].Metadata; got != strings.Replace(strings.TrimSuffix(ours, "}"), ":1,", ":2,", 1)+`,"sink":"test"}` {
		t.Errorf("the commit's metadata is %s", got)
	}
}
