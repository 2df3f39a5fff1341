package clickhouse

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/sinktest"
	"github.com/protobridge/protobridge/internal/sink/tables"
	"github.com/protobridge/protobridge/internal/sink/tables/tablestest"
	"github.com/protobridge/protobridge/internal/source"
)

func deliverRecords(db *tablestest.Database, to sink.Sink, records []source.Record) {
	db.Helper()
	db.Must(sinktest.Deliver(db.Context(), to, 0, sinktest.Build(db, tablestest.Topic, records)))
}

func readTopicProgress(db *tablestest.Database, from sink.Sink, topic source.Topic) progress.Topic {
	db.Helper()
	found, err := from.(sink.ProgressStore).ReadProgress(db.Context(), topic, []int32{0, 1})
	db.Must(err)
	return found
}

func expectCovered(db *tablestest.Database, from sink.Sink, want ...progress.Range) {
	db.Helper()
	if got := readTopicProgress(db, from, tablestest.Topic).Partitions[0].Value().Covered; !slices.Equal(got, want) {
		db.Errorf("partition 0 covers %v, want %v", got, want)
	}
}

// interceptStatements returns db behind a proxy that forwards what intercept returns. It fails the request for "".
func interceptStatements(db *tablestest.Database, intercept func(statement string) string) *tablestest.Database {
	engine := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: db.URL.Host})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // the engine rejects a partial one
		if body = []byte(intercept(string(body))); len(body) == 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		engine.ServeHTTP(w, r)
	}))
	db.Cleanup(proxy.Close)
	proxied, u := *db, *db.URL
	u.Host, proxied.URL = proxy.Listener.Addr().String(), &u
	return &proxied
}

// Each event comes before each statement of a write in turn.
func TestProgressNeverClaimsMissingRows(t *testing.T) {
	const statementCount = 6 // check, rows, dead letters, lookup of replaced ones, progress, read-back
	for _, event := range []string{"crash", "racing writer", "drop and redrive", "restore"} {
		t.Run(event, func(t *testing.T) {
			db := newDatabase(t)
			var countdown atomic.Int32
			var interrupt atomic.Pointer[func() bool]
			to, other := interceptStatements(db, func(statement string) string {
				if countdown.Add(-1) == 0 && !(*interrupt.Load())() {
					return ""
				}
				return statement
			}).Start(), db.Start()
			for step := range int32(statementCount) {
				first := int64(step) * 10
				deliverRecords(db, to, sinktest.Records(0, first, first+2))
				restore := func() {}
				if event == "restore" {
					restore = db.Backup()
				}
				batches, err := sinktest.WithProgress(t.Context(), to, sinktest.Build(t, tablestest.Topic, sinktest.Spoil(sinktest.Records(0, first+2, first+5), 1)))
				db.Must(err)
				interrupt.Store(new(func() bool {
					switch restore(); event {
					case "racing writer":
						deliverRecords(db, other, sinktest.Records(0, first+6, first+8))
					case "drop and redrive":
						db.DropTopic(tablestest.Topic.Name)
						db.Write(db.Start(), nil, first+9, `{}`)
					}
					return event != "crash"
				}))
				countdown.Store(step + 1)
				err = to.Write(t.Context(), batches[0])
				if countdown.Swap(0) > 0 || err == nil || event != "crash" && !errors.Is(err, source.ErrReplay) {
					t.Errorf("statement %d: %v, want the write to fail", step, err)
				}
				stored := db.Lines("SELECT _offset FROM prod_events UNION ALL SELECT _offset FROM protobridge_dead_letters")
				for _, r := range readTopicProgress(db, other, tablestest.Topic).Partitions[0].Value().Covered {
					for offset := r[0]; offset < r[1]; offset++ {
						if !slices.Contains(stored, fmt.Sprint(offset)) {
							t.Errorf("statement %d: the progress claims offset %d, but the sink has %v", step, offset, stored)
						}
					}
				}
			}
			db.Query("OPTIMIZE TABLE protobridge_progress FINAL")
			db.Expect("SELECT count() FROM protobridge_progress", "1")
		})
	}
}

// A disk that is restored keeps its UUIDs, so the server's restart is the only sign.
func TestRestartDuringAWriteCausesAReplay(t *testing.T) {
	db := newDatabase(t)
	var restarted atomic.Bool
	to := interceptStatements(db, func(statement string) string {
		if strings.Contains(statement, "arrayJoin") {
			restarted.Store(true)
		}
		if restarted.Load() {
			return strings.ReplaceAll(statement, "uptime()", "(uptime() - 60)")
		}
		return statement
	}).Start()
	batches, err := sinktest.WithProgress(t.Context(), to, tablestest.Batch(t, nil, 0, `{}`))
	db.Must(err)
	if err := to.Write(t.Context(), batches[0]); !errors.Is(err, source.ErrReplay) {
		t.Errorf("Write: %v, want ErrReplay", err)
	}
	expectCovered(db, to)
}

