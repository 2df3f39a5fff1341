package jsondoc

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"math/bits"
	"slices"
)

// names finds the members whose name comes again in their object, in linear
// time and, once warm, without allocating.
type names struct {
	open      []name   // of the objects that are open, outermost first
	unescaped []byte   // "a" and "\u0061" are the same name
	table     []uint32 // open addressing: 0, or an index in the object plus 1
	replaced  []span   // such members in the source, each with its comma
}

type span struct{ start, end uint32 }

// A name is a part of the source or, if it was escaped, of names.unescaped.
type name struct {
	start, end uint32
	escaped    bool
	member     uint32 // where its member starts in the source
}

const (
	// fewNames are faster to compare pair by pair than to hash.
	fewNames = 16
	// keptBytes bounds what one outsized value leaves in the pool.
	keptBytes = 1 << 20
)

// seed is random, so that no value can be made to collide.
var seed = maphash.MakeSeed()

func (n *names) reset() {
	if cap(n.open)*16+cap(n.replaced)*8+cap(n.unescaped) > keptBytes {
		*n = names{}
	}
	n.open, n.unescaped, n.replaced = n.open[:0], n.unescaped[:0], n.replaced[:0]
}

// add notes the string at src[start:end], quotes included.
func (n *names) add(src []byte, start, end int, escaped bool) {
	added := name{uint32(start + 1), uint32(end - 1), escaped, uint32(start)}
	if escaped {
		added.start = uint32(len(n.unescaped))
		n.unescaped = Unquote(n.unescaped, src[start:end])
		added.end = uint32(len(n.unescaped))
	}
	n.open = append(n.open, added)
}

func (n *names) text(src []byte, of name) []byte {
	if of.escaped {
		src = n.unescaped
	}
	return src[of.start:of.end]
}

// replaces reports whether two members have one name, and then notes the earlier.
func (n *names) replaces(src []byte, object []name, later, earlier int) bool {
	same := bytes.Equal(n.text(src, object[later]), n.text(src, object[earlier]))
	if same {
		n.replaced = append(n.replaced, span{object[earlier].member, object[earlier+1].member})
	}
	return same
}

// close ends the object whose names start at first.
func (n *names) close(src []byte, first int) {
	object := n.open[first:]
	n.open = n.open[:first]
	if len(object) <= fewNames {
		var lengths uint64 // a name can only repeat one of its length
		for i, a := range object {
			size := a.end - a.start
			bit := uint64(1) << (size % 64)
			for j := i - 1; lengths&bit != 0 && j >= 0; j-- {
				if object[j].end-object[j].start == size && n.replaces(src, object, i, j) {
					break
				}
			}
			lengths |= bit
		}
		return
	}

	size := 2 << bits.Len(uint(len(object)))
	n.table = slices.Grow(n.table[:0], size)[:size]
	clear(n.table)
	mask := uint64(size - 1)
	for i, a := range object {
		slot := maphash.Bytes(seed, n.text(src, a)) & mask
		for n.table[slot] != 0 && !n.replaces(src, object, i, int(n.table[slot]-1)) {
			slot = (slot + 1) & mask
		}
		n.table[slot] = uint32(i + 1)
	}
}

// withoutReplaced returns a copy of src in which no name is repeated.
func (n *names) withoutReplaced(src []byte) []byte {
	slices.SortFunc(n.replaced, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	kept, from := make([]byte, 0, len(src)), uint32(0)
	for _, member := range n.replaced {
		if member.start >= from { // else it is inside one that has gone
			kept, from = append(kept, src[from:member.start]...), member.end
		}
	}
	return append(kept, src[from:]...)
}
