package tables

import (
	"maps"
	"testing"

	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/source"
)

func TestInferenceKeepsTheLongestRangesAndTheLast(t *testing.T) {
	inference, key := Inference{}, PartitionKey{TopicID: "id", Partition: 3}
	inference.Add(key, progress.Range{0, 1})
	inference.Add(key, progress.Range{1, 50}) // the next page of a scan
	inference.Add(key, progress.Range{7, 8})  // a record that is also a dead letter
	for first := int64(100); first < 10000; first += 10 {
		inference.Add(key, progress.Range{first, first + 2})
	}
	inference.Add(key, progress.Range{20000, 20001})
	state := maps.Collect(inference.States())[key]
	if !state.Valid() || len(state.Covered) != MaxInferredRanges || state.Covered[0] != (progress.Range{0, 50}) ||
		state.End() != 20001 || state.Covered.Count() != 50+2*(MaxInferredRanges-2)+1 {
		t.Errorf("the inferred progress is %s", state.JSON())
	}
}

func TestInferenceCoversTheMarkersOfManyTransactionsAndKeepsAHole(t *testing.T) {
	inference, key := Inference{}, PartitionKey{TopicID: "id"}
	for first := int64(0); first < 3000; first += 3 {
		if first < 900 || first >= 930 {
			inference.Add(key, progress.Range{first, first + 2})
		}
	}
	missing := inference[key].Missing(progress.Range{0, 2999})
	if missing[0] != (progress.Range{899, 930}) || missing.Count() != 31+MaxInferredRanges-2 {
		t.Errorf("the progress lacks %v", missing)
	}
}

func TestIsOtherID(t *testing.T) {
	for stored, want := range map[string]bool{"t@1.5": false, "t@1.5.2": false, "t@1": true, "t@1.6": true, "": true} {
		if got := IsOtherID(stored, source.Topic{ID: "t@1.5"}); got != want {
			t.Errorf("IsOtherID(%q) = %t, want %t", stored, got, want)
		}
	}
}
