package kafka_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/source/kafka"
)

// A progressStore stands in for the pipeline's and the sink's part in progress.
type progressStore struct {
	mu     sync.Mutex
	topics map[string]map[int32]*progress.State
	// failure, if set, is the result of reading the progress of topic "broken".
	failure atomic.Pointer[error]
}

func (r *rig) newProgressStore() *progressStore {
	store := &progressStore{topics: map[string]map[int32]*progress.State{}}
	r.verdict = store.write
	return store
}

func (s *progressStore) attach(o *kafka.Options) {
	o.ReadProgress, o.CompareInterval = s.read, 50*time.Millisecond
}

func (s *progressStore) read(_ context.Context, topic source.Topic, partitions []int32) (progress.Topic, error) {
	if failure := s.failure.Load(); failure != nil && topic.Name == "broken" {
		return progress.Topic{}, *failure
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	found := progress.Topic{Partitions: map[int32]*progress.State{}, Exists: s.topics[topic.Name] != nil}
	for _, partition := range partitions {
		found.Partitions[partition] = s.topics[topic.Name][partition]
	}
	return found, nil
}

func (s *progressStore) write(run *source.Run) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	update := run.Progress
	if !s.topics[run.Topic.Name][run.Partition].Equal(update.Old) {
		return source.ErrReplay
	}
	update.New = update.New.WithRange(progress.Range{run.First, run.Next})
	if len(run.Records) > 0 {
		update.New = update.New.WithAnchor(run.Records[len(run.Records)-1].Anchor())
	}
	if s.topics[run.Topic.Name] == nil {
		s.topics[run.Topic.Name] = map[int32]*progress.State{}
	}
	s.topics[run.Topic.Name][run.Partition] = update.New
	return nil
}

func (s *progressStore) Deliver(_ context.Context, run *source.Run) { run.Done(s.write(run)) }
func (*progressStore) Drain(context.Context)                        {}

// change replaces the progress of partition 0 of topic "a".
func (s *progressStore) change(replace func(*progress.State) *progress.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.topics["a"][0] = replace(s.topics["a"][0])
}

func (r *rig) commitByHand(topic string, offset int64) {
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, offset, -1)
	r.noError(kadm.NewClient(r.producer).CommitAllOffsets(r.t.Context(), group, offsets))
}

func (r *rig) awaitRepeats(want int) {
	r.t.Helper()
	r.eventually("records to be read again", func() bool { _, repeats := r.received(); return repeats >= want })
	if _, repeats := r.received(); repeats != want {
		r.t.Errorf("%d records were read again, want %d", repeats, want)
	}
}

func TestAnIdlePartitionNoticesThatTheSinkWasRestored(t *testing.T) {
	r := newRig(t, kfake.SeedTopics(2, "a"))
	store := r.newProgressStore()
	r.send("a", 2, 10)
	var logged logBuffer
	r.start(store.attach, logged.attach)
	r.awaitRecords(20)
	store.change(func(*progress.State) *progress.State { return &progress.State{Covered: progress.Offsets{{0, 4}}} })
	r.awaitRepeats(6)
	if !logged.has("partition=0 from=4 to=10") {
		t.Error("the log does not name the range that is read again")
	}
}

func TestProgressThatCannotBeReadPausesItsTopicAlone(t *testing.T) {
	r := newRig(t, kfake.SeedTopics(1, "a", "broken"))
	store := r.newProgressStore()
	store.failure.Store(new(fault.Topic("the entry is damaged")))
	r.send("a", 1, 3)
	r.send("broken", 1, 4)
	m := r.start(store.attach)
	r.awaitRecords(3)
	r.awaitPage(m, "/readyz", "topic broken: the entry is damaged")
	store.failure.Store(nil)
	r.awaitRecords(7)
	r.awaitPage(m, "/readyz", "ready")
}

