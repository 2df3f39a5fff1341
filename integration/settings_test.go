package integration

import (
	"net/http"
	"strings"
	"testing"
)

func TestBadSettingsAreReportedTogether(t *testing.T) {
	t.Parallel()
	r := newBareRig(t)
	daemon := r.command(nil, "TOPIC_PATTERN=prod(", "TIMESTAMP_MODE=epoch", "FLUSH_INTERVAL=soon",
		"SINK=mysql://root:"+r.secret()+"@127.0.0.1/db").wantExit(2)
	wantContains(t, daemon.stderr(), "PROTOBRIDGE_TOPIC_PATTERN", "PROTOBRIDGE_TIMESTAMP_MODE", "epoch", "PRESERVE_PROTO",
		"PROTOBRIDGE_FLUSH_INTERVAL", "PROTOBRIDGE_SINK")
}

func TestCommandLine(t *testing.T) {
	t.Parallel()
	r := newBareRig(t)
	wantContains(t, r.command([]string{"--help"}).wantExit(0).stdout(), "redrive", "PROTOBRIDGE_TOPIC_PATTERN", "PROTOBRIDGE_KAFKA_TLS_CA_FILE")
	wantContains(t, r.command([]string{"version"}).wantExit(0).stdout(), "protobridge")
	wantContains(t, r.command([]string{"chek"}).wantExit(2).stderr(), "chek")
	wantContains(t, r.command(nil).wantExit(2).stderr(), "PROTOBRIDGE_TOPIC_PATTERN")
}

func TestSettingsAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.send(r.topic("events", 1), 5)
	registry := strings.TrimPrefix(r.registry.url, "http://")
	bounded := r.run("BROKERS= PLAINTEXT://"+r.brokers+" , "+r.brokers+",", "REGISTRY_URL="+registry+"/ , http://"+registry+"/",
		"TIMESTAMP_MODE=unix", "STOP_AT_END=True", "SINK=", "TOPIC_EXCLUDE=", "PORT=tcp://127.0.0.1:8080", "TIMESTMP_MODE=UNIX")
	r.wantExactlyOnce(bounded)
	wantContains(t, bounded.stderr(), "PROTOBRIDGE_TIMESTMP_MODE", "PROTOBRIDGE_TIMESTAMP_MODE")
}

func TestWrongRegistryStopsTheStart(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]fault{
		"credentials refused": admit(func(*http.Request) bool { return false }),
		"another server":      answerHTML(http.StatusOK),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			topic := r.topic("events", 1)
			r.sendUnwanted(topic, 5)
			r.registry.fail(fault)
			daemon := r.start("REGISTRY_URL=http://reader:" + r.secret() + "@" + strings.TrimPrefix(r.registry.url, "http://")).wantExit(2)
			wantContains(t, daemon.stderr(), "PROTOBRIDGE_REGISTRY_")
			if committed := r.committed(topic); committed != 0 {
				t.Errorf("%d records committed", committed)
			}
		})
	}
}

func TestAnotherShapeOfRowsIsRefused(t *testing.T) {
	t.Parallel()
	inEachWarehouse(t, newRig, func(r *rig, sink warehouse) {
		topic := r.topic("events", 1)
		r.send(topic, 5)
		r.run("TIMESTAMP_MODE=UNIX")
		r.sendUnwanted(topic, 5)
		daemon := r.start("TIMESTAMP_MODE=UNIX_MILLIS").wantExit(2)
		wantContains(r.t, daemon.stderr(), "PROTOBRIDGE_TIMESTAMP_MODE", "is UNIX_MILLIS", "with UNIX")
		r.wantExactlyOnce(sink)
	})
}

func TestOtherFailuresExitWithOne(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	topic := r.topic("events", 1)
	r.sendUnwanted(topic, 5)
	r.readOnlyStdout = true
	r.start().wantExit(1)
	if committed := r.committed(topic); committed != 0 {
		t.Errorf("%d records committed that nobody has read", committed)
	}
}
