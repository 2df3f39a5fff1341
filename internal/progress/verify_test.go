package progress

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func verify(state *State, log func(offset int64) Sample) *Verification {
	v := NewVerification(state)
	for offset, ok := v.NextOffset(); ok; offset, ok = v.NextOffset() {
		v.Compare(log(offset))
	}
	return v
}

func recordAt(offset int64, epoch int32, history uint32) Sample {
	return Sample{Kind: SampleRecord, Record: Anchor{Offset: offset, LeaderEpoch: epoch, Fingerprint: uint32(offset)<<2 + history}}
}

func TestVerification(t *testing.T) {
	var state *State
	for _, offset := range []int64{10, 20, 30} {
		state = state.WithAnchor(recordAt(offset, 3, 1).Record)
	}
	withMarker := state.WithAnchor(Anchor{Offset: 31, LeaderEpoch: NoEpoch})
	absent := Sample{Kind: SampleAbsent, BatchEpoch: NoEpoch}
	for name, c := range map[string]struct {
		state     *State
		changes   map[int64]Sample
		reused    bool
		unchanged int64
	}{
		"unchanged":                       {state, nil, false, 31},
		"another record":                  {state, map[int64]Sample{30: recordAt(30, 3, 2)}, true, 21},
		"the same record, another epoch":  {state, map[int64]Sample{30: recordAt(30, 4, 1)}, true, 21},
		"a broker that has no epochs":     {state, map[int64]Sample{30: recordAt(30, NoEpoch, 1)}, false, 31},
		"a marker in a record's place":    {state, map[int64]Sample{30: {Kind: SampleHidden}}, true, 21},
		"a shorter log":                   {state, map[int64]Sample{30: {Kind: SamplePastEnd}, 20: {Kind: SamplePastEnd}}, true, 11},
		"compacted":                       {state, map[int64]Sample{30: {Kind: SampleAbsent, BatchOffset: 35, BatchEpoch: 9}, 20: absent}, false, 11},
		"compacted, and another before":   {state, map[int64]Sample{30: absent, 20: recordAt(20, 3, 2)}, true, 11},
		"compacted, in a later epoch":     {state, map[int64]Sample{30: absent, 20: {Kind: SampleAbsent, BatchOffset: 25, BatchEpoch: 4}}, true, 11},
		"expired":                         {state, map[int64]Sample{30: {Kind: SampleExpired}}, false, 0},
		"nothing is proved":               {state, map[int64]Sample{30: recordAt(30, 3, 2), 20: {Kind: SampleExpired}}, true, 0},
		"a marker at the end":             {withMarker, map[int64]Sample{31: {Kind: SampleHidden}}, false, 31},
		"a record in that marker's place": {withMarker, nil, true, 31},
	} {
		got := verify(c.state, func(offset int64) Sample {
			if changed, ok := c.changes[offset]; ok {
				return changed
			}
			return recordAt(offset, 3, 1)
		})
		if got.Reused != c.reused || got.Unchanged != c.unchanged {
			t.Errorf("%s: reused is %v and unchanged %d, want %v and %d", name, got.Reused, got.Unchanged, c.reused, c.unchanged)
		}
	}
}

func TestProgressWithoutAnAnchorTakesOneFromTheLog(t *testing.T) {
	state := &State{Covered: Offsets{{0, 100}}}
	if v := verify(state, func(offset int64) Sample { return recordAt(offset, 3, 1) }); v.Reused || !slices.Equal(v.NewAnchors, Anchors{recordAt(99, 3, 1).Record, recordAt(36, 3, 1).Record}) {
		t.Errorf("a log that reaches the progress gives %+v", v)
	}
	if v := verify(state, func(int64) Sample { return Sample{Kind: SamplePastEnd} }); !v.Reused || v.NewAnchors != nil {
		t.Errorf("a shorter log gives %+v", v)
	}
}

func TestRepeatsStayInProportionToWhatTheBrokerLost(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var state *State
		step, writes := rapid.Int64Range(1, 1000).Draw(t, "records in a write"), rapid.Int64Range(1, 3000).Draw(t, "writes")
		for i := range writes {
			state = state.WithRange(Range{i * step, (i + 1) * step}).WithAnchor(recordAt((i+1)*step-1, 0, 1).Record)
		}
		lost := rapid.Int64Range(1, state.End()).Draw(t, "records lost")
		kept := state.End() - lost
		v := verify(state, func(offset int64) Sample {
			if offset >= kept {
				return recordAt(offset, 0, 2)
			}
			return recordAt(offset, 0, 1)
		})
		if !v.Reused || v.Unchanged > kept || kept-v.Unchanged > 2*(lost+step) || len(state.Anchors) > maxAnchors {
			t.Fatalf("%d of %d records are lost, and %d anchors prove %d unchanged", lost, state.End(), len(state.Anchors), v.Unchanged)
		}
		if next := state.NextGeneration(v.Unchanged); next.End() != v.Unchanged || next.Covered.Has(v.Unchanged) || !next.Valid() {
			t.Fatalf("the next generation is %s", next.JSON())
		}
	})
}
