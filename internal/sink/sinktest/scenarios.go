package sinktest

import (
	"cmp"
	"errors"

	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

// progressScenarios make the group's offset and the sink's contents disagree.
var progressScenarios = []play{
	{"a trial in another sink comes first", func(s *story) {
		group := &consumerGroup{story: s, commit: new(progress.NewCommit(20, readings.ID, progress.Sink{ID: "stdout"}, progress.FromEarliest, nil))}
		group.consume(s.startStore(), 25)
		s.expect(readings, scenarioRecords(0, 25))
	}},
	{"another sink has used the group in between", func(s *story) {
		group := &consumerGroup{story: s}
		group.consume(s.startStore(), 10)
		group.commit = new(progress.NewCommit(20, readings.ID, progress.Sink{ID: "other", StoresProgress: true}, progress.FromEarliest, nil))
		group.consume(s.startStore(), 25)
		s.expect(readings, scenarioRecords(0, 25))
	}},
	{"a restore while no instance runs", func(s *story) {
		group := &consumerGroup{story: s}
		group.consume(s.startStore(), 10)
		restore := s.Backup()
		group.consume(s.startStore(), 20)
		restore()
		group.consume(s.startStore(), 25)
		s.expect(readings, scenarioRecords(0, 25))
	}},
	{"a restore under a running instance", func(s *story) {
		group, instance := &consumerGroup{story: s}, s.startStore()
		group.consume(instance, 10)
		restore := s.Backup()
		group.consume(instance, 20)
		restore()
		group.expectRejectedWrite(instance)
		group.consume(instance, 25)
		s.expect(readings, scenarioRecords(0, 25))
	}},
	{"a topic is dropped under a running instance", func(s *story) {
		group, instance := &consumerGroup{story: s}, s.startStore()
		id := instance.ID()
		group.consume(instance, 20)
		s.DropTopic(readings.Name)
		group.expectRejectedWrite(instance)
		group.consume(instance, 25)
		s.expect(readings, scenarioRecords(0, 25))
		if got := s.startStore().ID(); got != id {
			s.Errorf("the sink id is %q, want %q, which running instances use", got, id)
		}
	}},
	{"a topic is dropped while no instance runs", func(s *story) {
		group := &consumerGroup{story: s}
		group.consume(s.startStore(), 20)
		s.DropTopic(readings.Name)
		group.consume(s.startStore(), 25)
		s.expect(readings, scenarioRecords(0, 25))
	}},
	{"deleted rows stay deleted through a replay", func(s *story) {
		group := &consumerGroup{story: s}
		group.consume(s.startStore(), 3)
		s.DeleteRows(readings.Name)
		group.consume(s.startStore(), 10)
		group.commit = nil
		group.consume(s.startStore(), 12)
		group.commit = &progress.Commit{Offset: 0}
		group.consume(s.startStore(), 15)
		s.expect(readings, scenarioRecords(3, 15))
	}},
	{"an operator's gap stays until a replay asks for it", func(s *story) {
		group := &consumerGroup{story: s}
		group.consume(s.startStore(), 10)
		group.commit = &progress.Commit{Offset: 15}
		group.consume(s.startStore(), 20)
		group.consume(s.startStore(), 25)
		s.expect(readings, scenarioRecords(0, 10), scenarioRecords(15, 25))
		group.commit = &progress.Commit{Offset: 0}
		group.consume(s.startStore(), 25)
		s.expect(readings, scenarioRecords(0, 25))
	}},
	{"the group is deleted while START_FROM is latest", func(s *story) {
		group := &consumerGroup{story: s}
		group.consume(s.startStore(), 10)
		group.commit, group.startFrom = nil, progress.FromLatest
		group.consume(s.startStore(), 25)
		s.expect(readings, scenarioRecords(0, 25))
	}},
	{"the topic is created again while START_FROM is latest", func(s *story) {
		before := source.Topic{Name: readings.Name, ID: "earlier"}
		s.deliver(s.start(), before, scenarioRecords(0, 10), 10)
		(&consumerGroup{story: s, startFrom: progress.FromLatest}).consume(s.startStore(), 25)
		s.compare(append(s.written(before, scenarioRecords(0, 10)), s.written(readings, scenarioRecords(0, 25))...), s.stored(readings.Name))
	}},
}

// scenarioRecords returns a part of the scenarios' log, which has dead letters at offsets 7 and 17.
func scenarioRecords(first, next int64) []source.Record {
	return Spoil(Records(0, 0, 30), 7, 17)[first:next]
}

// A consumerGroup stands in for Kafka, with partition 0 of readings.
type consumerGroup struct {
	*story
	startFrom progress.StartFrom // FromEarliest, unless it is FromLatest
	commit    *progress.Commit
	state     *progress.State // as of the last commit
}

// consume starts where progress.Situation says, delivers the offsets below end, and commits.
func (g *consumerGroup) consume(to sink.ProgressStore, end int64) {
	g.Helper()
	topic := g.readProgress(to, readings, 0)
	destination, from := progress.Sink{ID: to.ID(), StoresProgress: true}, cmp.Or(g.startFrom, progress.FromEarliest)
	start := progress.Situation{
		Sink: destination, StartFrom: from, Commit: g.commit,
		Topic: topic, State: topic.Partitions[0], GroupIsNew: g.commit == nil, SinkIsNew: !topic.Exists,
	}.DecideStart()
	if start.Origin != progress.Latest {
		g.deliver(to, readings, scenarioRecords(start.Offset, end), 4)
	}
	g.state = g.readProgress(to, readings, 0).Partitions[0]
	g.commit = new(progress.NewCommit(end, readings.ID, destination, from, g.state))
}

// expectRejectedWrite goes on from the last commit, as an instance that has noticed nothing does.
func (g *consumerGroup) expectRejectedWrite(to sink.Sink) {
	g.Helper()
	next := progress.Range{g.commit.Offset, g.commit.Offset + 2}
	if err := g.writeUpdate(to, g.state, g.state.WithRange(next), scenarioRecords(next[0], next[1])); !errors.Is(err, source.ErrReplay) {
		g.Errorf("a write after the sink has lost rows: %v, want ErrReplay", err)
	}
}
