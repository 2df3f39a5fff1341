package dynamic

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
)

func TestMain(m *testing.M) {
	check(flag.Set("rapid.seed", "1")) // the command line can still choose another
	check(flag.Set("rapid.nofailfile", "true"))
	m.Run()
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// A schema is a compiled file, whose first message is the one under test.
type schema struct {
	file  protoreflect.FileDescriptor
	root  protoreflect.MessageDescriptor
	types *dynamicpb.Types
}

func link(text string) protoreflect.FileDescriptor {
	source := &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(map[string]string{"t.proto": text})}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(source)}
	return must(compiler.Compile(context.Background(), "t.proto"))[0]
}

func compileSchema(text string) schema {
	file := must(protodesc.NewFile(protodesc.ToFileDescriptorProto(link(text)), protoregistry.GlobalFiles))
	var files protoregistry.Files
	check(files.RegisterFile(file))
	for i := range file.Imports().Len() {
		check(files.RegisterFile(file.Imports().Get(i).FileDescriptor))
	}
	return schema{file, file.Messages().Get(0), dynamicpb.NewTypes(&files)}
}

func loadSchema(name string) schema {
	return compileSchema(string(must(os.ReadFile("testdata/" + name + ".proto"))))
}

func (s schema) plan(opts Options) *Plan { return must(NewCompiler(s.file, opts).Plan(s.root)) }

func (s schema) parse(md protoreflect.MessageDescriptor, wire []byte) (*dynamicpb.Message, error) {
	m := dynamicpb.NewMessage(md)
	return m, proto.UnmarshalOptions{AllowPartial: true, Resolver: s.types}.Unmarshal(wire, m)
}

// An oracle says what dynamicpb and protojson make of a message.
type oracle struct {
	schema
	opts    Options
	decoder decode.Decoder
}

func (s schema) oracle(opts Options) oracle { return oracle{s, opts, s.plan(opts).Decoder(nil)} }

// errNoOpinion marks input that protojson cannot judge.
var errNoOpinion = errors.New("no opinion")

func (o oracle) expect(wire []byte) (any, error) {
	if o.holdsStray(o.root, wire) {
		return nil, errNoOpinion
	}
	m, err := o.parse(o.root, wire)
	if err != nil {
		return nil, err
	}
	text, err := protojson.MarshalOptions{
		AllowPartial: true, Resolver: o.types, UseProtoNames: !o.opts.JSONNames, EmitDefaultValues: o.opts.ZeroValues,
	}.Marshal(m)
	switch {
	case err != nil && strings.Contains(err.Error(), "unable to resolve"):
		return nil, errNoOpinion // an Any of an unknown type is kept, not refused
	case o.holdsStray(o.root, must(proto.MarshalOptions{AllowPartial: true}.Marshal(m))):
		return nil, errNoOpinion // merging has given an Any's payload another type
	case err != nil:
		return nil, err
	}
	return o.amend(must(parseJSON(text)), m), nil
}

// amend adds to protojson's tree what is ours: timestamp modes, unquoted
// 64-bit integers and unknown fields.
func (o oracle) amend(tree any, m protoreflect.Message) any {
	fields := m.Descriptor().Fields()
	get := func(i int) protoreflect.Value { return m.Get(fields.Get(i)) }
	switch name := m.Descriptor().Name(); {
	case name == "Timestamp" && o.opts.Timestamps != 0:
		return must(parseJSON(must(o.opts.Timestamps.Append(nil, get(0).Int(), int32(get(1).Int())))))
	case name == "Int64Value", name == "UInt64Value":
		return o.amendValue(tree, fields.Get(0), get(0))
	case name == "Any" && get(0).String() != "":
		held := must(o.parse(must(o.types.FindMessageByURL(get(0).String())).Descriptor(), get(1).Bytes()))
		if !isSpecial(held.Descriptor()) {
			return o.amend(tree, held)
		}
		object := tree.(map[string]any)
		object["value"] = o.amend(object["value"], held)
		return tree
	case isSpecial(m.Descriptor()):
		return tree
	}
	object := tree.(map[string]any)
	for fd, value := range m.Range {
		key := fd.TextName()
		if o.opts.JSONNames {
			key = fd.JSONName()
		}
		switch member := object[key]; {
		case fd.IsMap():
			for k, v := range value.Map().Range {
				entries := member.(map[string]any)
				entries[k.String()] = o.amendValue(entries[k.String()], fd.MapValue(), v)
			}
		case fd.IsList():
			for i, element := range member.([]any) {
				member.([]any)[i] = o.amendValue(element, fd, value.List().Get(i))
			}
		default:
			object[key] = o.amendValue(member, fd, value)
		}
	}
	for i := range fields.Len() { // the zero values
		if fd := fields.Get(i); !m.Has(fd) && fd.Message() == nil {
			for _, key := range []string{fd.TextName(), fd.JSONName()} {
				if object[key] == "0" {
					object[key] = o.amendValue("0", fd, fd.Default())
				}
			}
		}
	}
	if unknown := m.GetUnknown(); len(unknown) > 0 {
		object["@unknown"] = base64.StdEncoding.EncodeToString(unknown)
	}
	return object
}

