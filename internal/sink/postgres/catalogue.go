package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/tables"
)

// A role is what a table or view is for. The catalogue gives each role one name.
type role struct{ kind, topic, rowsTable, typeName string }

// An entry is a role's line in the catalogue.
type entry struct {
	name     string // "" if there is none
	exists   bool
	settings sink.Shape
	layouts  int
	format   int
	created  bool // by this call of ensure
	// restored says that the table is a copy of the role's table, from a dump that did not hold the catalogue.
	restored bool
	// handedOver says that a user has replaced the table, and that progress_relation is still the old one.
	handedOver bool
	// progressUnknown says that progress_relation is NULL: format 1 created the table, and it has not been scanned.
	progressUnknown bool
}

// A tableComment is the comment of a table that the sink writes to. pg_dump
// copies it and CREATE TABLE LIKE does not, so it tells a restored table, which
// may lack rows, from one that a user has made and handed over.
type tableComment struct {
	Format   int        `json:"protobridge"`
	Kind     string     `json:"kind"`
	Topic    string     `json:"topic,omitempty"`
	Settings sink.Shape `json:"settings,omitempty"`
}

// parseComment reports whether text is the tableComment of the role.
func parseComment(text string, r role) (comment tableComment, matches bool) {
	err := json.Unmarshal([]byte(text), &comment)
	return comment, err == nil && comment.Format > 0 && comment.Kind == r.kind && comment.Topic == r.topic
}

func (db *database) commentSQL(name string, r role, settings sink.Shape) string {
	text, _ := json.Marshal(tableComment{Format: tables.Format, Kind: r.kind, Topic: r.topic, Settings: settings}) // strings and numbers cannot fail
	return "COMMENT ON TABLE " + db.qualified(name) + " IS " + literal(string(text))
}

var (
	errReplaced = tableError{errors.New("it is not the one that protobridge created, so it is left alone; rename it, and protobridge makes its own again. " +
		"If you hand it over and it lacks rows, delete the topic's progress too")}
	// A restore adds the key last, and would fail on rows that were written before that.
	errRestoring = tableError{errors.New("it has been restored from a dump, and has no primary key yet")}
)

// A querier is the pool or a transaction.
type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
	SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults
}

func (db *database) find(ctx context.Context, q querier, r role) (e entry, err error) {
	var batch pgx.Batch
	db.queueFind(&batch, r, &e)
	err = q.SendBatch(ctx, &batch).Close()
	return e, err
}

// Expressions on a table's line c in pg_class.
const (
	commentOfSQL    = `coalesce(obj_description(c.oid, 'pg_class'), '')`
	hasUniqueKeySQL = `EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisunique AND indisvalid)`
)

// queueFind is find as a step of a batch.
func (db *database) queueFind(batch *pgx.Batch, r role, e *entry) {
	// The lookup goes through pg_class so that it sees the same moment as the catalogue.
	// to_jsonb allows for a catalogue of format 1, which has no progress_relation.
	batch.Queue(`SELECT name, c.oid IS NOT NULL, format, settings, layouts, coalesce(c.oid = relation, true), progress IS NULL,
			coalesce(progress <> c.oid::regclass::text, false), `+commentOfSQL+`, `+hasUniqueKeySQL+`
		FROM `+db.own(catalogueTable)+` e CROSS JOIN jsonb_extract_path_text(to_jsonb(e), 'progress_relation') progress
		LEFT JOIN pg_class c ON relname = name AND relnamespace = $1::text::regnamespace
		WHERE (kind, topic, rows_table, type) = ($2, $3, $4, $5)`, identifier(*db.schema.Load()), r.kind, r.topic, r.rowsTable, r.typeName,
	).QueryRow(func(row pgx.Row) error {
		var ours, changed, hasKey bool
		var text string
		*e = entry{}
		err := row.Scan(&e.name, &e.exists, &e.format, &e.settings, &e.layouts, &ours, &e.progressUnknown, &changed, &text, &hasKey)
		comment, isCopy := parseComment(text, r)
		switch {
		case errors.Is(err, pgx.ErrNoRows):
			return nil
		case err != nil:
			return err
		case !ours && !isCopy:
			return fmt.Errorf("%s: %w", e.name, errReplaced)
		case !ours && !hasKey:
			return fmt.Errorf("%s: %w", e.name, errRestoring)
		case isCopy && (changed || !ours):
			*e = newRestoredEntry(e.name, comment)
		default:
			e.handedOver = changed
		}
		return tables.CheckFormat(e.name, e.format)
	})
}

