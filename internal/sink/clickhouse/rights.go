package clickhouse

import (
	"context"
	"fmt"
	"slices"

	"github.com/protobridge/protobridge/internal/sink/tables"
	"github.com/protobridge/protobridge/internal/source"
)

// tryRights runs each kind of statement that the sink needs, on shared tables and
// views, and changes nothing. Which rights a statement takes depends on the release.
func (db *database) tryRights(ctx context.Context) error {
	shared := db.shared()
	table := shared[slices.IndexFunc(shared, func(d sharedDefinition) bool { return !d.view })]
	view := shared[slices.IndexFunc(shared, func(d sharedDefinition) bool { return d.name == db.names.Own(catalogueView) })]
	empty := db.qualified(db.names.Own(tables.KindOf(source.Topic{})))
	for _, statement := range []string{
		db.statement("CREATE TABLE IF NOT EXISTS", table.name, table.definition),
		db.statement("CREATE OR REPLACE VIEW", view.name, view.definition),
		"INSERT INTO " + empty + " (" + rowColumns + ") SELECT " + rowColumns + " FROM " + empty + " WHERE 0",
		"ALTER TABLE " + empty + " ADD COLUMN IF NOT EXISTS _layout UInt8, DROP COLUMN IF EXISTS " + typedPrefix + ", MATERIALIZE COLUMN " + mendedColumn + alterSettings,
	} {
		err := db.define(ctx, statement)
		if hasCode(err, accessDenied) {
			return fmt.Errorf("the user needs SELECT, INSERT, ALTER, CREATE TABLE, DROP TABLE, CREATE VIEW and DROP VIEW on %s.*: %w", identifier(db.database), err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
