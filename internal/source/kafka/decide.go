package kafka

import (
	"context"
	"slices"

	"github.com/IBM/sarama"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/progress"
)

// maxProgressReads bounds the topics whose progress is being read at once.
const maxProgressReads = 8

func (s *Source) sink() progress.Sink {
	return progress.Sink{ID: s.SinkID(), StoresProgress: s.ReadProgress != nil}
}

func (s *Source) startFrom() progress.StartFrom { return progress.StartFrom(s.StartAt) }

// readProgress returns what the sink holds of a topic's partitions.
func (s *Source) readProgress(ctx context.Context, name, uuid string, indexes []int32) (progress.Topic, error) {
	if s.ReadProgress == nil {
		return progress.Topic{}, nil
	}
	return s.ReadProgress(ctx, s.identify(name, uuid), indexes)
}

// newSituation gathers what progress.Situation decides by.
func (s *Source) newSituation(index int32, commit *progress.Commit, stored progress.Topic) progress.Situation {
	return progress.Situation{Sink: s.sink(), StartFrom: s.startFrom(), Commit: commit, Topic: stored, State: stored.Partitions[index]}
}

// checkOffsetOwner returns a wrong set-up if the sink has only the group's offsets to go by, and they are another sink's.
func (s *Source) checkOffsetOwner(topics catalogue, marks groupOffsets) error {
	to := s.sink()
	for _, at := range topics.places() {
		if commit := marks.find(at, topics[at.topic].uuid); !to.StoresProgress && commit != nil && commit.IsForOtherSink(to) {
			return fault.Setup("GROUP_ID", "the offsets of group %s in topic %s were committed for another sink, "+
				"so this one would miss the records before them; use another group", s.Group, at.topic)
		}
	}
	return nil
}

// resolveStarts looks up the offsets of the starts that name none. It removes
// those that it cannot resolve, and then returns an error.
func (s *Source) resolveStarts(starts map[place]*progress.Start) (failure error) {
	lookUp := func(at int64, origins ...progress.Origin) {
		var places []place
		for p, start := range starts {
			if slices.Contains(origins, start.Origin) {
				places = append(places, p)
			}
		}
		offsets, err := s.offsetsAt(places, at)
		if err != nil {
			failure = err
		}
		for _, p := range places {
			if offset, ok := offsets[p]; !ok {
				delete(starts, p)
			} else if offset >= 0 { // a time after the newest record gives -1
				starts[p].Offset = offset
			}
		}
	}
	lookUp(sarama.OffsetOldest, progress.Earliest, progress.AtTime)
	oldest := map[place]int64{}
	for p, start := range starts {
		oldest[p] = start.Offset
	}
	// The ends are read first: a record that arrives between the two calls is then not passed over.
	lookUp(sarama.OffsetNewest, progress.Latest, progress.AtTime)
	lookUp(s.StartAt, progress.AtTime)
	for p, start := range starts {
		// A later start skips records by choice, and a fetch finds what is lost after a given offset.
		if start.Origin != progress.Earliest && (start.Origin != progress.AtTime || start.Offset != oldest[p]) {
			start.Owed = nil
		}
	}
	return failure
}

// initialState returns the progress to store before any record is read.
// Without it, START_FROM would apply anew once the group's offsets are gone.
func (s *Source) initialState(start *progress.Start) *progress.State {
	if start.State == nil && s.ReadProgress != nil && (s.startFrom() != progress.FromEarliest || start.Generation > 0) {
		return &progress.State{Generation: start.Generation, Start: start.Offset}
	}
	return start.State
}
