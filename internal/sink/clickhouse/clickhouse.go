// Package clickhouse stores rows and dead letters in ClickHouse, over HTTP.
// The names that users query are views that show each record once.
// docs/sink-clickhouse.md describes the tables.
package clickhouse

import (
	"context"
	"errors"
	"net/url"
	"slices"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/tables"
)

var oldestServer = []int{24, 8}

// Sink is a sink.LetterStore and a sink.ProgressStore.
type Sink struct {
	db     *database
	writer *tables.Writer
	// startCleanup deletes replaced dead letters in the background, once. stopCleanup cancels that.
	startCleanup, stopCleanup func()
}

var _ sink.LetterStore = (*Sink)(nil)

// New returns the sink for clickhouse://user:password@host:port/database?secure=true.
func New(u *url.URL, opts tables.Options) (*Sink, error) {
	c, err := newClient(u)
	if err != nil {
		return nil, err
	}
	db := &database{client: c, names: opts.Names, shape: opts.Shape, monitor: opts.Monitor}
	s := &Sink{db: db, writer: tables.NewWriter(db, opts)}
	s.startCleanup, s.stopCleanup = db.newLetterCleanup()
	return s, nil
}

// Check tries the connection, the credentials, the database and the server's
// version. Release 24.8 cannot be asked for rights without using them.
func (s *Sink) Check(ctx context.Context) error {
	ctx, cancel := tables.WithDeadline(ctx, 0)
	defer cancel()
	found, err := query[struct{ Version []int }](ctx, s.db.client, "SELECT arrayMap(n -> toUInt16OrZero(n), splitByChar('.', version())) AS version")
	switch {
	case err != nil:
		return s.startError(err)
	case len(found) != 1:
		return s.startError(errStranger)
	case slices.Compare(found[0].Version, oldestServer) < 0:
		return fault.Setup("SINK", "clickhouse: the server is older than %d.%d, which is needed", oldestServer[0], oldestServer[1])
	}
	shared, err := s.db.list(ctx, "name = "+literal(s.db.names.Own(progressTable)))
	s.db.adoptSinkID(shared[s.db.names.Own(progressTable)].ID)
	return s.startError(err)
}

// Prepare creates the shared tables, and resumes work on views that are behind.
func (s *Sink) Prepare(ctx context.Context) error {
	if err := s.Check(ctx); err != nil {
		return err
	}
	if err := s.writer.Prepare(ctx); err != nil {
		return s.startError(err)
	}
	s.startCleanup()
	return nil
}

// Shapes implements sink.ShapeStore.
func (s *Sink) Shapes(ctx context.Context) (map[string]sink.Shape, error) {
	ctx, cancel := tables.WithDeadline(ctx, 0)
	defer cancel()
	found, err := s.db.list(ctx, "startsWith(name, "+literal(s.db.names.Own("rows_"))+")")
	shapes := map[string]sink.Shape{}
	for name, m := range found {
		if topic, ours := s.db.topicOf(name, m); ours {
			shapes[topic.Name] = m.Settings
		}
	}
	return shapes, s.startError(err)
}

// Write inserts the rows, the dead letters and the progress, in this order.
func (s *Sink) Write(ctx context.Context, batch *sink.Batch) error { return s.writer.Write(ctx, batch) }

// Close implements sink.Sink.
func (s *Sink) Close() error {
	s.stopCleanup()
	s.writer.Close()
	s.db.http.CloseIdleConnections()
	return nil
}

// startError classifies an error of Check or Prepare.
func (s *Sink) startError(err error) error {
	if !s.writer.Prepared() && (hasCode(err, turnedAway...) || hasCode(err, accessDenied) || errors.Is(err, errStranger) || fault.Untrusted(err) || lacksTLS(err)) {
		return fault.Setup("SINK", "clickhouse: %w", err)
	}
	return outage(err)
}
