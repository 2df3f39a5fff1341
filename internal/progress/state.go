// Package progress is what a sink records of each partition that it has been
// given, and the decision where reading starts. docs/progress.md has the rules.
package progress

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
)

// A State is one partition's progress. It is never changed, so it can be
// shared. A nil *State is a partition with no progress, and all methods accept it.
type State struct {
	// Generation counts the times that the broker has reused offsets.
	Generation int `json:"generation,omitempty"`
	// Start is the offset at which this generation was first read.
	Start int64 `json:"start,omitempty"`
	// Covered is the offsets that have been stored or that hold no record.
	Covered Offsets `json:"covered,omitempty"`
	Anchors Anchors `json:"anchors,omitempty"`
}

// ParseState reads what State.JSON has written.
func ParseState(text []byte) (*State, error) {
	s := new(State)
	if err := json.Unmarshal(text, s); err != nil {
		return nil, err
	}
	if !s.Valid() {
		return nil, errors.New("its generation, offsets or anchors are out of range or out of order")
	}
	return s, nil
}

// JSON returns the stored form. Equal states have equal text.
func (s *State) JSON() string { return string(s.AppendJSON(nil)) }

// AppendJSON appends what json.Marshal would. It avoids reflection, since a
// write may hold two states for each of a thousand partitions.
func (s *State) AppendJSON(dst []byte) []byte {
	if s == nil {
		return append(dst, "null"...)
	}
	dst = append(dst, '{')
	if s.Generation != 0 {
		dst = append(strconv.AppendInt(append(dst, `"generation":`...), int64(s.Generation), 10), ',')
	}
	if s.Start != 0 {
		dst = append(strconv.AppendInt(append(dst, `"start":`...), s.Start, 10), ',')
	}
	if len(s.Covered) > 0 {
		dst = append(dst, `"covered":[`...)
		for _, r := range s.Covered {
			dst = appendTuple(dst, r[:]...)
		}
		dst = closeList(dst, "],")
	}
	if len(s.Anchors) > 0 {
		dst = append(dst, `"anchors":[`...)
		for _, a := range s.Anchors {
			dst = appendTuple(dst, a.Offset, int64(a.LeaderEpoch), int64(a.Fingerprint))
		}
		dst = closeList(dst, "],")
	}
	return closeList(dst, "}")
}

// appendTuple appends an array of numbers and a comma.
func appendTuple(dst []byte, numbers ...int64) []byte {
	dst = append(dst, '[')
	for _, n := range numbers {
		dst = append(strconv.AppendInt(dst, n, 10), ',')
	}
	return closeList(dst, "],")
}

// closeList replaces a trailing comma with end.
func closeList(dst []byte, end string) []byte {
	return append(bytes.TrimSuffix(dst, []byte(",")), end...)
}

// Value returns a copy, which is zero for nil.
func (s *State) Value() State {
	if s == nil {
		return State{}
	}
	return *s
}

// Valid reports whether a state that was read from storage is well formed.
func (s *State) Valid() bool {
	v := s.Value()
	return v.Generation >= 0 && v.Start >= 0 && v.Covered.Valid() && v.Anchors.valid()
}

// Equal reports whether both are the same progress, or both are nil.
func (s *State) Equal(other *State) bool {
	if s == other || s == nil || other == nil {
		return s == other
	}
	return s.Generation == other.Generation && s.Start == other.Start &&
		slices.Equal(s.Covered, other.Covered) && slices.Equal(s.Anchors, other.Anchors)
}

// End returns the offset that follows all that has been read.
func (s *State) End() int64 {
	v := s.Value()
	if len(v.Covered) == 0 {
		return v.Start
	}
	return max(v.Start, v.Covered[len(v.Covered)-1][1])
}

// WithRange returns the state after the offsets have been stored, or s itself if it covers them.
func (s *State) WithRange(r Range) *State {
	v := s.Value()
	added := v.Covered.Missing(r)
	if len(added) == 0 {
		return s
	}
	v.Covered = v.Covered.Union(added)
	return &v
}

// WithAnchor returns the state with one more anchor.
func (s *State) WithAnchor(a Anchor) *State {
	v := s.Value()
	v.Anchors = v.Anchors.insert(a).thin(maxAnchors)
	return &v
}

// NextGeneration returns the state after the broker has reused offsets, given
// that those below unchanged still hold the records that were stored.
func (s *State) NextGeneration(unchanged int64) *State {
	v := s.Value()
	return &State{Generation: v.Generation + 1, Start: unchanged, Covered: v.Covered.Below(unchanged), Anchors: v.Anchors.below(unchanged)}
}

// An Update replaces a partition's progress, provided that it is still Old.
type Update struct {
	// TopicID is the broker's id of the topic, without the suffix of a generation.
	TopicID   string
	Partition int32
	Old, New  *State
}

// A Topic is what a sink knows of one topic, by its name and id.
type Topic struct {
	// Partitions holds those of the requested partitions that have progress.
	Partitions map[int32]*State
	// Exists says that the sink has a table or a directory for the topic's name.
	Exists bool
	// HasOtherID says that the sink has held that name under another topic id.
	HasOtherID bool
	// Format1 says that the table or directory was created in format 1.
	Format1 bool
	// Inferred says that the progress of format 1 was worked out from the rows
	// that were left, so it may lack offsets that had been stored.
	Inferred bool
}
