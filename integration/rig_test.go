package integration

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/protobridge/protobridge/internal/testenv"
)

// patience bounds every wait. It is long because no test asserts a speed.
const patience = 2 * time.Minute

// A rig is one test's topics, consumer group, registry and processes.
// Settings are written NAME=value, without the prefix; a later one wins.
type rig struct {
	t *testing.T
	// name is the group and starts each topic's name, so tests can share a broker.
	name string
	// settings are those of every process.
	settings []string
	// environment holds variables that are not protobridge's own.
	environment []string
	build       build
	registry    *registry
	// readOnlyStdout makes every write to standard output fail.
	readOnlyStdout bool

	brokers    string
	admin      *kadm.Client
	partitions map[string]int32
	replicas   int16 // of each new topic
	ledger     ledger

	processes []*process
	secrets   []string
}

// newRig is where the broker is chosen: the one in TEST_KAFKA_BROKERS, a
// container if a Docker engine answers, or else one inside this process.
func newRig(t *testing.T) *rig {
	t.Helper()
	brokers := testenv.Find(t, "TEST_KAFKA_BROKERS")
	if brokers == "" {
		cluster, err := kfake.NewCluster(kfake.GroupMinSessionTimeout(time.Second))
		noError(t, err)
		t.Cleanup(cluster.Close)
		brokers = strings.Join(cluster.ListenAddrs(), ",")
	}
	return newRigOn(t, brokers)
}

// newRealRig is for tests that need Apache Kafka itself.
func newRealRig(t *testing.T) *rig {
	t.Helper()
	return newRigOn(t, testenv.Need(t, "TEST_KAFKA_BROKERS"))
}

func newRigOn(t *testing.T, brokers string) *rig {
	t.Helper()
	r := newBareRig(t)
	r.brokers, r.partitions, r.replicas, r.registry = brokers, map[string]int32{}, 1, newRegistry(t)
	r.admin = kadm.NewClient(r.client())
	r.set("BROKERS="+brokers, "GROUP_ID="+r.name, "TOPIC_PATTERN="+r.name+`\..*`, "TOPIC_REFRESH=500ms", "REGISTRY_URL="+r.registry.url)
	t.Cleanup(r.deleteTopics)
	return r
}

// newBareRig has no server and no setting, and only runs the binary.
func newBareRig(t *testing.T) *rig {
	return &rig{t: t, name: "t" + strings.ToLower(rand.Text()[:10]), build: testBuild}
}

func (r *rig) set(settings ...string) { r.settings = append(r.settings, settings...) }

// secret returns a new secret. The test fails if any process prints it.
func (r *rig) secret() string {
	r.secrets = append(r.secrets, rand.Text())
	return r.secrets[len(r.secrets)-1]
}

// eventually waits for a condition. It gives up at once if a daemon has died.
func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 20 * time.Millisecond; !holds(); pause = min(2*pause, 250*time.Millisecond) {
		if i := slices.IndexFunc(r.processes, (*process).died); i >= 0 {
			r.t.Fatalf("waiting for %s: process %d ended by itself: %v", what, i, r.processes[i].cmd.ProcessState)
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("waited %v for %s", patience, what)
		}
		time.Sleep(pause)
	}
}

func wantContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, tail(text))
		}
	}
}

func tail(text string) string { return text[max(0, len(text)-6000):] }