func TestDropBetweenTheHalvesOfABatch(t *testing.T) {
	db := newDatabase(t)
	to, first, second := db.Start(), tablestest.Batch(t, nil, 0, `{}`), tablestest.Batch(t, nil, 1, `{}`)
	first.Updates = []progress.Update{{TopicID: tablestest.Topic.ID}}
	second.Updates = []progress.Update{{TopicID: tablestest.Topic.ID, New: &progress.State{Covered: progress.Offsets{{0, 2}}}}}
	db.Must(to.Write(t.Context(), first))
	db.DropTopic(tablestest.Topic.Name)
	if err := to.Write(t.Context(), second); !errors.Is(err, source.ErrReplay) {
		t.Errorf("the second half: %v, want ErrReplay", err)
	}
	expectCovered(db, to)
}

func TestProgressFollowsTheTable(t *testing.T) {
	db := newDatabase(t)
	to := db.Start()
	deliverRecords(db, to, sinktest.Records(0, 0, 5))
	db.Query("DELETE FROM " + sampleTable + " WHERE _offset IN (1, 4)")
	db.Backup()()
	expectCovered(db, to, progress.Range{0, 5})

	deliverRecords(db, to, sinktest.Records(0, 5, 8))
	db.Query("TRUNCATE TABLE " + sampleTable)
	db.Backup()()
	db.Query("DROP TABLE prod_events")
	expectCovered(db, to, progress.Range{0, 8})

	db.Query("RENAME TABLE " + sampleTable + " TO archive")
	expectCovered(db, to)
	db.Write(db.Start(), nil, 3, `{}`) // as a redrive does
	expectCovered(db, to)
}

func TestTableIsRestoredAlone(t *testing.T) {
	db := newDatabase(t)
	to, wide := db.Start(), tablestest.Type(tablestest.Field("added", 1, decode.Int32))
	deliverRecords(db, to, sinktest.Spoil(sinktest.Records(0, 0, 4), 2))
	deliverRecords(db, to, sinktest.Records(0, 8, 10))
	restore := backUpObject(db, "TABLE "+db.URL.Path[1:]+"."+sampleTable)
	deliverRecords(db, to, sinktest.Records(0, 4, 8))
	db.Must(sinktest.Deliver(t.Context(), to, 0, tablestest.Batch(t, wide, 10, `{"added":7}`)))
	restore()
	expectCovered(db, db.Open(tablestest.Options(t)), progress.Range{0, 4}, progress.Range{8, 10})
	expectCovered(db, to, progress.Range{0, 4}, progress.Range{8, 10})
	db.Must(sinktest.Deliver(t.Context(), to, 0, tablestest.Batch(t, wide, 10, `{"added":7}`)))
	db.Expect("SELECT added FROM prod_events__t", "7")
}

// BACKUP reads tables at different moments, so a write can fall between two of them.
func TestBackupHasProgressAheadOfRows(t *testing.T) {
	db := newDatabase(t)
	to := db.Start()
	deliverRecords(db, to, sinktest.Records(0, 0, 4))
	restoreRows := backUpObject(db, "TABLE "+db.URL.Path[1:]+"."+sampleTable)
	deliverRecords(db, to, sinktest.Records(0, 4, 6))
	deliverRecords(db, to, sinktest.Records(0, 6, 8))
	backUpObject(db, "TABLE "+db.URL.Path[1:]+".protobridge_progress")()
	restoreRows()
	expectCovered(db, to, progress.Range{0, 4})
}

func TestSinkIDReturnsWithTheProgressTable(t *testing.T) {
	db := newDatabase(t)
	to := db.Start().(*Sink)
	id := to.ID()
	db.Query("DROP TABLE protobridge_progress")
	expectCovered(db, to)
	if got := db.Start().(*Sink).ID(); got != id {
		t.Errorf("the sink id is %q, want %q again", got, id)
	}
	db.Query("DROP TABLE protobridge_progress")
	id = db.Start().(*Sink).ID()
	if expectCovered(db, to); to.ID() != id {
		t.Errorf("the running instance has the id %q, want %q", to.ID(), id)
	}
}

