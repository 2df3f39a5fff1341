// Package sink is the seam between the pipeline and a destination. Batching,
// retries and the search for a refused row are the pipeline's, so a sink makes
// one attempt and classifies its error with package fault.
package sink

import (
	"context"
	"maps"
	"slices"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/source"
)

// A Sink stores rows and dead letters. Its constructor does no I/O, and its
// errors hold no secret.
type Sink interface {
	// Check tries the destination and the credentials, and writes nothing.
	Check(ctx context.Context) error
	// Prepare creates what all topics share. It precedes the first Write, and
	// is repeated after an outage.
	Prepare(ctx context.Context) error
	// Write returns nil only once the whole batch is durable (but see
	// Spooler). It may see the same records again, must not keep the batch,
	// and is called concurrently, though never for the same partition.
	// After a fault.Outage it is called again with the same batch.
	Write(ctx context.Context, batch *Batch) error
	Close() error
}

// A Spooler is a Sink whose units are too large for memory. Its Write takes
// batches of one partition and only spools them, all or nothing.
type Spooler interface {
	Sink
	// Flush makes the partition's spool durable. After a fault.Outage it keeps
	// the spool and is called again. It returns source.ErrReplay as a
	// ProgressStore's Write does.
	Flush(ctx context.Context, topic source.Topic, partition int32) error
	// Discard drops the partition's spool, if it has one.
	Discard(topic source.Topic, partition int32)
}

// A ProgressStore is a Sink that keeps each partition's progress with its rows.
//
// Its Write stores the batch's Updates together with the rows, even if there
// are no rows, and never an update without them. Unless the stored progress of
// each partition equals the update's Old, it changes no progress and returns
// source.ErrReplay. An update whose New equals its Old is only that condition.
type ProgressStore interface {
	Sink
	// ID returns the random id that Prepare has found or created. After Check
	// alone it is "" for a destination that has none. If the destination loses
	// its id, the sink stores the same one again; if it gains another, the next
	// ReadProgress takes that over.
	ID() string
	// ReadProgress returns what is stored now for partitions of a topic, whose
	// ID has no suffix. Progress lasts as long as the topic's table or commit
	// log, whatever happens to its rows. It is called concurrently, creates
	// nothing for a new topic, writes nothing unless Prepare has preceded it,
	// and classifies its errors as Write does.
	ReadProgress(ctx context.Context, topic source.Topic, partitions []int32) (progress.Topic, error)
}

// A LetterStore is a Sink that can list its dead letters and replace them
// with rows. A record is never both a row and a listed letter.
type LetterStore interface {
	Sink
	// Letters passes the listed dead letters, as the lines that were written,
	// to redrive in pages of one topic and bounded size. redrive may call
	// replace, with rows for any of the page's letters. After Check alone,
	// Letters itself writes nothing.
	Letters(ctx context.Context, redrive func(lines [][]byte, replace Replace) error) error
}

// Replace stores the batch's rows and unlists their dead letters. Each row
// lands once, even if the call is repeated, killed or raced. It fails as Write does.
type Replace func(ctx context.Context, batch *Batch) error

// RefusedError says that the destination cannot hold some of a batch's rows,
// and that the batch must be written again without them.
type RefusedError struct {
	// Rows gives the reasons by index in Batch.Rows. A sink that cannot tell
	// which row it was leaves this empty, and the pipeline halves the batch.
	Rows map[int]error
	Err  error
}

func (e *RefusedError) Error() string { return e.Err.Error() }
func (e *RefusedError) Unwrap() error { return e.Err }

// TimeoutError says that a Write took too long, and that a smaller batch may
// succeed. The pipeline halves the batch, and acts on Err once it cannot.
type TimeoutError struct{ Err error }

func (e *TimeoutError) Error() string { return e.Err.Error() }
func (e *TimeoutError) Unwrap() error { return e.Err }

// Shape holds the settings that shape rows, by name without the PROTOBRIDGE_
// prefix. Exactly-once sinks record it per topic, since seconds and
// milliseconds in one column would be wrong without a trace.
type Shape map[string]string

// A ShapeStore is a Sink that records each topic's Shape, and refuses a Write with another.
type ShapeStore interface {
	Sink
	// Shapes returns the recorded shapes by the name of the Kafka topic, so that
	// a mismatch need not wait for a record. It follows Check or Prepare.
	Shapes(ctx context.Context) (map[string]Shape, error)
}

// Match returns a fault.Setup if the topic was stored with other settings.
// It passes over a setting that only one side knows, as another release may.
func (s Shape) Match(topic string, stored Shape) error {
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if was, ok := stored[name]; ok && was != s[name] {
			return fault.Setup(name, "is %s, but the sink holds rows of topic %q written with %s; "+
				"set it back, or use a new folder or PROTOBRIDGE_TABLE_PREFIX", s[name], topic, was)
		}
	}
	return nil
}
