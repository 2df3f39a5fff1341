package integration

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func (r *rig) check(status int, settings ...string) string {
	r.t.Helper()
	p := r.command([]string{"check"}, settings...).wantExit(status)
	return p.stdout() + p.stderr()
}

func TestCheckJoinsNoGroupAndWritesNothing(t *testing.T) {
	t.Parallel()
	inEachWarehouse(t, newRig, func(r *rig, sink warehouse) {
		topic, empty := r.topic("events", 3), r.topic("empty", 1)
		r.send(topic, 123)
		wantContains(r.t, r.check(0), topic, empty, "123", "shop.Event")

		groups, err := r.admin.ListGroups(r.t.Context())
		noError(r.t, err)
		if slices.Contains(groups.Groups(), r.name) {
			r.t.Error("the group exists")
		}
		switch sink := sink.(type) {
		case *files:
			if entries, err := os.ReadDir(sink.dir); err != nil || len(entries) > 0 {
				r.t.Errorf("the folder holds %v (%v)", entries, err)
			}
		case *postgres:
			if tables := sink.query("SELECT relname::text FROM pg_stat_user_tables"); len(tables) > 0 {
				r.t.Errorf("the database holds %v", tables)
			}
		}
	})
}

func TestCheckNamesTheSettingToChange(t *testing.T) {
	t.Parallel()
	for name, value := range map[string]string{
		"BROKERS":       freeAddress(),
		"REGISTRY_URL":  "http://" + freeAddress(),
		"SINK":          "postgres://writer@" + freeAddress() + "/db",
		"TOPIC_PATTERN": "no-such-topic",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.send(r.topic("events", 1), 1)
			wantContains(t, r.check(1, name+"="+value), "PROTOBRIDGE_"+name)
		})
	}
}

func TestCheckConvertsTheNewestRecord(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	topic := r.topic("events", 1)
	r.send(topic, 5)
	r.produce([]*kgo.Record{{Topic: topic, Value: []byte("no frame")}})
	wantContains(t, r.check(1), topic, "magic byte")
	r.send(topic, 1)
	r.check(0)

	const foreignID = 77
	r.registry.addEventVersion(foreignID)
	r.produce(withSchema(foreignID, r.events(topic, 1)))
	wantContains(t, r.check(1), "schema-77", "PROTOBRIDGE_REGISTRY_URL")
	r.check(0, "VALUE_SUBJECT=schema-77")
}

func (r *rig) redrive() *process { return r.command([]string{"redrive"}) }

// storeDeadLetters leaves a letter that stays one, and events of schemas that are not registered yet.
func (r *rig) storeDeadLetters(sink warehouse, topic string, eventsPerSchema int, ids ...int) {
	r.t.Helper()
	r.send(topic, 10)
	r.produce([]*kgo.Record{{Topic: topic, Value: []byte("no frame")}})
	for _, id := range ids {
		r.produce(r.ledger.expect(withSchema(id, r.events(topic, eventsPerSchema))))
	}
	r.run()
	if letters, want := sink.deadLetters(), 1+eventsPerSchema*len(ids); letters < want {
		r.t.Fatalf("%d dead letters, want at least %d", letters, want)
	}
}

func TestRedriveTwiceBesideTheDaemon(t *testing.T) {
	t.Parallel()
	inEachWarehouse(t, newRig, func(r *rig, sink warehouse) {
		topic := r.topic("events", 2)
		r.storeDeadLetters(sink, topic, 200, 2)
		r.registry.addEventVersion(2)
		daemon, stopLoad := r.start(), r.load(topic)
		r.awaitMembers(1)

		first, racing := r.redrive(), r.redrive()
		first.wantExit(0)
		racing.wantExit(0)
		again := r.redrive().wantExit(0)
		wantContains(r.t, again.stdout()+again.stderr(), "frame")
		stopLoad()
		r.awaitCommits(topic)
		daemon.stop()
		r.wantExactlyOnce(sink)
		if letters := sink.deadLetters(); letters != 1 {
			r.t.Errorf("%d dead letters are left, want 1", letters)
		}
	})
}

func TestRedriveKilledHalfWay(t *testing.T) {
	t.Parallel()
	inEachWarehouse(t, newRig, func(r *rig, sink warehouse) {
		r.storeDeadLetters(sink, r.topic("a", 2), 300, 2)
		r.storeDeadLetters(sink, r.topic("b", 2), 300, 3)
		r.registry.addEventVersion(2)
		r.registry.addEventVersion(3)

		// Only the schema that is asked for first is served, so one topic cannot finish.
		var served atomic.Pointer[string]
		r.registry.fail(func(w http.ResponseWriter, request *http.Request) bool {
			path := request.URL.Path
			return strings.HasPrefix(path, "/schemas/ids/") && !served.CompareAndSwap(nil, &path) && *served.Load() != path && hangUp(w, request)
		})
		stuck := r.redrive()
		r.eventually("some letters to become rows", func() bool { return len(sink.rows()) > 20 })
		stuck.kill()
		if r.ledger.audit(sink.rows()).Lost == 0 {
			r.t.Fatal("redrive was through before it was killed")
		}

		r.registry.mend()
		r.redrive().wantExit(0)
		r.wantExactlyOnce(sink)
		if letters := sink.deadLetters(); letters != 2 {
			r.t.Errorf("%d dead letters are left, want 2", letters)
		}
	})
}

func TestRedriveRefusesStandardOutput(t *testing.T) {
	t.Parallel()
	wantContains(t, newRig(t).redrive().wantExit(2).stderr(), "PROTOBRIDGE_SINK")
}
