package dynamic

import (
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/protobridge/protobridge/internal/jsonout"
)

// An enum holds the quoted names of an enum's values.
type enum struct {
	dense  []*literal // from 0 up, as far as that wastes little
	sparse map[int32]*literal
}

// enum returns the names of an enum, which all fields of that type share.
func (c *Compiler) enum(ed protoreflect.EnumDescriptor) *enum {
	if e, ok := c.enums.Load(ed); ok {
		return e.(*enum)
	}
	values := ed.Values()
	e := &enum{dense: make([]*literal, 8+2*values.Len()), sparse: map[int32]*literal{}}
	for i := values.Len() - 1; i >= 0; i-- { // backwards: of two aliases, the first wins
		name := newLiteral(jsonout.Quote(nil, string(values.Get(i).Name())))
		if number := int32(values.Get(i).Number()); number >= 0 && int(number) < len(e.dense) {
			e.dense[number] = &name
		} else {
			e.sparse[number] = &name
		}
	}
	c.enums.Store(ed, e)
	return e
}

// append writes a value that has no name as its number, in a closed enum too.
func (e *enum) append(dst []byte, number int32) []byte {
	var name *literal
	if number >= 0 && int(number) < len(e.dense) {
		name = e.dense[number]
	} else {
		name = e.sparse[number]
	}
	if name == nil {
		return jsonout.Int(dst, int64(number))
	}
	return name.appendTo(dst)
}
