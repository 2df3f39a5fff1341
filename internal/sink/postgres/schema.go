package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/protobridge/protobridge/internal/sink/tables"
	"github.com/protobridge/protobridge/internal/source"
)

// The sink's own tables, by the ends of their names.
const (
	catalogueTable = "tables"
	layoutsTable   = "layouts"
	lettersTable   = "dead_letters"
	progressTable  = "progress"
	sinkTable      = "sink"
)

// rowsKind is tables.KindOf for the topics that have progress.
const rowsKind = "rows"

// The definitions of the tables, with %[1]s for the name. A regclass follows a
// table through a dump and an upgrade, and tells it from another of its name.
const (
	catalogueDDL = `CREATE TABLE %[1]s (
		name text PRIMARY KEY, kind text NOT NULL, topic text NOT NULL, type text NOT NULL, rows_table text NOT NULL,
		relation regclass NOT NULL, format int NOT NULL, settings jsonb, layouts int NOT NULL DEFAULT 0, progress_relation regclass,
		UNIQUE (kind, topic, rows_table, type))`
	// Raising the shared tables' format keeps out a release that would store rows without their progress.
	catalogueUpgradeDDL = `ALTER TABLE %[1]s ADD progress_relation regclass; UPDATE %[1]s SET format = 2 WHERE (topic, rows_table, format) = ('', '', 1)`
	layoutsDDL          = `CREATE TABLE %[1]s (
		rows_table text, position int, id bigint NOT NULL, layout jsonb NOT NULL,
		PRIMARY KEY (rows_table, position), UNIQUE (rows_table, id))`
	placeDDL   = `_topic_id text COLLATE "C" NOT NULL, _partition int NOT NULL, _offset bigint, _event_id text COLLATE "C", _timestamp timestamptz`
	lettersDDL = `CREATE TABLE %[1]s (
		id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, _topic text COLLATE "C" NOT NULL, ` + placeDDL + `,
		cause text NOT NULL, error text NOT NULL, raw bytea, line text NOT NULL, written_at timestamptz NOT NULL DEFAULT now());
		CREATE UNIQUE INDEX ON %[1]s (_topic, _topic_id, _partition, _offset) WHERE _offset IS NOT NULL;
		CREATE UNIQUE INDEX ON %[1]s (_topic, _topic_id, _event_id) WHERE _event_id IS NOT NULL`
	// The fillfactor lets every row of a page be updated within it, which needs no vacuum.
	progressDDL = `CREATE TABLE %[1]s (
		topic text COLLATE "C", topic_id text COLLATE "C", partition int, state text NOT NULL, checksum bigint NOT NULL,
		PRIMARY KEY (topic, topic_id, partition)) WITH (fillfactor = 40)`
	sinkDDL = `CREATE TABLE %[1]s (id text NOT NULL, only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row))`
	rowsDDL = `CREATE TABLE %[1]s (` + placeDDL + `, _key jsonb, _headers jsonb, _schema_id bigint, _schema_guid text, _type text,
		_value jsonb, _cloudevent jsonb, _metadata jsonb, _layout bigint, PRIMARY KEY (%[2]s))`
)

// sharedTables lists the kind and definition of the tables that the catalogue lists for all topics.
var sharedTables = [...]struct{ kind, ddl string }{
	{layoutsTable, layoutsDDL}, {lettersTable, lettersDDL}, {progressTable, progressDDL}, {sinkTable, sinkDDL},
}

func newTopicRole(topic source.Topic) role {
	return role{kind: tables.KindOf(topic), topic: tables.Storable(topic.Name)}
}

// Prepare implements tables.Warehouse.
func (db *database) Prepare(ctx context.Context) (behind []string, err error) {
	if err := db.inspect(ctx); err != nil {
		return nil, err
	}
	if err := db.ensureShared(ctx); err != nil {
		return nil, err
	}
	return db.listStaleTables(ctx)
}

// ensureShared creates the shared tables and the sink id. It takes no lock if they exist.
func (db *database) ensureShared(ctx context.Context) error {
	complete := false
	var batch pgx.Batch
	var entries [len(sharedTables)]entry
	for i, table := range sharedTables {
		db.queueFind(&batch, role{kind: table.kind}, &entries[i])
	}
	db.queueReadID(&batch, &complete)
	// createShared meets any error again, and explains it.
	if db.pool.SendBatch(ctx, &batch).Close() == nil && complete && !slices.ContainsFunc(entries[:], func(e entry) bool { return !e.exists || e.restored }) {
		return nil
	}
	return db.transact(ctx, func(tx pgx.Tx) error { return db.createShared(ctx, tx) })
}

