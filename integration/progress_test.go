package integration

import (
	"errors"
	"os"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
)

func (r *rig) deleteGroup() {
	r.t.Helper()
	r.eventually("the group to be deleted", func() bool {
		_, err := r.admin.DeleteGroup(r.t.Context(), r.name)
		return err == nil
	})
}

// dropTopic removes a topic's table, or the whole output directory.
func (r *rig) dropTopic(sink warehouse) {
	switch sink := sink.(type) {
	case *files:
		noError(r.t, os.RemoveAll(sink.dir))
	case *postgres:
		sink.query("DROP TABLE " + r.name + "_events CASCADE")
	}
}

func TestATrialOnStandardOutputLeavesNoHole(t *testing.T) {
	t.Parallel()
	inEverySink(t, func(r *rig, sink warehouse) {
		topic := r.topic("events", 2)
		r.send(topic, 100)
		r.run("SINK=stdout")
		r.send(topic, 10)
		wantContains(r.t, r.check(0), "lag 110", "100 offsets would be read again", "another sink", "from 0 to 49")
		wantContains(r.t, r.run().stderr(), "reading records again", `"from":0,"to":50`)
		r.wantExactlyOnce(sink)

		wantContains(r.t, r.check(1, "SINK=stdout"), "PROTOBRIDGE_GROUP_ID")
		wantContains(r.t, r.start("SINK=stdout").wantExit(2).stderr(), "PROTOBRIDGE_GROUP_ID")
	})
}

func TestASecondSinkCannotShareALiveGroup(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	sink, topic := r.useFiles(), r.topic("events", 4)
	daemon := r.start()
	r.send(topic, 100)
	r.awaitRows(sink)
	wantContains(t, r.start("SINK=file://"+t.TempDir()).wantExit(2).stderr(), "PROTOBRIDGE_GROUP_ID", "another sink")
	r.send(topic, 100)
	r.finish(sink, daemon)
}

func TestATopicDroppedUnderARunningDaemonLoadsAgain(t *testing.T) {
	t.Parallel()
	inEachWarehouse(t, newRig, func(r *rig, sink warehouse) {
		topic := r.topic("events", 2)
		r.sendUnwanted(topic, 20)
		daemon := r.start()
		r.awaitCommits(topic)
		r.send(topic, 100)
		r.awaitCommits(topic)
		var oldest kadm.Offsets
		oldest.AddOffset(topic, 0, 10, -1)
		oldest.AddOffset(topic, 1, 10, -1)
		deleted, err := r.admin.DeleteRecords(r.t.Context(), oldest)
		noError(r.t, errors.Join(err, deleted.Error()))

		r.dropTopic(sink)
		r.send(topic, 100)
		r.awaitRows(sink)
		if lost := daemon.metric("protobridge_records_lost_to_retention_total"); lost != 20 {
			r.t.Errorf("%v records are counted as lost, want the 20 that Kafka no longer holds", lost)
		}
		r.finish(sink, daemon)
	})
}

func TestAReplayIsCountedApartAndRevivesNoDeletedRow(t *testing.T) {
	t.Parallel()
	inEachWarehouse(t, newRig, func(r *rig, sink warehouse) {
		topic := r.topic("events", 2)
		r.sendUnwanted(topic, 100)
		r.run()
		switch sink := sink.(type) {
		case *files:
			noError(r.t, os.RemoveAll(sink.dir+"/"+topic))
		case *postgres:
			sink.query("DELETE FROM " + r.name + "_events")
		}
		r.send(topic, 10)
		wantContains(r.t, r.run("GROUP_ID="+r.name+"-replay").stderr(), `"records":10,`, `"skipped":100`)
		r.wantExactlyOnce(sink)
	})
}

func TestStartFromLatestSkipsNothingAfterTheFirstStart(t *testing.T) {
	t.Parallel()
	inEverySink(t, func(r *rig, sink warehouse) {
		r.set("START_FROM=latest")
		busy, idle := r.topic("busy", 2), r.topic("idle", 1)
		r.sendUnwanted(busy, 10)
		r.sendUnwanted(idle, 10)
		r.run()
		r.send(busy, 10)
		r.run()

		r.deleteGroup()
		r.send(busy, 10)
		r.send(idle, 10)
		later := r.topic("later", 1)
		r.send(later, 10)
		r.run()
		r.wantExactlyOnce(sink)

		// Kafka deletes the group's offsets with their topics.
		for _, topic := range []string{busy, idle, later} {
			r.deleteTopic(topic)
		}
		r.send(r.topic("busy", 2), 50)
		wantContains(r.t, r.check(0), "lag 50", "another topic with this name")
		r.run()
		r.wantExactlyOnce(sink)
	})
}
