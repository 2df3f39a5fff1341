package resolve

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/source"
)

// The magic bytes, and the length of the prefix that each begins.
const (
	idMagic, idPrefix     = 0, 1 + 4
	guidMagic, guidPrefix = 1, 1 + 16
)

var (
	errEmpty     = fault.Record(fault.Frame, "no magic byte: the value is empty")
	errMagic     = fault.Record(fault.Frame, "unknown magic byte: neither the registry's framing nor a JSON object or array")
	errShortID   = fault.Record(fault.Frame, "cut short: the magic byte 0 needs a schema id of 4 bytes after it")
	errShortGUID = fault.Record(fault.Frame, "cut short: the magic byte 1 needs a schema GUID of 16 bytes after it")
	errZeroGUID  = fault.Record(fault.Frame, "the magic byte 1 is followed by zeros, not by a schema GUID")
	errHeader    = fault.Record(fault.Frame, "unknown magic byte: a schema id header must start with 0 or 1")
)

// A schemaID is a GUID or, if it fits in 32 bits as no GUID does, an id.
type schemaID struct{ high, low uint64 }

func (id schemaID) isGUID() bool { return id.high != 0 || id.low > math.MaxUint32 }

func (id schemaID) String() string {
	if !id.isGUID() {
		return fmt.Sprint(id.low)
	}
	return fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", id.high>>32, uint16(id.high>>16), uint16(id.high), id.low>>48, id.low&(1<<48-1))
}

// label returns a Schema that holds only the id.
func (id schemaID) label() *decode.Schema {
	if id.isGUID() {
		return &decode.Schema{ID: decode.NoID, GUID: id.String()}
	}
	return &decode.Schema{ID: int64(id.low)}
}

// cutPrefix takes the magic byte and the id or GUID off data. What follows is
// message indexes if the schema turns out to be Protobuf.
func cutPrefix(data []byte) (id schemaID, rest []byte, err error) {
	switch {
	case len(data) >= idPrefix && data[0] == idMagic:
		return schemaID{low: uint64(binary.BigEndian.Uint32(data[1:]))}, data[idPrefix:], nil
	case len(data) == 0:
		return id, nil, errEmpty
	case data[0] == idMagic:
		return id, nil, errShortID
	case data[0] != guidMagic:
		return id, nil, errMagic
	case len(data) < guidPrefix:
		return id, nil, errShortGUID
	}
	id = schemaID{binary.BigEndian.Uint64(data[1:]), binary.BigEndian.Uint64(data[9:])}
	if !id.isGUID() {
		return schemaID{}, nil, errZeroGUID
	}
	return id, data[guidPrefix:], nil
}

// A frame is a key or value, parted at the end of its id.
type frame struct {
	id schemaID
	// rest follows the id: in the data, or in the header if there is one.
	rest     []byte
	inHeader bool
	data     []byte
}

// idHeaders are the headers that can name the schema of a key, or of a value.
type idHeaders struct{ confluent, apicurioPrefix string }

var (
	keyHeaders   = &idHeaders{decode.KeySchemaHeader, "apicurio.key."}
	valueHeaders = &idHeaders{decode.ValueSchemaHeader, "apicurio.value."}
)

// apicurioErrors has the error for each header by which Apicurio's serializers
// name a schema. The body is then bare, and may start like a frame by chance.
var apicurioErrors = func() map[string]error {
	byName := map[string]error{}
	for _, names := range []*idHeaders{keyHeaders, valueHeaders} {
		for _, suffix := range []string{"globalId", "contentId", "contentHash", "artifactId"} {
			name := names.apicurioPrefix + suffix
			byName[name] = fault.Record(fault.Frame, "no magic byte: the schema is named by the header %s, which is not supported; "+
				"set the serializer's apicurio.registry.headers.enabled to false, with an id of 4 bytes", name)
		}
	}
	return byName
}()

// read takes the id from the last Confluent header or, if that is null or
// missing, from the start of data.
func (f *frame) read(data []byte, headers []source.Header, names *idHeaders) (err error) {
	f.data, f.inHeader = data, false
	var errApicurio error
	for i, isLast := len(headers)-1, true; i >= 0 && !f.inHeader; i-- {
		switch header := &headers[i]; {
		case isLast && string(header.Name) == names.confluent:
			if isLast, f.inHeader = false, header.Value != nil; f.inHeader {
				data = header.Value
			}
		case errApicurio == nil && header.Value != nil && hasPrefix(header.Name, names.apicurioPrefix):
			errApicurio = apicurioErrors[string(header.Name)]
		}
	}
	if errApicurio != nil && !f.inHeader {
		return errApicurio
	}
	if f.id, f.rest, err = cutPrefix(data); err == nil || !f.inHeader {
		return err
	}
	if len(data) == 0 || data[0] > guidMagic {
		err = errHeader
	}
	return fmt.Errorf("header %s: %w", names.confluent, err)
}

// hasPrefix tests the first byte apart, which spares most headers a call.
func hasPrefix(name []byte, prefix string) bool {
	return len(name) >= len(prefix) && name[0] == prefix[0] && string(name[:len(prefix)]) == prefix
}

// body returns the bytes to decode, given what is left of f.rest.
func (f *frame) body(left []byte) []byte {
	if f.inHeader {
		return f.data
	}
	return left
}
