package tables

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// MaxColumns is the most typed columns in a view. PostgreSQL allows 1,600 in all.
const MaxColumns = 1000

// HiddenPrefix starts the names of columns that a sink keeps beneath its views.
const HiddenPrefix = "_hidden_"

// A View is the typed columns of one type.
type View struct {
	Type string // "" for types that have no name
	// Layouts counts the layouts that made it, and so tells whether a stored view is behind.
	Layouts int
	Columns []Column
}

// A Column is one field with one type.
type Column struct {
	Name string
	// Field is the field as first seen. The column reads it in every row that
	// no exception covers, and so also in rows of a layout not yet recorded.
	Field
	// Numeric is the encoding by which a numeric column reads every row, and so
	// gives its type. It is "" for other columns.
	Numeric Encoding
	// Outgrown reports a layout with values that Numeric includes and Field.Encoding does not.
	Outgrown   bool
	exceptions []exception
}

// An exception lists layouts in which a column is another member or, if member is zero, NULL.
type exception struct {
	member  Member
	layouts []string
}

// identity is what stays the same of a field through its versions.
type identity struct {
	number int32
	key    string
	whole  bool
}

func (f Field) identity() identity {
	if f.Number != 0 {
		return identity{number: f.Number}
	}
	return f.place()
}

func (m Member) place() identity { return identity{key: m.Key, whole: m.Whole} }

// Views works out a table's views from its layouts, in the order of their
// recording. A further layout only ever adds columns, at the end.
func Views(layouts []*Layout) []View { return buildViews(layouts, true) }

// BuildFixedTypeViews is Views for a warehouse in which no type holds both every
// integer and every double. An integer field that becomes a float gets a second
// column, and a float column is NULL for an integer that it would round.
func BuildFixedTypeViews(layouts []*Layout) []View { return buildViews(layouts, false) }

func buildViews(layouts []*Layout, hasNumberType bool) []View {
	var types []string
	byType := map[string][]*Layout{}
	for _, l := range layouts {
		if byType[l.Type] == nil {
			types = append(types, l.Type)
		}
		byType[l.Type] = append(byType[l.Type], l)
	}
	views := make([]View, len(types))
	for i, name := range types {
		views[i] = View{Type: name, Layouts: len(byType[name]), Columns: columnsOf(byType[name], hasNumberType)}
		for _, l := range byType[name] {
			views[i].addExceptions(l, hasNumberType)
		}
	}
	return views
}

func columnsOf(layouts []*Layout, hasNumberType bool) (columns []Column) {
	taken := map[string]bool{}
	for _, name := range RowColumns {
		taken[name] = true
	}
	indexes := map[identity][]int{}
	for _, l := range layouts {
		for _, f := range l.Fields {
			own := indexes[f.identity()]
			if hasNumberType {
				promoteIntegers(columns, own, f.Encoding)
			}
			if len(columns) == MaxColumns || slices.ContainsFunc(own, func(i int) bool { return columns[i].serves(l, f.Encoding) }) {
				continue
			}
			name := columnName(l, f, own != nil, taken)
			taken[name], indexes[f.identity()] = true, append(own, len(columns))
			columns = append(columns, Column{Name: name, Field: f, Numeric: f.Encoding.widen()})
		}
	}
	return columns
}

// promoteIntegers makes a field's integer columns, which indexes lists, take
// fractions once the field is a float: Avro and JSON Schema call that change
// compatible. An integer column that follows a float column stays exact.
func promoteIntegers(columns []Column, indexes []int, e Encoding) {
	if e.widen() != Float64 {
		return
	}
	for _, i := range indexes {
		switch columns[i].Numeric {
		case Float64:
			return
		case Integer:
			columns[i].Numeric = Number
		}
	}
}

// serves reports whether the column's field needs no further column where l gives it the encoding e.
func (c Column) serves(l *Layout, e Encoding) bool {
	// Format 1 made a column for each width, such as a__int64, and users' queries name those.
	if l.isFormat1() || c.Numeric == "" {
		return c.Encoding.columnType() == e.columnType()
	}
	return c.Encoding.widen() == e.widen() || c.Numeric == Number && Number.includes(e)
}

func columnName(l *Layout, f Field, retyped bool, taken map[string]bool) string {
	const unnamed = "value"
	name := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '_'
		}
		return r
	}, cmp.Or(f.Key, unnamed))
	if strings.HasPrefix(name, HiddenPrefix) {
		name = "_" + name
	}
	suffix := f.Encoding.columnType()
	if !retyped && f.Number != 0 {
		suffix = strconv.Itoa(int(f.Number))
	}
	preferred := []string{name, name + "__" + suffix}
	if f.Key == "" && !l.isFormat1() && l.hasKey(unnamed) {
		preferred = preferred[1:]
	}
	for candidate := range candidates(name, f.Key+"."+suffix, preferred...) {
		if !taken[candidate] {
			name = candidate
			break
		}
	}
	return name
}

func (v *View) addExceptions(l *Layout, hasNumberType bool) {
	fields, places := map[identity]Field{}, map[identity]bool{}
	for _, f := range l.Fields {
		fields[f.identity()], places[f.place()] = f, true
	}
	for i := range v.Columns {
		c := &v.Columns[i]
		var member Member
		switch f, has := fields[c.identity()]; {
		case has && f.Encoding.columnType() == c.Encoding.columnType():
			member = f.Member
		case has && c.Numeric != "" && (f.Encoding.widen() != "" || f.Encoding == JSON): // JSON may be a union with numbers
			c.Outgrown = c.Outgrown || c.Numeric.includes(f.Encoding) && !c.Encoding.includes(f.Encoding)
			member = Member{Key: f.Key, Whole: f.Whole, Encoding: c.Encoding}
			if !hasNumberType && c.Numeric == Float64 && (f.Encoding == Int64 || f.Encoding == Uint64) {
				member.Encoding = IntegerAsFloat
			}
		case !has && !c.Whole && !places[c.place()]:
			continue // the key is no other field's, so reading it does no harm
		}
		if member != c.Member {
			c.except(member, l.ID)
		}
	}
}

func (c *Column) except(member Member, layout int64) {
	i := slices.IndexFunc(c.exceptions, func(e exception) bool { return e.member == member })
	if i < 0 {
		i, c.exceptions = len(c.exceptions), append(c.exceptions, exception{member: member})
	}
	c.exceptions[i].layouts = append(c.exceptions[i].layouts, strconv.FormatInt(layout, 10))
}