func (db *database) createShared(ctx context.Context, tx pgx.Tx) error {
	if err := db.createCatalogue(ctx, tx); err != nil {
		return err
	}
	for _, table := range sharedTables {
		name := db.names.Own(table.kind)
		_, err := db.ensure(ctx, tx, role{kind: table.kind}, slices.Values([]string{name}), nil, func(name string) string { return fmt.Sprintf(table.ddl, name) })
		if errors.Is(err, errReplaced) {
			return tables.NotOurs(name)
		}
		if err != nil {
			return err
		}
	}
	return db.claimID(ctx, tx)
}

// createCatalogue creates the catalogue, or upgrades it from format 1.
func (db *database) createCatalogue(ctx context.Context, tx pgx.Tx) error {
	name := db.names.Own(catalogueTable)
	if err := db.lock(ctx, tx, name, namesLock); err != nil {
		return err
	}
	columns, err := collect[string](tx.Query(ctx, `SELECT attname::text FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
		WHERE relname = $1 AND relnamespace = $2::text::regnamespace`, name, identifier(*db.schema.Load())))
	switch {
	case err != nil:
	case len(columns) == 0:
		_, err = tx.Exec(ctx, fmt.Sprintf(catalogueDDL, db.qualified(name)))
	case !slices.Contains(columns, "rows_table") || !slices.Contains(columns, "relation"):
		return tables.NotOurs(name)
	case !slices.Contains(columns, "progress_relation"):
		_, err = tx.Exec(ctx, fmt.Sprintf(catalogueUpgradeDDL, db.qualified(name)))
	}
	return err
}

// Open implements tables.Warehouse.
func (db *database) Open(ctx context.Context, topic source.Topic) (string, error) {
	e, err := db.openTable(ctx, topic)
	switch {
	case hasState(err, noPrivilege):
		return "", outage(err)
	case err != nil:
		return "", classify("of topic "+topic.Name, err)
	case e.created:
		tables.LogTable(db.monitor.Log, e.name, topic.Name)
	case e.restored:
		db.monitor.Log.Warn("a topic's table has been restored without its progress; its missing rows are loaded again", "table", e.name, "topic", topic.Name)
	}
	return e.name, db.shape.Match(topic.Name, e.settings)
}

func (db *database) openTable(ctx context.Context, topic source.Topic) (entry, error) {
	// A user may have dropped a shared table since the start.
	if err := db.ensureShared(ctx); err != nil {
		return entry{}, err
	}
	r := newTopicRole(topic)
	e, err := db.find(ctx, db.pool, r)
	if err != nil || e.exists && !e.restored && !e.handedOver {
		return e, err
	}
	err = db.transact(ctx, func(tx pgx.Tx) (err error) {
		e, err = db.ensure(ctx, tx, r, db.names.Table(topic.Name), db.shape, func(name string) string { return fmt.Sprintf(rowsDDL, name, tables.KeyOf(topic)) })
		if err != nil || !e.handedOver {
			return err
		}
		if _, err := tx.Exec(ctx, db.resetViewsSQL(e.name)); err != nil {
			return err
		}
		return db.attachProgress(ctx, tx, r, e)
	})
	return e, err
}

// attachProgress records that the topic's stored progress is that of the entry's present table.
func (db *database) attachProgress(ctx context.Context, tx pgx.Tx, r role, e entry) error {
	var needsComment bool
	err := tx.QueryRow(ctx, `UPDATE `+db.own(catalogueTable)+` SET progress_relation = relation WHERE name = $1
		RETURNING obj_description(relation, 'pg_class') IS NULL`, e.name).Scan(&needsComment)
	if err == nil && needsComment {
		// The role may not own the table, or a vacuum may hold it. Without the comment, a restored copy pauses its topic.
		_ = pgx.BeginFunc(ctx, tx, func(savepoint pgx.Tx) error {
			_, err := savepoint.Exec(ctx, db.commentSQL(e.name, r, e.settings))
			return err
		})
	}
	return err
}