func TestAChangedRecordStartsAGenerationAfterTheLastUnchangedOne(t *testing.T) {
	r := newRig(t, kfake.SeedTopics(1, "a"))
	store := r.newProgressStore()
	for range 2 {
		r.send("a", 1, 5)
		r.noError(r.awaitEnd(r.start(bounded, store.attach)))
	}
	store.change(func(state *progress.State) *progress.State {
		changed := state.Anchors[len(state.Anchors)-1]
		changed.Fingerprint++
		return (&progress.State{Covered: state.Covered, Anchors: state.Anchors[:len(state.Anchors)-1]}).WithAnchor(changed)
	})
	findings, err := r.newSource(store.attach).Check(t.Context())
	if err != nil || len(findings[0].Notes) != 1 || !strings.Contains(findings[0].Notes[0], "reused offsets: partition 0 from ") {
		t.Errorf("Check: %+v, error %v", findings, err)
	}

	r.verdict = func(run *source.Run) error {
		if !strings.HasSuffix(run.Topic.ID, ".1") || run.First < 5 {
			t.Errorf("a run of topic id %q starts at offset %d", run.Topic.ID, run.First)
		}
		return store.write(run)
	}
	m := r.start(bounded, store.attach)
	r.noError(r.awaitEnd(m))
	if _, repeats := r.received(); repeats == 0 || !strings.Contains(m.get("/metrics"), "protobridge_records_possibly_repeated_total") {
		t.Errorf("%d records were read again", repeats)
	}
}

func TestAFormat1SinkThatIsPastTheLogStartsAGeneration(t *testing.T) {
	r := newRig(t, kfake.SeedTopics(1, "a"))
	store := r.newProgressStore()
	store.topics["a"] = map[int32]*progress.State{0: {Covered: progress.Offsets{{0, 50}}}}
	r.send("a", 1, 5)
	r.noError(r.awaitEnd(r.start(bounded, store.attach)))
	if records, _ := r.received(); records != 5 || store.topics["a"][0].Generation != 1 || r.committed() != 5 {
		t.Errorf("%d records, %d committed, and the progress %s", records, r.committed(), store.topics["a"][0].JSON())
	}
}

func TestAStartAtTheEndStoresAnAnchor(t *testing.T) {
	r := newRig(t, kfake.SeedTopics(1, "a"))
	store := r.newProgressStore()
	r.send("a", 1, 5)
	r.noError(r.awaitEnd(r.start(bounded, store.attach, func(o *kafka.Options) { o.StartAt = sarama.OffsetNewest })))
	if state := store.topics["a"][0]; state.End() != 5 || len(state.Anchors) != 1 || state.Anchors[0].Offset != 4 {
		t.Errorf("the progress is %s", state.JSON())
	}
}

func TestAnOffsetPastTheLogGoesOnFromTheSinksProgress(t *testing.T) {
	r := newRig(t, kfake.SeedTopics(1, "a"))
	store := r.newProgressStore()
	r.send("a", 1, 5)
	r.noError(r.awaitEnd(r.start(bounded, store.attach)))
	r.send("a", 1, 3)
	r.commitByHand("a", 1000)
	r.noError(r.awaitEnd(r.start(bounded, store.attach)))
	if records, repeats := r.received(); records != 8 || repeats != 0 || r.committed() != 8 {
		t.Errorf("%d records, %d repeats and %d committed", records, repeats, r.committed())
	}
}

func TestAnInstanceOfAnotherSinkLeavesALiveGroup(t *testing.T) {
	r := newRig(t, kfake.SeedTopics(4, "a"))
	store := r.newProgressStore()
	r.awaitPage(r.start(store.attach), "/readyz", "ready")
	other := func(o *kafka.Options) { o.SinkID = func() string { return "other" } }
	_, checkErr := r.newSource(store.attach, other).Check(t.Context())
	for _, err := range []error{checkErr, r.awaitEnd(r.start(store.attach, other))} {
		if !fault.IsSetup(err) || !strings.Contains(err.Error(), "GROUP_ID") {
			t.Errorf("got %v", err)
		}
	}
	r.send("a", 4, 5)
	r.awaitRecords(20)
}

