package progress

import "encoding/json"

// The versions of commit metadata.
const (
	noMetadata    = 0 // an operator, or another program, set the offset
	version1      = 1 // holds only the topic's id
	commitVersion = 2
)

// maxCommitAnchors keeps the commit of a thousand partitions far below the broker's limit of a batch.
const maxCommitAnchors = 6

// A Commit is a partition's offset in the consumer group, with its metadata.
type Commit struct {
	Offset  int64 `json:"-"`
	Version int   `json:"protobridge"`
	// TopicID is "" if the broker has none. A live member can write an offset
	// back after its topic was deleted, and the id shows it to be the old topic's.
	TopicID    string `json:"topic_id"`
	SinkID     string `json:"sink,omitempty"`
	Generation int    `json:"generation,omitempty"`
	// When Offset was committed, the sink covered Count offsets, among them the Length before Offset.
	Count  int64 `json:"count,omitempty"`
	Length int64 `json:"length,omitempty"`
	// StartFrom is the setting at the time, and First the lowest offset that the
	// sink had been given. A sink that stores no progress commits neither.
	StartFrom StartFrom `json:"start_from,omitempty"`
	First     int64     `json:"first,omitempty"`
	// Anchors are kept here for a sink that stores no progress.
	Anchors Anchors `json:"anchors,omitempty"`
}

// NewCommit returns the commit of an offset at which the partition's progress is state.
func NewCommit(offset int64, topicID string, to Sink, from StartFrom, state *State) Commit {
	s := state.Value()
	c := Commit{Offset: offset, Version: commitVersion, TopicID: topicID, SinkID: to.ID, Generation: s.Generation, Count: s.Covered.Count()}
	if r, ok := s.Covered.RangeAt(offset - 1); ok {
		c.Length = offset - r[0]
	}
	if !to.StoresProgress {
		c.Anchors = s.Anchors.thin(maxCommitAnchors)
	} else if c.StartFrom, c.First = from, offset; len(s.Covered) > 0 {
		c.First = min(offset, s.Covered[0][0])
	}
	return c
}

// ParseCommit takes metadata that is not protobridge's for none.
func ParseCommit(offset int64, metadata string) Commit {
	var c Commit
	if json.Unmarshal([]byte(metadata), &c) != nil || c.Version < version1 ||
		c.Generation < 0 || c.Length < 0 || c.Length > offset || c.First < 0 || c.First > offset || !c.Anchors.valid() {
		c = Commit{}
	}
	c.Offset = offset
	return c
}

// Metadata returns the text to commit with the offset.
func (c Commit) Metadata() string {
	text, _ := json.Marshal(c) // strings and numbers cannot fail
	return string(text)
}

// BelongsTo reports whether the offset is of the topic with this id. One with no id is trusted.
func (c Commit) BelongsTo(topicID string) bool {
	return c.TopicID == "" || topicID == "" || c.TopicID == topicID
}

// IsForOtherSink reports whether protobridge committed the offset for a sink with another id.
func (c Commit) IsForOtherSink(to Sink) bool { return c.Version > version1 && c.SinkID != to.ID }

// IsConfirmedBy reports whether a sink with this progress holds all that the commit says it was given.
func (c Commit) IsConfirmedBy(state *State) bool {
	s := state.Value()
	return c.Generation == s.Generation && c.Count <= s.Covered.Count() && len(s.Covered.Missing(Range{c.Offset - c.Length, c.Offset})) == 0
}

// IsManual reports whether an operator set the offset.
func (c Commit) IsManual() bool { return c.Version == noMetadata }

// IsVersion1 reports whether the metadata predates sink ids.
func (c Commit) IsVersion1() bool { return c.Version == version1 }
