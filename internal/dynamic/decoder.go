package dynamic

import (
	"context"
	"slices"
	"sync"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
)

// Decoder returns a decoder of the plan's messages. find may be nil.
func (p *Plan) Decoder(find AnyFinder) decode.Decoder { return &decoder{plan: p, find: find} }

type decoder struct {
	plan *Plan
	find AnyFinder
}

// AppendJSON first writes the fields as they come, which suits almost every
// record. If one turns out to need merging, it starts again, carefully. So it
// does after a stray, and after any bad value, which a later field may replace.
func (d *decoder) AppendJSON(ctx context.Context, dst, body []byte) ([]byte, error) {
	body = slices.Clip(body) // readCommon looks into spare capacity
	w := walkers.Get().(*walker)
	w.ctx, w.decoder, w.limit = ctx, d, len(dst)+decode.MaxRow
	out, err := w.message(dst, d.plan, body)
	if err != nil && fault.IsRecord(err) {
		w.rewind()
		w.careful = true
		out, err = w.message(out[:len(dst)], d.plan, body)
	}
	if err == nil && len(out) > w.limit {
		err = decode.ErrRowSize
	}
	w.release()
	if err != nil {
		return dst, err
	}
	return out, nil
}

// A walker is the state of one record's conversion. After an error its
// methods leave the state and the end of dst in disorder.
type walker struct {
	ctx     context.Context
	decoder *decoder
	limit   int  // the length that dst must not pass
	depth   int  // the messages that are open
	careful bool // arrange each message before writing it
	spent   int  // on merging, against maxMergeCost

	// Stacks, on which each open message has its part.
	seen    []uint64 // see object.seen
	unknown []byte   // unknown fields, which are written last
	keys    []uint64 // hashes of the keys of a map
	runs    []run

	table   []uint64                         // scratch space of repeatsKey
	groups  map[*byte]group                  // long groups, by their first byte
	answers []answer                         // from the AnyFinder, for this record
	names   map[string]protoreflect.FullName // kept between records, to ask without allocating
}

var walkers = sync.Pool{New: func() any {
	return &walker{groups: map[*byte]group{}, names: map[string]protoreflect.FullName{}}
}}

// rewind prepares for a walk from the start of a record.
func (w *walker) rewind() {
	w.depth, w.careful, w.spent = 0, false, 0
	w.seen, w.unknown, w.keys, w.runs = w.seen[:0], w.unknown[:0], w.keys[:0], w.runs[:0]
}

// maxKept is roughly the most bytes that a walker keeps for the next record.
const maxKept = 8 << 20

// release forgets the record and hands the walker on, unless an outsized
// record has swollen it: a busy pool would hold that memory for good.
func (w *walker) release() {
	if cap(w.unknown)+8*(cap(w.keys)+cap(w.table))+16*cap(w.runs)+32*len(w.groups) > maxKept {
		return
	}
	w.rewind()
	if len(w.groups)+len(w.answers) > 0 {
		clear(w.groups)
		clear(w.answers)
		w.answers = w.answers[:0]
	}
	w.ctx, w.decoder = nil, nil
	walkers.Put(w)
}

// message appends the JSON value of one message.
func (w *walker) message(dst []byte, p *Plan, wire []byte) (_ []byte, err error) {
	if w.depth++; w.depth > decode.MaxDepth {
		return dst, decode.ErrDepth
	}
	switch start := len(dst); p.form {
	case objectForm:
		if dst, err = w.members(dst, p, wire); len(dst) == start {
			dst = append(dst, '{', '}')
		} else {
			dst[start] = '{' // in place of the first member's comma
			dst = append(dst, '}')
		}
	case bareForm:
		if dst, err = w.members(dst, p, wire); err == nil && len(dst) == start {
			err = errNoKind
		}
	case timestampForm:
		dst, err = w.timestamp(dst, p, wire)
	case durationForm:
		dst, err = w.duration(dst, wire)
	case fieldMaskForm:
		dst, err = w.fieldMask(dst, wire)
	case decimalForm:
		dst, err = w.decimal(dst, wire)
	case anyForm:
		dst, err = w.any(dst, p, wire)
	}
	w.depth--
	return dst, err
}
