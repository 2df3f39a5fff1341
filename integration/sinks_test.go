package integration

import (
	"testing"

	"github.com/protobridge/protobridge/internal/testenv"
)

// inEverySink is inEachWarehouse, and again with ClickHouse and with S3.
func inEverySink(t *testing.T, story func(*rig, warehouse)) {
	inEachWarehouse(t, newRig, story)
	t.Run("clickhouse", func(t *testing.T) {
		t.Parallel()
		server, r := testenv.Need(t, "TEST_CLICKHOUSE_URL"), newRig(t)
		story(r, r.useClickHouse(server))
	})
	t.Run("s3", func(t *testing.T) {
		t.Parallel()
		endpoint, r := testenv.Need(t, "TEST_S3_ENDPOINT"), newRig(t)
		story(r, r.useS3(endpoint))
	})
}

func TestRedriveThenReplayInEverySink(t *testing.T) {
	t.Parallel()
	inEverySink(t, func(r *rig, sink warehouse) {
		r.storeDeadLetters(sink, r.topic("events", 2), 20, 2)
		r.registry.addEventVersion(2)
		wantContains(r.t, r.redrive().wantExit(0).stdout(), "20 of 21 dead letters are rows now")
		wantContains(r.t, r.redrive().wantExit(0).stdout(), "0 of 1 dead letters are rows now")
		r.run("GROUP_ID=" + r.name + "-replay")
		r.wantExactlyOnce(sink)
		if letters := sink.deadLetters(); letters != 1 {
			r.t.Errorf("%d dead letters are left, want 1", letters)
		}
	})
}

func TestAnotherShapeIsRefusedBeforeAnyRecord(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.useFiles()
	topic := r.topic("events", 1)
	r.send(topic, 1)
	r.run()
	const other = "TIMESTAMP_MODE=UNIX"
	wantContains(t, r.start(other).wantExit(2).stderr(), topic, "is UNIX", "with GOOGLE")
	wantContains(t, r.check(1, other), topic, "is UNIX", "with GOOGLE")

	r.send(r.topic("more", 1), 1)
	r.run(other, "TOPIC_EXCLUDE="+topic)
}
