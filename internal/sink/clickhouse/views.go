package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/protobridge/protobridge/internal/sink/tables"
)

// layoutPrefix starts a column that stores nothing and whose comment is a
// layout. Unlike rows, columns have one order that every racer sees.
const layoutPrefix = tables.HiddenPrefix + "layout_"

// alterSettings ends an ALTER, so that it does not wait for old rows to be rewritten.
const alterSettings = " SETTINGS alter_sync = 0, mutations_sync = 0"

// Record implements tables.Warehouse.
func (db *database) Record(ctx context.Context, table string, layouts []*tables.Layout) error {
	columns, _, err := db.hiddenColumns(ctx, table)
	if err != nil {
		return classify(table, err)
	}
	var changes []string
	for _, l := range layouts {
		if name := formatLayoutColumn(l.ID); !columns[name] {
			changes = append(changes, "ADD COLUMN IF NOT EXISTS "+name+" UInt8 ALIAS 0 COMMENT "+literal(l.JSON()))
		}
	}
	return classify(table, db.alter(ctx, table, changes))
}

// checkLayouts returns tables.ErrTableChanged if the table lacks a layout of the
// load. It detects a restore where no progress does, as for events.
func (db *database) checkLayouts(ctx context.Context, load *tables.Load) error {
	ids := load.LayoutIDs()
	if len(ids) == 0 {
		return nil
	}
	columns, _, err := db.hiddenColumns(ctx, load.Table)
	if err == nil && slices.ContainsFunc(ids, func(id int64) bool { return !columns[formatLayoutColumn(id)] }) {
		return tables.ErrTableChanged
	}
	return err
}

func formatLayoutColumn(id int64) string { return layoutPrefix + strconv.FormatInt(id, 10) }

func (db *database) alter(ctx context.Context, table string, changes []string) error {
	if changes == nil {
		return nil
	}
	return db.define(ctx, "ALTER TABLE "+db.qualified(table)+" "+strings.Join(changes, ",\n")+alterSettings)
}

// hiddenColumns returns the names of the table's hidden columns, and its layouts in order.
func (db *database) hiddenColumns(ctx context.Context, table string) (names map[string]bool, layouts []string, err error) {
	rows, err := query[struct{ Name, Comment string }](ctx, db.client, fmt.Sprintf(
		"SELECT name, comment FROM system.columns WHERE database = %s AND table = %s AND startsWith(name, %s) ORDER BY position",
		literal(db.database), literal(table), literal(tables.HiddenPrefix)))
	names = map[string]bool{}
	for _, row := range rows {
		if names[row.Name] = true; strings.HasPrefix(row.Name, layoutPrefix) {
			layouts = append(layouts, row.Comment)
		}
	}
	return names, layouts, err
}

// Refresh implements tables.Warehouse.
func (db *database) Refresh(ctx context.Context, table string) error {
	return db.refreshUntilStable(ctx, table, true)
}

// Migrate implements tables.Migrator.
func (db *database) Migrate(ctx context.Context, table string) error {
	return db.refreshUntilStable(ctx, table, false)
}

// refreshUntilStable repeats refresh after each change, since a slow copy of the daemon may replace a view with
// an older one. If inline is set, a write is waiting, so a wide table's migration is left to Migrate.
func (db *database) refreshUntilStable(ctx context.Context, table string, inline bool) error {
	ranges, err := db.probeTimeRanges(ctx)
	for wrote := true; wrote && err == nil; {
		wrote, err = db.refresh(ctx, table, ranges, inline)
	}
	if errors.Is(err, tables.ErrMigrationPending) {
		return err
	}
	tables.ReportRefresh(db.monitor, table, err)
	return err
}

