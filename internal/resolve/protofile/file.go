// Package protofile turns a registered Protobuf schema into descriptors.
//
// Registries check little more than the syntax and that each type exists
// somewhere, so a strict compiler would refuse schemas that producers use
// every day. protocompile parses the text, this package drops what has no
// bearing on decoding and resolves names as registries do, and protodesc
// checks and links the rest.
package protofile

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// rootPath names the schema itself, which has no import path, in errors.
const rootPath = "<schema>"

// A Source is a referenced file: Protobuf text, or a descriptor in base64.
type Source struct{ Path, Text string }

// A File is a compiled schema. It is immutable.
type File struct {
	// Descriptor imports every reference. Its enums are reached through fields alone.
	Descriptor protoreflect.FileDescriptor
	// Messages are the messages that a frame can name, parents first.
	Messages []*Message
	// Size is the bytes of the schema and its references, encoded as descriptors.
	Size int
	// HasAny is false if no message can hold a google.protobuf.Any.
	HasAny bool

	top    level
	byName map[protoreflect.Name]*Message // nil where several have the name
	types  map[protoreflect.FullName]protoreflect.Descriptor
}

// Compile compiles a schema with its references at all depths, whose paths must differ.
func Compile(text string, references []Source) (*File, error) {
	l := &linker{units: map[string]*unit{}, declared: map[protoreflect.FullName][]*unit{}}
	file := &File{byName: map[protoreflect.Name]*Message{}}
	sources := map[*unit]parsed{}
	read := func(path, text string) (*unit, error) {
		source, err := parse(path, text)
		if err != nil {
			return nil, err
		}
		trim(source.FileDescriptorProto)
		file.Size += proto.Size(source.FileDescriptorProto)
		u, err := l.add(source.FileDescriptorProto)
		sources[u] = source
		return u, err
	}
	root, err := read(rootPath, text)
	if err != nil {
		return nil, err
	}
	// The type in an Any, or an extension, may be in a reference that no file imports.
	for _, reference := range references {
		if _, err := read(reference.Path, reference.Text); err != nil {
			return nil, err
		}
		root.extra = append(root.extra, reference.Path)
	}
	if file.Descriptor, err = l.link(root); err != nil {
		return nil, err
	}
	indexed := l.unwrapPublicImport(root)
	file.top = file.index(sources[indexed], indexed.proto.MessageType, indexed.linked.Messages())
	file.types = indexed.types
	file.HasAny = reachesAny(file.Descriptor, map[protoreflect.FileDescriptor]bool{})
	return file, nil
}

// Find returns a message that the schema itself declares or wraps, or nil.
func (f *File) Find(name protoreflect.FullName) protoreflect.MessageDescriptor {
	message, _ := f.types[name].(protoreflect.MessageDescriptor)
	return message
}

// reachesAny reports whether a file, or one that it imports, declares google.protobuf.Any.
func reachesAny(file protoreflect.FileDescriptor, seen map[protoreflect.FileDescriptor]bool) bool {
	if seen[file] {
		return false
	}
	seen[file] = true
	for i := range file.Imports().Len() {
		if reachesAny(file.Imports().Get(i).FileDescriptor, seen) {
			return true
		}
	}
	return file.Package() == "google.protobuf" && file.Messages().ByName("Any") != nil
}
