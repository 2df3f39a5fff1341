// Package tables is what the SQL sinks share: the names of tables and views,
// the columns of rows and dead letters, and how typed views grow.
package tables

import (
	"context"
	"time"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/timestamps"
)

// Format is the version of the stored layout. It covers the rules by which
// Views names columns, since those are worked out anew from stored layouts.
const Format = 2

// Options are the settings of a SQL sink.
type Options struct {
	Names      Names
	Shape      sink.Shape
	Timestamps timestamps.Mode
	Monitor    *monitor.Monitor
	// Connections bounds a Writer's concurrent calls. The sink sets it, or leaves 0 for the default.
	Connections int
}

// CheckFormat returns a fault.Setup if a later release wrote the named table.
func CheckFormat(name string, format int) error {
	if format > Format {
		return fault.Setup("SINK", "%s has format %d, but this release reads up to %d; upgrade protobridge", name, format, Format)
	}
	return nil
}

// How long a call waits for the warehouse.
const (
	patience     = 30 * time.Second // if it moves little data
	ScanPatience = 10 * time.Minute // if it goes through all dead letters
)

// WithDeadline bounds a call that moves size bytes, so that a dead connection
// ends as an outage while a slow link still gets through.
func WithDeadline(ctx context.Context, size int) (context.Context, context.CancelFunc) {
	const slowestLink = 256 << 10 // bytes a second
	return context.WithTimeout(ctx, patience+time.Duration(size/slowestLink)*time.Second)
}

// The bounds of a page of dead letters. Its last letter may pass PageBytes.
const (
	PageLetters = 5000
	PageBytes   = 8 << 20
)

// KindOf returns what a catalogue calls the topic's table. Topics of the two
// kinds never share a table, since their keys differ.
func KindOf(topic source.Topic) string {
	if topic.ByEventID {
		return "events"
	}
	return "rows"
}

// KeyOf lists the columns that identify the topic's records.
func KeyOf(topic source.Topic) string {
	if topic.ByEventID {
		return "_topic_id, _event_id"
	}
	return "_topic_id, _partition, _offset"
}

// NotOurs reports that another's table has one of the sink's own names.
func NotOurs(name string) error {
	return fault.Setup("TABLE_PREFIX", "%s exists, but protobridge has no record of creating it; rename it, or choose a prefix", name)
}
