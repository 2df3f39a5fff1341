package dynamic

import (
	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
)

// A stray is an unknown field in a map entry or a special type, whose JSON has
// no place for it. ProtoJSON drops it, and writes a zero or a date of 1970 for
// what was another type. Here, the first walk ends at a stray, and the careful
// one keeps the whole entry or value as unknown to the nearest object.
//
// errStray remains where there is no such object, and in an entry that
// dynamicpb would have to merge, since it drops strays.
var errStray = fault.Record(fault.Malformed, "a map entry or well-known type holds a field that its schema lacks, or has with another wire type")

// hasStray looks as far as the next object, which keeps its own unknown fields.
// It leaves bytes that are malformed or too deep for the walk to refuse.
func (w *walker) hasStray(p *Plan, wire []byte, depth int) bool {
	isEntry := p.desc.IsMapEntry()
	if p.form == objectForm && !isEntry || depth > decode.MaxDepth {
		return false
	}
	if p.ready(); !isEntry {
		depth++
	}
	for len(wire) > 0 {
		tag, _, data, size, err := w.next(wire)
		if err != nil {
			return false
		}
		if f := p.field(tag); f == nil || f.plan != nil && w.hasStray(f.plan, data, depth) {
			return true
		}
		wire = wire[size:]
	}
	return false
}
