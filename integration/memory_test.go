package integration

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// memoryCeiling is what the default settings must stay under, in MB.
const memoryCeiling = 256

// newMemoryRig has a broker of its own, since a thousand partitions would slow other tests.
func newMemoryRig(t *testing.T) *rig {
	needLong(t)
	r := newRigOn(t, ownKafka(t).address)
	r.build = plainBuild
	return r
}

// memory returns a figure of Linux in MB: VmRSS is resident now, and VmHWM its peak.
func (p *process) memory(figure string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	noError(p.rig.t, err)
	kib, err := strconv.ParseFloat(string(regexp.MustCompile(figure + `:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	noError(p.rig.t, err)
	return kib * 1024 / 1e6
}

func (p *process) wantUnderCeiling() {
	p.rig.t.Helper()
	peak := p.memory("VmHWM")
	if p.rig.t.Logf("peak memory: %.0f MB", peak); peak >= memoryCeiling {
		p.rig.t.Errorf("want under %d MB", memoryCeiling)
	}
}

// sendBacklog adds about a megabyte to each partition, which zstd makes over a hundred times smaller.
func (r *rig) sendBacklog(topic string) (count int) {
	client := r.client(kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerLinger(10*time.Millisecond))
	for partition := range r.partitions[topic] {
		events := withNote(3600, r.events(topic, 250))
		for _, event := range events {
			event.Partition = partition
		}
		noError(r.t, produceWith(client, r.ledger.expect(events)))
		count += len(events)
	}
	return count
}

// awaitBacklog waits for as long as the daemon makes progress.
func (p *process) awaitBacklog(records int) {
	p.rig.t.Helper()
	for done := 0.0; done < float64(records); done = p.metric("protobridge_records_total") {
		p.awaitMetric(done+1, "protobridge_records_total")
	}
	p.rig.t.Logf("%d records took %.1f s of CPU", records, p.metric("process_cpu_seconds_total"))
}

func TestThousandPartitionsOfCompressedBacklog(t *testing.T) {
	inEachWarehouse(t, newMemoryRig, func(r *rig, sink warehouse) {
		backlog := r.sendBacklog(r.topic("events", 1000))
		daemon := r.start("FLUSH_INTERVAL=", "TOPIC_REFRESH=")
		daemon.awaitBacklog(backlog)
		daemon.wantUnderCeiling()
		r.finish(sink, daemon)
	})
}

func TestFiveHundredActivePartitionsIntoFiles(t *testing.T) {
	r := newMemoryRig(t)
	sink, topic, client := r.useFiles(), r.topic("events", 500), r.client()
	daemon := r.start("FLUSH_INTERVAL=20s", "TOPIC_REFRESH=")
	r.awaitMembers(1)
	for range 50 {
		noError(t, produceWith(client, r.ledger.expect(withNote(600, r.events(topic, 4000)))))
		time.Sleep(time.Second)
	}
	r.awaitCommits(topic)
	daemon.wantUnderCeiling()
	r.finish(sink, daemon)
}

func TestMemoryStaysFlatWhileTheWarehouseIsStopped(t *testing.T) {
	r := newMemoryRig(t)
	server := ownPostgres(t)
	sink, topic := r.usePostgres(server.address), r.topic("events", 100)
	daemon := r.start("FLUSH_INTERVAL=")
	r.send(topic, 100)
	r.awaitCommits(topic)

	// Each step adds more than the daemon may buffer.
	server.crash()
	backlog := r.sendBacklog(topic) + r.sendBacklog(topic)
	daemon.awaitProbe("/readyz", http.StatusServiceUnavailable, "sink")
	var resident []float64
	for range 3 {
		backlog += r.sendBacklog(topic)
		time.Sleep(10 * time.Second)
		resident = append(resident, daemon.memory("VmRSS"))
	}
	if t.Logf("resident at 10 s steps of the outage: %.0f MB", resident); slices.Max(resident) > 1.15*resident[0] {
		t.Error("memory grew by more than 15%")
	}

	server.restart()
	daemon.awaitBacklog(backlog)
	daemon.wantUnderCeiling()
	r.finish(sink, daemon)
}
