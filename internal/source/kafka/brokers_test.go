package kafka_test

import (
	"context"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/source/kafka"
)

func TestBrokersWithNoTopicIDs(t *testing.T) {
	for name, versions := range map[string]*kversion.Versions{"1.0": kversion.V1_0_0(), "2.1": kversion.V2_1_0(), "2.7": kversion.V2_7_0()} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, kfake.SeedTopics(3, "a"), kfake.MaxVersions(versions))
			r.send("a", 3, 4)
			needIDs := func(o *kafka.Options) { o.NeedIDs = true }
			if err := r.awaitEnd(r.start(bounded, needIDs)); !fault.IsSetup(err) || !strings.Contains(err.Error(), "TOPIC_EPOCH") {
				t.Errorf("got %v", err)
			}
			r.verdict = func(run *source.Run) error {
				if run.Topic.ID != "a@one" {
					t.Errorf("the topic's id is %q", run.Topic.ID)
				}
				return nil
			}
			r.noError(r.awaitEnd(r.start(bounded, needIDs, func(o *kafka.Options) { o.Epoch = "one" })))
			if records, _ := r.received(); records != 12 || r.committed() != 12 {
				t.Errorf("%d records, %d committed", records, r.committed())
			}
		})
	}
}

func TestABatchWithAWrongChecksumPausesItsPartitionAlone(t *testing.T) {
	r := newRig(t, kfake.SeedTopics(1, "good", "bad"))
	r.noError(r.MoveTopicPartition("bad", 0, r.LeaderFor("good", 0)))
	r.garbled.Store(new("<2>"))
	r.send("bad", 1, 1)
	r.send("bad", 1, 1)
	r.send("bad", 1, 1)
	r.send("good", 1, 5)
	m := r.start()
	r.awaitPage(m, "/readyz", "topic bad, partition 0: the batch at offset 1 cannot be read")
	r.send("good", 1, 5)
	r.awaitRecords(11)
	r.garbled.Store(nil)
	r.awaitRecords(13)
	r.awaitPage(m, "/readyz", "ready")
}

func TestNoRightToTheGroupNamesIt(t *testing.T) {
	r := newRig(t, kfake.SeedTopics(1, "a"))
	r.Fault(kfake.Fault{Group: group, Err: kerr.GroupAuthorizationFailed, Count: -1})
	_, checkErr := r.newSource().Check(t.Context())
	for _, err := range []error{checkErr, r.awaitEnd(r.start())} {
		if !fault.IsSetup(err) || !strings.Contains(err.Error(), "GROUP_ID") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAnAdvertisedAddressThatCannotBeReachedIsNamed(t *testing.T) {
	r := newRig(t, kfake.SeedTopics(1, "a"))
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	r.noError(err)
	r.noError(closed.Close())
	r.alterMetadata(func(response *kmsg.MetadataResponse) {
		for i := range response.Brokers {
			response.Brokers[i].Port = int32(closed.Addr().(*net.TCPAddr).Port)
		}
	})
	if _, err := r.newSource().Check(t.Context()); err == nil || !strings.Contains(err.Error(), "advertised.listeners") {
		t.Errorf("got %v", err)
	}
}

func TestASilentBrokerIsNamedAndDoesNotHoldUpAStop(t *testing.T) {
	r := newRig(t)
	address := r.ListenAddrs()[0]
	r.silent.Store(address, true)
	m := r.start(func(o *kafka.Options) { o.Brokers = []string{address} })
	if page := m.get("/readyz"); !strings.Contains(page, "starting") {
		t.Errorf("/readyz says %q", page)
	}
	r.awaitPage(m, "/readyz", address+": the connection is open, but no answer came")
	m.stop()
	r.noError(r.awaitEnd(m))
}

// Brokers close a connection that is idle, or whose SASL session has run out.
func TestAClosedConnectionIsNoOutage(t *testing.T) {
	for _, key := range []kmsg.Key{kmsg.Fetch, kmsg.Metadata} {
		t.Run(key.Name(), func(t *testing.T) {
			r := newRig(t, kfake.SeedTopics(1, "a"))
			var logged logBuffer
			m := r.start(logged.attach)
			r.awaitPage(m, "/readyz", "ready")
			// Nothing is produced, so only the catalogue asks about a topic by name.
			var asked atomic.Int32
			r.ControlKey(key.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
				r.KeepControl()
				if metadata, ok := request.(*kmsg.MetadataRequest); ok && len(metadata.Topics) == 0 || asked.Add(1) != 3 {
					return nil, nil, false
				}
				return nil, net.ErrClosed, true
			})
			r.eventually("more requests", func() bool { return asked.Load() > 5 })
			if logged.has("waiting") || !strings.Contains(m.get("/metrics"), `protobridge_retries_total{server="source"} 0`) {
				t.Error("it shows as a wait or a retry")
			}
		})
	}
}

// An election or a rolling restart refuses a few requests, until all brokers know of it.
func TestAHandoverIsNoOutage(t *testing.T) {
	for key, refusal := range map[kmsg.Key]*kerr.Error{kmsg.Fetch: kerr.UnknownLeaderEpoch, kmsg.OffsetCommit: kerr.NotCoordinator} {
		t.Run(key.Name(), func(t *testing.T) {
			r := newRig(t, kfake.SeedTopics(1, "a"))
			r.send("a", 1, 3)
			r.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Err: refusal, Count: 2})
			var logged logBuffer
			began := time.Now()
			r.start(logged.attach)
			r.eventually("the commit", func() bool { return r.committed() == 3 })
			// On a slow machine the handover may last long enough to be shown.
			if logged.has("waiting") && time.Since(began) < kafka.HandoverTime {
				t.Error("it shows as a wait")
			}
		})
	}
}

