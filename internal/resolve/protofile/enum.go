package protofile

import (
	"slices"

	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// An openEnum is an enum that any field may use. Go decodes closed and open
// enums alike, so the difference only serves to refuse schemas.
type openEnum struct {
	protoreflect.EnumDescriptor
	name protoreflect.FullName
}

func (e openEnum) IsClosed() bool                  { return false }
func (e openEnum) Name() protoreflect.Name         { return e.name.Name() }
func (e openEnum) FullName() protoreflect.FullName { return e.name }

// buildEnum builds an enum in a proto2 file of its own, under the path of the
// file that declared it. There, the rules that registries do not enforce cannot
// fail: a value may share its name with a sibling enum's, or differ from
// another only in case, and the first need not be 0.
func buildEnum(path string, name protoreflect.FullName, declared *descriptorpb.EnumDescriptorProto) (protoreflect.EnumDescriptor, error) {
	enum := &descriptorpb.EnumDescriptorProto{Name: new(string(name.Name()) + "_")}
	seen := map[int32]bool{}
	for _, value := range declared.Value {
		// Of several names for one number, JSON shows the first.
		if seen[value.GetNumber()] {
			continue
		}
		seen[value.GetNumber()] = true
		at := len(enum.Value)
		if value.GetNumber() == 0 {
			at = 0 // the first value is what an absent field stands for
		}
		enum.Value = slices.Insert(enum.Value, at, &descriptorpb.EnumValueDescriptorProto{Name: value.Name, Number: new(value.GetNumber())})
	}
	file, err := protodesc.NewFile(&descriptorpb.FileDescriptorProto{
		Name: &path, Package: new(string(name.Parent())), EnumType: []*descriptorpb.EnumDescriptorProto{enum},
	}, nil)
	if err != nil {
		return nil, err
	}
	return openEnum{file.Enums().Get(0), name}, nil
}
