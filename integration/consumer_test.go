package integration

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestFindsTopicsAndPartitionsThatAppearLater(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	daemon := r.start()
	daemon.awaitProbe("/readyz", http.StatusServiceUnavailable, "TOPIC_PATTERN")

	first := r.topic("first", 1)
	r.send(first, 20)
	r.awaitRows(daemon)
	r.send(r.topic("second", 2), 20)
	r.awaitRows(daemon)
	r.addPartitions(first, 3)
	r.send(first, 20)
	r.awaitRows(daemon)
	daemon.stop()
	r.wantExactlyOnce(daemon)
}

func TestPatternsMatchWholeNames(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.send(r.topic("orders", 1), 5)
	r.send(r.topic("retry-orders", 1), 5)
	r.sendUnwanted(r.topic("orders-old", 1), 5)
	r.sendUnwanted(r.topic("retry", 1), 5)
	r.sendUnwanted(r.createTopic("pre"+r.name+".orders", 1), 5)
	r.sendUnwanted(r.createTopic("_"+r.name+".orders", 1), 5)
	r.wantExactlyOnce(r.run("TOPIC_PATTERN=.?"+r.name+`\.orders|`+r.name+`\.retry.*`, "TOPIC_EXCLUDE="+r.name+`\.retry`))
}

func TestKeepsTheOrderOfEachPartition(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.produce(r.ledger.expect(r.events(r.topic("events", 4), 20000)), kgo.ProducerBatchMaxBytes(4096))
	bounded := r.run()
	r.wantExactlyOnce(bounded)
	next := map[int32]int64{}
	for _, row := range bounded.rows() {
		if row.Offset != next[row.Partition] {
			t.Fatalf("partition %d: offset %d, want %d", row.Partition, row.Offset, next[row.Partition])
		}
		next[row.Partition]++
	}
}

func TestReadsCommittedRecordsOnly(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	topic := r.topic("events", 2)
	producer := r.client(kgo.TransactionalID(r.name), kgo.TransactionTimeout(5*time.Minute))
	begin := func(events []*kgo.Record) {
		noError(t, producer.BeginTransaction())
		noError(t, produceWith(producer, events))
	}
	// The broker writes a transaction's markers after it has answered.
	end := func(how kgo.TransactionEndTry) {
		noError(t, producer.EndTransaction(t.Context(), how))
		r.eventually("the markers", func() bool {
			stable, err := r.admin.ListCommittedOffsets(t.Context(), topic)
			ends, endsErr := r.admin.ListEndOffsets(t.Context(), topic)
			noError(t, errors.Join(err, endsErr))
			return stable[topic][0].Offset == ends[topic][0].Offset && stable[topic][1].Offset == ends[topic][1].Offset
		})
	}
	for range 2 {
		begin(r.ledger.expect(r.events(topic, 10)))
		end(kgo.TryCommit)
		begin(r.events(topic, 10))
		end(kgo.TryAbort)
	}
	open := r.events(topic, 10)
	begin(open)

	// Neither markers nor the open transaction may hold up a bounded run.
	first := r.run()
	r.wantExactlyOnce(first)
	r.ledger.expect(open)
	end(kgo.TryCommit)
	r.wantExactlyOnce(first, r.run())
}

func TestGoesOnPastRecordsLostToRetention(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	topic := r.topic("events", 1)
	r.send(topic, 10)
	before := r.run()
	r.sendUnwanted(topic, 137)
	r.send(topic, 10)
	var oldest kadm.Offsets
	oldest.AddOffset(topic, 0, 147, -1)
	deleted, err := r.admin.DeleteRecords(t.Context(), oldest)
	noError(t, errors.Join(err, deleted.Error()))

	daemon := r.start("START_FROM=latest")
	r.awaitCommits(topic)
	if lost := daemon.metric("protobridge_records_lost_to_retention_total"); lost != 137 {
		t.Errorf("%v records counted as lost, want 137", lost)
	}
	daemon.stop()
	wantContains(t, daemon.stderr(), "retention", `"gap":137`)
	r.wantExactlyOnce(before, daemon)
}

func TestStartFromLatestAppliesOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.set("START_FROM=latest")
	old, empty := r.topic("old", 2), r.topic("empty", 2)
	r.sendUnwanted(old, 10)
	first := r.run()

	r.send(old, 10)
	r.send(empty, 10)
	r.send(r.topic("new", 2), 10)
	r.wantExactlyOnce(first, r.run())
}

func TestStartFromATime(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	start := time.Date(2024, 2, 29, 12, 0, 0, 0, time.FixedZone("", 2*60*60))
	dated := func(at time.Time, events []*kgo.Record) []*kgo.Record {
		for _, event := range events {
			event.Timestamp = at
		}
		return events
	}
	topic, stale := r.topic("events", 2), r.topic("stale", 1)
	r.produce(dated(start.Add(-time.Millisecond), slices.Concat(r.events(topic, 10), r.events(stale, 10))))
	r.produce(dated(start, r.ledger.expect(r.events(topic, 10))))
	r.wantExactlyOnce(r.run("START_FROM=" + start.Format(time.RFC3339)))
}

func TestBoundedRunsCarryOnFromEachOther(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	topic := r.topic("events", 3)
	onEmpty := r.run()
	r.send(topic, 100)
	first, onNothingNew := r.run(), r.run()
	r.send(topic, 2)
	r.wantExactlyOnce(onEmpty, first, onNothingNew, r.run())
}

func TestBoundedRunEndsWhileProducersGoOn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	topic := r.topic("events", 3)
	r.send(topic, 300)
	stopLoad := r.load(topic)
	first := r.run()
	if committed := r.committed(topic); committed < 300 {
		t.Errorf("%d committed, want the 300 that were there at the start", committed)
	}
	stopLoad()
	r.wantExactlyOnce(first, r.run())
}

func TestSIGTERMFlushesAndCommits(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	folder, topic := r.useFiles(), r.topic("events", 1)
	r.send(topic, 100)
	// A request for the second schema, which is never answered, shows that the
	// daemon holds the rows of all earlier fetches.
	var asked sync.Map
	r.registry.fail(func(w http.ResponseWriter, request *http.Request) bool {
		asked.Store(request.URL.Path, true)
		return request.URL.Path == "/schemas/ids/3" && hangUp(w, request)
	})
	awaitRequest := func(path string) {
		r.eventually("a request for "+path, func() bool { _, ok := asked.Load(path); return ok })
	}
	r.registry.addEventVersion(2)
	r.produce(r.ledger.expect(withSchema(2, r.events(topic, 1))))
	daemon := r.start("FLUSH_INTERVAL=1h")
	awaitRequest("/schemas/ids/2")
	r.produce(withSchema(3, r.events(topic, 1)))
	awaitRequest("/schemas/ids/3")
	if stored, committed := len(folder.rows()), r.committed(topic); stored != 0 || committed != 0 {
		t.Fatalf("%d rows stored and %d committed before the flush", stored, committed)
	}

	daemon.stop()
	r.wantExactlyOnce(folder)
	if committed := r.committed(topic); committed != 101 {
		t.Errorf("%d committed, want 101", committed)
	}
}

func TestBadRecordsBecomeDeadLetters(t *testing.T) {
	t.Parallel()
	inEachWarehouse(t, newRig, func(r *rig, sink warehouse) {
		topic := r.topic("events", 1)
		bad := [][]byte{{}, {0, 0, 0}, []byte("plain text"), framed(404, nil), framed(eventID, []byte{0x12, 9, 'x'}), {0, 0, 0, 0, eventID, 2, 6}}
		for i, value := range bad {
			r.send(topic, 2)
			r.produce([]*kgo.Record{{Topic: topic, Key: []byte("bad-" + strconv.Itoa(i)), Value: value}})
		}
		r.run()
		r.wantExactlyOnce(sink)
		if letters, committed := sink.deadLetters(), r.committed(topic); letters != len(bad) || committed != int64(3*len(bad)) {
			r.t.Errorf("%d dead letters and %d committed, want %d and %d", letters, committed, len(bad), 3*len(bad))
		}
	})
}
