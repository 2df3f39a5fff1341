package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/protobridge/protobridge/internal/sink/tables"
)

// Record implements tables.Warehouse. It takes no lock that a reader of a view
// could hold up. Of two racers for one position, the loser takes the next.
func (db *database) Record(ctx context.Context, table string, layouts []*tables.Layout) error {
	for len(layouts) > 0 {
		var recorded bool
		err := db.pool.QueryRow(ctx, `WITH added AS (
				INSERT INTO `+db.own(layoutsTable)+` (rows_table, position, id, layout)
				SELECT $1, coalesce(max(position), 0) + 1, $2::bigint, $3::jsonb FROM `+db.own(layoutsTable)+` WHERE rows_table = $1
				ON CONFLICT DO NOTHING RETURNING 1)
			SELECT EXISTS (SELECT FROM added) OR EXISTS (SELECT FROM `+db.own(layoutsTable)+` WHERE rows_table = $1 AND id = $2)`,
			table, layouts[0].ID, layouts[0].JSON()).Scan(&recorded)
		if err != nil {
			return classifyWrite(table, err)
		}
		if recorded {
			layouts = layouts[1:]
		}
	}
	return nil
}

// listStaleTables returns the tables whose views are missing, lack a layout or have a narrow column.
func (db *database) listStaleTables(ctx context.Context) ([]string, error) {
	return collect[string](db.pool.Query(ctx, `SELECT rows_table FROM `+db.own(layoutsTable)+` l GROUP BY 1 HAVING count(*) >
		(SELECT coalesce(sum(layouts), 0) FROM `+db.own(catalogueTable)+` JOIN pg_class c ON c.oid = relation
		WHERE (kind, topic, rows_table) = ('view', '', l.rows_table) AND format >= $1 AND NOT `+hasNarrowColumn()+`)`, tables.Format))
}

// Refresh implements tables.Warehouse. Each view has its own transaction, so
// that one which a long query holds does not keep the others behind.
func (db *database) Refresh(ctx context.Context, table string) (err error) {
	defer func() { tables.ReportRefresh(db.monitor, table, err) }()
	texts, err := collect[string](db.pool.Query(ctx, `SELECT layout::text FROM `+db.own(layoutsTable)+`
		WHERE rows_table = $1 AND to_regclass($2) IS NOT NULL ORDER BY position`, table, db.qualified(table)))
	if err != nil {
		return err
	}
	layouts, err := tables.ParseLayouts(texts)
	if err != nil {
		return err
	}
	var failures []error
	for _, view := range tables.Views(layouts) {
		if err := db.refreshView(ctx, role{kind: "view", rowsTable: table, typeName: view.Type}, view); err != nil {
			failures = append(failures, fmt.Errorf("view of type %q: %w", view.Type, err))
		}
	}
	return errors.Join(failures...)
}

// A viewState is what a view's definition lacks.
type viewState struct {
	entry
	// stale reports that the view is missing, lacks a layout or is of an earlier format.
	stale bool
	types map[string]string // the SQL type of each column
	// narrow lists the columns that have a type of format 1, and outgrown those of them that miss values.
	narrow, outgrown []string
	// dependents lists the objects that prevent widening, if there is a narrow column.
	dependents []string
	target     tables.View // what can be written now
}

func (s viewState) canWiden() bool { return len(s.narrow) > 0 && len(s.dependents) == 0 }

func (s viewState) needsWrite() bool { return s.stale || s.canWiden() }

func (db *database) readViewState(ctx context.Context, q querier, r role, view tables.View) (s viewState, err error) {
	s.target = view
	if s.entry, err = db.find(ctx, q, r); err != nil || s.exists && s.layouts > view.Layouts {
		return s, err // in the second case, another instance has read more layouts
	}
	if s.stale = !s.exists || s.layouts < view.Layouts || s.format < tables.Format; !s.exists {
		return s, nil
	}
	if s.types, err = readColumnTypes(ctx, q, db.qualified(s.name)); err != nil {
		return s, err
	}
	var narrowView tables.View
	if narrowView, s.narrow, s.outgrown = keepNarrowTypes(view, s.types); len(s.narrow) == 0 {
		return s, nil
	}
	if s.dependents, err = listDependents(ctx, q, db.qualified(s.name)); len(s.dependents) > 0 {
		s.target = narrowView
	}
	return s, err
}

// refreshView returns an error for as long as a column misses values, even if the view has grown.
func (db *database) refreshView(ctx context.Context, r role, view tables.View) error {
	s, err := db.readViewState(ctx, db.pool, r, view)
	if err == nil && s.needsWrite() {
		var newTypes map[string]string
		err = db.transact(ctx, func(tx pgx.Tx) (err error) {
			if err := db.lock(ctx, tx, r.rowsTable, viewsLock); err != nil {
				return err
			}
			if s, err = db.readViewState(ctx, tx, r, view); err != nil || !s.needsWrite() {
				return err
			}
			if s.name, err = db.writeView(ctx, tx, r, s); err == nil {
				newTypes, err = readColumnTypes(ctx, tx, db.qualified(s.name))
			}
			return err
		})
		if err == nil && s.needsWrite() {
			db.logView(s, newTypes)
		}
	}
	if err == nil && len(s.outgrown) > 0 && len(s.dependents) > 0 {
		return fmt.Errorf("columns %q of %s show NULL for values that their types cannot hold, and cannot be widened because of %s; drop that until they are",
			s.outgrown, s.name, strings.Join(s.dependents, ", "))
	}
	return err
}

func (db *database) logView(s viewState, newTypes map[string]string) {
	tables.LogView(db.monitor.Log, s.name, s.target, s.types, newTypes)
	if len(s.dependents) > 0 {
		db.monitor.Log.Warn("columns of a view keep their narrow types while other objects depend on it", "view", s.name, "columns", s.narrow, "dependents", s.dependents)
	}
}

// writeView creates or replaces the view as s.target, and returns its name.
func (db *database) writeView(ctx context.Context, tx pgx.Tx, r role, s viewState) (_ string, err error) {
	dialect := tables.Dialect{Identifier: identifier, Literal: literal, Read: read}
	query := s.target.Select(dialect, strings.Join(tables.RowColumns, ", "), db.qualified(r.rowsTable))
	if s.exists {
		err = replaceView(ctx, tx, db.qualified(s.name), query, s.canWiden())
	} else {
		s.entry, err = db.ensure(ctx, tx, r, tables.ViewNames(r.rowsTable, r.typeName), nil, func(name string) string { return "CREATE VIEW " + name + " AS " + query })
	}
	if err == nil {
		_, err = tx.Exec(ctx, `UPDATE `+db.own(catalogueTable)+` SET layouts = $1, format = $2, relation = $3::text::regclass WHERE name = $4`,
			s.target.Layouts, tables.Format, db.qualified(s.name), s.name)
	}
	return s.name, err
}

// replaceView carries over options such as security_invoker, which a bare replacement would reset.
// Unless changesTypes is set it replaces the view in place, which keeps the views on top of it.
func replaceView(ctx context.Context, tx pgx.Tx, name, query string, changesTypes bool) error {
	var options string
	if err := tx.QueryRow(ctx, `SELECT coalesce(' WITH (' || array_to_string(reloptions, ', ') || ')', '') FROM pg_class WHERE oid = $1::text::regclass`, name).Scan(&options); err != nil {
		return err
	}
	create := "CREATE OR REPLACE VIEW " + name + options + " AS " + query
	if changesTypes {
		return recreateView(ctx, tx, name, create)
	}
	_, err := tx.Exec(ctx, create)
	return err
}
