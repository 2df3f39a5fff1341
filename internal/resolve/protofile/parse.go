package protofile

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile/options"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"github.com/bufbuild/protocompile/walk"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// A parsed file is not yet linked: its type names are as the author wrote them.
type parsed struct {
	*descriptorpb.FileDescriptorProto
	// implied holds the entry types that `map<>` stands for in a text.
	implied map[*descriptorpb.DescriptorProto]bool
}

// parse reads a text or, as Python and .NET register it, a descriptor in
// base64. No text that declares anything is valid base64.
func parse(path, text string) (parsed, error) {
	wire, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text))
	if err != nil {
		return parseText(path, text)
	}
	file := new(descriptorpb.FileDescriptorProto)
	if err := (proto.UnmarshalOptions{DiscardUnknown: true, RecursionLimit: maxBraces}).Unmarshal(wire, file); err != nil {
		return parsed{}, fmt.Errorf("%s: neither Protobuf text nor a descriptor in base64: %w", path, err)
	}
	file.Name = &path
	return parsed{FileDescriptorProto: file}, nil
}

func parseText(path, text string) (parsed, error) {
	scrubbed, err := scrub(text)
	if err != nil {
		return parsed{}, fmt.Errorf("%s: %w", path, err)
	}
	handler := reporter.NewHandler(nil)
	tree, err := parser.Parse(path, bytes.NewReader(scrubbed), handler)
	if err != nil {
		return parsed{}, err
	}
	result, err := parser.ResultFromAST(tree, false, handler)
	if err != nil {
		return parsed{}, err
	}
	file := parsed{result.FileDescriptorProto(), map[*descriptorpb.DescriptorProto]bool{}}
	err = walk.DescriptorProtos(file.FileDescriptorProto, func(_ protoreflect.FullName, element proto.Message) error {
		if message, ok := element.(*descriptorpb.DescriptorProto); ok {
			file.readMapEntry(message)
		}
		keepNeededOptions(element)
		return nil
	})
	if err != nil {
		return parsed{}, err
	}
	keepNeededOptions(file.FileDescriptorProto)
	_, err = options.InterpretUnlinkedOptions(result)
	return file, err
}

// readMapEntry notes an entry type of `map<>`, and accepts one that is written
// out. protocompile refuses that, but it is how Confluent's registry stores a map.
func (p parsed) readMapEntry(message *descriptorpb.DescriptorProto) {
	if message.GetOptions().GetMapEntry() {
		p.implied[message] = true
	}
	for _, option := range message.GetOptions().GetUninterpretedOption() {
		if optionName(option) == "map_entry" && option.GetIdentifierValue() == "true" {
			message.Options.MapEntry = new(true)
		}
	}
}

// neededOptions are those that bear on decoding.
var neededOptions = []string{"json_name", "features", "features.field_presence", "features.message_encoding", "features.utf8_validation"}

// keepNeededOptions drops the other options of an element, which may well be wrong.
func keepNeededOptions(element proto.Message) {
	unneeded := func(option *descriptorpb.UninterpretedOption) bool {
		return !slices.Contains(neededOptions, optionName(option))
	}
	switch e := element.(type) {
	case *descriptorpb.FileDescriptorProto:
		if e.Options != nil {
			e.Options.UninterpretedOption = slices.DeleteFunc(e.Options.UninterpretedOption, unneeded)
		}
	case *descriptorpb.FieldDescriptorProto:
		if e.Options != nil {
			e.Options.UninterpretedOption = slices.DeleteFunc(e.Options.UninterpretedOption, unneeded)
		}
	case *descriptorpb.DescriptorProto:
		if e.Options != nil {
			e.Options.UninterpretedOption = nil
		}
		for _, span := range e.ExtensionRange {
			span.Options = nil
		}
	default:
		m := element.ProtoReflect()
		m.Clear(m.Descriptor().Fields().ByName("options"))
	}
}

// optionName returns "" for a custom option.
func optionName(option *descriptorpb.UninterpretedOption) string {
	var parts []string
	for _, part := range option.GetName() {
		if part.GetIsExtension() {
			return ""
		}
		parts = append(parts, part.GetNamePart())
	}
	return strings.Join(parts, ".")
}
