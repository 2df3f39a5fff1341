package tables

import (
	"cmp"
	"fmt"
	"strings"
)

// A Dialect is a warehouse's way to write the parts of a view.
type Dialect struct {
	Identifier func(name string) string
	Literal    func(text string) string
	// Read returns the typed value of a member. It must give NULL, and never
	// an error, for a value that does not fit.
	Read func(Member) string
}

// Select returns the view's query. own lists the row's columns that come
// first, and from is the table.
func (v View) Select(d Dialect, own, from string) string {
	var sql strings.Builder
	sql.WriteString("SELECT " + own)
	for _, c := range v.Columns {
		fmt.Fprintf(&sql, ",\n%s AS %s", c.expression(d), d.Identifier(c.Name))
	}
	filter := "_type = " + d.Literal(v.Type)
	if v.Type == "" {
		filter = "_type IS NULL AND _layout IS NOT NULL"
	}
	return sql.String() + "\nFROM " + from + " WHERE " + filter
}

func (c Column) expression(d Dialect) string {
	read := func(m Member) string {
		if m.Encoding != IntegerAsFloat {
			m.Encoding = cmp.Or(c.Numeric, m.Encoding)
		}
		return d.Read(m)
	}
	if c.exceptions == nil {
		return read(c.Member)
	}
	sql := "CASE"
	for _, e := range c.exceptions {
		value := "NULL"
		if e.member != (Member{}) {
			value = read(e.member)
		}
		sql += " WHEN _layout IN (" + strings.Join(e.layouts, ", ") + ") THEN " + value
	}
	return sql + " ELSE " + read(c.Member) + " END"
}