func TestFormat1ProgressIsInferredOnce(t *testing.T) {
	db := restoreFormat1(newDatabase(t))
	db.Query("INSERT INTO " + sampleTable + " (_topic_id, _partition, _offset) VALUES ('first', 0, 6), ('first.1', 0, 9)")
	names, dryRun := db.Names(), db.Open(tablestest.Options(t))
	db.Must(dryRun.Check(t.Context()))
	expectCovered(db, dryRun, progress.Range{0, 3}, progress.Range{6, 7})
	if after := db.Names(); !slices.Equal(names, after) {
		t.Errorf("a dry run has made %q of %q", after, names)
	}

	to := db.Start()
	expectCovered(db, to, progress.Range{0, 3}, progress.Range{6, 7})
	db.Query("DELETE FROM " + sampleTable + " WHERE _offset IN (1, 9)")
	deliverRecords(db, db.Start(), sinktest.Records(0, 0, 8))
	db.Expect("SELECT _offset FROM prod_events ORDER BY _offset", "0", "3", "4", "5", "6", "7")

	for _, want := range []bool{false, true} {
		if found := readTopicProgress(db, to, tablestest.Topic); !found.Format1 || !found.Inferred || found.HasOtherID != want || len(found.Partitions) != 1 {
			t.Errorf("the topic has %+v, want format 1 and HasOtherID %t", found, want)
		}
		db.Query("INSERT INTO " + sampleTable + " (_topic_id, _partition, _offset) VALUES ('earlier', 1, 0)")
	}
	db.DropTopic(tablestest.Topic.Name)
	deliverRecords(db, to, sinktest.Records(0, 0, 1))
	if found := readTopicProgress(db, to, tablestest.Topic); found.Format1 || found.HasOtherID {
		t.Errorf("the new table has %+v", found)
	}
}

func TestScanJoinsPagesAndKeepsTheLongestRanges(t *testing.T) {
	db := newDatabase(t)
	to := db.Start().(*Sink)
	deliverRecords(db, to, sinktest.Spoil(sinktest.Records(0, 0, 700), 3, 299, 300))
	db.Query("INSERT INTO " + sampleTable + " (_topic_id, _partition, _offset) SELECT 'first', 0, arrayJoin(arrayConcat(range(5, 20), range(1000, 2500, 3), range(3000, 3010), [4611686018427387904]))")
	s, err := to.db.readSnapshot(t.Context(), tablestest.Topic, nil)
	db.Must(err)
	for _, pageRows := range []int{300, scanPageRows} {
		got, err := to.db.scanOffsets(t.Context(), s, s.topic, 0, pageRows)
		db.Must(err)
		if last := len(got) - 1; len(got) != tables.MaxInferredRanges || got[0] != (progress.Range{0, 700}) ||
			got[last-1] != (progress.Range{3000, 3010}) || got[last] != (progress.Range{1 << 62, 1<<62 + 1}) || got.Count() != 710+tables.MaxInferredRanges-2 {
			t.Errorf("pages of %d rows give %v", pageRows, got)
		}
	}
}

func TestScanCoversTheMarkersOfManyTransactions(t *testing.T) {
	db := newDatabase(t)
	to := db.Start().(*Sink)
	deliverRecords(db, to, sinktest.Records(0, 0, 1))
	db.Query("INSERT INTO " + sampleTable + " (_topic_id, _partition, _offset) SELECT 'first', 0, arrayJoin(arrayConcat(range(2, 1000, 2), range(1010, 2000, 2)))")
	s, err := to.db.readSnapshot(t.Context(), tablestest.Topic, nil)
	db.Must(err)
	got, err := to.db.scanOffsets(t.Context(), s, s.topic, 0, scanPageRows)
	if want := (progress.Offsets{{0, 999}, {1010, 1999}}); err != nil || !slices.Equal(got, want) {
		t.Errorf("the scan gives %v and error %v, want %v", got, err, want)
	}
}

func TestErasedRowLeavesNoDeadLetter(t *testing.T) {
	db := newDatabase(t)
	to := db.Start()
	for topic, records := range map[source.Topic][]source.Record{
		tablestest.Topic: sinktest.Records(0, 0, 3), {Name: "it's\x00", ID: `a'\`, ByEventID: true}: sinktest.Events(0, 0, 3),
	} {
		for _, part := range [][]source.Record{records[:1], sinktest.Spoil(records), records[1:2]} {
			db.Must(to.Write(t.Context(), sinktest.Build(t, topic, part)))
		}
	}
	for _, table := range db.Lines("SELECT name FROM protobridge_tables WHERE kind = 'storage'") {
		db.Query("TRUNCATE TABLE " + table)
	}
	db.Expect("SELECT count() FROM protobridge_dead_letters", "2")
}

func TestStartDeletesDeadLettersThatFormat1Replaced(t *testing.T) {
	db := restoreFormat1(newDatabase(t))
	db.Query("INSERT INTO " + sampleTable + " (_topic_id, _partition, _offset) VALUES ('first', 0, 2)")
	db.Start()
	db.Await("the deletion", func() bool {
		return slices.Equal(db.Lines("SELECT _topic FROM protobridge_letters"), []string{"orders"})
	})
}
