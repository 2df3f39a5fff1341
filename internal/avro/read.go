package avro

import (
	"encoding/binary"
	"errors"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/timestamps"
)

// ErrShort is the cause of an error for bytes that end inside a value.
var ErrShort = errors.New("the record is cut short")

var (
	errTrailing = fault.Record(fault.Malformed, "trailing bytes after the Avro value; another schema may have written it")
	errVarint   = errors.New("number overflows a long")
	errInt      = errors.New("number overflows an int")
	errBoolean  = errors.New("boolean is neither 0 nor 1")
	errLength   = errors.New("negative length")
	errBranch   = errors.New("union index is out of range")
	errSymbol   = errors.New("enum index is out of range")
	errUTF8     = errors.New("invalid UTF-8")
)

// failed is the position that a walk's methods return after an error. They
// pass positions in and out, which keeps them in registers.
const failed = -1

// A walk is one pass over a body.
type walk struct {
	src     []byte
	mode    timestamps.Mode
	limit   int // of the output's length
	depth   int
	scratch *scratch

	err  error
	path decode.Path // where err arose
}

func (w *walk) fail(err error) int {
	w.err = err
	return failed
}

// inField and inItem add to the path of an error on its way up.
func (w *walk) inField(name string) int {
	if name != "" {
		w.path.InField(name)
	}
	return failed
}

func (w *walk) inItem(index int) int {
	w.path.InItem(index)
	return failed
}

// fault returns the error of a walk that failed.
func (w *walk) fault() error {
	cause, ok := fault.CauseOf(w.err)
	if !ok {
		cause = fault.Malformed
	}
	if len(w.path) == 0 {
		return &fault.RecordError{Cause: cause, Err: w.err}
	}
	const maxSteps = 24
	return fault.Record(cause, "field %s: %w", w.path.Text(maxSteps), w.err)
}

func (w *walk) long(at int) (int64, int) {
	var n uint64
	for shift, src := uint(0), w.src; at < len(src); shift += 7 {
		b := src[at]
		at++
		if shift == 63 && b > 1 {
			return 0, w.fail(errVarint)
		}
		n |= uint64(b&0x7f) << (shift & 63)
		if b < 0x80 {
			return int64(n>>1) ^ -int64(n&1), at
		}
	}
	return 0, w.fail(ErrShort)
}

func (w *walk) int(at int) (int64, int) {
	n, at := w.long(at)
	if n != int64(int32(n)) {
		return 0, w.fail(errInt)
	}
	return n, at
}

// small returns the number at a position if it is 0 to 63, as most lengths and
// indexes are. Unlike long, it is inlined.
func (w *walk) small(at int) (int, bool) {
	if uint(at) < uint(len(w.src)) && w.src[at]&0x81 == 0 {
		return int(w.src[at] >> 1), true
	}
	return 0, false
}

// index reads the number of a branch or symbol.
func (w *walk) index(at, count int, outOfRange error) (int, int) {
	if n, ok := w.small(at); ok && n < count {
		return n, at + 1
	}
	n, at := w.long(at)
	if at != failed && uint64(n) >= uint64(count) {
		return 0, w.fail(outOfRange)
	}
	return int(n), at
}

func (w *walk) fixed(at, size int) ([]byte, int) {
	if size > len(w.src)-at {
		return nil, w.fail(ErrShort)
	}
	return w.src[at : at+size], at + size
}

func (w *walk) bytes(at int) ([]byte, int) {
	if size, ok := w.small(at); ok {
		return w.fixed(at+1, size)
	}
	size, at := w.long(at)
	switch {
	case at == failed:
		return nil, failed
	case size < 0:
		return nil, w.fail(errLength)
	case size > int64(len(w.src)-at):
		return nil, w.fail(ErrShort)
	}
	return w.src[at : at+int(size)], at + int(size)
}

// sized reads a bytes or fixed whose size is as in a step.
func (w *walk) sized(at, size int) ([]byte, int) {
	switch size {
	case sizePrefixed:
		return w.bytes(at)
	case sizeRest:
		return w.src[at:], len(w.src)
	}
	return w.fixed(at, size)
}

func (w *walk) bits32(at int) (uint32, int) {
	if len(w.src)-at < 4 {
		return 0, w.fail(ErrShort)
	}
	return binary.LittleEndian.Uint32(w.src[at:]), at + 4
}

func (w *walk) bits64(at int) (uint64, int) {
	if len(w.src)-at < 8 {
		return 0, w.fail(ErrShort)
	}
	return binary.LittleEndian.Uint64(w.src[at:]), at + 8
}

// block reads how many items the next block of an array or map holds; 0 ends
// it. A count that neither the body nor a row could hold is refused here.
func (w *walk) block(at int, of *Schema) (int, int) {
	n, at := w.long(at)
	count := uint64(n)
	if n < 0 {
		// The block's size in bytes follows, which only saves skipping readers work.
		count = -count
		if n, at = w.long(at); n < 0 {
			return 0, w.fail(errLength)
		}
	}
	switch {
	case at == failed:
		return 0, failed
	case of.kind == kindArray && of.items.zeroWidth:
		if count > decode.MaxRow {
			return 0, w.fail(decode.ErrRowSize)
		}
	case count > uint64(len(w.src)-at):
		return 0, w.fail(ErrShort)
	}
	return int(count), at
}
