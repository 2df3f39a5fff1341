package protofile

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// outline lists all that decides how messages decode.
func outline(messages protoreflect.MessageDescriptors) string {
	var text strings.Builder
	for i := range messages.Len() {
		message := messages.Get(i)
		fmt.Fprintln(&text, message.FullName())
		for j := range message.Fields().Len() {
			f := message.Fields().Get(j)
			fmt.Fprint(&text, f.Number(), " ", f.TextName(), " ", f.JSONName(), " ", f.Kind(), f.IsList(), f.IsMap(), f.HasPresence())
			if oneof := f.ContainingOneof(); oneof != nil {
				fmt.Fprint(&text, " in ", oneof.Name())
			}
			if f.Message() != nil {
				fmt.Fprint(&text, " ", f.Message().FullName())
			}
			if enum := f.Enum(); enum != nil {
				names := map[protoreflect.EnumNumber]protoreflect.Name{}
				for k := range enum.Values().Len() {
					number := enum.Values().Get(k).Number()
					names[number] = enum.Values().ByNumber(number).Name()
				}
				fmt.Fprint(&text, " ", enum.FullName(), names)
			}
			text.WriteByte('\n')
		}
		text.WriteString(outline(message.Messages()))
	}
	return text.String()
}

func TestDescriptorsOfProtocKeepTheirMeaning(t *testing.T) {
	builtIns().RangeFiles(func(want protoreflect.FileDescriptor) bool {
		wire, err := proto.Marshal(protodesc.ToFileDescriptorProto(want))
		if err != nil {
			t.Fatal(err)
		}
		got, err := Compile(base64.StdEncoding.EncodeToString(wire), nil)
		if err != nil {
			t.Fatalf("%s: %v", want.Path(), err)
		}
		if diff := cmp.Diff(outline(want.Messages()), outline(got.Descriptor.Messages())); diff != "" {
			t.Errorf("%s:\n%s", want.Path(), diff)
		}
		return true
	})
}

func TestHasAny(t *testing.T) {
	holder := []Source{{"holder.proto", "message Holder { optional google.protobuf.Any any = 1; }"}}
	for _, c := range []struct {
		text       string
		references []Source
		want       bool
	}{
		{"message A { optional google.protobuf.Timestamp at = 1; }", nil, false},
		{"message A { optional Holder holder = 1; }", holder, true},
		{"message A { optional google.protobuf.Api api = 1; }", nil, true},
		{"package google.protobuf; message Any {}", nil, true},
	} {
		if file, err := Compile(c.text, c.references); err != nil || file.HasAny != c.want {
			t.Errorf("%s: got %+v, %v", c.text, file, err)
		}
	}
}

func TestDeepNestingIsRefused(t *testing.T) {
	const n = 1 << 20
	for _, text := range []string{
		strings.Repeat("message A {", n) + strings.Repeat("}", n),
		strings.Repeat("message A {", 40) + strings.Repeat("}", 40),
		"option a = {" + strings.Repeat("a {", n) + strings.Repeat("}", n) + "};",
		"option a = {" + strings.Repeat("a <", n) + strings.Repeat(">", n) + "};",
	} {
		if _, err := Compile(text, nil); err == nil || !strings.Contains(err.Error(), "nest") {
			t.Errorf("%.30s: got %v", text, err)
		}
	}
}

func TestScrub(t *testing.T) {
	for text, want := range map[string]string{
		`option (a).b = [1, "]"]; option c = 1;`:       `option (a).b =0        ; option c = 1;`,
		"int32 a = 1 [(b)={c:\n1},json_name='(d)=e'];": "int32 a = 1 [(b)=0  \n  ,json_name='(d)=e'];",
		`rpc A(B) returns (C); int32 a = 1;`:           `rpc A(B) returns (C); int32 a = 1;`,
		"// (a) = \"\n/* ( */ int32 a = 1;":            "// (a) = \"\n/* ( */ int32 a = 1;",
		`{ reserved 1, "a;"; reserved r = 2; }`:        `{                   reserved r = 2; }`,
		`edition="2024"; local enum A {} local a = 1;`: `edition="2023";       enum A {} local a = 1;`,
	} {
		if got, err := scrub(text); string(got) != want || err != nil {
			t.Errorf("got %q, %v\nwant %q", got, err, want)
		}
	}
}

func FuzzCompile(f *testing.F) {
	f.Add(`syntax = "proto3"; package a; import "b.proto"; message A { map<string, B> m = 1 [(x) = {y: "z"}]; enum E { Z = 1; } reserved 2; }`)
	f.Add(`edition = "2024"; export message A { repeated E e = 1; message E { option map_entry = true; int32 key = 1; int32 value = 2; } }`)
	f.Add(`message A { optional group G = 1 {} extensions 5 to max; oneof o { B b = 2; } } extend A { optional A a = 5; }`)
	f.Add("CgdhLnByb3RvIg4KAUESCQoBYRgBIAEoBQ==")
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			t.Skip("a schema arrives in JSON, so it is UTF-8")
		}
		if scrubbed, err := scrub(text); err == nil && (len(scrubbed) != len(text) || strings.Count(string(scrubbed), "\n") != strings.Count(text, "\n")) {
			t.Fatalf("scrub moved lines or columns: %q", scrubbed)
		}
		file, err := Compile(text, []Source{{"b.proto", "message B {}"}})
		if err != nil {
			return
		}
		for _, message := range file.Messages {
			if file.Find(message.Descriptor.FullName()) != message.Descriptor {
				t.Fatalf("%s is not found by its name", message.Descriptor.FullName())
			}
		}
	})
}

func TestDescriptorsThatProtocWouldNotWrite(t *testing.T) {
	const optionalField = `label: LABEL_OPTIONAL type: TYPE_INT32 proto3_optional: true`
	for name, text := range map[string]string{
		"later edition": `syntax: "editions" edition: EDITION_99999_TEST_ONLY message_type { name: "M" field { name: "a" number: 1 label: LABEL_OPTIONAL type: TYPE_INT32 } }`,
		"optional in a oneof of two": `syntax: "proto3" message_type { name: "M" oneof_decl { name: "o" }
			field { name: "a" number: 1 oneof_index: 0 ` + optionalField + ` } field { name: "b" number: 2 oneof_index: 0 ` + optionalField + ` } }`,
		"synthetic oneof first": `syntax: "proto3" message_type { name: "M" oneof_decl { name: "_a" } oneof_decl { name: "o" }
			field { name: "a" number: 1 oneof_index: 0 ` + optionalField + ` } field { name: "b" number: 2 oneof_index: 1 label: LABEL_OPTIONAL type: TYPE_INT32 } }`,
	} {
		var descriptor descriptorpb.FileDescriptorProto
		if err := prototext.Unmarshal([]byte(text), &descriptor); err != nil {
			t.Fatal(err)
		}
		wire, err := proto.Marshal(&descriptor)
		if err != nil {
			t.Fatal(err)
		}
		file, err := Compile(base64.StdEncoding.EncodeToString(wire), nil)
		if err != nil || !file.Messages[0].Descriptor.Fields().Get(0).HasPresence() {
			t.Errorf("%s: got %v, want a field with presence", name, err)
		}
	}
}
