package sink

import (
	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/source"
)

// A Batch is rows and dead letters of one topic, written and acknowledged as
// one. Within a partition, both are in the source's order.
type Batch struct {
	Topic source.Topic
	// Updates has one element for each partition, if the sink is a ProgressStore.
	// It is empty where Topic.ByEventID is set, and in a redrive.
	Updates []progress.Update
	Rows    []Row
	Letters []Letter
	// Text is the rows' lines, back to back. Once a sink has refused rows it
	// may hold lines that Rows lacks, so such a sink goes by the spans.
	Text []byte
	// LetterText is the dead letters' lines, back to back.
	LetterText []byte
	// Duplicates is set by a Write that succeeds, to the number of Rows that it
	// left out because their records were stored already.
	Duplicates int
}

// A Row is a converted record. Its spans are JSON in Batch.Text.
type Row struct {
	Record *source.Record
	Schema *decode.Schema // nil for a tombstone
	// Line ends in a line feed. Without the envelope it is the value alone,
	// Key and Headers are empty, and so is a tombstone's Line.
	Line                Span
	Key, Headers, Value Span
	CloudEvent          Span // empty unless the record is such an event
}

// A Letter is a record that could not become a row.
type Letter struct {
	Record *source.Record
	Cause  fault.Cause
	Error  string // valid UTF-8 with no control character
	// Line, in Batch.LetterText, is a JSON object and a line feed. It holds
	// all that is needed to rebuild the record.
	Line Span
}

// A Span is a part of a batch's text.
type Span struct{ Start, End uint32 }

// In returns the span's bytes.
func (s Span) In(text []byte) []byte { return text[s.Start:s.End] }

// Reset empties the batch and keeps its memory.
func (b *Batch) Reset(topic source.Topic) {
	clear(b.Rows) // the pointers would pin fetched records
	clear(b.Letters)
	*b = Batch{
		Topic: topic, Updates: b.Updates[:0], Rows: b.Rows[:0], Letters: b.Letters[:0],
		Text: b.Text[:0], LetterText: b.LetterText[:0],
	}
}
