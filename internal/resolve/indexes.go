package resolve

import (
	"encoding/binary"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/resolve/protofile"
)

const (
	// minTag is the least byte that can start a field, and the count of a path of depth 4.
	minTag = 0x08
	// maxPath is the depth to which Protobuf lets declarations nest.
	maxPath = 32
)

var (
	errIndexes = fault.Record(fault.Frame, "message indexes are malformed or cut short")
	errPlain   = fault.Record(fault.Frame, "message indexes are not zigzag varints of 0 or more; "+
		"Confluent's Python and .NET clients wrote plain varints before 1.8, and with use.deprecated.format")
	errNoMessages = fault.Record(fault.Frame, "message indexes: the schema declares no message")
)

// A choice is the message that a frame names.
type choice struct {
	message *protofile.Message
	// bare says that the frame had no indexes, and so means the first message.
	bare bool
}

// chooseMessage reads what follows the id of a Protobuf schema.
func chooseMessage(file *protofile.File, f *frame, entries protofile.MapEntries) (chosen choice, body []byte, err error) {
	switch rest := f.rest; {
	case len(file.Messages) == 0:
		return choice{}, nil, errNoMessages
	case len(rest) == 0:
		return choice{message: file.Messages[0]}, f.body(rest), nil
	case rest[0] == 0:
		return choice{message: file.Messages[0]}, f.body(rest[1:]), nil
	}
	return chooseOther(file, f, entries)
}

// chooseOther is apart so that the usual frame does not pay for its stack.
func chooseOther(file *protofile.File, f *frame, entries protofile.MapEntries) (chosen choice, body []byte, err error) {
	if name, left := cutTypeName(f.rest); name != nil {
		if message := file.Named(name); message != nil {
			return choice{message: message}, f.body(left), nil
		}
	}

	var space [maxPath]int32
	var message, rival *protofile.Message
	path, left, err := cutIndexes(space[:0], f.rest)
	// Plain varints of an even count read as half as many zigzag ones, and
	// leave bytes that start no field.
	if err == nil && len(left) > 0 && (f.inHeader || left[0] < minTag) {
		err = errPlain
	}
	if err == nil {
		message, rival = file.At(path, entries)
	}
	switch {
	case rival != nil:
		return choice{}, nil, fault.Record(fault.Frame,
			"message indexes %v are ambiguous: they name %s or %s, depending on how the producer counts map entries; "+
				"set PROTOBRIDGE_INDEX_MAP_ENTRIES to count or skip",
			slices.Clone(path), message.Descriptor.FullName(), rival.Descriptor.FullName())
	case message != nil:
		return choice{message: message}, f.body(left), nil
	case !f.inHeader && f.rest[0] >= minTag:
		return choice{message: file.Messages[0], bare: true}, f.rest, nil
	case err != nil:
		return choice{}, nil, err
	}
	return choice{}, nil, fault.Record(fault.Frame, "message indexes %v name no message of the schema", slices.Clone(path))
}

// cutIndexes appends a count's worth of indexes to path.
func cutIndexes(path []int32, data []byte) ([]int32, []byte, error) {
	count, data, err := cutIndex(data)
	if err == nil && (count == 0 || count > maxPath) {
		err = errIndexes
	}
	for ; err == nil && count > 0; count-- {
		var index int32
		index, data, err = cutIndex(data)
		path = append(path, index)
	}
	return path, data, err
}

func cutIndex(data []byte) (int32, []byte, error) {
	switch index, n := binary.Varint(data); {
	case n <= 0 || index > math.MaxInt32:
		return 0, nil, errIndexes
	case index < 0:
		return 0, nil, errPlain
	default:
		return int32(index), data[n:], nil
	}
}

// cutTypeName reads what Apicurio's own serializer writes in place of indexes:
// a message of one field, the type's name, after its length.
func cutTypeName(data []byte) (name, rest []byte) {
	const nameTag = 0x0a
	outer, n := protowire.ConsumeBytes(data)
	if len(outer) < 3 || outer[0] != nameTag {
		return nil, nil
	}
	name, m := protowire.ConsumeBytes(outer[1:])
	if m != len(outer)-1 {
		return nil, nil
	}
	return name, data[n:]
}
