package integration

import (
	"fmt"
	"net/http"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/protobridge/protobridge/internal/testenv"
)

// rounds is how often a story repeats its fault.
func rounds() int {
	if long {
		return 5
	}
	return 1
}

// finish lets the daemons catch up, stops them, and counts what is lost and doubled.
func (r *rig) finish(sink warehouse, daemons ...*process) {
	r.t.Helper()
	r.awaitRows(sink)
	for topic := range r.partitions {
		r.awaitCommits(topic)
	}
	for _, daemon := range daemons {
		daemon.stop()
	}
	r.wantExactlyOnce(sink)
	if letters := sink.deadLetters(); letters != 0 {
		r.t.Errorf("%d dead letters, want none", letters)
	}
}

// awaitDelivery waits until the daemon has made more records durable.
func (p *process) awaitDelivery() {
	p.rig.t.Helper()
	p.awaitMetric(p.metric("protobridge_records_total")+1, "protobridge_records_total")
}

func TestBrokerKilledAndRestarted(t *testing.T) {
	t.Parallel()
	story := func(t *testing.T, use func(*rig) warehouse) {
		t.Parallel()
		broker := ownKafka(t)
		r := newRigOn(t, broker.address)
		sink, topic := use(r), r.topic("events", 6)
		daemons, stopLoad := []*process{r.start(), r.start()}, r.load(topic)
		for range rounds() {
			r.awaitMembers(2)
			daemons[0].awaitDelivery()
			broker.crash()
			daemons[0].awaitProbe("/readyz", http.StatusServiceUnavailable, "source")
			daemons[0].awaitProbe("/healthz", http.StatusOK)
			broker.restart()
			daemons[0].awaitProbe("/readyz", http.StatusOK)
			daemons[1].awaitDelivery()
		}
		stopLoad()
		r.finish(sink, daemons...)
	}
	t.Run("files", func(t *testing.T) { story(t, func(r *rig) warehouse { return r.useFiles() }) })
	t.Run("postgres", func(t *testing.T) {
		server := testenv.Need(t, "TEST_POSTGRES_URL")
		story(t, func(r *rig) warehouse { return r.usePostgres(server) })
	})
}

func TestCopiesJoinAndLeaveUnderLoad(t *testing.T) {
	t.Parallel()
	inEachWarehouse(t, newRig, func(r *rig, sink warehouse) {
		r.set("SESSION_TIMEOUT=3s")
		stopLoad := r.load(r.topic("events", 6))
		var copies []*process
		join := func() {
			copies = append(copies, r.start())
			r.awaitMembers(len(copies))
			copies[len(copies)-1].awaitDelivery()
		}
		join()
		for range rounds() {
			join()
			join()
			copies[0].kill()
			copies = copies[1:]
			r.awaitMembers(2)
			copies[0].awaitDelivery()
			copies[0].stop()
			copies = copies[1:]
		}
		stopLoad()
		r.finish(sink, copies...)
	})
}

func TestCopyFrozenPastItsSession(t *testing.T) {
	t.Parallel()
	inEachWarehouse(t, newRig, func(r *rig, sink warehouse) {
		r.set("SESSION_TIMEOUT=2s")
		topic := r.topic("events", 4)
		// Rows wait long enough that the copy nearly always has some in hand.
		sleeper, stopLoad := r.start("FLUSH_INTERVAL=2s"), r.load(topic)
		for range rounds() {
			r.awaitMembers(1)
			sleeper.awaitDelivery()
			r.send(topic, 200)
			time.Sleep(500 * time.Millisecond) // Long enough to fetch them, but not to flush them.
			sleeper.signal(syscall.SIGSTOP)
			r.awaitMembers(0)
			other := r.start()
			other.awaitDelivery()
			sleeper.signal(syscall.SIGCONT)
			r.awaitMembers(2)
			sleeper.awaitDelivery()
			other.stop()
		}
		stopLoad()
		r.finish(sink, sleeper)
	})
}

