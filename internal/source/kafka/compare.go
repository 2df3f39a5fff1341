package kafka

import (
	"maps"
	"slices"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/progress"
)

// compareWithSink looks for what no write of this instance would show.
func (s *session) compareWithSink(topics catalogue) {
	var others otherCommits
	for s.ReadProgress != nil && monitor.Sleep(s.ctx, s.CompareInterval) {
		for _, partitions := range s.byTopic {
			s.compareIdle(partitions)
		}
		if err := s.compareOtherMembers(topics, &others); err != nil {
			s.end(err)
		}
	}
}

// compareIdle finds a sink that has lost rows of partitions which get no records.
func (s *session) compareIdle(partitions []*partition) {
	idle := map[*partition]*progress.State{}
	s.mu.Lock()
	for _, p := range partitions {
		if p.isIdle() {
			idle[p] = p.state
		}
	}
	s.mu.Unlock()
	if len(idle) == 0 {
		return
	}
	stored, err := s.readTopicProgress(slices.Collect(maps.Keys(idle)))
	if err != nil {
		s.Monitor.Log.Debug("the sink's progress could not be compared", "topic", partitions[0].topic, "reason", err.Error())
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for p, state := range idle {
		if p.isIdle() && p.state == state && !state.Equal(stored.Partitions[p.index]) {
			s.rewind(p)
		}
	}
}

// otherCommits is what compareOtherMembers has seen in its last call.
type otherCommits struct {
	marks groupOffsets
	// suspect, if set, is a partition whose commit the sink's state did not confirm.
	suspect *place
	state   *progress.State
}

// compareOtherMembers finds a member that writes to a copy of this sink, which
// has the same id: its commits advance while the progress here stands still. It
// reads one partition's progress, and leaves any failure to the next call.
func (s *session) compareOtherMembers(topics catalogue, last *otherCommits) error {
	if len(s.partitions) == len(topics.places()) {
		return nil
	}
	marks, err := s.marks()
	if err != nil {
		return nil
	}
	before := *last
	*last = otherCommits{marks: marks}
	at, ok := s.chooseAdvanced(topics, before, marks)
	if !ok {
		last.suspect, last.state = before.suspect, before.state
		return nil
	}
	stored, err := s.readProgress(s.ctx, at.topic, topics[at.topic].uuid, []int32{at.index})
	state := stored.Partitions[at.index]
	if err != nil || marks[at].IsConfirmedBy(state) {
		return nil
	}
	if last.suspect, last.state = &at, state; before.suspect == nil || *before.suspect != at || !state.Equal(before.state) {
		return nil
	}
	members, _ := s.describeMembers()
	for _, m := range members {
		if slices.Contains(m.claims[at.topic], at.index) && m.startedAt.Before(s.strategy.startedAt) {
			return fault.Setup("GROUP_ID", "group %s has a running member, at %q, whose commits this sink does not hold, "+
				"so one sink is a copy of the other; give each sink a group of its own", s.Group, m.host)
		}
	}
	return nil
}

// chooseAdvanced returns another member's partition whose commit has advanced, the suspect if possible.
func (s *session) chooseAdvanced(topics catalogue, before otherCommits, marks groupOffsets) (chosen place, ok bool) {
	to := s.sink()
	for _, at := range topics.places() {
		commit := marks.find(at, topics[at.topic].uuid)
		if commit == nil || commit.SinkID != to.ID || commit.Count <= before.marks[at].Count || slices.Contains(s.strategy.claims[at.topic], at.index) {
			continue
		}
		if chosen, ok = at, true; before.suspect == nil || at == *before.suspect {
			break
		}
	}
	return chosen, ok
}
