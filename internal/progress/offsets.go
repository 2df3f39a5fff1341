package progress

import "sort"

// A Range is the Offsets from its first number up to, and without, its second.
type Range [2]int64

// Offsets is a set: ranges in order, none empty and none touching another.
// Its methods never change it, so it can be shared.
type Offsets []Range

// from returns the ranges that end after the offset.
func (o Offsets) from(offset int64) Offsets {
	return o[sort.Search(len(o), func(i int) bool { return o[i][1] > offset }):]
}

// Has reports whether the set holds the offset.
func (o Offsets) Has(offset int64) bool {
	_, ok := o.RangeAt(offset)
	return ok
}

// Missing returns the parts of s that the set lacks.
func (o Offsets) Missing(s Range) Offsets {
	var parts Offsets
	for _, held := range o.from(s[0]) {
		if held[0] >= s[1] {
			break
		}
		if held[0] > s[0] {
			parts = append(parts, Range{s[0], held[0]})
		}
		s[0] = held[1]
	}
	if s[0] < s[1] {
		parts = append(parts, s)
	}
	return parts
}

// Union returns the offsets of both sets.
func (o Offsets) Union(other Offsets) Offsets {
	merged := make(Offsets, 0, len(o)+len(other))
	for len(o)+len(other) > 0 {
		if len(o) == 0 || len(other) > 0 && other[0][0] < o[0][0] {
			o, other = other, o
		}
		if last := len(merged) - 1; last >= 0 && o[0][0] <= merged[last][1] {
			merged[last][1] = max(merged[last][1], o[0][1])
		} else {
			merged = append(merged, o[0])
		}
		o = o[1:]
	}
	return merged
}

// Valid reports whether a set that was read from storage has the form of one.
func (o Offsets) Valid() bool {
	for i, s := range o {
		if s[0] < 0 || s[0] >= s[1] || i > 0 && s[0] <= o[i-1][1] {
			return false
		}
	}
	return true
}

// Count returns the number of offsets in the set.
func (o Offsets) Count() (count int64) {
	for _, r := range o {
		count += r[1] - r[0]
	}
	return count
}

// RangeAt returns the range that holds the offset, if there is one.
func (o Offsets) RangeAt(offset int64) (Range, bool) {
	if rest := o.from(offset); len(rest) > 0 && rest[0][0] <= offset {
		return rest[0], true
	}
	return Range{}, false
}

// Below returns the offsets that are less than limit.
func (o Offsets) Below(limit int64) (kept Offsets) {
	for _, r := range o {
		if r[0] < limit {
			kept = append(kept, Range{r[0], min(r[1], limit)})
		}
	}
	return kept
}
