package avro

import "github.com/protobridge/protobridge/internal/decode"

// skip passes over a value, checking only what it needs to find the end.
func (w *walk) skip(s *Schema, at int) int {
	switch s.kind {
	case kindNull:
	case kindBoolean:
		_, at = w.fixed(at, 1)
	case kindInt, kindLong, kindEnum:
		_, at = w.long(at)
	case kindFloat:
		_, at = w.bits32(at)
	case kindDouble:
		_, at = w.bits64(at)
	case kindString, kindBytes:
		_, at = w.bytes(at)
	case kindFixed:
		_, at = w.fixed(at, s.size)
	case kindUnion:
		var i int
		if i, at = w.index(at, len(s.branches), errBranch); at != failed {
			at = w.skip(s.branches[i], at)
		}
	default:
		if w.depth++; w.depth > decode.MaxDepth {
			return w.fail(decode.ErrDepth)
		}
		if s.kind == kindRecord {
			at = w.skipFields(s, at)
		} else {
			at = w.skipItems(s, at)
		}
		w.depth--
	}
	return at
}

func (w *walk) skipFields(s *Schema, at int) int {
	for i := range s.stored {
		if at = w.skip(s.stored[i].schema, at); at == failed {
			return w.inField(s.stored[i].name)
		}
	}
	return at
}

func (w *walk) skipItems(s *Schema, at int) int {
	for index := 0; ; {
		var count int
		if count, at = w.block(at, s); count == 0 {
			return at
		}
		if s.kind == kindArray && s.items.zeroWidth {
			continue
		}
		for end := index + count; index < end; index++ {
			if s.kind == kindMap {
				_, at = w.bytes(at)
			}
			if at != failed {
				at = w.skip(s.items, at)
			}
			if at == failed {
				return w.inItem(index)
			}
		}
	}
}
