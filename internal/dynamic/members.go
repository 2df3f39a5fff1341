package dynamic

import (
	"math/bits"

	"github.com/protobridge/protobridge/internal/decode"
)

// An object is a message that is being written.
type object struct {
	plan  *Plan
	open  *field // the list or map that the next field may continue
	index int    // of the last element in it

	// seen has a bit for each slot that has been written. Past 64 slots,
	// which few messages have, the further words are on the walker's stack.
	seen uint64

	// Where its parts of the walker's stacks start.
	moreSeen, unknown, keys int
}

// members appends a message's fields, each after a comma: those on the wire
// as they come, then the zero values of the others, then the unknown fields.
func (w *walker) members(dst []byte, p *Plan, wire []byte) (_ []byte, err error) {
	p.ready()
	o := object{plan: p, moreSeen: len(w.seen), unknown: len(w.unknown), keys: len(w.keys)}
	for slot := 64; slot < p.slots; slot += 64 {
		w.seen = append(w.seen, 0)
	}
	if w.careful {
		dst, err = w.arrangedFields(dst, &o, wire)
	} else {
		dst, err = w.fields(dst, &o, wire)
	}
	if err == nil && o.open != nil {
		dst, err = w.closeField(dst, &o)
	}
	if err != nil {
		return dst, err
	}

	for word, slots := range p.zeroSlots {
		if missing := slots &^ *w.seenWord(&o, word); missing != 0 {
			dst = p.appendZeros(dst, 64*word, missing)
		}
	}
	w.seen = w.seen[:o.moreSeen]
	if len(w.unknown) > o.unknown {
		if p.form != objectForm {
			return dst, errStray
		}
		dst, err = w.base64(append(dst, `,"`+unknownKey+`":`...), w.unknown[o.unknown:])
		w.unknown = w.unknown[:o.unknown]
	}
	return dst, err
}

func (w *walker) seenWord(o *object, word int) *uint64 {
	if word == 0 {
		return &o.seen
	}
	return &w.seen[o.moreSeen+word-1]
}

// fields appends the fields in wire, in any order. It returns errNeedsMerge
// when it meets a slot that has been written already.
func (w *walker) fields(dst []byte, o *object, wire []byte) (_ []byte, err error) {
	for at := 0; at < len(wire); {
		tag, number, start, end := readCommon(wire, at)
		if end == 0 {
			if tag, number, start, end, err = w.readAny(wire, at); err != nil {
				return dst, inField(o.plan.field(tag), noIndex, err)
			}
		}
		f := o.plan.field(tag)
		if f == nil {
			w.unknown, at = append(w.unknown, wire[at:end]...), end
			continue
		}
		if at = end; f.repeated && number == 0 && f.isPacked(tag) {
			continue
		}

		if f == o.open {
			dst = append(dst, ',')
			o.index++
		} else {
			if o.open != nil {
				if dst, err = w.closeField(dst, o); err != nil {
					return dst, err
				}
			}
			seen, bit := w.seenWord(o, int(f.slot/64)), uint64(1)<<(f.slot%64)
			if *seen&bit != 0 {
				return dst, errNeedsMerge
			}
			*seen |= bit
			if f.omitZero && number&f.mask == 0 {
				continue
			}
			if dst = f.opening.appendTo(dst); f.repeated {
				o.open, o.index = f, 0
			}
		}

		// value takes any kind, but the commonest are worth a call less.
		switch {
		case f.kind == stringKind:
			dst, err = w.text(dst, wire[start:end])
		case f.kind == messageKind:
			dst, err = w.message(dst, f.plan, wire[start:start+int(number)])
		case f.kind < boolKind:
			dst, err = w.value(dst, f, number, wire[start:end])
		case f.isPacked(tag):
			dst, err = w.packed(dst, f, wire[start:end])
			o.index = noIndex
		default:
			dst, err = f.appendNumber(dst, number), nil
		}
		if err != nil {
			return dst, inField(f, o.index, err)
		}
		if len(dst) > w.limit {
			return dst, decode.ErrRowSize
		}
	}
	return dst, nil
}

// closeField ends the open list or map.
func (w *walker) closeField(dst []byte, o *object) ([]byte, error) {
	keys := w.keys[o.keys:]
	if len(keys) > 1 && !w.careful && w.repeatsKey(keys) {
		return dst, errNeedsMerge
	}
	dst = append(dst, o.open.closing)
	o.open, w.keys = nil, w.keys[:o.keys]
	return dst, nil
}

// appendZeros appends the zero values of slots from base on, a bit for each,
// with one copy for each stretch of them.
func (p *Plan) appendZeros(dst []byte, base int, slots uint64) []byte {
	for slots != 0 {
		// Adding its lowest bit clears a stretch of ones, and sets the bit after it.
		carried := slots + slots&-slots
		first, end := base+bits.TrailingZeros64(slots), base+bits.TrailingZeros64(carried)
		dst = append(dst, p.zeros[p.zeroAt[first]:p.zeroAt[end]]...)
		slots &= carried
	}
	return dst
}
