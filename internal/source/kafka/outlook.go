package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/source/kafka/batches"
)

// checkTimeout bounds a dry run's wait for the coordinator.
const checkTimeout = 20 * time.Second

// awaitMarks waits for a coordinator that is loading, as one is after a restart and on a new cluster.
func (s *Source) awaitMarks(ctx context.Context) (groupOffsets, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	for pauses := monitor.NewBackoff(); ; {
		if marks, err := s.marks(); !fault.IsOutage(err) || !monitor.Sleep(ctx, pauses.NextBackOff()) {
			return marks, err
		}
	}
}

// A startPlan is where a run would start.
type startPlan struct {
	stored map[string]storedTopic
	starts map[place]*progress.Start
}

func (s *Source) planStarts(ctx context.Context, topics catalogue, marks groupOffsets) (plan *startPlan, err error) {
	if s.SinkID == nil { // the group's offsets must do
		s.SinkID, s.ReadProgress = func() string { return "" }, nil
		for at, commit := range marks {
			marks[at] = progress.Commit{Offset: commit.Offset, TopicID: commit.TopicID}
		}
	} else {
		members, _ := s.describeMembers()
		if err := s.checkMembers(members); err != nil {
			return nil, err
		}
	}
	if err := s.checkOffsetOwner(topics, marks); err != nil {
		return nil, err
	}
	plan = new(startPlan)
	plan.stored, _ = s.readAllProgress(ctx, topics, func(read func() error) error { return read() }) // each topic keeps its error
	plan.starts = s.decideStarts(topics, marks, plan.stored)
	_ = s.resolveStarts(plan.starts) // examine meets the same error, and names the topic
	return plan, nil
}

// An outlook adds up what a run would do with a topic's partitions.
type outlook struct {
	fromEarliest            bool
	lag, expired, uncovered int64
	// rereads holds, by the reason, the ranges below the group's offsets that would be read.
	rereads map[string]*reread
}

type reread struct {
	count  int64
	ranges []string
}

const reasonReused = "the broker has reused offsets"

func (o *outlook) add(conn *connection, w want, start *progress.Start, log logBounds) error {
	if start == nil {
		return errNoLeader
	}
	verification, err := verifyAnchors(conn, w, start.State, log)
	if err != nil {
		return err
	}
	from, state, reason, to := start.Offset, start.State, start.Reason, start.Committed
	if verification.Reused {
		unchanged := max(verification.Unchanged, log.oldest)
		from, state, reason, to = min(from, unchanged), state.NextGeneration(unchanged), reasonReused, max(state.End(), from, to)
	} else if from > log.end {
		from = log.oldest
	}
	covered := state.Value().Covered
	o.expired += covered.Missing(progress.Range{from, log.oldest}).Count() + start.Owed.Below(log.oldest).Count()
	from = max(from, log.oldest)
	if len(covered) > 0 {
		first := log.oldest
		if !o.fromEarliest {
			first = max(first, covered[0][0])
		}
		o.uncovered += covered.Missing(progress.Range{first, from}).Count()
	}
	o.lag += covered.Missing(progress.Range{from, log.end}).Count()
	if to = min(to, log.end); reason != "" && from < to {
		if o.rereads == nil {
			o.rereads = map[string]*reread{}
		}
		if o.rereads[reason] == nil {
			o.rereads[reason] = new(reread)
		}
		r := o.rereads[reason]
		r.count += covered.Missing(progress.Range{from, to}).Count()
		r.ranges = append(r.ranges, fmt.Sprintf("partition %d from %d to %d", w.index, from, to-1))
	}
	return nil
}

// verifyAnchors is a session's verification, one fetch after another.
func verifyAnchors(conn *connection, w want, state *progress.State, log logBounds) (*progress.Verification, error) {
	verification := progress.NewVerification(state)
	for w.offset, w.isSample = verification.NextOffset(); w.isSample; w.offset, w.isSample = verification.NextOffset() {
		sample := progress.Sample{Kind: progress.SamplePastEnd}
		if w.offset < log.oldest {
			sample.Kind = progress.SampleExpired
		} else if w.offset < log.end {
			block, err := fetchBlock(conn, w)
			if err == nil {
				sample, _, err = new(batches.Reader).Sample(block, w.offset)
			}
			if err != nil {
				return nil, err
			}
		}
		verification.Compare(sample)
	}
	return verification, nil
}

func (o *outlook) describe(stored progress.Topic) (notes []string) {
	const maxRanges = 4
	for _, reason := range slices.Sorted(maps.Keys(o.rereads)) {
		r := o.rereads[reason]
		if len(r.ranges) > maxRanges {
			r.ranges = append(r.ranges[:maxRanges], fmt.Sprintf("%d more partitions", len(r.ranges)-maxRanges))
		}
		notes = append(notes, fmt.Sprintf("%d offsets would be read again, because %s: %s", r.count, reason, strings.Join(r.ranges, ", ")))
	}
	if o.expired > 0 {
		notes = append(notes, fmt.Sprintf("%d offsets that the sink lacks are no longer in Kafka", o.expired))
	}
	if o.uncovered > 0 {
		notes = append(notes, fmt.Sprintf("%d earlier offsets are not covered by the sink's progress; a replay from the oldest record loads those that hold a record", o.uncovered))
	}
	if stored.HasOtherID {
		notes = append(notes, "the sink also holds rows of another topic with this name; unless the topic was created again, "+
			"another cluster fills it, and this one needs its own PROTOBRIDGE_TABLE_PREFIX or PROTOBRIDGE_SINK")
	}
	return notes
}
