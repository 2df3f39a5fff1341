package avro

import (
	"math"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/jsonout"
	"github.com/protobridge/protobridge/internal/timestamps"
)

// run carries out steps from position at. It is one switch, so that a scalar
// field costs no call of its own. After an error, dst holds nothing of use.
func (w *walk) run(steps []step, dst []byte, at int) ([]byte, int) {
	for i := range steps {
		s := &steps[i]
		dst = append(dst, s.prefix...)
		if s.op == opUnion {
			var branch int
			if branch, at = w.index(at, len(s.inner), errBranch); at == failed {
				return dst, w.inField(s.field)
			}
			s = &s.inner[branch]
		}
		switch s.op {
		case opNull:
			dst = append(dst, "null"...)
		case opBoolean:
			dst, at = w.boolean(dst, at)
		case opInt, opLong:
			var n int64
			n, at = w.whole(s, at)
			dst = jsonout.Int(dst, n)
		case opFloat:
			var bits uint32
			bits, at = w.bits32(at)
			dst = jsonout.Float32(dst, math.Float32frombits(bits))
		case opDouble:
			var bits uint64
			bits, at = w.bits64(at)
			dst = jsonout.Float64(dst, math.Float64frombits(bits))
		case opString:
			dst, at = w.text(dst, at, s.size)
		case opEnum:
			dst, at = w.enum(s, dst, at)
		case opTimestamp, opLocalTimestamp, opDate, opTime:
			dst, at = w.time(s, dst, at)
		case opBytes, opDecimal, opBigDecimal, opUUID, opDuration:
			dst, at = w.binary(s, dst, at)
		case opRecord, opArray, opMap:
			dst, at = w.nested(s, dst, at)
		case opTaggedRecord:
			dst, at = w.appendTaggedRecord(&s.inner[0], dst, at)
		case opWrapped:
			dst, at = w.run(s.inner, dst, at)
		case opWholeAsFloat, opWholeAsDouble, opFloatAsDouble:
			dst, at = w.promoted(s, dst, at)
		case opSkip:
			at = w.skip(s.writer, at)
		case opFail:
			at = w.fail(s.err)
		}
		if at != failed && len(dst) > w.limit {
			at = w.fail(decode.ErrRowSize)
		}
		if at == failed {
			return dst, w.inField(steps[i].field)
		}
	}
	return dst, at
}

func (w *walk) whole(s *step, at int) (int64, int) {
	if s.narrow {
		return w.int(at)
	}
	return w.long(at)
}

func (w *walk) boolean(dst []byte, at int) ([]byte, int) {
	switch {
	case at == len(w.src):
		return dst, w.fail(ErrShort)
	case w.src[at] == 0:
		return append(dst, "false"...), at + 1
	case w.src[at] == 1:
		return append(dst, "true"...), at + 1
	}
	return dst, w.fail(errBoolean)
}

func (w *walk) text(dst []byte, at, size int) ([]byte, int) {
	text, at := w.sized(at, size)
	dst, ok := jsonout.String(dst, text)
	if !ok {
		return dst, w.fail(errUTF8)
	}
	return dst, at
}

func (w *walk) enum(s *step, dst []byte, at int) ([]byte, int) {
	i, at := w.index(at, len(s.symbols), errSymbol)
	if at == failed {
		return dst, failed
	}
	if err := s.symbols[i].err; err != nil {
		return dst, w.fail(err)
	}
	return append(dst, s.symbols[i].json...), at
}

func (w *walk) time(s *step, dst []byte, at int) ([]byte, int) {
	n, at := w.whole(s, at)
	var err error
	if s.op == opTimestamp {
		seconds, nanos := timestamps.Split(n, s.perSecond)
		dst, err = w.mode.Append(dst, seconds, nanos)
	} else {
		dst, err = appendCalendar(dst, s, n)
	}
	if err != nil {
		return dst, w.fail(err)
	}
	return dst, at
}

func (w *walk) binary(s *step, dst []byte, at int) ([]byte, int) {
	data, at := w.sized(at, s.size)
	if at == failed {
		return dst, failed
	}
	dst, err := appendBinary(dst, s, data)
	if err != nil {
		return dst, w.fail(err)
	}
	return dst, at
}

func (w *walk) promoted(s *step, dst []byte, at int) ([]byte, int) {
	if s.op == opFloatAsDouble {
		bits, at := w.bits32(at)
		return jsonout.Float64(dst, float64(math.Float32frombits(bits))), at
	}
	n, at := w.whole(s, at)
	if s.op == opWholeAsFloat {
		return jsonout.Float32(dst, float32(n)), at
	}
	return jsonout.Float64(dst, float64(n)), at
}

func (w *walk) nested(s *step, dst []byte, at int) ([]byte, int) {
	if w.depth++; w.depth > decode.MaxDepth {
		return dst, w.fail(decode.ErrDepth)
	}
	switch {
	case s.op == opArray:
		dst, at = w.array(s, dst, at)
	case s.op == opMap:
		dst, at = w.entries(s, dst, at)
	case s.record.order == nil:
		dst, at = w.run(s.record.steps, dst, at)
	default:
		dst, at = w.reordered(s.record, dst, at)
	}
	w.depth--
	return dst, at
}

func (w *walk) array(s *step, dst []byte, at int) ([]byte, int) {
	start := len(dst)
	for index := 0; ; {
		var count int
		if count, at = w.block(at, s.writer); count == 0 {
			return enclose(dst, start, '[', ']'), at
		}
		for end := index + count; index < end; index++ {
			before := len(dst)
			if dst, at = w.run(s.inner, append(dst, ','), at); at == failed {
				return dst, w.inItem(index)
			}
			// Items of no width are all alike, so one tells the size of all.
			if s.writer.items.zeroWidth && int64(end-index)*int64(len(dst)-before) > int64(w.limit-before) {
				return dst, w.fail(decode.ErrRowSize)
			}
		}
	}
}

// enclose brackets the members from start on, each of which has a leading comma.
func enclose(dst []byte, start int, opening, closing byte) []byte {
	if len(dst) == start {
		return append(dst, opening, closing)
	}
	dst[start] = opening
	return append(dst, closing)
}
