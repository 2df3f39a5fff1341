package sinktest

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

var (
	shape    = sink.Shape{"TIMESTAMP_MODE": "GOOGLE", "FIELD_NAMES": "proto"}
	readings = source.Topic{Name: "prod.readings", ID: "q1Sh-9_ISia_zwGINzRvyQ"}
	orders   = source.Topic{Name: "prod.orders", ID: "nakadi:prod.orders", ByEventID: true}
)

// A story is one test on one destination.
type story struct {
	*testing.T
	Harness
}

// start returns a prepared instance that is closed when the story ends.
func (s *story) start() sink.Sink { return s.startWith(shape) }

func (s *story) startWith(shape sink.Shape) sink.Sink {
	s.Helper()
	instance := s.Open(shape)
	s.Cleanup(func() { s.check("Close", instance.Close()) })
	if err := instance.Prepare(s.Context()); err != nil {
		s.Fatalf("Prepare: %v", err)
	}
	return instance
}

// check does not stop the story, so that any goroutine may call it.
func (s *story) check(call string, err error) {
	s.Helper()
	if err != nil {
		s.Errorf("%s: %v", call, err)
	}
}

// deliver makes one partition's records durable, in batches of the given size.
func (s *story) deliver(to sink.Sink, topic source.Topic, records []source.Record, size int) {
	s.Helper()
	var batches []*sink.Batch
	for chunk := range slices.Chunk(records, size) {
		batches = append(batches, Build(s, topic, chunk))
	}
	s.check("delivery", Deliver(s.Context(), to, records[0].Partition, batches...))
}

// buildWithProgress returns the batch of readings that the pipeline would write now.
func (s *story) buildWithProgress(to sink.Sink, records []source.Record) *sink.Batch {
	s.Helper()
	batches, err := WithProgress(s.Context(), to, Build(s, readings, records))
	if err != nil || len(batches) != 1 {
		s.Fatalf("WithProgress: %d batches, error %v", len(batches), err)
	}
	return batches[0]
}

// together runs n calls at once.
func together(n int, call func(i int)) {
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() { call(i) })
	}
	calls.Wait()
}

// expect checks that the topic holds these records, once each, and no other.
func (s *story) expect(topic source.Topic, records ...[]source.Record) {
	s.Helper()
	s.compare(s.written(topic, records...), s.stored(topic.Name))
}

// expectSome is expect for records that may be there more than once.
func (s *story) expectSome(topic source.Topic, records ...[]source.Record) {
	s.Helper()
	s.compare(s.written(topic, records...), slices.Compact(s.stored(topic.Name)))
}

// expectRepeated checks records that were written more than once.
func (s *story) expectRepeated(topic source.Topic, records ...[]source.Record) {
	s.Helper()
	if topic.ByEventID && s.EventsOnce || !topic.ByEventID && s.ExactlyOnce {
		s.expect(topic, records...)
	} else {
		s.expectSome(topic, records...)
	}
}

func (s *story) compare(want, got []string) {
	s.Helper()
	slices.Sort(want)
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		s.Errorf("%d records are stored, want %d (-want +got):\n%.4000s", len(got), len(want), diff)
	}
}

// written describes what the records become.
func (s *story) written(topic source.Topic, records ...[]source.Record) []string {
	s.Helper()
	batch := Build(s, topic, slices.Concat(records...))
	var rows []Row
	for _, r := range batch.Rows {
		rows = append(rows, Parse[Row](s, r.Line.In(batch.Text)))
	}
	var letters []Letter
	for _, l := range batch.Letters {
		letters = append(letters, Parse[Letter](s, l.Line.In(batch.LetterText)))
	}
	return s.describe(rows, letters)
}

// stored describes what a user finds.
func (s *story) stored(topic string) []string {
	s.Helper()
	return s.describe(s.Rows(topic), s.Letters(topic))
}

func (s *story) describe(rows []Row, letters []Letter) (lines []string) {
	s.Helper()
	for _, r := range rows {
		lines = append(lines, fmt.Sprintf("%+v row %s %s %s", r.Identity, s.canonical(r.Key), s.canonical(r.Headers), s.canonical(r.Value)))
	}
	for _, l := range letters {
		lines = append(lines, fmt.Sprintf("%+v letter %q %q", l.Identity, l.Error, l.Raw))
	}
	slices.Sort(lines)
	return lines
}

// canonical undoes what a warehouse may do to JSON: spaces, escapes and the order of keys.
func (s *story) canonical(text json.RawMessage) []byte {
	s.Helper()
	var value any
	if len(text) > 0 {
		s.check("stored JSON", json.Unmarshal(text, &value))
	}
	text, err := json.Marshal(value)
	s.check("stored JSON", err)
	return text
}
