package integration

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// TestSoak keeps changing what the daemon reads for 15 minutes: every second
// brings another schema, and every tenth a new topic in place of an old one.
// The schemas come round again, or the filling of their cache would hide a leak.
func TestSoak(t *testing.T) {
	needLong(t)
	t.Parallel()
	inEachWarehouse(t, newRealRig, func(r *rig, sink warehouse) {
		const duration, topicsAtOnce, schemas = 15 * time.Minute, 5, 250
		r.build = plainBuild
		daemon, client := r.start("FLUSH_INTERVAL=2s", "TOPIC_REFRESH=2s"), r.client()
		var topics []string
		samples := map[string][]float64{}
		for step, end := 0, time.Now().Add(duration); time.Now().Before(end); step++ {
			if step%10 == 0 {
				topics = append(topics, r.topic(fmt.Sprint("topic-", step), 2))
			}
			if len(topics) > topicsAtOnce+1 {
				r.awaitCommits(topics[0])
				r.deleteTopic(topics[0])
				client.PurgeTopicsFromClient(topics[0])
				topics = topics[1:]
			}
			id := eventID + 1 + step%schemas
			if step < schemas {
				r.registry.addEventVersion(id)
			}
			for _, topic := range topics[max(0, len(topics)-topicsAtOnce):] {
				noError(r.t, produceWith(client, r.ledger.expect(withSchema(id, withNote(100, r.events(topic, 20))))))
			}
			time.Sleep(time.Second)
			for _, name := range []string{"process_resident_memory_bytes", "go_memstats_next_gc_bytes", "go_goroutines", "process_open_fds"} {
				samples[name] = append(samples[name], daemon.metric(name))
			}
		}
		for name, values := range samples {
			// Medians, since a flush or a rebalance makes a spike.
			var fifths []float64
			for part := range slices.Chunk(values[len(values)%5:], len(values)/5) {
				fifths = append(fifths, slices.Sorted(slices.Values(part))[len(part)/2])
			}
			if r.t.Logf("%s in each fifth of the run: %.0f", name, fifths); fifths[2] == 0 || fifths[4] > 1.1*fifths[2] {
				r.t.Errorf("%s does not level off", name)
			}
		}
		r.finish(sink, daemon)
	})
}
