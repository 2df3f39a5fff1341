package sinktest

import (
	"errors"
	"slices"

	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

// progressContract checks what sink.ProgressStore promises.
var progressContract = []play{
	{"the sink id is random and lasts", func(s *story) {
		dryRun := s.Open(shape).(sink.ProgressStore)
		defer dryRun.Close()
		s.check("Check", dryRun.Check(s.Context()))
		before := dryRun.ID()
		instances := []sink.Sink{s.Open(shape), s.Open(shape)}
		together(2, func(i int) {
			s.check("Prepare", errors.Join(instances[i].Prepare(s.Context()), instances[i].Close()))
		})
		s.check("Check", dryRun.Check(s.Context()))
		ids := []string{dryRun.ID(), instances[0].(sink.ProgressStore).ID(), instances[1].(sink.ProgressStore).ID(), s.startStore().ID()}
		if before != "" || len(ids[0]) < 16 || len(slices.Compact(slices.Clone(ids))) != 1 {
			s.Errorf("the id was %q before Prepare, and %q after it", before, ids)
		}
	}},
	{"a dry run reads progress and writes nothing", func(s *story) {
		readWithoutPrepare := func() progress.Topic {
			before, instance := s.Contents(), s.Open(shape).(sink.ProgressStore)
			s.check("Check", instance.Check(s.Context()))
			found := s.readProgress(instance, readings, 0, 1)
			s.check("Close", instance.Close())
			if after := s.Contents(); !slices.Equal(before, after) {
				s.Errorf("the destination held %q before ReadProgress and %q after it", before, after)
			}
			return found
		}
		if found := readWithoutPrepare(); found.Exists || found.HasOtherID || found.Format1 || len(found.Partitions) > 0 {
			s.Errorf("an empty destination has %+v", found)
		}
		s.deliver(s.start(), readings, Records(0, 2, 5), 3)
		found := readWithoutPrepare()
		if !found.Exists || found.HasOtherID || found.Format1 || len(found.Partitions) != 1 || found.Partitions[0].End() != 5 {
			s.Errorf("after offsets 2 to 4 of partition 0 it has %+v", found)
		}
	}},
	{"reading progress creates no topic", func(s *story) {
		instance := s.startStore()
		before := s.Contents()
		if found, after := s.readProgress(instance, readings, 0), s.Contents(); found.Exists || !slices.Equal(before, after) {
			s.Errorf("it found %+v, and made %q of %q", found, after, before)
		}
	}},
	{"progress with no rows is stored exactly", func(s *story) {
		instance := s.startStore()
		var old *progress.State
		for _, state := range []*progress.State{
			{},
			{Start: 7},
			{Generation: 2, Start: 7, Covered: progress.Offsets{{0, 3}, {1<<62 + 1, 1<<62 + 3}}, Anchors: progress.Anchors{
				{Offset: 2, LeaderEpoch: progress.NoEpoch}, {Offset: 1<<62 + 1, LeaderEpoch: 9, Fingerprint: 1<<32 - 1},
			}},
		} {
			s.check("a write of progress alone", s.writeUpdate(instance, old, state, nil))
			s.expectProgress(state)
			old = state
		}
		s.expect(readings)
	}},
	{"a write that builds on other progress is rejected", func(s *story) {
		instance := s.startStore()
		first, second := (*progress.State)(nil).WithRange(progress.Range{0, 5}), (*progress.State)(nil).WithRange(progress.Range{0, 9})
		expectRejected := func(old, state *progress.State) {
			s.Helper()
			if err := s.writeUpdate(instance, old, state, Records(0, 5, 9)); !errors.Is(err, source.ErrReplay) {
				s.Errorf("a write that expects %s: %v, want ErrReplay", old.JSON(), err)
			}
		}
		expectRejected(first, second)
		s.expectProgress(nil)
		s.check("Write", s.writeUpdate(s.startStore(), nil, first, Records(0, 0, 5)))
		expectRejected(nil, second)
		expectRejected(second, second)
		expectRejected(first.WithAnchor(progress.Anchor{Offset: 4}), second)
		s.expectProgress(first)
		s.expect(readings, Records(0, 0, 5))
	}},
	{"a topic id that has been replaced is reported", func(s *story) {
		instance, again := s.startStore(), source.Topic{Name: readings.Name, ID: "re-created"}
		s.deliver(instance, readings, Records(0, 0, 3), 3)
		if found := s.readProgress(instance, again, 0); !found.Exists || !found.HasOtherID || len(found.Partitions) > 0 {
			s.Errorf("the new topic has %+v", found)
		}
		s.DropTopic(readings.Name)
		if found := s.readProgress(instance, again, 0); found.HasOtherID {
			s.Errorf("after the drop it has %+v", found)
		}
	}},
	{"generations share the partition's progress", func(s *story) {
		instance, next := s.startStore(), readings.InGeneration(1)
		before, after := Spoil(Records(0, 0, 6), 5), Spoil(Records(0, 3, 8), 2)
		s.deliver(instance, readings, before, 6)
		old := s.readProgress(instance, readings, 0).Partitions[0]
		state := old.NextGeneration(3).WithRange(progress.Range{3, 8})
		s.check("Write", s.writeUpdate(instance, old, state, after))
		s.expectProgress(state)
		if found := s.readProgress(instance, readings, 0, 1); found.HasOtherID {
			s.Errorf("a generation is taken for another topic: %+v", found)
		}
		s.compare(append(s.written(readings, before), s.written(next, after)...), s.stored(readings.Name))
		s.redrive(s.start(), all)
		s.compare(append(s.written(readings, Records(0, 0, 6)), s.written(next, Records(0, 3, 8))...), s.stored(readings.Name))
		s.expectProgress(state)
	}},
}

func (s *story) startStore() sink.ProgressStore { return s.start().(sink.ProgressStore) }

func (s *story) readProgress(from sink.ProgressStore, topic source.Topic, partitions ...int32) progress.Topic {
	s.Helper()
	found, err := from.ReadProgress(s.Context(), topic, partitions)
	s.check("ReadProgress", err)
	return found
}

// writeUpdate writes records of partition 0 of readings, with exactly this update.
func (s *story) writeUpdate(to sink.Sink, old, state *progress.State, records []source.Record) error {
	batch := Build(s, readings.InGeneration(state.Value().Generation), records)
	batch.Updates = []progress.Update{{TopicID: readings.ID, Old: old, New: state}}
	return WriteDurably(s.Context(), to, 0, batch)
}

// expectProgress checks what a new instance finds for partition 0 of readings.
func (s *story) expectProgress(want *progress.State) {
	s.Helper()
	if got := s.readProgress(s.startStore(), readings, 0).Partitions[0]; !got.Equal(want) {
		s.Errorf("the progress is %s, want %s", got.JSON(), want.JSON())
	}
}