func isSpecial(md protoreflect.MessageDescriptor) bool {
	return md.FullName().Parent() == "google.protobuf" && md.Name() != "Empty"
}

func (o oracle) amendValue(tree any, fd protoreflect.FieldDescriptor, value protoreflect.Value) any {
	switch {
	case fd.Message() != nil:
		return o.amend(tree, value.Message())
	case o.opts.Int64Numbers && strings.HasSuffix(fd.Kind().String(), "64"):
		return json.Number(tree.(string))
	}
	return tree
}

// agree returns whether the decoder accepted wire, and an error if the oracle disagrees.
func (o oracle) agree(wire []byte) (accepted bool, _ error) {
	const prefix = "before"
	out, err := o.decoder.AppendJSON(context.Background(), []byte(prefix), wire)
	want, refusal := o.expect(wire)
	cause, bad := fault.CauseOf(err)
	switch {
	case err != nil && (!bad || string(out) != prefix || errors.Is(err, errNeedsMerge)):
		return false, fmt.Errorf("%x: got %q and the error %w", wire, out, err)
	case err != nil && refusal == nil && cause != fault.Limit:
		return false, fmt.Errorf("%x: got %w, want %v", wire, err, want)
	case err != nil:
		return false, nil
	}
	got, err := parseJSON(bytes.TrimPrefix(out, []byte(prefix)))
	again, _ := o.decoder.AppendJSON(context.Background(), append(make([]byte, 0, 1024), prefix...), wire)
	switch {
	case err != nil:
		return true, fmt.Errorf("%x: got %s: %w", wire, out, err)
	case !bytes.Equal(out, again):
		return true, fmt.Errorf("%x: got %s, then %s", wire, out, again)
	case errors.Is(refusal, errNoOpinion):
	case refusal != nil:
		return true, fmt.Errorf("%x: got %s, want the error %w", wire, out, refusal)
	case !reflect.DeepEqual(got, want):
		return true, fmt.Errorf("%x:\n got %s\nwant %s", wire, must(json.Marshal(got)), must(json.Marshal(want)))
	}
	return true, nil
}

// parseJSON keeps numbers as text, and refuses repeated keys.
func parseJSON(text []byte) (_ any, err error) {
	if !utf8.Valid(text) || !json.Valid(text) {
		return nil, errors.New("not JSON")
	}
	tokens := json.NewDecoder(bytes.NewReader(text))
	tokens.UseNumber()
	var read func() any
	read = func() any {
		switch token := must(tokens.Token()); token {
		case json.Delim('{'):
			object := map[string]any{}
			for tokens.More() {
				key := must(tokens.Token()).(string)
				if _, ok := object[key]; ok {
					err = fmt.Errorf("key %q is repeated", key)
				}
				object[key] = read()
			}
			must(tokens.Token())
			return object
		case json.Delim('['):
			list := []any{}
			for tokens.More() {
				list = append(list, read())
			}
			must(tokens.Token())
			return list
		default:
			return token
		}
	}
	tree := read()
	return tree, err
}