func newRestoredEntry(name string, comment tableComment) entry {
	return entry{name: name, exists: true, restored: true, settings: comment.Settings, format: comment.Format}
}

// ensure returns the role's entry. Unless its table or view exists it creates
// that, under the name it had before or else the first free one. A topic's table
// that is created or has been restored starts with no progress.
func (db *database) ensure(ctx context.Context, tx pgx.Tx, r role, names iter.Seq[string], settings sink.Shape, ddl func(name string) string) (e entry, err error) {
	var batch pgx.Batch
	db.queueLock(&batch, db.names.Own(catalogueTable), namesLock)
	db.queueFind(&batch, r, &e)
	if err := tx.SendBatch(ctx, &batch).Close(); err != nil || e.exists && !e.restored {
		return e, err
	}
	if e.name == "" {
		if e, err = db.chooseName(ctx, tx, r, names); err != nil {
			return e, err
		}
	}
	var statements []string // one round trip, since every other creation waits for the lock
	if !e.restored {
		e = entry{name: e.name, exists: true, settings: settings, format: tables.Format, created: true}
		if statements = []string{ddl(db.qualified(e.name))}; r.rowsTable == "" {
			statements = append(statements, db.commentSQL(e.name, r, settings))
		}
	}
	relation, progressRelation := literal(db.qualified(e.name)), "NULL"
	if r.topic != "" {
		progressRelation = relation
	}
	if r.kind == rowsKind {
		statements = append(statements, db.deleteProgressSQL(r.topic))
	}
	settingsJSON, _ := json.Marshal(e.settings) // strings cannot fail
	statements = append(statements,
		db.resetViewsSQL(e.name),
		fmt.Sprintf(`INSERT INTO %s (name, kind, topic, rows_table, type, relation, progress_relation, format, settings)
			VALUES (%s, %s, %s, %s, %s, %s, %s, %d, nullif(%s::jsonb, 'null'))
			ON CONFLICT (name) DO UPDATE SET relation = excluded.relation, progress_relation = excluded.progress_relation,
			format = excluded.format, settings = excluded.settings, layouts = 0`, db.own(catalogueTable), literal(e.name),
			literal(r.kind), literal(r.topic), literal(r.rowsTable), literal(r.typeName), relation, progressRelation, e.format, literal(string(settingsJSON))))
	_, err = tx.Exec(ctx, strings.Join(statements, ";\n"))
	return e, err
}

// resetViewsSQL marks a table's views as stale. Those of a table that was renamed have followed it, and must come back.
func (db *database) resetViewsSQL(table string) string {
	return `UPDATE ` + db.own(catalogueTable) + ` SET layouts = 0 WHERE rows_table = ` + literal(table)
}

// chooseName returns an entry for the first name that is free, or whose table is the role's
// but is missing from a restored catalogue. It passes over the system's names, which would hide ours from queries.
func (db *database) chooseName(ctx context.Context, tx pgx.Tx, r role, names iter.Seq[string]) (entry, error) {
	var name string
	for name = range names {
		var listed, taken bool
		var text string
		err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM `+db.own(catalogueTable)+` WHERE name = $1),
			EXISTS (SELECT FROM pg_class WHERE relname = $1 AND relnamespace IN ($2::text::regnamespace, 'pg_catalog'::regnamespace))
			OR EXISTS (SELECT FROM pg_type WHERE typname = $1 AND typnamespace = $2::text::regnamespace AND typcategory <> 'A'),
			coalesce((SELECT `+commentOfSQL+` FROM pg_class c WHERE relname = $1 AND relnamespace = $2::text::regnamespace AND `+hasUniqueKeySQL+`), '')`,
			name, identifier(*db.schema.Load())).Scan(&listed, &taken, &text)
		if err != nil || !listed && !taken {
			return entry{name: name}, err
		}
		if comment, isCopy := parseComment(text, r); isCopy && !listed {
			return newRestoredEntry(name, comment), tables.CheckFormat(name, comment.Format)
		}
	}
	return entry{}, tables.NotOurs(name)
}
