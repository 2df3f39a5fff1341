package avro

import (
	"fmt"
	"slices"
)

// promotions lists the other types that can read each type.
var promotions = map[kind][]kind{
	kindInt:    {kindLong, kindFloat, kindDouble},
	kindLong:   {kindFloat, kindDouble},
	kindFloat:  {kindDouble},
	kindString: {kindBytes},
	kindBytes:  {kindString},
}

// mismatch returns why reader cannot read writer, leaving their fields and
// items aside. The writer is no union.
func mismatch(writer, reader *Schema) error {
	w, r := writer.logical, reader.logical
	switch {
	case !sameMeaning(writer, reader) || !sameName(writer, reader) ||
		writer.kind != reader.kind && !slices.Contains(promotions[writer.kind], reader.kind):
		return fmt.Errorf("written as %s, which the reader's %s cannot read", writer.label(), reader.label())
	case writer.size != reader.size:
		return fmt.Errorf("written as a fixed of size %d, but the reader's has size %d", writer.size, reader.size)
	case w.op == opDecimal && r.op == opDecimal && w != r:
		return fmt.Errorf("written as decimal(%d,%d), but the reader has decimal(%d,%d)", w.precision, w.scale, r.precision, r.scale)
	}
	return nil
}

// sameMeaning refuses pairs whose base types fit, but which would turn days
// into milliseconds or the digits of a string into a decimal's bytes.
func sameMeaning(writer, reader *Schema) bool {
	w, r := writer.logical.op, reader.logical.op
	if w != opNone && r != opNone || writer.kind == kindString || reader.kind == kindString {
		return w == r
	}
	return true
}

// sameName compares names without their namespaces.
func sameName(writer, reader *Schema) bool {
	_, written := splitName(writer.name)
	is := func(full string) bool {
		_, name := splitName(full)
		return name == written
	}
	return is(reader.name) || slices.ContainsFunc(reader.aliases, is)
}

// branchFor returns the branch of a union that reads writer, or else s. As in
// Java, the same type goes before a promotion: otherwise ["float","long"]
// would round its own longs.
func (s *Schema) branchFor(writer *Schema) *Schema {
	for _, preferred := range []func(*Schema) bool{
		func(b *Schema) bool { return b == writer },
		func(b *Schema) bool { return b.kind == writer.kind && b.name == writer.name },
		func(b *Schema) bool { return b.kind == writer.kind && slices.Contains(b.aliases, writer.name) },
		func(b *Schema) bool { return b.kind == writer.kind },
		func(*Schema) bool { return true },
	} {
		for _, branch := range s.branches {
			if preferred(branch) && mismatch(writer, branch) == nil {
				return branch
			}
		}
	}
	return s
}

// absent marks a field of the reader that the writer lacks.
const absent = -1

// pairFields returns, for each of the reader's fields, the index of the
// writer's. Names go before aliases, and no field is read twice.
func pairFields(writer, reader *Schema) []int {
	free := make(map[string]int, len(writer.fields))
	for i, f := range writer.fields {
		free[f.name] = i
	}
	pairs := slices.Repeat([]int{absent}, len(reader.fields))
	claim := func(i int, name string) {
		if written, ok := free[name]; ok && pairs[i] == absent {
			pairs[i] = written
			delete(free, name)
		}
	}
	for i, f := range reader.fields {
		claim(i, f.name)
	}
	for i, f := range reader.fields {
		for _, alias := range f.aliases {
			claim(i, alias)
		}
	}
	return pairs
}