func TestThrottlingIsLogged(t *testing.T) {
	r := newRig(t, kfake.SeedTopics(1, "a"))
	r.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		return &kmsg.FetchResponse{Version: request.GetVersion(), ThrottleMillis: 20}, nil, true
	})
	r.send("a", 1, 3)
	var logged logBuffer
	r.start(logged.attach)
	r.awaitRecords(3)
	if !logged.has("quota") {
		t.Error("the log does not name the quota")
	}
}

func TestCheckEndsWithItsContext(t *testing.T) {
	r := newRig(t)
	for _, address := range r.ListenAddrs() {
		r.silent.Store(address, true)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := r.newSource().Check(ctx); err == nil || strings.Contains(err.Error(), "no answer came") {
		t.Errorf("got %v", err)
	}
}

func TestASlowLookupHoldsUpNeitherCommitsNorAStop(t *testing.T) {
	r := newRig(t, kfake.SeedTopics(1, "a"))
	r.noError(r.MoveTopicPartition("a", 0, r.CoordinatorFor(group)))
	m := r.start()
	r.awaitPage(m, "/readyz", "ready")
	var held atomic.Bool
	r.ControlKey(kmsg.ListOffsets.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		held.Store(true)
		r.SleepControl(func() { <-t.Context().Done() })
		return nil, nil, false
	})
	r.eventually("a lookup", held.Load)
	r.send("a", 1, 3)
	r.eventually("the commit", func() bool { return r.committed() == 3 })
	m.stop()
	r.noError(r.awaitEnd(m))
	if info := r.GroupInfo(group); len(info.Members) != 0 || !strings.Contains(m.get("/metrics"), "protobridge_rebalances_total 1\n") {
		t.Errorf("the member did not keep its one session and then leave: %+v", info)
	}
}

func TestPartitionsWithNoLeaderTakeNoRequestEach(t *testing.T) {
	r := newRig(t, kfake.SeedTopics(200, "a"))
	asked := r.alterMetadata(func(response *kmsg.MetadataResponse) {
		for i := range response.Topics[0].Partitions {
			p := &response.Topics[0].Partitions[i]
			p.Leader, p.ErrorCode = -1, kerr.LeaderNotAvailable.Code
		}
	})
	r.awaitPage(r.start(bounded), "/readyz", "it has no leader")
	if asked.Load() > 50 {
		t.Errorf("the metadata were read %d times", asked.Load())
	}
}

// alterMetadata fixes the cluster's metadata as they are now, with a change. It returns a count of the requests for them.
func (r *rig) alterMetadata(change func(*kmsg.MetadataResponse)) *atomic.Int32 {
	altered, err := kmsg.NewPtrMetadataRequest().RequestWith(r.t.Context(), r.producer)
	r.noError(err)
	change(altered)
	var asked atomic.Int32
	r.ControlKey(kmsg.Metadata.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.KeepControl()
		asked.Add(1)
		response := *altered
		response.Version = request.GetVersion()
		return &response, nil, true
	})
	return &asked
}
