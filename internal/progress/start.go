package progress

import "math"

// A Sink is what the decision needs to know of the destination.
type Sink struct {
	ID string
	// StoresProgress is false for a sink that has only the group's offsets.
	StoresProgress bool
}

// An Origin is a way to name the offset at which reading starts.
type Origin int

// The origins. All but AtOffset are values of START_FROM, which the source looks up.
const (
	AtOffset Origin = iota
	Earliest
	Latest
	AtTime
)

// StartFrom is the setting START_FROM in the form of a ListOffsets request:
// FromEarliest, FromLatest or milliseconds since 1970, above 0.
type StartFrom int64

// The values of StartFrom that are no time.
const (
	FromEarliest StartFrom = -2
	FromLatest   StartFrom = -1
)

func (from StartFrom) origin() Origin {
	switch from {
	case FromEarliest:
		return Earliest
	case FromLatest:
		return Latest
	}
	return AtTime
}

// A Situation is what is known of one partition when it is assigned.
type Situation struct {
	Sink      Sink
	StartFrom StartFrom
	// Commit is nil if the group has no offset that belongs to this topic.
	Commit *Commit
	// Topic and State are what the sink has stored.
	Topic Topic
	State *State
	// GroupIsNew says that the group has no offset for this sink in any topic,
	// and SinkIsNew that the sink holds none of the matching topics. Both are
	// known only when an instance starts.
	GroupIsNew, SinkIsNew bool
}

// A Start is where reading begins.
type Start struct {
	Origin Origin
	Offset int64 // for AtOffset
	// State is the partition's progress, wherever that is kept.
	State *State
	// Generation is the one to go on in if the sink has lost its progress. It may
	// still hold rows of earlier ones, whose identities must not be used again.
	Generation int
	// Reason is set if the group's offset is overruled, and says why.
	Reason string
	// Committed is the group's offset, where Reason is set.
	Committed int64
	// Owed is offsets that the sink lacks and should have. If the origin turns
	// out to be the log's oldest record, those below it are lost.
	Owed Offsets
}

// Why a committed offset is overruled.
const (
	ReasonOtherSink  = "the group's offset was committed for another sink"
	ReasonBehind     = "the sink is behind the group's offset"
	ReasonNoProgress = "the sink has no progress for the group's offset"
	ReasonGeneration = "the group's offset is from before the broker reused offsets"
)

// DecideStart is the one place that says where a partition is read from.
func (s Situation) DecideStart() Start {
	start := s.chooseStart()
	if start.Reason != "" {
		start.Committed = s.Commit.Offset
	}
	return start
}

func (s Situation) chooseStart() Start {
	c := s.Commit
	switch {
	case c == nil:
		return s.startWithoutCommit()
	case !s.Sink.StoresProgress:
		return Start{Offset: c.Offset, State: &State{Generation: c.Generation, Anchors: c.Anchors}}
	case c.IsManual():
		return Start{Offset: c.Offset, State: s.State}
	case c.IsVersion1():
		return s.startAfterUpgrade()
	case c.IsForOtherSink(s.Sink):
		if s.State == nil {
			return s.reload(ReasonOtherSink)
		}
		return Start{Offset: s.State.End(), State: s.State, Reason: ReasonOtherSink}
	}
	return s.confirmCommit()
}

func (s Situation) startWithoutCommit() Start {
	start := Start{Origin: s.StartFrom.origin(), State: s.State}
	switch {
	case s.State != nil && start.Origin == Latest:
		start.Origin, start.Offset = AtOffset, s.State.End()
	case s.State != nil:
		start.Owed = s.State.Covered.Missing(Range{s.State.End(), math.MaxInt64})
	case !s.GroupIsNew || s.Topic.HasOtherID || start.Origin == Latest && !s.SinkIsNew:
		start.Origin = Earliest // the partition has appeared since the first start
	}
	return start
}

// startAfterUpgrade takes an offset that was committed before sinks had ids.
func (s Situation) startAfterUpgrade() Start {
	switch {
	case s.State == nil && !s.Topic.Format1 && (s.StartFrom != FromLatest || s.Topic.HasOtherID):
		return s.reload(ReasonNoProgress)
	case s.State != nil && (s.State.Generation > 0 || s.State.End() < s.Commit.Offset && !s.Topic.Inferred):
		return Start{Offset: s.State.End(), State: s.State, Reason: ReasonBehind}
	}
	return Start{Offset: s.Commit.Offset, State: s.State}
}

// confirmCommit takes an offset that was committed for this sink.
func (s Situation) confirmCommit() Start {
	c, state := s.Commit, s.State.Value()
	switch {
	case c.Generation < state.Generation:
		return Start{Offset: s.State.End(), State: s.State, Reason: ReasonGeneration}
	case c.IsConfirmedBy(s.State):
		return Start{Offset: c.Offset, State: s.State}
	case s.State == nil:
		start := s.reload(ReasonNoProgress)
		if !s.Topic.HasOtherID {
			start.Owed, start.Generation = state.Covered.Missing(Range{c.First, c.Offset}), c.Generation
		}
		return start
	}
	start := Start{Offset: min(c.Offset, s.State.End()), State: s.State, Reason: ReasonBehind}
	if missing := state.Covered.Missing(Range{c.Offset - c.Length, c.Offset}); len(missing) > 0 {
		start.Offset = min(start.Offset, missing[0][0])
	}
	return start
}

// reload returns the start of a partition that has an offset and no progress.
func (s Situation) reload(reason string) Start {
	switch {
	case s.Topic.HasOtherID:
		return Start{Origin: Earliest, Reason: reason}
	case s.StartFrom != FromEarliest && s.StartFrom == s.Commit.StartFrom:
		// Applied anew, the same setting would skip records that it had let through.
		// That holds for another id too, since a sink that is deleted or restored can get one.
		return Start{Offset: s.Commit.First, Reason: reason}
	}
	return Start{Origin: s.StartFrom.origin(), Reason: reason}
}
