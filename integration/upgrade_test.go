package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
)

// The sinks' test data in format 1 is given the id of a live topic, whose offsets are committed in the old form.
func TestUpgradeFromFormat1(t *testing.T) {
	t.Parallel()
	// The data's topics have fixed names, so each test has its own cluster.
	newOwnRig := func(t *testing.T) *rig {
		cluster, err := kfake.NewCluster(kfake.GroupMinSessionTimeout(time.Second))
		noError(t, err)
		t.Cleanup(cluster.Close)
		return newRigOn(t, strings.Join(cluster.ListenAddrs(), ","))
	}
	inEachWarehouse(t, newOwnRig, func(r *rig, sink warehouse) {
		topic, storedCount := "prod.readings", 20
		if _, ok := sink.(*postgres); ok {
			topic, storedCount = "prod.events", 3
		}
		r.set("TOPIC_PATTERN=" + r.createTopic(topic, 1))
		topics, err := r.admin.ListTopics(r.t.Context(), topic)
		noError(r.t, err)
		topicID := strings.NewReplacer("+", "-", "/", "_", "=", "").Replace(topics[topic].ID.String())
		r.loadFormat1(sink, topicID)
		expectOffsets := func(first, next int64) {
			r.t.Helper()
			var offsets, want []int64
			for _, row := range sink.rows() {
				if row.Type == "shop.Event" {
					offsets = append(offsets, row.Offset)
				}
			}
			for offset := first; offset < next; offset++ {
				want = append(want, offset)
			}
			if slices.Sort(offsets); !slices.Equal(offsets, want) {
				r.t.Errorf("the new rows have the offsets %v, want %d to %d", offsets, first, next-1)
			}
		}
		commit := func(offset int, metadata string) {
			var offsets kadm.Offsets
			offsets.Add(kadm.Offset{Topic: topic, At: int64(offset), LeaderEpoch: -1, Metadata: metadata})
			noError(r.t, r.admin.CommitAllOffsets(r.t.Context(), r.name, offsets))
		}

		r.sendUnwanted(topic, storedCount+10)
		commit(storedCount, fmt.Sprintf(`{"protobridge":1,"topic_id":%q}`, topicID))
		if output := r.check(0); strings.Contains(output, "read again") || !strings.Contains(output, "lag 10") {
			r.t.Errorf("check says:\n%s", output)
		}
		wantContains(r.t, r.run().stderr(), `"records":10,`, `"skipped":0`)
		expectOffsets(int64(storedCount), int64(storedCount+10))

		commit(0, "reset")
		wantContains(r.t, r.run().stderr(), `"records":0,`, fmt.Sprintf(`"skipped":%d`, storedCount+10))
		expectOffsets(int64(storedCount), int64(storedCount+10))
	})
}

func (r *rig) loadFormat1(sink warehouse, topicID string) {
	switch sink := sink.(type) {
	case *files:
		noError(r.t, os.CopyFS(sink.dir, os.DirFS("../internal/sink/objects/testdata/format1")))
		logs := filepath.Join(sink.dir, "_log", "prod.readings")
		if topicID[0] == '_' {
			topicID = "@5F" + topicID[1:]
		}
		noError(r.t, os.Rename(filepath.Join(logs, "q1Sh-9_ISia_zwGINzRvyQ"), filepath.Join(logs, topicID)))
	case *postgres:
		dump, err := os.ReadFile("../internal/sink/postgres/testdata/format1.sql")
		noError(r.t, err)
		connection, err := pgx.Connect(r.t.Context(), sink.url)
		noError(r.t, err)
		defer connection.Close(r.t.Context())
		_, err = connection.Exec(r.t.Context(), strings.NewReplacer("sample.", "public.", "'first'", "'"+topicID+"'").Replace(string(dump)))
		noError(r.t, err)
	}
}
