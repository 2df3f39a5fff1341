package clickhouse

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"regexp"
	"sync"
	"sync/atomic"

	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/tables"
)

// database is the tables.Warehouse.
type database struct {
	*client
	names   tables.Names
	shape   sink.Shape
	monitor *monitor.Monitor
	// started is set once Prepare has succeeded.
	started atomic.Bool
	id      atomic.Value // the sink id, a string
	// lastWrites holds the lastWrite of each table.
	lastWrites sync.Map
}

// A mark is the comment of a table or view that the sink created. ClickHouse
// has no locks or transactions, but CREATE takes a name and sets its comment
// in one step, so the marks are the catalogue.
type mark struct {
	Format int `json:"protobridge"`
	role
	// ID is random. It is the sink id on the progress table, and tells a topic's table from an earlier one.
	ID       string     `json:"id,omitempty"`
	Settings sink.Shape `json:"settings,omitempty"`
	Layouts  int        `json:"layouts,omitempty"`
	// Query is the hash of a typed view's query. A count of layouts would miss that its table was made again.
	Query string `json:"query,omitempty"`
	// Years is the timeRanges of a typed view's columns, which an upgrade of the server may extend.
	Years string `json:"years,omitempty"`
	// Outgrown reports a column that has needed a wider type than that of its first layout.
	Outgrown bool `json:"outgrown,omitempty"`
	// Interim reports a typed view that parses _value until obsolete columns have been replaced.
	Interim bool `json:"interim,omitempty"`
}

// isCurrent reports whether a typed view was written in this format and for these ranges.
func (m mark) isCurrent(ranges timeRanges) bool {
	return m.Format >= tables.Format && m.Years == ranges.String()
}

// A role is what a table or view is for.
type role struct {
	Prefix  string `json:"prefix"`
	Kind    string `json:"kind"`
	Topic   string `json:"topic,omitempty"`
	Storage string `json:"storage,omitempty"`
	Type    string `json:"type,omitempty"`
}

// The kinds of role, beside tables.KindOf for the view that bears a topic's name.
const (
	storageKind = "storage"
	viewKind    = "view"
)

func (db *database) mark(kind string) mark {
	return mark{Format: tables.Format, role: role{Prefix: db.names.Prefix, Kind: kind}}
}

// replacementName matches the name under which CREATE OR REPLACE builds a view. It
// has the view's comment, and another instance must not take it for the view.
var replacementName = regexp.MustCompile(`^_tmp_replace_[0-9a-f]{1,16}_[0-9a-z]{16}$`)

// A catalogue holds the database's names. Those of others have a zero mark.
type catalogue map[string]mark

func (db *database) list(ctx context.Context, condition string) (catalogue, error) {
	rows, err := query[struct{ Name, Comment string }](ctx, db.client,
		"SELECT name, comment FROM system.tables WHERE database = "+literal(db.database)+" AND "+condition)
	found := catalogue{}
	for _, row := range rows {
		m := parseMark(row.Comment)
		if replacementName.MatchString(row.Name) {
			m = mark{}
		}
		found[row.Name] = m
	}
	return found, err
}

// about lists a topic's table and the views over it.
func (db *database) about(ctx context.Context, storage string) (catalogue, error) {
	return db.list(ctx, fmt.Sprintf("(name = %s OR JSONExtractString(comment, 'storage') = %[1]s)", literal(storage)))
}

type columnType struct{ Name, Type string }

// readColumnTypes returns the type of each column of a table or view.
func (db *database) readColumnTypes(ctx context.Context, databaseName, table string) (map[string]string, error) {
	columns, err := query[columnType](ctx, db.client, "SELECT name, type FROM system.columns WHERE database = "+literal(databaseName)+" AND table = "+literal(table))
	types := map[string]string{}
	for _, c := range columns {
		types[c.Name] = c.Type
	}
	return types, err
}

// nameOf returns the first name with the role, or "".
func (c catalogue) nameOf(r role) (first string) {
	for name, m := range c {
		if m.role == r && (first == "" || name < first) {
			first = name
		}
	}
	return first
}

func (db *database) statement(verb, name string, d definition) string {
	comment, _ := json.Marshal(d.mark) // strings and numbers cannot fail
	if d.view {
		d.body = "AS (" + d.body + ")"
	}
	return fmt.Sprintf("%s %s %s COMMENT %s", verb, db.qualified(name), d.body, literal(string(comment)))
}

// create makes a table or view unless the name is taken, and returns the mark that the name then has.
func (db *database) create(ctx context.Context, name string, d definition) (mark, error) {
	verb := "CREATE TABLE IF NOT EXISTS"
	if d.view {
		verb = "CREATE VIEW IF NOT EXISTS"
	}
	if err := db.define(ctx, db.statement(verb, name, d)); err != nil {
		return mark{}, err
	}
	found, err := db.list(ctx, "name = "+literal(name))
	if err != nil {
		return mark{}, err
	}
	m, exists := found[name]
	if !exists { // to move on to another name could give the role two
		return m, fmt.Errorf("%s is not listed after its creation", name)
	}
	return m, tables.CheckFormat(name, m.Format)
}

// claim creates a view under the first name that is free or has its role already.
func (db *database) claim(ctx context.Context, names iter.Seq[string], d definition) (name string, err error) {
	for name = range names {
		var m mark
		if m, err = db.create(ctx, name, d); err != nil || m.role == d.mark.role {
			break
		}
	}
	return name, err
}

// parseMark returns the zero mark for the comment of another's table.
func parseMark(comment string) (m mark) {
	if json.Unmarshal([]byte(comment), &m) != nil || m.Format == 0 {
		return mark{}
	}
	return m
}
