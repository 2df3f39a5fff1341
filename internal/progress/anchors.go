package progress

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
)

// maxAnchors spaces anchors about twice as far apart at each step back, over a billion offsets.
const maxAnchors = 24

// NoEpoch is the leader epoch of a record whose broker or format has none.
const NoEpoch = -1

// An Anchor identifies a record that has been read. If its offset later holds
// another record, the broker has reused offsets.
type Anchor struct {
	Offset      int64
	LeaderEpoch int32
	// Fingerprint is 0 for an offset that held no record, such as a transaction's marker.
	Fingerprint uint32
}

// HasRecord reports whether the offset held a record.
func (a Anchor) HasRecord() bool { return a.Fingerprint != 0 }

// MarshalJSON writes an array, since every write and commit holds many anchors.
func (a Anchor) MarshalJSON() ([]byte, error) {
	return json.Marshal([3]int64{a.Offset, int64(a.LeaderEpoch), int64(a.Fingerprint)})
}

// UnmarshalJSON implements json.Unmarshaler.
func (a *Anchor) UnmarshalJSON(text []byte) error {
	var fields [3]int64
	err := json.Unmarshal(text, &fields)
	*a = Anchor{Offset: fields[0], LeaderEpoch: int32(fields[1]), Fingerprint: uint32(fields[2])}
	return err
}

// Anchors are in the order of their offsets. The methods never change them.
type Anchors []Anchor

func (list Anchors) search(offset int64) (index int, found bool) {
	return slices.BinarySearchFunc(list, offset, func(a Anchor, offset int64) int { return cmp.Compare(a.Offset, offset) })
}

func (list Anchors) below(limit int64) Anchors {
	index, _ := list.search(limit)
	return list[:index:index]
}

func (list Anchors) insert(a Anchor) Anchors {
	index, found := list.search(a.Offset)
	if found {
		return list
	}
	// An offset with no record can only show a change to the very end of the log.
	if index == len(list) && index > 0 && !list[index-1].HasRecord() {
		return append(list[:index-1:index-1], a)
	}
	return slices.Concat(list[:index], Anchors{a}, list[index:])
}

// thin keeps at most limit anchors, dense near the newest and sparse far from
// it. The records that repeat after a truncation are then in proportion to
// those that the broker lost.
func (list Anchors) thin(limit int) Anchors {
	for len(list) > limit {
		age := func(index int) float64 { return float64(list[len(list)-1].Offset-list[index].Offset) + 1 }
		removed, smallestGap := 0, math.Inf(1)
		for index := 1; index < len(list)-1; index++ {
			if gap := age(index-1) / age(index+1); gap < smallestGap {
				removed, smallestGap = index, gap
			}
		}
		list = slices.Concat(list[:removed], list[removed+1:])
	}
	return list
}

func (list Anchors) valid() bool {
	for index, a := range list {
		if a.Offset < 0 || index > 0 && a.Offset <= list[index-1].Offset {
			return false
		}
	}
	return true
}
