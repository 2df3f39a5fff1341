package protofile

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// messages yields every message of a file under its full name, parents first.
func messages(file *descriptorpb.FileDescriptorProto) iter.Seq2[protoreflect.FullName, *descriptorpb.DescriptorProto] {
	return func(yield func(protoreflect.FullName, *descriptorpb.DescriptorProto) bool) {
		var walk func(protoreflect.FullName, []*descriptorpb.DescriptorProto) bool
		walk = func(scope protoreflect.FullName, list []*descriptorpb.DescriptorProto) bool {
			for _, message := range list {
				name := scope.Append(protoreflect.Name(message.GetName()))
				if !yield(name, message) || !walk(name, message.NestedType) {
					return false
				}
			}
			return true
		}
		walk(protoreflect.FullName(file.GetPackage()), file.MessageType)
	}
}

// trim drops all that has no bearing on decoding, since what is gone cannot be
// refused: services, reserved names and numbers, defaults and most options.
func trim(file *descriptorpb.FileDescriptorProto) {
	file.Service, file.SourceCodeInfo, file.WeakDependency, file.OptionDependency = nil, nil, nil, nil
	if file.GetEdition() > descriptorpb.Edition_EDITION_2024 {
		file.Edition = descriptorpb.Edition_EDITION_2024.Enum()
	}
	if features := file.GetOptions().GetFeatures(); features != nil {
		file.Options = &descriptorpb.FileOptions{Features: features}
	} else {
		file.Options = nil
	}
	for _, extension := range file.Extension {
		trimField(extension)
	}
	for name, message := range messages(file) {
		trimMessage(message, file.GetSyntax() == "proto3")
		mendMapEntries(name, message)
	}
}

func trimMessage(message *descriptorpb.DescriptorProto, proto3 bool) {
	message.ReservedName, message.ReservedRange = nil, nil
	if old := message.Options; old != nil {
		message.Options = &descriptorpb.MessageOptions{MapEntry: old.MapEntry, Features: old.Features}
	}
	for _, oneof := range message.OneofDecl {
		oneof.Options = nil
	}
	for _, field := range slices.Concat(message.Field, message.Extension) {
		trimField(field)
	}
	repairSyntheticOneofs(message)
	if proto3 {
		message.ExtensionRange = nil
	}
	for _, span := range message.ExtensionRange {
		// A MessageSet's range goes further, but its items are kept as unknown fields.
		span.Options, span.End = nil, new(min(span.GetEnd(), 1<<29))
	}
}

// repairSyntheticOneofs makes ordinary oneofs, which decode alike, of those that
// have an `optional` field but not the form that protoc gives them: one field
// each, after all ordinary oneofs.
func repairSyntheticOneofs(message *descriptorpb.DescriptorProto) {
	fieldCounts, lastOrdinary := map[int32]int{}, int32(-1)
	for _, field := range message.Field {
		if field.OneofIndex == nil {
			continue
		}
		index := field.GetOneofIndex()
		if fieldCounts[index]++; fieldCounts[index] > 1 || !field.GetProto3Optional() {
			lastOrdinary = max(lastOrdinary, index)
		}
	}
	for _, field := range message.Field {
		if field.OneofIndex != nil && field.GetOneofIndex() <= lastOrdinary {
			field.Proto3Optional = nil
		}
	}
}

func trimField(field *descriptorpb.FieldDescriptorProto) {
	field.DefaultValue = nil
	if features := field.GetOptions().GetFeatures(); features != nil {
		field.Options = &descriptorpb.FieldOptions{Features: features}
	} else {
		field.Options = nil
	}
	// A required field that is missing is just absent.
	if field.GetLabel() == descriptorpb.FieldDescriptorProto_LABEL_REQUIRED {
		field.Label = descriptorpb.FieldDescriptorProto_LABEL_OPTIONAL.Enum()
	}
	if field.Extendee != nil {
		field.JsonName, field.Proto3Optional = nil, nil
	}
}

// mendMapEntries gives entry types that were written out the form that protoc
// would have given them.
func mendMapEntries(scope protoreflect.FullName, message *descriptorpb.DescriptorProto) {
	entries := map[protoreflect.Name]*descriptorpb.DescriptorProto{}
	for _, nested := range message.NestedType {
		if nested.GetOptions().GetMapEntry() {
			entries[protoreflect.Name(nested.GetName())] = nested
		}
	}
	if len(entries) == 0 {
		return
	}
	for _, field := range message.Field {
		written := protoreflect.FullName(strings.TrimPrefix(field.GetTypeName(), "."))
		entry := entries[written.Name()]
		if entry == nil || !strings.HasSuffix("."+string(scope.Append(written.Name())), "."+string(written)) {
			continue
		}
		delete(entries, written.Name())
		entry.Name = new(entryName(field.GetName()))
		field.TypeName = new("." + string(scope) + "." + entry.GetName())
		entry.OneofDecl = nil
		for _, member := range entry.Field {
			member.OneofIndex, member.Proto3Optional = nil, nil
		}
		slices.SortFunc(entry.Field, func(a, b *descriptorpb.FieldDescriptorProto) int {
			return cmp.Compare(a.GetNumber(), b.GetNumber())
		})
	}
}

// entryName turns unit_prices into UnitPricesEntry.
func entryName(field string) string {
	var name strings.Builder
	for word := range strings.FieldsFuncSeq(field, func(r rune) bool { return r == '_' }) {
		name.WriteString(strings.ToUpper(word[:1]) + word[1:])
	}
	return name.String() + "Entry"
}
