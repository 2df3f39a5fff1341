package dynamic

import (
	"sync"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/apipb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// A scope indexes the declarations of a file and all its imports. Where two
// clash, the first that is met wins. It is immutable.
type scope struct {
	messages   map[protoreflect.FullName]func() *Plan
	extensions map[protoreflect.FullName][]protoreflect.FieldDescriptor // by the message that they extend
	types      protoregistry.Types                                      // the same extensions, for dynamicpb
}

func newScope(c *Compiler, root protoreflect.FileDescriptor) *scope {
	s := &scope{
		messages:   map[protoreflect.FullName]func() *Plan{},
		extensions: map[protoreflect.FullName][]protoreflect.FieldDescriptor{},
	}
	visited := map[protoreflect.FileDescriptor]bool{}
	var visit func(protoreflect.FileDescriptor)
	visit = func(file protoreflect.FileDescriptor) {
		if !visited[file] {
			visited[file] = true
			s.add(c, file)
			for i := range file.Imports().Len() {
				visit(file.Imports().Get(i).FileDescriptor)
			}
		}
	}
	visit(root)
	for _, file := range wellKnownFiles {
		visit(file)
	}
	return s
}

// declarations is a file or a message.
type declarations interface {
	Messages() protoreflect.MessageDescriptors
	Extensions() protoreflect.ExtensionDescriptors
}

func (s *scope) add(c *Compiler, parent declarations) {
	for i := range parent.Extensions().Len() {
		extension := dynamicpb.NewExtensionType(parent.Extensions().Get(i))
		fd := extension.TypeDescriptor()
		if s.types.RegisterExtension(extension) == nil {
			extended := fd.ContainingMessage().FullName()
			s.extensions[extended] = append(s.extensions[extended], fd)
		}
	}
	for i := range parent.Messages().Len() {
		md := parent.Messages().Get(i)
		if s.messages[md.FullName()] == nil {
			s.messages[md.FullName()] = sync.OnceValue(func() *Plan { return c.plan(md) })
		}
		s.add(c, md)
	}
}

// wellKnownFiles hold the types that an Any may name without an import.
var wellKnownFiles = []protoreflect.FileDescriptor{
	anypb.File_google_protobuf_any_proto,
	apipb.File_google_protobuf_api_proto,
	durationpb.File_google_protobuf_duration_proto,
	emptypb.File_google_protobuf_empty_proto,
	fieldmaskpb.File_google_protobuf_field_mask_proto,
	structpb.File_google_protobuf_struct_proto,
	timestamppb.File_google_protobuf_timestamp_proto,
	wrapperspb.File_google_protobuf_wrappers_proto,
}