func (db *database) refresh(ctx context.Context, table string, ranges timeRanges, inline bool) (wrote bool, err error) {
	found, err := db.about(ctx, table)
	if err != nil {
		return false, err
	}
	hidden, texts, err := db.hiddenColumns(ctx, table)
	if err != nil {
		return false, err
	}
	layouts, err := tables.ParseLayouts(texts)
	if err != nil {
		return false, err
	}
	stem, err := db.ensureTopicView(ctx, table, found)
	if stem == "" || err != nil {
		return false, err
	}
	views, typed := tables.BuildFixedTypeViews(layouts), newTypedColumns(ranges, hidden)
	definitions := db.defineViews(table, views, typed)
	obsolete, err := db.listDroppableColumns(ctx, table, typed)
	if err != nil {
		return false, err
	}
	migrating := len(obsolete) > 0 || slices.ContainsFunc(definitions, func(d definition) bool { return found[found.nameOf(d.mark.role)].Interim })
	// An interim view without obsolete columns is at a step that the background may be running.
	deferred := inline && migrating && (len(obsolete) == 0 || len(obsolete) > maxInlineColumns)
	if len(obsolete) > 0 || deferred {
		typed = newTypedColumns(ranges, hidden)
		typed.interim = true
		definitions = db.defineViews(table, views, typed)
	}
	for _, d := range definitions {
		name := found.nameOf(d.mark.role)
		if err := tables.CheckFormat(name, found[name].Format); err != nil {
			return false, err
		}
	}
	if err := db.addTypedColumns(ctx, table, typed); err != nil {
		return false, err
	}
	var failures []error
	var outgrown []string
	for i, d := range definitions {
		name := found.nameOf(d.mark.role)
		if d.mark.Outgrown {
			outgrown = append(outgrown, name)
		}
		if old := found[name]; old.isCurrent(ranges) && old.Layouts == d.mark.Layouts && old.Query == d.mark.Query && old.Interim == d.mark.Interim {
			continue
		}
		wrote = true
		if err := db.writeView(ctx, stem, name, views[i], d); err != nil {
			failures = append(failures, fmt.Errorf("view of type %q: %w", d.mark.Type, err))
		}
	}
	if len(failures) > 0 {
		return false, errors.Join(failures...)
	}
	if deferred {
		return false, tables.ErrMigrationPending
	}
	if wrote || len(obsolete) > 0 {
		return true, db.dropColumns(ctx, table, obsolete)
	}
	return false, db.checkDependents(ctx, outgrown)
}

func (db *database) defineViews(table string, views []tables.View, typed *typedColumns) []definition {
	definitions := make([]definition, len(views))
	for i, view := range views {
		definitions[i] = db.defineView(table, view, typed)
	}
	return definitions
}

// defineView returns the view's definition, and adds the columns that it reads to typed.
func (db *database) defineView(table string, view tables.View, typed *typedColumns) definition {
	dialect := tables.Dialect{Identifier: identifier, Literal: literal, Read: typed.readMember}
	d := definition{view: true, body: view.Select(dialect, rowColumns, db.qualified(table)+" FINAL"), mark: db.mark(viewKind)}
	d.mark.Storage, d.mark.Type, d.mark.Layouts = table, view.Type, view.Layouts
	d.mark.Query, d.mark.Years, d.mark.Interim = tables.Hash(d.body)[:hashDigits], typed.ranges.String(), typed.interim
	d.mark.Outgrown = slices.ContainsFunc(view.Columns, func(c tables.Column) bool { return c.Outgrown })
	return d
}

// writeView replaces the view called name or, if that is "", creates one named after stem.
// Grants go by name, so they outlast a replacement.
func (db *database) writeView(ctx context.Context, stem, name string, view tables.View, d definition) error {
	if name == "" {
		name, err := db.claim(ctx, tables.ViewNames(stem, view.Type), d)
		if err == nil {
			tables.LogView(db.monitor.Log, name, view, nil, nil)
		}
		return err
	}
	oldTypes, err := db.readColumnTypes(ctx, db.database, name)
	if err != nil {
		return err
	}
	if err := db.define(ctx, db.statement("CREATE OR REPLACE VIEW", name, d)); err != nil {
		return err
	}
	newTypes, err := db.readColumnTypes(ctx, db.database, name)
	if err == nil {
		tables.LogView(db.monitor.Log, name, view, oldTypes, newTypes)
	}
	return err
}