func TestStaticMemberRestartsWithoutARebalance(t *testing.T) {
	t.Parallel()
	r := newRealRig(t)
	r.set("SESSION_TIMEOUT=2m")
	sink, stopLoad := r.useFiles(), r.load(r.topic("events", 4))
	steady := r.start("GROUP_INSTANCE_ID=steady")
	r.awaitMembers(1)
	restarted := r.start("GROUP_INSTANCE_ID=restarted")
	r.awaitMembers(2)
	restarted.awaitDelivery()
	steady.awaitMetric(2, "protobridge_rebalances_total")
	before := steady.metric("protobridge_rebalances_total")

	restarted.kill()
	restarted = r.start("GROUP_INSTANCE_ID=restarted")
	restarted.awaitDelivery()
	if after := steady.metric("protobridge_rebalances_total"); after != before {
		t.Errorf("the other copy went from %v rebalances to %v", before, after)
	}
	stopLoad()
	r.finish(sink, steady, restarted)
}

func TestRegistryOutagesMakeNoDeadLetters(t *testing.T) {
	t.Parallel()
	inEachWarehouse(t, newRig, func(r *rig, sink warehouse) {
		topic, issuer := r.topic("events", 2), r.newIssuer("REGISTRY")
		r.set(issuer.settings...)
		withToken := admit(issuer.issued)
		r.registry.fail(withToken)
		daemon := r.start()
		r.send(topic, 50)
		r.awaitRows(sink)

		// Each fault meets a schema that is not cached.
		id := eventID
		sendNewSchema := func() {
			id++
			r.registry.addEventVersion(id)
			r.produce(r.ledger.expect(withSchema(id, r.events(topic, 50))))
		}
		for _, outage := range []fault{
			hangUp, answerHTML(http.StatusOK), answerHTML(http.StatusNotFound), answerHTML(http.StatusServiceUnavailable),
			admit(func(*http.Request) bool { return false }),
		} {
			r.awaitCommits(topic)
			committed, faulted := r.committed(topic), r.registry.faulted.Load()
			r.registry.fail(outage)
			sendNewSchema()
			r.eventually("retries", func() bool { return r.registry.faulted.Load() >= faulted+int64(2+rounds()) })
			daemon.awaitProbe("/readyz", http.StatusServiceUnavailable, "registry")
			if now := r.committed(topic); now != committed {
				r.t.Errorf("the commits went from %d to %d in an outage", committed, now)
			}
			r.registry.fail(withToken)
			r.awaitRows(sink)
		}
		issuer.expireTokens()
		sendNewSchema()
		r.finish(sink, daemon)
	})
}

func TestPartitionsAddedUnderLoad(t *testing.T) {
	t.Parallel()
	inEachWarehouse(t, newRig, func(r *rig, sink warehouse) {
		topic := r.topic("events", 2)
		daemons, stopLoad := []*process{r.start(), r.start()}, r.load(topic)
		r.awaitMembers(2)
		for range rounds() {
			daemons[0].awaitDelivery()
			r.addPartitions(topic, 3)
			r.send(topic, 100)
		}
		stopLoad()
		r.finish(sink, daemons...)
	})
}

func TestTopicDeletedAndCreatedAgain(t *testing.T) {
	t.Parallel()
	inEachWarehouse(t, newRig, func(r *rig, sink warehouse) {
		topic, other := r.topic("events", 2), r.topic("other", 1)
		daemon := r.start()
		// The new topic soon has more records than the old, so the old offsets are valid in it.
		for round := range rounds() + 1 {
			r.send(topic, 100*(round+1))
			r.awaitRows(sink)
			r.deleteTopic(topic)
			r.topic("events", 2)
		}
		r.send(topic, 1000)
		r.awaitRows(sink)

		r.deleteTopic(topic)
		r.send(other, 100)
		daemon.awaitProbe("/readyz", http.StatusOK)
		r.finish(sink, daemon)
		if r.exists(topic) {
			r.t.Error("the deleted topic is back")
		}
	})
}

