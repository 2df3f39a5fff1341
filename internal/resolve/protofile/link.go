package protofile

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// A unit is one file of a schema on its way to a descriptor.
type unit struct {
	proto *descriptorpb.FileDescriptorProto
	// imports are the paths that the file imports, and public those that it passes on.
	imports, public []string
	// extra are paths to depend on, whose types the file does not see first.
	extra []string
	// types has the file's enums from the start, and its messages once it is linked.
	types   map[protoreflect.FullName]protoreflect.Descriptor
	linking bool
	linked  protoreflect.FileDescriptor
}

// A linker holds the files of one schema. Each is linked against just the
// types that it uses, so two of them may declare the same name.
type linker struct {
	units    map[string]*unit
	declared map[protoreflect.FullName][]*unit // in the order of the references
}

// add declares a file's types, and takes its enums and imports out of it.
func (l *linker) add(file *descriptorpb.FileDescriptorProto) (*unit, error) {
	u := &unit{proto: file, imports: file.Dependency, types: map[protoreflect.FullName]protoreflect.Descriptor{}}
	for _, i := range file.PublicDependency {
		if i >= 0 && int(i) < len(u.imports) {
			u.public = append(u.public, u.imports[i])
		}
	}
	file.Dependency, file.PublicDependency = nil, nil
	l.units[file.GetName()] = u

	if err := l.takeEnums(u, protoreflect.FullName(file.GetPackage()), &file.EnumType); err != nil {
		return nil, err
	}
	for name, message := range messages(file) {
		l.declared[name] = append(l.declared[name], u)
		if err := l.takeEnums(u, name, &message.EnumType); err != nil {
			return nil, err
		}
	}
	return u, nil
}

func (l *linker) takeEnums(u *unit, scope protoreflect.FullName, enums *[]*descriptorpb.EnumDescriptorProto) error {
	for _, declared := range *enums {
		name := scope.Append(protoreflect.Name(declared.GetName()))
		if u.types[name] != nil {
			return fmt.Errorf("%s: enum %s is declared twice", u.proto.GetName(), name)
		}
		enum, err := buildEnum(u.proto.GetName(), name, declared)
		if err != nil {
			return fmt.Errorf("%s: enum %s: %w", u.proto.GetName(), name, err)
		}
		u.types[name], l.declared[name] = enum, append(l.declared[name], u)
	}
	*enums = nil
	return nil
}

// link builds a file's descriptor, after those of the files that it needs.
func (l *linker) link(u *unit) (protoreflect.FileDescriptor, error) {
	switch {
	case u.linked != nil:
		return u.linked, nil
	case u.linking:
		return nil, fmt.Errorf("%s is part of a cycle of imports", u.proto.GetName())
	}
	u.linking = true
	names := newNames(l, u)
	for _, path := range slices.Concat(u.imports, u.extra) {
		if err := names.addImport(path); err != nil {
			return nil, err
		}
	}
	if err := names.resolveAll(); err != nil {
		return nil, err
	}
	file, err := protodesc.NewFile(u.proto, names)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", u.proto.GetName(), err)
	}
	u.linked = file
	u.noteMessages(file.Messages())
	return file, nil
}

// unwrapPublicImport returns the file whose messages a frame's indexes address.
// That is the linked file u, unless u has no message and one public import.
func (l *linker) unwrapPublicImport(u *unit) *unit {
	if len(u.proto.MessageType) > 0 || len(u.public) != 1 {
		return u
	}
	if wrapped := l.units[u.public[0]]; wrapped != nil {
		return l.unwrapPublicImport(wrapped) // link has rejected any cycle
	}
	builtIn, err := builtIns().FindFileByPath(u.public[0])
	if err != nil {
		return u
	}
	wrapped := &unit{proto: protodesc.ToFileDescriptorProto(builtIn), linked: builtIn, types: map[protoreflect.FullName]protoreflect.Descriptor{}}
	wrapped.noteMessages(builtIn.Messages())
	return wrapped
}

func (u *unit) noteMessages(list protoreflect.MessageDescriptors) {
	for i := range list.Len() {
		message := list.Get(i)
		u.types[message.FullName()] = message
		u.noteMessages(message.Messages())
	}
}
