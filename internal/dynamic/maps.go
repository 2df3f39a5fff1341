package dynamic

import (
	"hash/maphash"
	"math/bits"
	"slices"
)

// entry appends the key and value of one map entry, and notes the key.
func (w *walker) entry(dst []byte, p *Plan, wire []byte) ([]byte, error) {
	p.ready()
	var e pair
	err := w.readMergedPair(&e, p, wire)
	if err != nil {
		return dst, err
	}
	key, value := p.dense[1], p.dense[2]
	w.keys = append(w.keys, hashKey(key, &e))
	if key.kind == stringKind {
		if dst, err = w.text(dst, e.data[0]); err != nil {
			return dst, err
		}
	} else {
		dst = append(key.appendNumber(append(dst, '"'), e.numbers[0]), '"')
	}
	if e.sent[1] == 0 && value.kind == enumKind {
		e.numbers[1] = uint64(value.desc.Default().Enum()) // a closed enum need not start at 0
	}
	return w.value(append(dst, ':'), value, e.numbers[1], e.data[1])
}

var keySeed = maphash.MakeSeed()

// hashKey gives equal keys the same hash, however they are encoded. Two keys
// that only share a hash cost a needless merge, and nothing else.
func hashKey(key *field, e *pair) uint64 {
	switch key.kind {
	case stringKind:
		return maphash.Bytes(keySeed, e.data[0])
	case boolKind:
		return min(e.numbers[0], 1)
	}
	return maphash.Comparable(keySeed, e.numbers[0]&key.mask)
}

// repeatsKey reports whether two of the hashes are the same.
func (w *walker) repeatsKey(hashes []uint64) bool {
	if len(hashes) <= 16 {
		for i, hash := range hashes {
			if slices.Contains(hashes[:i], hash) {
				return true
			}
		}
		return false
	}
	// An open-addressed table that is at most half full; 0 marks a free place.
	size := 2 << bits.Len(uint(len(hashes)))
	w.table = slices.Grow(w.table[:0], size)[:size]
	clear(w.table)
	for _, hash := range hashes {
		at := int(hash>>1) & (size - 1)
		for ; w.table[at] != 0; at = (at + 1) & (size - 1) {
			if w.table[at] == hash|1 {
				return true
			}
		}
		w.table[at] = hash | 1
	}
	return false
}
