package avro

import (
	"bytes"
	"hash/maphash"
	"math/bits"
	"slices"
	"sync"
)

// A member locates `,"key":value` in the output, relative to its object's start.
type member struct{ start, keyEnd, end uint32 }

func (m member) key(object []byte) []byte { return object[m.start:m.keyEnd] }

// scratch is the memory of objects whose members may have to move.
type scratch struct {
	members []member // a stack: an inner object's come after the outer's
	table   []uint32 // a hash table of indexes into members, plus one
}

var (
	scratchPool = sync.Pool{New: func() any { return new(scratch) }}
	keySeed     = maphash.MakeSeed()
)

func (w *walk) borrow() *scratch {
	if w.scratch == nil {
		w.scratch = scratchPool.Get().(*scratch)
		w.scratch.members = w.scratch.members[:0]
	}
	return w.scratch
}

func (w *walk) release() {
	if w.scratch != nil {
		scratchPool.Put(w.scratch)
	}
}

// reordered writes a record's fields as they come, then moves them into the
// reader's order.
func (w *walk) reordered(r *record, dst []byte, at int) ([]byte, int) {
	sc := w.borrow()
	start, base := len(dst), len(sc.members)
	for i := range r.steps {
		from := len(dst)
		if dst, at = w.run(r.steps[i:i+1], dst, at); at == failed {
			return dst, failed
		}
		sc.members = append(sc.members, member{start: uint32(from - start), end: uint32(len(dst) - start)})
	}
	size := len(dst) - start
	for _, i := range r.order {
		m := sc.members[base+i]
		dst = append(dst, dst[start:][m.start:m.end]...)
	}
	sc.members = sc.members[:base]
	return enclose(append(dst[:start], dst[start+size:]...), start, '{', '}'), at
}

// entries writes a map. Of entries with the same key the last one stays, as
// in Avro's own readers; JSON parsers disagree about repeated keys.
func (w *walk) entries(s *step, dst []byte, at int) ([]byte, int) {
	count, at := w.block(at, s.writer)
	if count == 0 {
		return append(dst, "{}"...), at
	}
	sc := w.borrow()
	start, base := len(dst), len(sc.members)
	for index := 0; count > 0; count, at = w.block(at, s.writer) {
		for end := index + count; index < end; index++ {
			m := member{start: uint32(len(dst) - start)}
			if dst, at = w.text(append(dst, ','), at, sizePrefixed); at != failed {
				m.keyEnd = uint32(len(dst) - start)
				dst, at = w.run(s.inner, append(dst, ':'), at)
			}
			if at == failed {
				// The key is part of the payload, so errors give the entry's number.
				return dst, w.inItem(index)
			}
			m.end = uint32(len(dst) - start)
			sc.members = append(sc.members, m)
		}
	}
	members := sc.members[base:]
	isAmbiguous := s.tagKeys != tagKeys{} && s.tagKeys.matchMap(dst[start:], members)
	if sc.markRepeats(dst[start:], members) {
		object := dst[start:]
		dst = dst[:start]
		for _, m := range members {
			dst = append(dst, object[m.start:m.end]...)
		}
		// What was dropped still counts, or repeats could buy unbounded work.
		w.limit -= start + len(object) - len(dst)
	}
	sc.members = sc.members[:base]
	if dst = enclose(dst, start, '{', '}'); isAmbiguous {
		dst = wrapMap(dst, start)
	}
	return dst, at
}

// fewKeys is the most keys for which comparing all pairs beats hashing.
const fewKeys = 6

// markRepeats empties each member whose key comes again, and reports whether there is one.
func (sc *scratch) markRepeats(object []byte, members []member) (found bool) {
	replaces := func(later, earlier int) bool {
		same := bytes.Equal(members[later].key(object), members[earlier].key(object))
		if same {
			members[earlier].end, found = members[earlier].start, true
		}
		return same
	}
	if len(members) <= fewKeys {
		for later := range members {
			for earlier := range later {
				replaces(later, earlier)
			}
		}
		return found
	}
	size := 1 << bits.Len(uint(len(members)*3/2))
	sc.table = slices.Grow(sc.table[:0], size)[:size]
	clear(sc.table)
	for i, m := range members {
		slot := int(maphash.Bytes(keySeed, m.key(object))) & (size - 1)
		for sc.table[slot] != 0 && !replaces(i, int(sc.table[slot]-1)) {
			slot = (slot + 1) & (size - 1)
		}
		sc.table[slot] = uint32(i + 1)
	}
	return found
}
