// Package stdout writes rows and dead letters as lines to two streams, at least once.
package stdout

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/protobridge/protobridge/internal/sink"
)

// A Sink implements sink.Sink. A line counts as durable once its stream has taken it.
type Sink struct {
	mu            sync.Mutex // keeps lines whole
	rows, letters io.Writer
	failure       error
}

// New returns a Sink that writes rows to one stream and dead letters to another.
func New(rows, letters io.Writer) *Sink { return &Sink{rows: rows, letters: letters} }

// Check implements sink.Sink. A stream cannot be tried without writing to it.
func (*Sink) Check(context.Context) error { return nil }

// Prepare implements sink.Sink.
func (*Sink) Prepare(context.Context) error { return nil }

// Close implements sink.Sink. The streams stay open.
func (*Sink) Close() error { return nil }

// Write implements sink.Sink. A failure ends the process, and no write follows
// it: its first row would be joined to half a line, and yet be committed.
func (s *Sink) Write(ctx context.Context, batch *sink.Batch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := cmp.Or(ctx.Err(), s.failure); err != nil {
		return err
	}
	if err := write(s.rows, batch.Text); err != nil {
		s.failure = fmt.Errorf("write rows: %w", err)
	} else if err := write(s.letters, batch.LetterText); err != nil {
		s.failure = fmt.Errorf("write dead letters: %w", err)
	}
	return s.failure
}

func write(to io.Writer, text []byte) error {
	if len(text) == 0 {
		return nil
	}
	_, err := to.Write(text)
	return err
}
