package integration

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestProbesAndMetricsFollowAnOutage(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.useFiles()
	topic := r.topic("events", 2)
	label := `topic="` + topic + `"`
	r.send(topic, 40)
	r.produce([]*kgo.Record{{Topic: topic, Value: []byte("no frame")}})
	daemon := r.start()
	r.awaitCommits(topic)
	daemon.awaitProbe("/readyz", http.StatusOK)
	for name, want := range map[string]float64{"records_total": 41, "rows_total": 40, "dead_letters_total": 1} {
		if got := daemon.metric("protobridge_"+name, label); got != want {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}
	daemon.awaitMetric(1, "protobridge_dead_letters_total", `cause="frame"`)
	daemon.awaitMetric(1, "protobridge_request_seconds_count", `server="sink"`)
	daemon.awaitMetric(1, "protobridge_request_seconds_count", `server="registry"`)
	for _, name := range []string{"record_bytes_total", "row_bytes_total", "delay_seconds_count", "rebalances_total"} {
		daemon.awaitMetric(1, "protobridge_"+name)
	}

	r.registry.fail(answerHTML(http.StatusBadGateway))
	r.registry.addEventVersion(2)
	r.produce(withSchema(2, r.events(topic, 30)))
	daemon.awaitProbe("/readyz", http.StatusServiceUnavailable, "registry")
	daemon.awaitMetric(3, "protobridge_retries_total", `server="registry"`)
	daemon.awaitMetric(30, "protobridge_lag_records", label)
	if status, _ := daemon.get("/healthz"); status != http.StatusOK {
		t.Errorf("/healthz answers %d in an outage", status)
	}

	r.registry.mend()
	daemon.awaitProbe("/readyz", http.StatusOK)
	daemon.awaitMetric(70, "protobridge_rows_total", label)
	r.eventually("the lag to end", func() bool { return daemon.metric("protobridge_lag_records", label) == 0 })
	daemon.stop()
	for line := range strings.Lines(daemon.stderr()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("a line of the log is not JSON: %s", line)
		}
	}
}

func TestWaitsForServersThatAreDownAtTheStart(t *testing.T) {
	t.Parallel()
	for server, setting := range map[string]string{
		"source":   "BROKERS=",
		"registry": "REGISTRY_URL=http://",
		"sink":     "SINK=postgres://writer@",
	} {
		t.Run(server, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.sendUnwanted(r.topic("events", 1), 1)
			daemon := r.start(setting + freeAddress())
			daemon.awaitProbe("/readyz", http.StatusServiceUnavailable, "waiting for "+server)
			daemon.stop()
		})
	}
}

func TestRepeatedErrorsAreSummarised(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	folder, topic := r.useFiles(), r.topic("events", 1)
	events := r.events(topic, 2000)
	for _, event := range events {
		event.Value = []byte("no frame")
	}
	r.produce(events, kgo.ProducerBatchMaxBytes(1024))
	log := r.run().stderr()
	wantContains(t, log, "magic byte")
	if letters, lines := folder.deadLetters(), strings.Count(log, "\n"); letters != 2000 || lines > 20 {
		t.Errorf("%d dead letters in %d lines of log, want 2000 in a few", letters, lines)
	}
}
