// Package postgres stores rows and dead letters in PostgreSQL, exactly once.
// docs/sink-postgres.md describes the tables.
package postgres

import (
	"context"
	"errors"
	"net/url"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/tables"
)

// oldestServer is the first release that shows the progress of a COPY.
const oldestServer = 14

// Sink is a sink.LetterStore and a sink.ProgressStore.
type Sink struct {
	db     *database
	writer *tables.Writer
}

var (
	_ sink.LetterStore   = (*Sink)(nil)
	_ sink.ProgressStore = (*Sink)(nil)
)

// New returns the sink for a postgres:// or postgresql:// URL, as libpq reads it.
func New(u *url.URL, opts tables.Options) (*Sink, error) {
	config, err := poolConfig(u)
	if err != nil {
		return nil, err
	}
	setSearchPath := takeSearchPath(config)
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, fault.Setup("SINK", "%w", err)
	}
	db := &database{pool: pool, names: opts.Names, shape: opts.Shape, monitor: opts.Monitor, scanning: semaphore.NewWeighted(1), scanPageSize: defaultScanPageSize}
	opts.Connections = int(config.MaxConns)
	db.setSearchPath = setSearchPath
	return &Sink{db: db, writer: tables.NewWriter(db, opts)}, nil
}

// Check tries the connection, the server's version and the role's rights, and reads the sink id.
func (s *Sink) Check(ctx context.Context) error {
	ctx, cancel := tables.WithDeadline(ctx, 0)
	defer cancel()
	err := s.db.inspect(ctx)
	if err == nil {
		var batch pgx.Batch
		s.db.queueReadID(&batch, new(bool))
		if err = s.db.pool.SendBatch(ctx, &batch).Close(); hasState(err, undefinedTable) {
			return nil
		}
	}
	return s.startError(err)
}

// Prepare creates the shared tables, and resumes work on views that are behind.
func (s *Sink) Prepare(ctx context.Context) error {
	return s.startError(s.writer.Prepare(ctx))
}

// Shapes implements sink.ShapeStore. The settings of a table that is gone bind nobody.
func (s *Sink) Shapes(ctx context.Context) (shapes map[string]sink.Shape, err error) {
	ctx, cancel := tables.WithDeadline(ctx, 0)
	defer cancel()
	err = s.db.pool.QueryRow(ctx, `SELECT jsonb_object_agg(topic, settings) FROM `+s.db.own(catalogueTable)+`
		JOIN pg_class c ON c.oid = relation AND relname = name WHERE kind = 'rows'`).Scan(&shapes)
	if hasState(err, undefinedTable) {
		return nil, nil
	}
	return shapes, s.startError(err)
}

// Write stores the batch in one transaction.
func (s *Sink) Write(ctx context.Context, batch *sink.Batch) error { return s.writer.Write(ctx, batch) }

// Close does not wait long for a server that has stopped answering.
func (s *Sink) Close() error {
	s.writer.Close()
	closed := make(chan struct{})
	go func() {
		s.db.pool.Close()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(time.Second):
	}
	return nil
}

// inspect finds the schema that takes the tables, or says why the server will not do.
func (db *database) inspect(ctx context.Context) error {
	var version int
	var schema, encoding string
	var mayCreate bool
	err := db.transact(ctx, func(tx pgx.Tx) error { // only a transaction has the URL's search_path
		return tx.QueryRow(ctx, `SELECT coalesce(current_schema(), ''), current_setting('server_version_num')::int / 10000, current_setting('server_encoding'),
		coalesce((SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = current_schema()), false)`,
		).Scan(&schema, &version, &encoding, &mayCreate)
	})
	switch {
	case err != nil:
		return err
	case version < oldestServer:
		return unfit("the server is version %d, and %d or later is needed", version, oldestServer)
	case encoding != "UTF8" && encoding != "SQL_ASCII":
		return unfit("the database's encoding is %s, which cannot hold all text; create it with ENCODING 'UTF8'", encoding)
	case schema == "":
		return unfit("no schema in the search_path exists and may be used by this role")
	case !mayCreate:
		return unfit("the role has no right to create tables; GRANT CREATE ON SCHEMA %s to it", identifier(schema))
	}
	db.schema.CompareAndSwap(nil, &schema) // a schema made later must not draw the tables away
	return nil
}

// startError classifies an error of Check or Prepare.
func (s *Sink) startError(err error) error {
	if _, wrong := errors.AsType[unfitError](err); !s.writer.Prepared() && (wrong || turnedAway(err)) {
		return fault.Setup("SINK", "postgres: %w", explainRejection(err))
	}
	return outage(err)
}
