package integration

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/protobridge/protobridge/internal/testenv"
)

// wantNothingLost allows repeats, but only of as many records as were announced, and under a new topic id.
func (r *rig) wantNothingLost(sink warehouse, announcedRepeats float64) {
	r.t.Helper()
	rows := sink.rows()
	a := r.ledger.audit(rows)
	r.t.Logf("%d rows: %+v; %v repeats were announced", len(rows), a, announcedRepeats)
	if a.Lost+a.Unwanted+a.Garbled > 0 || float64(a.Duplicates) > announcedRepeats {
		r.t.Error("want no lost, unwanted or garbled row, and no repeat that was not announced")
	}
	type identity struct {
		topicID   string
		partition int32
		offset    int64
	}
	seen := map[identity]bool{}
	for _, row := range rows {
		seen[identity{row.TopicID, row.Partition, row.Offset}] = true
	}
	if len(seen) != len(rows) || !slices.ContainsFunc(rows, func(row row) bool { return strings.HasSuffix(row.TopicID, ".1") }) {
		r.t.Errorf("%d rows have %d identities, or none is of generation 1", len(rows), len(seen))
	}
}

// backUp restarts the server to copy its data, and returns a function that restarts it on that copy.
func (s *ownServer) backUp() (restore func()) {
	data := filepath.Join(s.dir, s.name, "data")
	s.shutDown()
	outputOf(s.t, exec.Command("cp", "-a", data, data+".backup"))
	s.restart()
	return func() {
		s.crash()
		noError(s.t, os.RemoveAll(data))
		noError(s.t, os.Rename(data+".backup", data))
		s.restart()
	}
}

// Both histories begin with one restart from the same data, so their leader epochs are the same.
// One broker serves every combination, since it takes three starts.
func TestBrokerRestoredFromABackup(t *testing.T) {
	t.Parallel()
	broker := ownKafka(t)
	type deployment struct {
		*rig
		sink   warehouse
		topic  string
		state  string // of the daemon while the broker is restored
		daemon *process
	}
	var deployments []*deployment
	for _, state := range []string{"running", "frozen", "down"} {
		inFiles, inPostgres := newRigOn(t, broker.address), newRigOn(t, broker.address)
		deployments = append(deployments, &deployment{rig: inFiles, sink: inFiles.useFiles(), state: state},
			&deployment{rig: inPostgres, sink: inPostgres.usePostgres(testenv.Need(t, "TEST_POSTGRES_URL")), state: state})
	}
	sendToAll := func(count int) {
		for _, d := range deployments {
			d.awaitPartitions(d.topic, 2)
			d.send(d.topic, count)
		}
	}
	awaitAll := func() {
		for _, d := range deployments {
			d.awaitRows(d.sink)
			d.awaitCommits(d.topic)
		}
	}
	for _, d := range deployments {
		d.topic = d.rig.topic("events", 2)
		d.daemon = d.start()
	}
	sendToAll(1000)
	awaitAll()
	restore := broker.backUp()
	sendToAll(1000)
	awaitAll()

	for _, d := range deployments {
		switch d.state {
		case "frozen":
			d.daemon.signal(syscall.SIGSTOP)
		case "down":
			d.daemon.stop()
		}
	}
	restore()
	sendToAll(1500)
	for _, d := range deployments {
		switch d.state {
		case "frozen":
			d.daemon.signal(syscall.SIGCONT)
		case "down":
			wantContains(t, d.check(0), "the broker has reused offsets")
			d.daemon = d.start()
		}
	}
	awaitAll()
	for _, d := range deployments {
		d.wantNothingLost(d.sink, d.daemon.metric("protobridge_records_possibly_repeated_total"))
		d.daemon.stop()
		wantContains(t, d.daemon.stderr(), "the broker has reused offsets")
	}
}

func TestUncleanLeaderElection(t *testing.T) {
	needLong(t)
	t.Parallel()
	r, brokers := newClusterRig(t)
	// With two replicas, the group's offsets keep a quorum on the third broker and one of these.
	r.replicas = 2
	sink, topic := r.useFiles(), r.topic("events", 1, "min.insync.replicas=1", "unclean.leader.election.enable=true")
	describe := func() (partition kadm.PartitionDetail) {
		if topics, err := r.admin.ListTopics(t.Context(), topic); err == nil {
			partition = topics[topic].Partitions[0]
		}
		return partition
	}
	replicas := describe().Replicas
	leader, follower := brokers[replicas[0]], brokers[replicas[1]]
	daemon := r.start()
	r.send(topic, 1000)
	r.awaitCommits(topic)

	follower.shutDown()
	r.send(topic, 1000)
	r.awaitRows(sink)
	leader.shutDown()
	follower.restart()
	r.eventually("the follower to be elected", func() bool {
		_, _ = r.admin.ElectLeaders(t.Context(), kadm.ElectLiveReplica, kadm.TopicsSet{topic: {0: {}}}) // describe shows a failure
		return describe().Leader == replicas[1]
	})
	r.send(topic, 1500)
	r.awaitRows(sink)
	leader.restart()
	r.send(topic, 100)
	r.awaitRows(sink)
	daemon.awaitProbe("/readyz", http.StatusOK)
	r.wantNothingLost(sink, daemon.metric("protobridge_records_possibly_repeated_total"))
	daemon.stop()
}