func TestCompactedTopic(t *testing.T) {
	t.Parallel()
	inEachWarehouse(t, newRealRig, func(r *rig, sink warehouse) {
		topic := r.topic("events", 1, "cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0")
		events := r.ledger.expect(r.events(topic, 200))
		r.produce(events)
		// Half of the keys are written again, so compaction leaves holes in a batch.
		var again []*kgo.Record
		for i := 1; i < len(events); i += 2 {
			again = append(again, &kgo.Record{Topic: topic, Key: events[i].Key, Value: events[i].Value})
		}
		r.produce(again)
		r.eventually("compaction", func() bool {
			r.send(topic, 1) // The cleaner leaves the newest segment alone.
			reader := r.client(kgo.ConsumeTopics(topic))
			defer reader.Close()
			first := reader.PollRecords(r.t.Context(), 2).Records()
			return len(first) == 2 && first[1].Offset == 2
		})
		r.run()
		r.finish(sink)
	})
}

func TestOffsetsResetWithKafkasTool(t *testing.T) {
	t.Parallel()
	classPath := testenv.Need(t, "TEST_KAFKA_CLASSPATH")
	inEachWarehouse(t, newRealRig, func(r *rig, sink warehouse) {
		topic := r.topic("events", 3)
		reset := func(wantCommitted int64, how ...string) {
			r.awaitMembers(0)
			outputOf(r.t, exec.Command("java", append([]string{
				"-XX:TieredStopAtLevel=1", "-cp", classPath, "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
				"--bootstrap-server", r.brokers, "--timeout", "60000", "--group", r.name, "--topic", topic, "--reset-offsets", "--execute",
			}, how...)...))
			if committed := r.committed(topic); committed != wantCommitted {
				r.t.Fatalf("%d committed after %v, want %d", committed, how, wantCommitted)
			}
		}
		// The first run leaves out the oldest records, so the replay is a backfill too.
		r.send(topic, 300)
		reset(120, "--to-offset", "40")
		if r.run(); len(sink.rows()) != 180 {
			r.t.Fatalf("%d rows, want the 180 after the offsets", len(sink.rows()))
		}
		r.send(topic, 90)
		reset(0, "--to-earliest")
		r.run()
		r.finish(sink)
	})
}

func TestEachCompressionCodec(t *testing.T) {
	t.Parallel()
	inEachWarehouse(t, newRig, func(r *rig, sink warehouse) {
		topic := r.topic("events", 2)
		for _, codec := range []kgo.CompressionCodec{
			kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
		} {
			r.produce(r.ledger.expect(withNote(1000, r.events(topic, 200))), kgo.ProducerBatchCompression(codec))
		}
		r.run()
		r.finish(sink)
	})
}

func TestWarehouseCrashes(t *testing.T) {
	t.Parallel()
	server, r := ownPostgres(t), newRig(t)
	sink, topic := r.usePostgres(server.address), r.topic("events", 4)
	daemon, stopLoad := r.start(), r.load(topic)
	for range rounds() {
		daemon.awaitDelivery()
		server.crash()
		daemon.awaitProbe("/readyz", http.StatusServiceUnavailable, "sink")
		server.restart()
		daemon.awaitProbe("/readyz", http.StatusOK)
	}
	stopLoad()
	r.finish(sink, daemon)
}

// The time is logged, not asserted: it is the session timeout and a little more.
func TestReplacementDeliversAfterAKill(t *testing.T) {
	needLong(t)
	t.Parallel()
	inEachWarehouse(t, newRealRig, func(r *rig, sink warehouse) {
		r.set("FLUSH_INTERVAL=1s", "TOPIC_REFRESH=")
		stopLoad := r.load(r.topic("events", 6))
		daemon := r.start()
		daemon.awaitDelivery()
		var times []string
		for range rounds() {
			daemon.kill()
			killed := time.Now()
			daemon = r.start()
			daemon.awaitDelivery()
			times = append(times, fmt.Sprintf("%.1f s", time.Since(killed).Seconds()))
		}
		r.t.Log("from kill -9 to the replacement's first durable rows:", times)
		stopLoad()
		r.finish(sink, daemon)
	})
}
