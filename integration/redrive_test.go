package integration

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestRedriveSelectsOnlyConfiguredTopics(t *testing.T) {
	t.Parallel()
	inEachWarehouse(t, newRig, func(r *rig, sink warehouse) {
		r.storeDeadLetters(sink, r.topic("own", 1), 3, 2)
		otherTopic := r.topic("other", 1)
		r.storeDeadLetters(sink, otherTopic, 5, 2)
		r.registry.addEventVersion(2)
		expectRedrive := func(wantSummary string, wantLeft int, args []string, settings ...string) {
			r.t.Helper()
			wantContains(r.t, r.command(args, settings...).wantExit(0).stdout(), wantSummary)
			if got := sink.deadLetters(); got != wantLeft {
				r.t.Errorf("%d dead letters are left, want %d", got, wantLeft)
			}
		}
		redrive := []string{"redrive"}
		wantContains(r.t, r.command(redrive, "TOPIC_PATTERN=").wantExit(2).stderr(), "PROTOBRIDGE_TOPIC_PATTERN")
		expectRedrive("8 of 10 dead letters would become rows", 10, []string{"redrive", "--dry-run"})
		expectRedrive("3 of 4 dead letters are rows", 7, redrive, "TOPIC_EXCLUDE="+otherTopic)
		expectRedrive("5 of 6 dead letters are rows", 2, redrive, "TOPIC_PATTERN="+otherTopic)
		r.wantExactlyOnce(sink)
	})
}

func TestRedriveSelectsOnlyItsOwnSource(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	sink, topic := r.useFiles(), r.topic("events", 1)
	r.storeDeadLetters(sink, topic, 3, 2)
	nakadi := r.useNakadi()
	nakadi.AddEventType(topic, 1) // named like the Kafka topic
	nakadi.publish(2, "1.1.0")
	r.run()
	nakadi.AddSchema(nakadiType, "1.1.0", nakadiSchema)

	redrive := func(settings ...string) string {
		return r.command([]string{"redrive"}, settings...).wantExit(0).stdout()
	}
	wantContains(t, redrive("SOURCE=kafka", "TOPIC_PATTERN=.*"), "0 of 4 ")
	wantContains(t, redrive("NAKADI_EVENT_TYPES="+topic), "0 of 0 ")
	wantContains(t, redrive("NAKADI_EVENT_TYPES=", "NAKADI_SUBSCRIPTION="+nakadi.AddSubscription(nakadiType)), "2 of 2 ")
}

func TestRedriveDryRunCreatesNoTable(t *testing.T) {
	t.Parallel()
	inEachDatabase(t, newRig, func(r *rig, db database) {
		wantContains(r.t, r.command([]string{"redrive", "--dry-run"}).wantExit(0).stdout(), "0 of 0 ")
		if tables := db.query("SELECT table_name FROM information_schema.tables WHERE table_schema IN ('public', '" + r.name + "')"); len(tables) > 0 {
			r.t.Errorf("created %v", tables)
		}
	})
}

func TestRedriveDryRunChangesNoFile(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	sink := r.useFiles()
	r.storeDeadLetters(sink, r.topic("events", 1), 3, 2)
	r.registry.addEventVersion(2)
	// Recovery would delete this file.
	noError(t, os.WriteFile(filepath.Join(sink.dir, "_staging/_temporary", "leftover"), nil, 0o600))
	readModTimes := func() map[string]time.Time {
		modTimes := map[string]time.Time{}
		noError(t, filepath.Walk(sink.dir, func(path string, info fs.FileInfo, err error) error {
			if err == nil {
				modTimes[path] = info.ModTime()
			}
			return err
		}))
		return modTimes
	}
	before := readModTimes()
	wantContains(t, r.command([]string{"redrive", "--dry-run"}).wantExit(0).stdout(), "3 of 4 ")
	if after := readModTimes(); !maps.Equal(before, after) {
		t.Errorf("got %v, want %v", after, before)
	}
}
