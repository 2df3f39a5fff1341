package kafka

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/source"
)

// commitStart applies StartAt to a group that has no offsets for this sink. It
// commits them at once, so that a restart or a second instance cannot choose a later start.
func (s *Source) commitStart(ctx context.Context, topics catalogue, to source.Pipeline) error {
	marks, err := s.marks()
	if err == nil {
		err = s.checkOffsetOwner(topics, marks)
	}
	if err != nil || len(topics.names()) == 0 {
		return err
	}
	if !s.isGroupNew(marks) {
		if s.startFrom() != progress.FromEarliest {
			s.Monitor.Log.Info("the group has offsets, so PROTOBRIDGE_START_FROM does not apply")
		}
		return nil
	}
	if s.firstOffsets == nil {
		err = s.chooseFirstOffsets(ctx, topics, marks, to)
	}
	if err == nil && len(s.firstOffsets) > 0 {
		// A group that has members, dead ones included, takes commits only from them.
		if _, err = s.commit(nil, s.firstOffsets); isExpelled(err) {
			return nil
		} else if err != nil {
			err = s.classify("commit the starting offsets", err)
		}
	}
	if s.startFrom() == progress.FromEarliest && fault.IsOutage(err) {
		return nil // a session arrives at the same offsets
	}
	return err
}

func (s *Source) isGroupNew(marks groupOffsets) bool {
	to := s.sink()
	for _, commit := range marks {
		if !commit.IsForOtherSink(to) {
			return false
		}
	}
	return true
}

func (s *Source) chooseFirstOffsets(ctx context.Context, topics catalogue, marks groupOffsets, to source.Pipeline) error {
	if err := topics.checkAvailable(); err != nil {
		return err
	}
	stored, err := s.readAllProgress(ctx, topics, func(read func() error) error { return s.Monitor.Retry(ctx, monitor.Sink, read) })
	if err != nil {
		return err
	}
	starts := s.decideStarts(topics, marks, stored)
	if err := s.resolveStarts(starts); err != nil {
		return err
	}
	s.firstOffsets = groupOffsets{}
	defer to.Drain(ctx)
	for at, start := range starts {
		s.reportStart(at, start)
		uuid, state := topics[at.topic].uuid, s.initialState(start)
		s.firstOffsets[at] = progress.NewCommit(start.Offset, uuid, s.sink(), s.startFrom(), state)
		if topic := s.identify(at.topic, uuid); state != start.State {
			// If this fails, the partition's owner stores it.
			to.Deliver(ctx, &source.Run{
				Topic: topic, Partition: at.index, First: start.Offset, Next: start.Offset, Stream: new(source.Stream),
				Progress: &progress.Update{TopicID: topic.ID, Partition: at.index, New: state}, Done: func(error) {},
			})
		}
	}
	return nil
}

// storedTopic is a topic's progress, or the fault that keeps it from being read.
type storedTopic struct {
	progress.Topic
	err error
}

// readAllProgress reads every partition's progress, each topic through call.
func (s *Source) readAllProgress(ctx context.Context, topics catalogue, call func(read func() error) error) (map[string]storedTopic, error) {
	var mu sync.Mutex
	all := map[string]storedTopic{}
	var readers errgroup.Group
	readers.SetLimit(maxProgressReads)
	for _, name := range topics.names() {
		readers.Go(func() error {
			var stored storedTopic
			stored.err = call(func() (err error) {
				stored.Topic, err = s.readProgress(ctx, name, topics[name].uuid, topics[name].indexes())
				return err
			})
			mu.Lock()
			defer mu.Unlock()
			if all[name] = stored; fault.IsTopic(stored.err) {
				return nil
			}
			return stored.err
		})
	}
	return all, readers.Wait()
}

// decideStarts decides for the whole group, but for topics whose progress could not be read.
func (s *Source) decideStarts(topics catalogue, marks groupOffsets, stored map[string]storedTopic) map[place]*progress.Start {
	isGroupNew := s.isGroupNew(marks)
	isSinkNew := !slices.ContainsFunc(topics.names(), func(name string) bool { return stored[name].Exists || stored[name].err != nil })
	starts := map[place]*progress.Start{}
	for _, at := range topics.places() {
		if topic := stored[at.topic]; topic.err == nil {
			situation := s.newSituation(at.index, marks.find(at, topics[at.topic].uuid), topic.Topic)
			situation.GroupIsNew, situation.SinkIsNew = isGroupNew, isSinkNew
			starts[at] = new(situation.DecideStart())
		}
	}
	return starts
}
