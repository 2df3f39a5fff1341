package dynamic

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

func TestValueWithAStrayIsKeptAsUnknown(t *testing.T) {
	d := loadSchema("everything").plan(Options{}).Decoder(nil)
	date := slices.Concat(varint(1, 2024), varint(2, 2), varint(3, 29))
	for name, field := range map[string][]byte{
		"retyped map value":  nested(14, varint(1, 2), varint(2, 7)),
		"retyped map key":    nested(14, varint(1, 2), nested(1, text("a"))),
		"third entry field":  nested(14, varint(1, 2), nested(2), varint(3, 1)),
		"date for a time":    nested(11, date),
		"time in a map":      nested(19, varint(1, 1), nested(2, date)),
		"text for a wrapper": nested(17, nested(1, text("7"))),
		"duration":           nested(15, nested(1)),
		"field mask":         nested(16, varint(1, 1)),
		"any":                nested(12, varint(3, 1)),
		"deep in a struct":   nested(13, nested(5, nested(1, nested(1, text("k")), nested(2, varint(4, 1), varint(9, 1))))),
	} {
		t.Run(name, func(t *testing.T) {
			kept := `"@unknown":"` + base64.StdEncoding.EncodeToString(field) + `"`
			expect(t, outcome(d, nested(2, field, varint(1, 7))), `{"next":{"n":7,`+kept+`}}`)
			expect(t, outcome(d, nested(14), field, nested(14, varint(1, 2))), `{"by_number":{"0":"","1":""},`+kept+`}`)
			expect(t, outcome(d, nested(14), field, nested(14)), `{"by_number":{"0":""},`+kept+`}`)
		})
	}
	expect(t, outcome(d, anyOf("google.protobuf.Timestamp", date)), `{"any":{"@type":"x/google.protobuf.Timestamp","@unknown":"COgPEAIYHQ=="}}`)
	expect(t, outcome(d, nested(6, nested(2, varint(50, 1)))), `{"by_name":{"":{"@unknown":"kAMB"}}}`)
}

func TestStrayThatCannotBeKeptIsRefused(t *testing.T) {
	d := loadSchema("everything").plan(Options{}).Decoder(nil)
	expect(t, outcome(d, nested(2), nested(2, nested(14, varint(1, 0), nested(1)))), "field next.by_number: "+errStray.Error())

	const decimal = `syntax = "proto3"; package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }`
	d = firstMessage(link(decimal), Options{})
	expect(t, outcome(d, varint(2, 5)), `"0"`)
	expect(t, outcome(d, varint(1, 5)), errStray.Error())
}

// holdsStray reports whether protojson would drop a field, at any depth.
func (s schema) holdsStray(md protoreflect.MessageDescriptor, wire []byte) bool {
	var url string
	var payload []byte
	for len(wire) > 0 {
		number, wireType, size := protowire.ConsumeField(wire)
		if size < 0 {
			break
		}
		_, _, tagSize := protowire.ConsumeTag(wire)
		data, _ := protowire.ConsumeBytes(wire[tagSize:size])
		if wireType == protowire.StartGroupType {
			data, _ = protowire.ConsumeGroup(number, wire[tagSize:size])
		}
		wire = wire[size:]
		fd := md.Fields().ByNumber(number)
		if extension, err := s.types.FindExtensionByNumber(md.FullName(), number); err == nil {
			fd = extension.TypeDescriptor()
		}
		switch {
		case fd == nil || kinds[fd.Kind()].wireType != wireType:
			if md.IsMapEntry() || isSpecial(md) {
				return true
			}
		case fd.Message() != nil && s.holdsStray(fd.Message(), data):
			return true
		case strings.HasSuffix(string(fd.FullName()), "Any.type_url"):
			url = string(data)
		case strings.HasSuffix(string(fd.FullName()), "Any.value"):
			payload = data
		}
	}
	held, err := s.types.FindMessageByURL(url)
	return err == nil && s.holdsStray(held.Descriptor(), payload)
}