func TestAnInstanceThatWritesToACopyOfTheSinkLeavesTheGroup(t *testing.T) {
	r := newRig(t, kfake.SeedTopics(2, "a"))
	original, duplicate := r.newProgressStore(), r.newProgressStore()
	first := r.startInto(original, original.attach)
	r.awaitPage(first, "/readyz", "ready")
	second := r.startInto(duplicate, duplicate.attach)
	r.eventually("the second instance to end", func() bool {
		r.send("a", 2, 1)
		return second.ended.Load() != nil
	})
	if err := r.awaitEnd(second); !fault.IsSetup(err) || !strings.Contains(err.Error(), "GROUP_ID") {
		t.Errorf("got %v", err)
	}
	r.eventually("the first sink to hold all records", func() bool {
		stored, _ := original.read(t.Context(), source.Topic{Name: "a"}, []int32{0, 1})
		return stored.Partitions[0].Value().Covered.Count()+stored.Partitions[1].Value().Covered.Count() == int64(r.sent)
	})
}

func TestRetentionIsReportedWhenTheGroupsOffsetsAreGoneToo(t *testing.T) {
	for name, startAt := range map[string]int64{"earliest": sarama.OffsetOldest, "latest": sarama.OffsetNewest, "a time": 1} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, kfake.SeedTopics(1, "a"))
			store := r.newProgressStore()
			store.topics["a"] = map[int32]*progress.State{0: {Covered: progress.Offsets{{0, 10}}}}
			r.send("a", 1, 20)
			r.noError(r.DeleteRecords("a", 0, 16))
			m := r.start(bounded, store.attach, func(o *kafka.Options) { o.StartAt = startAt })
			r.noError(r.awaitEnd(m))
			if records, _ := r.received(); records != 4 || !strings.Contains(m.get("/metrics"), `lost_to_retention_total{topic="a"} 6`+"\n") {
				t.Errorf("%d records, and the metrics:\n%s", records, m.get("/metrics"))
			}
		})
	}
}

func TestABoundedRunWaitsForATopicWhoseMetadataHasAnError(t *testing.T) {
	for _, code := range []*kerr.Error{kerr.LeaderNotAvailable, kerr.UnknownServerError, kerr.UnknownTopicOrPartition} {
		t.Run(code.Message, func(t *testing.T) {
			r := newRig(t, kfake.SeedTopics(1, "a", "b"))
			r.send("a", 1, 3)
			r.send("b", 1, 4)
			altered, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), r.producer)
			r.noError(err)
			for i := range altered.Topics {
				if topic := &altered.Topics[i]; *topic.Topic == "b" {
					topic.ErrorCode, topic.Partitions = code.Code, nil
				}
			}
			var repaired atomic.Bool
			r.ControlKey(kmsg.Metadata.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
				r.KeepControl()
				response := *altered
				response.Version = request.GetVersion()
				return &response, nil, !repaired.Load()
			})
			m := r.start(bounded)
			r.awaitPage(m, "/readyz", "the metadata of topic b")
			repaired.Store(true)
			r.noError(r.awaitEnd(m))
			if records, _ := r.received(); records != 7 {
				t.Errorf("%d records", records)
			}
		})
	}
}

func TestStartFromAppliesWhenTheFirstCommitIsRejected(t *testing.T) {
	for _, code := range []*kerr.Error{kerr.UnknownMemberID, kerr.UnknownTopicOrPartition, kerr.CoordinatorLoadInProgress} {
		t.Run(code.Message, func(t *testing.T) {
			r := newRig(t, kfake.SeedTopics(1, "a"))
			r.send("a", 1, 3)
			r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: code})
			latest := func(o *kafka.Options) { o.StartAt = sarama.OffsetNewest }
			r.noError(r.awaitEnd(r.start(bounded, latest)))
			r.send("a", 1, 2)
			r.noError(r.awaitEnd(r.start(bounded, latest)))
			if records, _ := r.received(); records != 2 {
				t.Errorf("%d records, want the 2 that came after the first run", records)
			}
		})
	}
}

func TestCheckWaitsForACoordinatorThatIsLoading(t *testing.T) {
	r := newRig(t, kfake.SeedTopics(1, "a"))
	r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Err: kerr.CoordinatorLoadInProgress, Count: 7})
	findings, err := r.newSource().Check(t.Context())
	if err != nil || len(findings) != 1 {
		t.Fatalf("%+v, error %v", findings, err)
	}
	r.noError(findings[0].Err)
}
