package progress

import (
	"flag"
	mathbits "math/bits"
	"os"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still choose another
	os.Exit(m.Run())
}

func TestOffsetsAgreeWithABitSet(t *testing.T) {
	bits := func(set Offsets) (mask uint64) {
		for offset := range int64(64) {
			if set.Has(offset) {
				mask |= 1 << offset
			}
		}
		return mask
	}
	rapid.Check(t, func(t *rapid.T) {
		var set Offsets
		var model uint64
		for range rapid.IntRange(1, 20).Draw(t, "spans") {
			first := rapid.Int64Range(0, 55).Draw(t, "first")
			added := Range{first, first + rapid.Int64Range(1, 8).Draw(t, "length")}
			mask := uint64(1)<<added[1] - 1<<added[0]
			if got := set.Missing(added); bits(got) != mask&^model || !got.Valid() {
				t.Fatalf("%v lacks %v of %v", set, got, added)
			}
			if got := set.Below(first); bits(got) != model&(1<<first-1) || !got.Valid() {
				t.Fatalf("%v has %v below %d", set, got, first)
			}
			if set.Count() != int64(mathbits.OnesCount64(model)) {
				t.Fatalf("%v counts %d", set, set.Count())
			}
			if set, model = set.Union(Offsets{added}), model|mask; bits(set) != model || !set.Valid() {
				t.Fatalf("after adding %v the set is %v", added, set)
			}
		}
	})
}
