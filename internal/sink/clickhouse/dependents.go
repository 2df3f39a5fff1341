package clickhouse

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/protobridge/protobridge/internal/fault"
)

// A storedView is a view that protobridge did not create.
type storedView struct{ Database, Name, Query string }

// checkDependents returns an error that names the users' views which read one of
// the named views, at any depth, and narrow a column. A view keeps the column types
// of its creation, and the server casts to them silently: 3000000000 shows as -1294967296.
func (db *database) checkDependents(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	views, err := query[storedView](ctx, db.client, `SELECT database, name, as_select AS query FROM system.tables
		WHERE engine = 'View' AND lower(database) != 'information_schema' AND NOT JSONHas(comment, 'protobridge') ORDER BY database, name`)
	if err != nil {
		return err
	}
	var pending []storedView
	for _, name := range names {
		pending = append(pending, storedView{Database: db.database, Name: name})
	}
	var narrowing []string
	for ; len(pending) > 0; pending = pending[1:] {
		// The server stores a view's query with every name qualified.
		reference := regexp.MustCompile(`(^|\W)` + regexp.QuoteMeta(pending[0].Database) + "`?[.]`?" + regexp.QuoteMeta(pending[0].Name) + `($|\W)`)
		views = slices.DeleteFunc(views, func(v storedView) bool {
			if !reference.MatchString(v.Query) {
				return false
			}
			pending = append(pending, v)
			return true
		})
		if pending[0].Query == "" {
			continue
		}
		columns, err := db.listNarrowedColumns(ctx, pending[0])
		if err != nil {
			return err
		}
		if len(columns) > 0 {
			narrowing = append(narrowing, fmt.Sprintf("%s.%s %q", pending[0].Database, pending[0].Name, columns))
		}
	}
	if len(narrowing) > 0 {
		return fmt.Errorf("columns were widened, but these views cast them to their old types and may show wrong values; create them again: %v", narrowing)
	}
	return nil
}

var (
	narrowType = regexp.MustCompile(`\b(U?Int(32|64|128)|Float32)\b`)
	wideType   = regexp.MustCompile(`\b(Int128|Float64)\b`)
)

// listNarrowedColumns compares the view's stored types with those that its query yields now.
func (db *database) listNarrowedColumns(ctx context.Context, v storedView) (names []string, err error) {
	stored, err := db.readColumnTypes(ctx, v.Database, v.Name)
	if err != nil {
		return nil, err
	}
	current, err := query[columnType](ctx, db.client, "DESCRIBE ("+v.Query+")")
	if fault.IsTopic(classify(v.Name, err)) { // the view is broken, has parameters, or reads what this user may not
		return nil, nil
	}
	for _, c := range current {
		if stored[c.Name] != c.Type && narrowType.MatchString(stored[c.Name]) && wideType.MatchString(c.Type) {
			names = append(names, c.Name)
		}
	}
	return names, err
}
