package progress

import (
	"encoding/json"
	"testing"
)

func TestJSONEqualsMarshal(t *testing.T) {
	anchors := Anchors{{Offset: 2, LeaderEpoch: NoEpoch}, {Offset: 1 << 62, LeaderEpoch: 9, Fingerprint: 1<<32 - 1}}
	for _, state := range []*State{nil, {}, {Start: 7}, {Anchors: anchors}, {Generation: 2, Start: 7, Covered: Offsets{{0, 3}, {5, 9}}, Anchors: anchors}} {
		if want, err := json.Marshal(state); err != nil || state.JSON() != string(want) {
			t.Errorf("got %s, want %s (%v)", state.JSON(), want, err)
		}
	}
}
