// Package stock turns records into JSON with stock libraries, as a program must
// that learns its schemas from a registry: with no generated code.
package stock

import (
	"context"
	"io"
	"strings"

	"buf.build/go/hyperpb"
	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
)

// GCPercent is the setting of the garbage collector that the libraries run with.
const GCPercent = 400

// A Converter appends a record's body as JSON. It is for one goroutine.
type Converter func(dst, body []byte) ([]byte, error)

// A Library prepares for a message once. Its result makes a Converter for each goroutine.
type Library func(protoreflect.MessageDescriptor) func() Converter

// Dynamicpb is dynamicpb with protojson.
func Dynamicpb(message protoreflect.MessageDescriptor) func() Converter {
	options := jsonOptions(message)
	return func() Converter {
		return func(dst, body []byte) ([]byte, error) {
			m := dynamicpb.NewMessage(message)
			if err := proto.Unmarshal(body, m); err != nil {
				return dst, err
			}
			return options.MarshalAppend(dst, m)
		}
	}
}

// Hyperpb is hyperpb with protojson. It reuses its arena and copies no string.
func Hyperpb(message protoreflect.MessageDescriptor) func() Converter {
	options, compiled := jsonOptions(message), hyperpb.CompileMessageDescriptor(message)
	return func() Converter {
		arena := new(hyperpb.Shared)
		return func(dst, body []byte) ([]byte, error) {
			defer arena.Free()
			m := arena.NewMessage(compiled)
			if err := m.Unmarshal(body, hyperpb.WithAllowAlias(true)); err != nil {
				return dst, err
			}
			return options.MarshalAppend(dst, m)
		}
	}
}

// jsonOptions give the JSON of the product's default settings.
func jsonOptions(message protoreflect.MessageDescriptor) protojson.MarshalOptions {
	// AllowPartial spares a walk in search of required fields.
	return protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true, AllowPartial: true, Resolver: Types(message)}
}

// Types returns what an Any in the message may hold: the types that its file imports.
func Types(message protoreflect.MessageDescriptor) *dynamicpb.Types {
	files, imports := new(protoregistry.Files), message.ParentFile().Imports()
	for i := range imports.Len() {
		_ = files.RegisterFile(imports.Get(i).FileDescriptor) // files that compiled together do not clash
	}
	return dynamicpb.NewTypes(files)
}

// Compile parses a schema. open finds its imports, other than the well-known ones.
func Compile(schema string, open func(path string) (io.ReadCloser, error)) (protoreflect.FileDescriptor, error) {
	const name = "schema.proto"
	sources := &protocompile.SourceResolver{Accessor: func(path string) (io.ReadCloser, error) {
		if path == name {
			return io.NopCloser(strings.NewReader(schema)), nil
		}
		return open(path)
	}}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(sources)}
	files, err := compiler.Compile(context.Background(), name)
	if err != nil {
		return nil, err
	}
	return files[0], nil
}
