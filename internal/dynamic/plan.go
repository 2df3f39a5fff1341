package dynamic

import (
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/protobridge/protobridge/internal/jsonout"
)

// A Plan says how to write one message type. It is safe to share.
type Plan struct {
	compiler *Compiler
	desc     protoreflect.MessageDescriptor
	form     form

	// The rest is set by compile, on first use.
	once   sync.Once
	fields []field
	dense  []*field          // by number, as far as that wastes little
	sparse map[uint64]*field // the higher numbers

	// A slot is what a message holds only one of: a field, or a whole oneof.
	// The slots that have a zero value come first, so neighbours' zero values
	// are one piece of text: slot i has zeros[zeroAt[i]:zeroAt[i+1]].
	slots     int
	zeros     []byte
	zeroAt    []int
	zeroSlots []uint64 // a bit for each slot that has a zero value
}

// ready must be called before the compiled part of a plan is read.
func (p *Plan) ready() { p.once.Do(p.compile) }

func (p *Plan) compile() {
	descs := p.fieldDescriptors()
	p.fields = make([]field, len(descs))
	for i, key := range keysOf(descs, p.compiler.opts.JSONNames) {
		p.fields[i] = p.newField(descs[i], key)
	}
	p.indexFields()
	p.assignSlots()
}

// fieldDescriptors returns the message's own fields, then its extensions.
func (p *Plan) fieldDescriptors() []protoreflect.FieldDescriptor {
	var descs []protoreflect.FieldDescriptor
	for i := range p.desc.Fields().Len() {
		descs = append(descs, p.desc.Fields().Get(i))
	}
	if ranges := p.desc.ExtensionRanges(); ranges.Len() > 0 {
		for _, fd := range p.compiler.scope().extensions[p.desc.FullName()] {
			if ranges.Has(fd.Number()) {
				descs = append(descs, fd)
			}
		}
	}
	return descs
}

func (p *Plan) indexFields() {
	p.sparse = map[uint64]*field{}
	for i := range p.fields {
		f := &p.fields[i]
		if number := int(f.desc.Number()); number < 256+8*len(p.fields) {
			p.dense = append(p.dense, make([]*field, max(0, number+1-len(p.dense)))...)
			p.dense[number] = f
		} else {
			p.sparse[uint64(number)] = f
		}
	}
}

func (p *Plan) assignSlots() {
	p.zeroAt = []int{0}
	var others []*field
	for i := range p.fields {
		if f := &p.fields[i]; p.writesZero(f) {
			f.slot = p.newSlot()
			p.zeros = f.appendZero(f.opening.appendTo(p.zeros))
			p.zeroAt = append(p.zeroAt, len(p.zeros))
			if f.slot%64 == 0 {
				p.zeroSlots = append(p.zeroSlots, 0)
			}
			p.zeroSlots[f.slot/64] |= 1 << (f.slot % 64)
		} else {
			f.omitZero = !f.repeated && !f.desc.HasPresence()
			others = append(others, f)
		}
	}
	oneofs := map[int]uint32{}
	for _, f := range others {
		oneof := f.desc.ContainingOneof()
		if oneof == nil {
			f.slot = p.newSlot()
			continue
		}
		if _, ok := oneofs[oneof.Index()]; !ok {
			oneofs[oneof.Index()] = p.newSlot()
		}
		f.slot = oneofs[oneof.Index()]
	}
}

func (p *Plan) newSlot() uint32 {
	p.slots++
	return uint32(p.slots - 1)
}

// writesZero reports whether the field appears in the JSON when a message lacks it.
func (p *Plan) writesZero(f *field) bool {
	if p.form == bareForm {
		return f.desc.ContainingOneof() == nil
	}
	return p.compiler.opts.ZeroValues && !f.desc.HasPresence() && !f.desc.IsExtension()
}

// field returns the field that a tag stands for. A known number with another
// wire type is an unknown field, for which it returns nil.
func (p *Plan) field(tag uint64) *field {
	var f *field
	if number := tag >> 3; number < uint64(len(p.dense)) {
		f = p.dense[number]
	} else {
		f = p.sparse[number]
	}
	if f == nil || f.accepts>>(tag&7)&1 == 0 {
		return nil
	}
	return f
}

// A field says how to write one field of a message.
type field struct {
	kind     kind
	wireType protowire.Type // of one value
	accepts  uint8          // a bit for each wire type: a list of numbers may also come packed
	repeated bool           // a list or a map
	omitZero bool
	closing  byte // of a list or a map
	slot     uint32
	mask     uint64  // the bits of a number that count: a varint may be wider than its field
	opening  literal // the comma, the key, and the bracket of a list or a map
	plan     *Plan   // of a message, or of a map's entries
	enum     *enum

	key  string
	desc protoreflect.FieldDescriptor
}

func (p *Plan) newField(fd protoreflect.FieldDescriptor, key string) field {
	f := field{key: key, desc: fd, repeated: fd.Cardinality() == protoreflect.Repeated}
	isMapKey := p.desc.IsMapEntry() && fd.Number() == 1
	f.kind, f.wireType, f.mask = kindOf(fd, !p.compiler.opts.Int64Numbers && !isMapKey)
	f.accepts = 1 << f.wireType
	if f.repeated && f.wireType != protowire.StartGroupType {
		f.accepts |= 1 << protowire.BytesType
	}
	switch {
	case fd.Message() != nil:
		f.plan = p.compiler.plan(fd.Message())
	case f.kind == enumKind:
		f.enum = p.compiler.enum(fd.Enum())
	case f.kind == doubleKind && p.form == bareForm && fd.ContainingOneof() != nil:
		f.kind = finiteKind
	}

	var opening []byte
	if p.form != bareForm {
		opening = append(jsonout.Quote([]byte{','}, key), ':')
	}
	switch {
	case fd.IsMap():
		opening, f.closing = append(opening, '{'), '}'
	case f.repeated:
		opening, f.closing = append(opening, '['), ']'
	}
	f.opening = newLiteral(opening)
	return f
}

// isPacked reports whether a tag of this field stands for a list of numbers in one piece.
func (f *field) isPacked(tag uint64) bool { return protowire.Type(tag&7) != f.wireType }

// appendZero appends what follows the opening of a field that is absent.
func (f *field) appendZero(dst []byte) []byte {
	switch {
	case f.repeated:
		return append(dst, f.closing)
	case f.kind == stringKind, f.kind == bytesKind:
		return append(dst, `""`...)
	}
	return f.appendNumber(dst, 0)
}
