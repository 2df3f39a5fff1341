package dynamic

import (
	"cmp"
	"slices"

	"github.com/protobridge/protobridge/internal/fault"
)

// errNeedsMerge ends the first walk over a record. The careful walk never returns it.
var errNeedsMerge = fault.Record(fault.Malformed, "a field was sent twice")

// A run is a stretch of a message's bytes whose fields share one slot.
type run struct {
	slot       uint32
	start, end uint32
	kind       runKind
}

type runKind uint8

const (
	oneValue   runKind = iota
	manyValues         // of a slot that holds only one
	elements           // of a list
	entries            // of a map
)

// arrangedFields is fields for a message that may need merging. It brings the
// runs of each slot together, which is all that a split list or map needs.
// Only the slots where values compete are merged; the rest is not even copied.
func (w *walker) arrangedFields(dst []byte, o *object, wire []byte) ([]byte, error) {
	base := len(w.runs)
	if err := w.pushRuns(o.plan, wire); err != nil {
		return dst, err
	}
	runs := w.runs[base:]
	slices.SortFunc(runs, func(a, b run) int {
		return cmp.Compare(uint64(a.slot)<<32|uint64(a.start), uint64(b.slot)<<32|uint64(b.start))
	})

	var contested []byte
	for len(runs) > 0 {
		count := 1
		for count < len(runs) && runs[count].slot == runs[0].slot {
			count++
		}
		compete, err := w.compete(o.plan, wire, runs[:count])
		for _, r := range runs[:count] {
			if compete {
				contested = append(contested, wire[r.start:r.end]...)
			} else if err == nil {
				dst, err = w.fields(dst, o, wire[r.start:r.end])
			}
		}
		if err != nil {
			return dst, err
		}
		runs = runs[count:]
	}
	if w.runs = w.runs[:base]; contested == nil {
		return dst, nil
	}
	merged, err := w.merge(o.plan, contested)
	if err != nil {
		return dst, err
	}
	return w.fields(dst, o, merged)
}

// pushRuns splits a message into runs, and sets its unknown fields aside.
func (w *walker) pushRuns(p *Plan, wire []byte) error {
	base := len(w.runs)
	for end := 0; end < len(wire); {
		tag, _, data, size, err := w.next(wire[end:])
		f := p.field(tag)
		if err != nil {
			return inField(f, noIndex, err)
		}
		start := end
		if end += size; f == nil || p.form == objectForm && f.plan != nil && w.hasStray(f.plan, data, w.depth) {
			w.unknown = append(w.unknown, wire[start:end]...)
			continue
		}
		r := run{slot: f.slot, start: uint32(start), end: uint32(end), kind: oneValue}
		switch {
		case f.kind == entryKind:
			r.kind = entries
		case f.repeated:
			r.kind = elements
		}

		switch last := len(w.runs) - 1; {
		case last >= base && w.runs[last].slot == r.slot && w.runs[last].end == r.start:
			w.runs[last].end, w.runs[last].kind = r.end, max(r.kind, manyValues)
		case len(w.runs)*runCost > maxMergeCost:
			return errMergeCost
		default:
			w.runs = append(w.runs, r)
		}
	}
	return nil
}

// compete reports whether a value in the runs of one slot replaces another, or merges with it.
func (w *walker) compete(p *Plan, wire []byte, runs []run) (bool, error) {
	if kind := runs[0].kind; kind != entries {
		return kind == manyValues || kind == oneValue && len(runs) > 1, nil
	}
	base := len(w.keys)
	for _, r := range runs {
		for rest := wire[r.start:r.end]; len(rest) > 0; {
			tag, _, data, size, _ := w.next(rest) // pushRuns has read it before
			f := p.field(tag)
			f.plan.ready()
			var e pair
			if err := w.readPair(&e, f.plan, data); err != nil {
				return false, inField(f, len(w.keys)-base, err)
			}
			w.keys, rest = append(w.keys, hashKey(f.plan.dense[1], &e)), rest[size:]
		}
	}
	repeats := w.repeatsKey(w.keys[base:])
	w.keys = w.keys[:base]
	return repeats, nil
}
