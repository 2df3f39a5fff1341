// Package sinktest is the conformance suite that every sink passes, and a
// builder of batches for sinks' own tests and benchmarks.
package sinktest

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/protobridge/protobridge/internal/sink"
)

// A Harness is one fresh destination. Its functions fail the test that it was
// made for, and are called from that test's goroutine.
type Harness struct {
	// Open returns a new instance, as another process would make it. The suite
	// prepares and closes it.
	Open func(shape sink.Shape) sink.Sink
	// Rows reads the rows of the topics with this name, as a user would, in any
	// order. A topic that was never written has none.
	Rows func(topic string) []Row
	// Letters reads the topic's listed dead letters likewise.
	Letters func(topic string) []Letter
	// Contents names all that sinks have made at the destination: files,
	// tables, topics or lines.
	Contents func() []string
	// The next three act as a user would on a sink.ProgressStore, while its instances run.
	// DeleteRows deletes the rows of a topic, and DropTopic its table or the whole output directory.
	DeleteRows, DropTopic func(topic string)
	// Backup saves the whole destination, and returns a function that puts it back once.
	Backup func() (restore func())
	// ExactlyOnce says that a record with an offset is stored once, however
	// often it is written, and that each topic's sink.Shape is recorded.
	ExactlyOnce bool
	// EventsOnce says the same of topics with ByEventID.
	EventsOnce bool
}

// An Identity tells a topic's records apart. Offset is 0 where EventID is set.
type Identity struct {
	TopicID   string `json:"topic_id"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	EventID   string `json:"event_id"`
}

// A Row is a row read back. Its JSON is compared by value, and nil is null.
type Row struct {
	Identity
	Key     json.RawMessage `json:"key"`
	Headers json.RawMessage `json:"headers"`
	Value   json.RawMessage `json:"value"`
}

// A Letter is a dead letter read back.
type Letter struct {
	Identity
	Error string `json:"error"`
	Raw   []byte `json:"raw"` // the record's value
}

// Parse reads a row's or a dead letter's line.
func Parse[T Row | Letter](tb testing.TB, line []byte) T {
	tb.Helper()
	var parsed T
	if err := json.Unmarshal(line, &parsed); err != nil {
		tb.Fatalf("line %.200q: %v", line, err)
	}
	return parsed
}

type play struct {
	name string
	run  func(*story)
}

// Run plays every story that applies to the sink, each on a new Harness.
func Run(t *testing.T, newHarness func(t *testing.T) Harness) {
	probe := newHarness(t)
	instance := probe.Open(shape)
	_, storesLetters := instance.(sink.LetterStore)
	_, storesProgress := instance.(sink.ProgressStore)
	if err := instance.Close(); err != nil {
		t.Errorf("Close of an instance that was never used: %v", err)
	}

	plays := slices.Clone(everySink)
	if probe.ExactlyOnce {
		plays = append(plays, exactlyOnce...)
	}
	if storesProgress {
		plays = slices.Concat(plays, progressContract, progressScenarios)
	}
	if storesLetters {
		plays = append(plays, redrives...)
	}
	for _, p := range plays {
		t.Run(p.name, func(t *testing.T) { p.run(&story{T: t, Harness: newHarness(t)}) })
	}
}
