package clickhouse

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/protobridge/protobridge/internal/sink/tables"
)

const (
	// typedPrefix starts a column that holds one member's typed value.
	typedPrefix = tables.HiddenPrefix + "typed_"
	// maxTyped bounds the work of an insert, and of an ALTER, whose time grows
	// with the square of the columns. A view reads further members from _value.
	maxTyped = 500
	// maxMaterialized is the most MATERIALIZE COLUMN commands in one ALTER, whose time grows with their square.
	maxMaterialized = 50
	// maxInlineColumns is the most columns that are replaced while a write waits.
	maxInlineColumns = 32
	// maxDropAnalyses bounds dropped columns times remaining typed columns. Each pair takes the server about 10 ms.
	maxDropAnalyses = 2000
)

// typedColumns plans the columns that a table's views read. A typed column
// depends on _value alone and is named after its expression, so it is right for
// every row, whenever it was added. Older rows are parsed as they are read,
// until the server has filled the column in the background.
type typedColumns struct {
	ranges timeRanges
	// used holds each typed column, stored or to add, and whether a view reads it.
	used map[string]bool
	// added and definitions list the columns to add.
	added, definitions []string
	// interim makes views parse _value instead of adding columns.
	interim bool
}

func newTypedColumns(ranges timeRanges, hidden map[string]bool) *typedColumns {
	t := &typedColumns{ranges: ranges, used: map[string]bool{}}
	for name := range hidden {
		if strings.HasPrefix(name, typedPrefix) {
			t.used[name] = false
		}
	}
	return t
}

// readMember is a tables.Dialect's Read.
func (t *typedColumns) readMember(m tables.Member) string {
	sqlType, value := t.ranges.read(m)
	// New ranges rename every column, since dropping all is faster than dropping some.
	name := typedPrefix + tables.Hash(sqlType + value + t.ranges.String())[:hashDigits]
	if _, known := t.used[name]; !known {
		if t.interim || len(t.used) >= maxTyped {
			return "CAST(" + value + ", " + literal(sqlType) + ")"
		}
		t.added, t.definitions = append(t.added, name), append(t.definitions, fmt.Sprintf("%s %s MATERIALIZED %s", name, sqlType, value))
	}
	t.used[name] = true
	return name
}

// listUnusedNames returns the stored columns that no view reads.
func (t *typedColumns) listUnusedNames() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.used)), func(name string) bool { return t.used[name] })
}

func prefixEach(prefix string, texts []string) (prefixed []string) {
	for _, text := range texts {
		prefixed = append(prefixed, prefix+text)
	}
	return prefixed
}

func (db *database) addTypedColumns(ctx context.Context, table string, t *typedColumns) error {
	changes := prefixEach("ADD COLUMN IF NOT EXISTS ", t.definitions)
	for names := range slices.Chunk(t.added, maxMaterialized) {
		if err := db.alter(ctx, table, append(changes, prefixEach("MATERIALIZE COLUMN ", names)...)); err != nil {
			return err
		}
		changes = nil
	}
	return nil
}

// listDroppableColumns returns the stored columns that no view of t reads, which every insert
// would still compute. It omits those that a user's index, TTL, column or view names.
func (db *database) listDroppableColumns(ctx context.Context, table string, t *typedColumns) ([]string, error) {
	unused := t.listUnusedNames()
	if len(unused) == 0 {
		return nil, nil
	}
	// A name's first occurrence is the column's own definition.
	referenced, err := query[struct{ Reference string }](ctx, db.client, fmt.Sprintf(`SELECT arrayJoin(extractAll(create_table_query, '%s[0-9a-f]+')) AS reference
		FROM system.tables WHERE database = %s AND name = %[3]s
			OR engine IN ('View', 'MaterializedView') AND NOT JSONHas(comment, 'protobridge') AND position(as_select, %[3]s) > 0
		GROUP BY reference HAVING count() > 1`, typedPrefix, literal(db.database), literal(table)))
	if err != nil {
		return nil, err
	}
	for _, row := range referenced {
		unused = slices.DeleteFunc(unused, func(name string) bool { return name == row.Reference })
	}
	if keptCount := len(t.used) - len(t.added) - len(unused); len(unused)*keptCount > maxDropAnalyses {
		db.monitor.Log.Warn("unused typed columns are kept, because dropping them would lock the table's definition for too long",
			"table", table, "unused", len(unused), "kept", keptCount)
		return nil, nil
	}
	return unused, nil
}

// dropColumns drops typed columns. For each dropped column the server analyses the expression of
// every other one, so the expressions are removed first and new columns are added only afterwards.
func (db *database) dropColumns(ctx context.Context, table string, names []string) error {
	if len(names) == 0 {
		return nil
	}
	// REMOVE fails for a column without an expression, which an interrupted or concurrent call leaves.
	materialized, err := query[struct{ Name string }](ctx, db.client, fmt.Sprintf(
		"SELECT name FROM system.columns WHERE database = %s AND table = %s AND default_kind = 'MATERIALIZED'", literal(db.database), literal(table)))
	if err != nil {
		return err
	}
	var removals []string
	for _, column := range materialized {
		if slices.Contains(names, column.Name) {
			removals = append(removals, "MODIFY COLUMN IF EXISTS "+column.Name+" REMOVE MATERIALIZED")
		}
	}
	// badArguments means that a concurrent call has removed the expressions since the query.
	if err := db.alter(ctx, table, removals); err != nil && !hasCode(err, badArguments) {
		return err
	}
	return db.alter(ctx, table, prefixEach("DROP COLUMN IF EXISTS ", names))
}
