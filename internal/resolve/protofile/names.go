package protofile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

var errUnknownType = errors.New("unknown type")

// names resolves the type names of one file, and is the protodesc.Resolver of the result.
type names struct {
	linker  *linker
	unit    *unit
	visible map[string]bool // the paths whose types protoc would let the file use
	files   map[string]protoreflect.FileDescriptor
	used    map[protoreflect.FullName]protoreflect.Descriptor // nil for the file's own messages
}

func newNames(l *linker, u *unit) *names {
	n := &names{
		linker: l, unit: u, visible: map[string]bool{u.proto.GetName(): true},
		files: map[string]protoreflect.FileDescriptor{}, used: map[protoreflect.FullName]protoreflect.Descriptor{},
	}
	n.see(u.imports)
	return n
}

func (n *names) see(paths []string) {
	for _, path := range paths {
		if n.visible[path] {
			continue
		}
		n.visible[path] = true
		if u := n.linker.units[path]; u != nil {
			n.see(u.public)
		}
	}
}

// addImport makes the file depend on a reference or else a built-in. A path
// that is neither is dropped: it served options, or has another name here.
func (n *names) addImport(path string) error {
	if u := n.linker.units[path]; u != nil {
		file, err := n.linker.link(u)
		if err == nil {
			n.dependOn(file)
		}
		return err
	}
	if file, err := builtIns().FindFileByPath(path); err == nil {
		n.dependOn(file)
	}
	return nil
}

func (n *names) dependOn(file protoreflect.FileDescriptor) {
	if n.files[file.Path()] == nil {
		n.files[file.Path()] = file
		n.unit.proto.Dependency = append(n.unit.proto.Dependency, file.Path())
	}
}

// resolveAll writes every type name of the file in full.
func (n *names) resolveAll() error {
	file := n.unit.proto
	ranges := map[protoreflect.FullName][]*descriptorpb.DescriptorProto_ExtensionRange{}
	for name, message := range messages(file) {
		ranges[name] = message.ExtensionRange
		for _, field := range message.Field {
			if err := n.resolveField(name, field); errors.Is(err, errUnknownType) {
				return fmt.Errorf("%s: field %s.%s: %w%s", file.GetName(), name, field.GetName(), err, n.missingImports())
			} else if err != nil {
				return err
			}
		}
	}
	// An extension that cannot be placed is dropped. Most define options, and
	// the data of any other is kept as an unknown field.
	keepSound := func(scope protoreflect.FullName, list []*descriptorpb.FieldDescriptorProto) []*descriptorpb.FieldDescriptorProto {
		return slices.DeleteFunc(list, func(extension *descriptorpb.FieldDescriptorProto) bool {
			return !n.resolveExtension(scope, extension, ranges)
		})
	}
	file.Extension = keepSound(protoreflect.FullName(file.GetPackage()), file.Extension)
	for name, message := range messages(file) {
		message.Extension = keepSound(name, message.Extension)
	}
	return nil
}

func (n *names) missingImports() string {
	missing := slices.DeleteFunc(slices.Clone(n.unit.imports), func(path string) bool { return n.files[path] != nil })
	if len(missing) == 0 {
		return ""
	}
	return "; no reference supplies the import of " + strings.Join(missing, ", ")
}

func (n *names) resolveField(scope protoreflect.FullName, field *descriptorpb.FieldDescriptorProto) error {
	if field.TypeName == nil {
		return nil
	}
	name, err := n.resolve(scope, field.GetTypeName())
	if err != nil {
		return err
	}
	field.TypeName = new("." + string(name))
	if _, isEnum := n.used[name].(protoreflect.EnumDescriptor); isEnum {
		field.Type = descriptorpb.FieldDescriptorProto_TYPE_ENUM.Enum()
	} else if field.GetType() != descriptorpb.FieldDescriptorProto_TYPE_GROUP {
		field.Type = descriptorpb.FieldDescriptorProto_TYPE_MESSAGE.Enum()
	}
	return nil
}

func (n *names) resolveExtension(
	scope protoreflect.FullName, extension *descriptorpb.FieldDescriptorProto,
	ownRanges map[protoreflect.FullName][]*descriptorpb.DescriptorProto_ExtensionRange,
) bool {
	extendee, err := n.resolve(scope, extension.GetExtendee())
	if err != nil || n.resolveField(scope, extension) != nil {
		return false
	}
	if n.unit.proto.GetSyntax() == "proto3" && (extendee.Parent() != "google.protobuf" || !strings.HasSuffix(string(extendee), "Options")) {
		return false
	}
	extension.Extendee = new("." + string(extendee))
	number := extension.GetNumber()
	if imported, ok := n.used[extendee].(protoreflect.MessageDescriptor); ok {
		return imported.ExtensionRanges().Has(protoreflect.FieldNumber(number))
	}
	return slices.ContainsFunc(ownRanges[extendee], func(span *descriptorpb.DescriptorProto_ExtensionRange) bool {
		return span.GetStart() <= number && number < span.GetEnd()
	})
}

// resolve finds what a name means in a scope. It looks where protoc would, and
// then, as registries do, in every reference and built-in.
func (n *names) resolve(scope protoreflect.FullName, written string) (protoreflect.FullName, error) {
	relative, absolute := strings.CutPrefix(written, ".")
	if absolute {
		scope = ""
	}
	for _, anywhere := range [...]bool{false, true} {
		for outer := scope; ; outer = outer.Parent() {
			name := protoreflect.FullName(strings.TrimPrefix(string(outer)+"."+relative, "."))
			if found, err := n.use(name, anywhere); found || err != nil {
				return name, err
			}
			if outer == "" {
				break
			}
		}
	}
	return "", fmt.Errorf("%w %s", errUnknownType, written)
}

// use makes a type available to the file, if there is one of that name.
func (n *names) use(name protoreflect.FullName, anywhere bool) (bool, error) {
	owners := n.linker.declared[name]
	if slices.Contains(owners, n.unit) {
		n.used[name] = n.unit.types[name]
		return true, nil
	}
	for _, owner := range owners {
		if path := owner.proto.GetName(); n.visible[path] || anywhere && path != rootPath {
			err := n.addImport(path)
			n.used[name] = owner.types[name]
			return true, err
		}
	}
	found, err := builtIns().FindDescriptorByName(name)
	if err != nil || !anywhere && !n.visible[found.ParentFile().Path()] {
		return false, nil
	}
	switch found := found.(type) {
	case protoreflect.MessageDescriptor:
		n.used[name] = found
	case protoreflect.EnumDescriptor:
		n.used[name] = openEnum{found, name}
	default:
		return false, nil
	}
	n.dependOn(found.ParentFile())
	return true, nil
}

// FindFileByPath implements protodesc.Resolver.
func (n *names) FindFileByPath(path string) (protoreflect.FileDescriptor, error) {
	if file := n.files[path]; file != nil {
		return file, nil
	}
	return nil, protoregistry.NotFound
}

// FindDescriptorByName implements protodesc.Resolver.
func (n *names) FindDescriptorByName(name protoreflect.FullName) (protoreflect.Descriptor, error) {
	if found := n.used[name]; found != nil {
		return found, nil
	}
	return nil, protoregistry.NotFound
}
