package dynamic

import (
	"encoding/binary"
	"math/bits"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/protobridge/protobridge/internal/decode"
)

// readCommon reads the field at wire[at:] if that is quick: it is well formed,
// no group, and has a tag of one or two bytes. Otherwise end is 0. A numeric
// field gives a number. The data of any other is wire[start:end].
func readCommon(wire []byte, at int) (tag, number uint64, start, end int) {
	if at+1 >= len(wire) {
		return 0, 0, 0, 0
	}
	tag, number, start = uint64(wire[at]), uint64(wire[at+1]), at+1
	if tag >= 0x80 {
		if number >= 0x80 || at+2 >= len(wire) {
			return 0, 0, 0, 0
		}
		tag, number, start = tag&0x7f|number<<7, uint64(wire[at+2]), at+2
	}
	switch wireType := protowire.Type(tag & 7); {
	case tag>>3 == 0:
	case wireType == protowire.BytesType || wireType == protowire.VarintType:
		size := 1
		if number >= 0x80 {
			// The word may reach past this message, into the rest of the record.
			if start+8 > cap(wire) {
				return 0, 0, 0, 0
			}
			if number, size = shortVarint(binary.LittleEndian.Uint64(wire[start : start+8])); size > min(8, len(wire)-start) {
				return 0, 0, 0, 0
			}
		}
		start += size
		if wireType == protowire.VarintType {
			return tag, number, start, start
		}
		if number <= uint64(len(wire)-start) {
			return tag, number, start, start + int(number)
		}
	case wireType == protowire.Fixed64Type && start+8 <= len(wire):
		return tag, binary.LittleEndian.Uint64(wire[start : start+8 : start+8]), start, start + 8
	case wireType == protowire.Fixed32Type && start+4 <= len(wire):
		return tag, uint64(binary.LittleEndian.Uint32(wire[start : start+4 : start+4])), start, start + 4
	}
	return 0, 0, 0, 0
}

// shortVarint reads the varint that starts a word, with no branch, since its
// length is hard to predict. The size is 9 if it does not end in the word.
func shortVarint(word uint64) (number uint64, size int) {
	stops := ^word & 0x80808080_80808080
	word &= stops - 1
	word = word&0x007f007f_007f007f | word&0x7f007f00_7f007f00>>1
	word = word&0x00003fff_00003fff | word&0x3fff0000_3fff0000>>2
	return word&0x0fffffff | word>>32<<28, bits.TrailingZeros64(stops)>>3 + 1
}

// readAny is readCommon for every field. The number of a field that is not
// numeric is the length of its data, which in a group stops before end.
// On error the tag is 0 if it could not be read.
func (w *walker) readAny(wire []byte, at int) (tag, number uint64, start, end int, err error) {
	tag, size := protowire.ConsumeVarint(wire[at:])
	switch {
	case size < 0:
		return 0, 0, 0, 0, wireError(size)
	case tag>>3 == 0 || tag>>3 > uint64(protowire.MaxValidNumber):
		return 0, 0, 0, 0, errFieldNumber
	}
	start = at + size
	switch wireType := protowire.Type(tag & 7); wireType {
	case protowire.VarintType, protowire.Fixed32Type, protowire.Fixed64Type:
		number, size = readNumber(wireType, wire[start:])
		end = start + size
	case protowire.BytesType:
		var data []byte
		data, size = protowire.ConsumeBytes(wire[start:])
		number, start, end = uint64(len(data)), start+size-len(data), start+size
	case protowire.StartGroupType:
		g, _, err := w.measureGroup(protowire.Number(tag>>3), wire[start:], w.depth+1)
		return tag, uint64(g.content), start, start + g.size, err
	default:
		return tag, 0, 0, 0, errWireType
	}
	if size < 0 {
		return tag, 0, 0, 0, wireError(size)
	}
	return tag, number, start, end, nil
}

