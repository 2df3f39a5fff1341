package progress

import "slices"

// A Sample is what the broker's log holds now at the offset of an anchor.
type Sample struct {
	Kind SampleKind
	// Record is set for SampleRecord.
	Record Anchor
	// For SampleAbsent, the first batch at or after the offset starts at BatchOffset and has BatchEpoch.
	BatchOffset int64
	BatchEpoch  int32
}

// A SampleKind says what was found.
type SampleKind int

// The kinds of sample.
const (
	SampleRecord  SampleKind = iota // a committed record
	SampleHidden                    // a transaction's marker, or an aborted record
	SampleAbsent                    // nothing, as after compaction
	SampleExpired                   // the log starts after the offset
	SamplePastEnd                   // the log ends at or before the offset
)

// A Verification compares a partition's anchors with the log, newest first,
// until one is found unchanged.
type Verification struct {
	anchors Anchors
	pending int // the anchors below this index have not been compared
	// unanchored is the offsets still to be sampled for NewAnchors.
	unanchored []int64
	// NewAnchors are for progress that ends without one, as that from format 1 or from START_FROM does.
	NewAnchors Anchors
	// Reused says that an offset no longer holds what was read from it.
	Reused bool
	// Unchanged is the offset below which the log is proved to be as it was read.
	Unchanged int64
}

// NewVerification starts at the newest anchor.
func NewVerification(state *State) *Verification {
	anchors := state.Value().Anchors
	v := &Verification{anchors: anchors, pending: len(anchors)}
	oldest := int64(0)
	if len(anchors) > 0 {
		oldest = anchors[len(anchors)-1].Offset + 1
	}
	for _, distance := range newAnchorDistances {
		if offset := state.End() - distance; offset >= oldest {
			v.unanchored = append(v.unanchored, offset)
		}
	}
	return v
}

// newAnchorDistances are few, since each costs the fetch of a batch.
var newAnchorDistances = []int64{1, 1 << 6, 1 << 10, 1 << 14, 1 << 18, 1 << 22}

// adopt takes the sample of an offset that has no anchor.
func (v *Verification) adopt(found Sample) {
	offset := v.unanchored[0]
	switch v.unanchored = v.unanchored[1:]; found.Kind {
	case SampleRecord:
		v.NewAnchors = append(v.NewAnchors, found.Record)
	case SampleHidden:
		v.NewAnchors = append(v.NewAnchors, Anchor{Offset: offset, LeaderEpoch: NoEpoch})
	case SampleExpired:
		v.unanchored = nil
	case SamplePastEnd:
		v.Reused, v.unanchored = true, nil
	}
}

// NextOffset returns the offset to sample, and false when the result stands.
func (v *Verification) NextOffset() (int64, bool) {
	if len(v.unanchored) > 0 {
		return v.unanchored[0], true
	}
	if v.pending == 0 {
		return 0, false
	}
	return v.anchors[v.pending-1].Offset, true
}

// Compare takes the sample at NextOffset.
func (v *Verification) Compare(found Sample) {
	if len(v.unanchored) > 0 {
		v.adopt(found)
		return
	}
	v.pending--
	anchor := v.anchors[v.pending]
	switch found.Kind {
	case SampleRecord:
		if found.Record.Fingerprint != anchor.Fingerprint || epochsDiffer(found.Record.LeaderEpoch, anchor.LeaderEpoch) {
			v.Reused = true
		} else {
			v.Unchanged, v.pending = anchor.Offset+1, 0
		}
	case SampleHidden:
		v.Reused = v.Reused || anchor.HasRecord()
	case SampleAbsent:
		// The record's absence is no evidence, but epochs never fall along a log.
		v.Reused = v.Reused || slices.ContainsFunc(v.anchors[v.pending:], func(a Anchor) bool {
			return a.Offset >= found.BatchOffset && a.LeaderEpoch > NoEpoch && a.LeaderEpoch < found.BatchEpoch
		})
	case SampleExpired:
		v.pending = 0
	case SamplePastEnd:
		v.Reused = true
	}
}

func epochsDiffer(a, b int32) bool { return a != b && a > NoEpoch && b > NoEpoch }
