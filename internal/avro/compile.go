package avro

import (
	"fmt"
	"slices"
	"strings"

	"github.com/protobridge/protobridge/internal/jsonout"
	"github.com/protobridge/protobridge/internal/timestamps"
)

// Compile returns the plan that reads what writer wrote in the shape of
// reader, or as written if reader is nil. What the reader cannot read is an
// error only of the records that hold it, so that an unused branch or symbol
// does no harm.
func Compile(writer, reader *Schema, opts Options) (*Plan, error) {
	if reader == nil {
		reader = writer
	}
	branch := reader
	if writer.kind != kindUnion {
		branch = reader.branchFor(writer)
	}
	if !opts.TagTopLevel {
		reader = branch
	}
	c := newCompiler(opts.Timestamps)
	c.defaults = newDefaults(opts.Timestamps)
	root := c.value(writer, reader)
	if c.defaults.exhausted() {
		return nil, errDefaultsSize
	}
	if opts.RawBytes && writer.root && writer.kind == kindBytes {
		root.size = sizeRest
	}
	return &Plan{steps: []step{root}, mode: opts.Timestamps, typ: branch.describe()}, nil
}

type pair struct{ writer, reader *Schema }

type compiler struct {
	mode     timestamps.Mode
	records  map[pair]*record
	enums    map[pair][]symbol
	defaults *defaults
}

func newCompiler(mode timestamps.Mode) *compiler {
	return &compiler{mode: mode, records: map[pair]*record{}, enums: map[pair][]symbol{}}
}

func (c *compiler) value(writer, reader *Schema) step {
	if writer.kind != kindUnion {
		return c.compileBranch(writer, reader.branchFor(writer), reader)
	}
	s := step{op: opUnion, writer: writer}
	for _, branch := range writer.branches {
		if reader == writer {
			s.inner = append(s.inner, c.compileBranch(branch, branch, reader))
		} else {
			s.inner = append(s.inner, c.value(branch, reader))
		}
	}
	return s
}

// compileType is value for a writer that is no union, once the reader's branch is chosen.
func (c *compiler) compileType(writer, reader *Schema) step {
	s := step{writer: writer, narrow: writer.kind == kindInt, size: sizePrefixed}
	if s.err = mismatch(writer, reader); s.err != nil {
		s.op = opFail
		return s
	}
	s.op, s.scale, s.perSecond = reader.op(), reader.logical.scale, reader.logical.perSecond
	if writer.logical.perSecond != 0 {
		// The number counts the writer's unit, whichever the reader has.
		s.perSecond = writer.logical.perSecond
	}
	switch writer.kind {
	case kindInt, kindLong:
		switch s.op {
		case opFloat:
			s.op = opWholeAsFloat
		case opDouble:
			s.op = opWholeAsDouble
		}
	case kindFloat:
		if s.op == opDouble {
			s.op = opFloatAsDouble
		}
	case kindFixed:
		s.size = writer.size
	case kindArray, kindMap:
		s.inner = []step{c.value(writer.items, reader.items)}
	case kindEnum:
		s.symbols = c.enum(writer, reader)
	case kindRecord:
		s.record = c.record(writer, reader)
	}
	return s
}

func (c *compiler) enum(writer, reader *Schema) []symbol {
	if symbols, ok := c.enums[pair{writer, reader}]; ok {
		return symbols
	}
	known := make(map[string]bool, len(reader.symbols))
	for _, name := range reader.symbols {
		known[name] = true
	}
	// The symbol that was written is payload, so the error lists what the reader lacks.
	const maxListed = 5
	missing := slices.DeleteFunc(slices.Clone(writer.symbols), func(name string) bool { return known[name] })
	if len(missing) > maxListed {
		missing = append(missing[:maxListed], "others")
	}
	errMissing := fmt.Errorf("the reader's %s has no symbol %s and no default", reader.label(), strings.Join(missing, " or "))

	symbols := make([]symbol, len(writer.symbols))
	for i, name := range writer.symbols {
		switch {
		case known[name]:
			symbols[i].json = quote(name)
		case known[reader.fallback]:
			symbols[i].json = quote(reader.fallback)
		default:
			symbols[i].err = errMissing
		}
	}
	c.enums[pair{writer, reader}] = symbols
	return symbols
}

func (c *compiler) record(writer, reader *Schema) *record {
	if r := c.records[pair{writer, reader}]; r != nil {
		return r
	}
	r := &record{}
	c.records[pair{writer, reader}] = r

	steps := make([]step, len(writer.fields))
	for i, f := range writer.fields {
		steps[i] = step{op: opSkip, writer: f.schema, field: f.name}
	}
	order := pairFields(writer, reader)
	inOrder := slices.IsSorted(slices.DeleteFunc(slices.Clone(order), func(i int) bool { return i == absent }))
	for i, f := range reader.fields {
		var s step
		if order[i] == absent {
			s = c.defaults.step(&f)
			order[i], steps = len(steps), append(steps, step{})
		} else {
			s = c.value(writer.fields[order[i]].schema, f.schema)
		}
		s.prefix, s.field = ","+quote(f.name)+":"+s.prefix, f.name
		steps[order[i]] = s
	}
	if inOrder {
		r.steps = inSequence(steps, order, len(writer.fields))
	} else {
		r.steps, r.order = steps, order
	}
	return r
}

// inSequence arranges a record's steps so that one pass writes the object.
// The first written of them are the writer's fields; the rest are defaults.
func inSequence(steps []step, order []int, written int) []step {
	var sequence []step
	next := 0 // the writer's first field that is not in the sequence yet
	skipUntil := func(end int) {
		for ; next < end; next++ {
			if !steps[next].writer.zeroWidth {
				sequence = append(sequence, steps[next])
			}
		}
	}
	end := "{}"
	for n, i := range order {
		if i < written {
			skipUntil(i)
			next++
		}
		if n == 0 {
			steps[i].prefix, end = "{"+steps[i].prefix[1:], "}"
		}
		sequence = append(sequence, steps[i])
	}
	skipUntil(written)
	return append(sequence, step{prefix: end})
}

func quote(name string) string { return string(jsonout.Quote(nil, name)) }