// next reads the field at the start of wire, for loops where a few more
// nanoseconds do not count.
func (w *walker) next(wire []byte) (tag, number uint64, data []byte, size int, err error) {
	tag, number, start, size := readCommon(wire, 0)
	if size == 0 {
		tag, number, start, size, err = w.readAny(wire, 0)
	}
	if wireType := protowire.Type(tag & 7); wireType == protowire.BytesType || wireType == protowire.StartGroupType {
		data = wire[start : start+int(number)]
	}
	return tag, number, data, size, err
}

// readNumber returns a negative size on error, as protowire does.
func readNumber(wireType protowire.Type, wire []byte) (number uint64, size int) {
	switch {
	case wireType == protowire.VarintType:
		if len(wire) >= 8 {
			if number, size = shortVarint(binary.LittleEndian.Uint64(wire)); size <= 8 {
				return number, size
			}
		}
		return protowire.ConsumeVarint(wire)
	case wireType == protowire.Fixed64Type && len(wire) >= 8:
		return binary.LittleEndian.Uint64(wire), 8
	case wireType == protowire.Fixed32Type && len(wire) >= 4:
		return uint64(binary.LittleEndian.Uint32(wire)), 4
	}
	return 0, -1
}

// A group is the length of a group after its start tag, without and with its end tag.
type group struct{ content, size int }

// longGroup is the number of steps past which a group's length is remembered.
// A group has no length on the wire, so without that each level of nested
// groups would scan all the levels below it again.
const longGroup = 32

// measureGroup finds the end of the group whose content starts wire. It also
// returns the steps that it would take to find it again.
func (w *walker) measureGroup(number protowire.Number, wire []byte, depth int) (g group, steps int, err error) {
	switch {
	case depth > decode.MaxDepth:
		return group{}, 0, decode.ErrDepth
	case len(wire) == 0:
		return group{}, 0, errCutShort
	}
	if g, ok := w.groups[&wire[0]]; ok {
		return g, 1, nil
	}
	for at := 0; ; steps++ {
		inner, wireType, tagSize := protowire.ConsumeTag(wire[at:])
		if tagSize < 0 {
			return group{}, 0, wireError(tagSize)
		}
		rest := wire[at+tagSize:]
		var size int
		switch {
		case wireType == protowire.EndGroupType && inner == number:
			if g = (group{at, at + tagSize}); steps >= longGroup {
				w.groups[&wire[0]], steps = g, 1
			}
			return g, steps, nil
		case wireType == protowire.StartGroupType:
			nested, nestedSteps, err := w.measureGroup(inner, rest, depth+1)
			if err != nil {
				return group{}, 0, err
			}
			size, steps = nested.size, steps+nestedSteps
		default:
			if size = protowire.ConsumeFieldValue(inner, wireType, rest); size < 0 {
				return group{}, 0, wireError(size)
			}
		}
		at += tagSize + size
	}
}

// A pair holds fields 1 and 2 of a map entry or an Any, each as readAny gives it.
// Neither can be a group.
type pair struct {
	numbers [2]uint64
	data    [2][]byte
	sent    [2]int // how many times
}

// readPair keeps the last value of each field.
func (w *walker) readPair(into *pair, p *Plan, wire []byte) (err error) {
	for at := 0; at < len(wire); {
		tag, number, start, end := readCommon(wire, at)
		if end == 0 {
			if tag, number, start, end, err = w.readAny(wire, at); err != nil {
				return err
			}
		}
		if p.field(tag) == nil {
			return errStray
		}
		i := (tag>>3 - 1) & 1
		into.numbers[i], into.data[i], at = number, wire[start:end], end
		into.sent[i]++
	}
	return nil
}

// readMergedPair is readPair with the merge rules applied.
func (w *walker) readMergedPair(into *pair, p *Plan, wire []byte) error {
	if err := w.readPair(into, p, wire); err != nil || max(into.sent[0], into.sent[1]) <= 1 {
		return err
	}
	wire, err := w.merge(p, wire)
	if err != nil {
		return err
	}
	*into = pair{}
	return w.readPair(into, p, wire)
}
