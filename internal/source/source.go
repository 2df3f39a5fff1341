// Package source is the seam between an event bus and the pipeline: records
// in, progress out.
package source

import (
	"context"
	"errors"
	"time"

	"github.com/protobridge/protobridge/internal/progress"
)

// A Source reads records and commits its progress once they are durable.
type Source interface {
	// Run delivers records until ctx ends or a bounded run is complete. It
	// then drains the Pipeline, commits and returns nil. It waits out outages.
	Run(ctx context.Context, to Pipeline) error
	// Check is a dry run: it lists what would be read, and changes nothing. A
	// fault of one topic is in its Finding.
	Check(ctx context.Context) ([]Finding, error)
}

// A Finding is what a dry run has learnt of one topic.
type Finding struct {
	Topic  Topic
	Detail string // for people, such as the lag
	// Notes say what a run would do that the group's offsets do not suggest.
	Notes  []string
	Newest *Record // nil if none was found
	Err    error
}

// Pipeline is where a Source hands its records.
type Pipeline interface {
	// Deliver converts a run and passes it towards the sink. It blocks while
	// the sink is behind, and keeps no record after it returns. Calls for one
	// partition must not overlap. run.Done is called once in every case.
	Deliver(ctx context.Context, run *Run)
	// Drain is the word of revocation: it writes out all that was delivered.
	// What is not durable when ctx ends is dropped. Every Done has been called
	// when it returns. No Deliver may be under way.
	Drain(ctx context.Context)
}

// ErrReplay, as the result of a run, asks for its records again at once.
var ErrReplay = errors.New("the records must be read again")

// A Run is consecutive records of one partition.
type Run struct {
	Topic     Topic
	Partition int32
	// First and Next bound the offsets that the run accounts for, including
	// those that hold no record. Both are 0 where Topic.ByEventID is set.
	First, Next int64
	Records     []Record
	// Progress holds in Old what the sink will have stored before this run, and
	// in New what the run builds on. Deliver leaves out the records that New
	// covers, and adds the run to New before it returns or calls Done. It is
	// nil where Topic.ByEventID is set.
	Progress *progress.Update
	// Stream is shared by the partition's runs until the source reads them again.
	Stream *Stream
	// Deadline, if set, is when the sink must start to make the run durable,
	// whatever the flush interval.
	Deadline time.Time
	// Done must not block. It is called, in order within a partition, with nil
	// once every record is durable as a row or a dead letter. After an error
	// the source must disregard the results of the partition's later runs, and
	// read again from the last run that succeeded: at once for ErrReplay,
	// otherwise after a pause.
	Done func(error)
}

// A Stream keeps the runs that follow a failed one out of the sink, where they
// would land ahead of it. Only the Pipeline uses its field.
type Stream struct{ Err error }

// A Topic names a stream, and declares what identifies its records.
type Topic struct {
	Name string
	// ID differs between topics that had the same name at different times.
	// It may hold any text.
	ID string
	// ByEventID says that a record's identity is (ID, Event.ID), in place of
	// (ID, Partition, Offset).
	ByEventID bool
}

// NoTimestamp is the Timestamp of a record that has none.
const NoTimestamp = -1 << 63

// A Record is one message as the bus holds it. Nil bytes are null.
type Record struct {
	Partition   int32
	LeaderEpoch int32 // of the broker that appended it, or progress.NoEpoch
	Offset      int64 // unused where Event is set
	Timestamp   int64 // milliseconds since 1970, or NoTimestamp
	Key         []byte
	Value       []byte
	Headers     []Header
	Event       *Event // set where Topic.ByEventID is
}

// A Header is one of a record's headers. Names may repeat.
type Header struct{ Name, Value []byte }

// An Event is what a bus without offsets or framing says about a record.
type Event struct {
	ID string
	// SchemaVersion tells the source's own Resolver which schema wrote the value.
	SchemaVersion string
	// Metadata is a JSON object on one line, which the row holds as "metadata".
	Metadata []byte
}

// Size returns the bytes of the record's key, value and headers.
func (r *Record) Size() int {
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Name) + len(h.Value)
	}
	return size
}
