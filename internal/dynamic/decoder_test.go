package dynamic

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/timestamps"
)

func text(s string) []byte { return []byte(s) }

// anyOf returns the "any" field of everything.proto.
func anyOf(name string, payload ...[]byte) []byte {
	return nested(12, nested(1, text("x/"+name)), nested(2, payload...))
}

// outcome returns the JSON, or the text of the error.
func outcome(d decode.Decoder, wire ...[]byte) string {
	out, err := d.AppendJSON(context.Background(), nil, slices.Concat(wire...))
	if err != nil {
		return err.Error()
	}
	return string(out)
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func TestExactOutput(t *testing.T) {
	d := loadSchema("everything").plan(Options{Timestamps: timestamps.Unix}).Decoder(nil)
	badTime := nested(11, varint(1, 1700000000123))
	for name, c := range map[string]struct {
		wire [][]byte
		want string
	}{
		"wire order":           {[][]byte{nested(4, text("a")), varint(1, 7)}, `{"text":"a","n":7}`},
		"unknown inside list":  {[][]byte{varint(5, 2), varint(50, 1), varint(5, 1)}, `{"numbers":["1","-1"],"@unknown":"kAMB"}`},
		"closed enum":          {[][]byte{varint(20, 5), varint(20, 6)}, `{"closed":["FIVE",6]}`},
		"extension":            {[][]byte{nested(100, text("a"))}, `{"[t.notes]":["a"]}`},
		"bad value replaced":   {[][]byte{badTime, nested(11, varint(1, 5))}, `{"at":5}`},
		"any of own type":      {[][]byte{anyOf("t.M", nested(11, varint(1, 5)))}, `{"any":{"@type":"x/t.M","at":5}}`},
		"any without import":   {[][]byte{anyOf("google.protobuf.Empty")}, `{"any":{"@type":"x/google.protobuf.Empty"}}`},
		"any of a time":        {[][]byte{anyOf("google.protobuf.Timestamp", varint(1, 5))}, `{"any":{"@type":"x/google.protobuf.Timestamp","value":5}}`},
		"any of unknown type":  {[][]byte{anyOf("no.Such", text("\xff"))}, `{"any":{"@type":"x/no.Such","@unknown":"/w=="}}`},
		"path through a list":  {[][]byte{nested(3), nested(3), nested(3, nested(4, text("\xff")))}, "field items[2].text: invalid UTF-8"},
		"path hides a map key": {[][]byte{nested(6, nested(1, text("secret")), nested(2, badTime))}, "field by_name[0].at: " + timestamps.ErrRange.Error()},
		"cut short":            {[][]byte{nested(2, text("\x22\x05ab"))}, "field next.text: data is cut short"},
		"not Protobuf":         {[][]byte{{0}}, "invalid field number"},
	} {
		t.Run(name, func(t *testing.T) { expect(t, outcome(d, c.wire...), c.want) })
	}
}

func firstMessage(file protoreflect.FileDescriptor, opts Options) decode.Decoder {
	return must(NewCompiler(file, opts).Plan(file.Messages().Get(0))).Decoder(nil)
}

func TestSpecialTypesGoByNameAndShape(t *testing.T) {
	const decimal = "package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"
	for _, c := range []struct {
		schema string
		wire   []byte
		want   string
	}{
		{"package google.protobuf; message Timestamp { int32 nanos = 2; int64 seconds = 1; }", varint(1, 5), `"1970-01-01T00:00:05Z"`},
		{"package google.protobuf; message Timestamp { int64 millis = 1; }", varint(1, 5), `{"millis":"5"}`},
		{"package google.protobuf; message Any { int32 type_url = 1; bytes value = 2; }", varint(1, 5), `{"type_url":5}`},
		{"package mine; message Timestamp { int64 seconds = 1; int32 nanos = 2; }", varint(1, 5), `{"seconds":"5"}`},
		{decimal, append(nested(1, text("\xfb\x2e")), varint(3, 2)...), `"-12.34"`},
		{decimal, nil, `"0"`},
		{decimal, varint(3, math.MaxInt32), "decimal's scale is past the limit of ±16383"},
	} {
		expect(t, outcome(firstMessage(link(`syntax = "proto3";`+c.schema), Options{}), c.wire), c.want)
	}
}

func TestAbsentMapValueIsTheFirstOfItsEnum(t *testing.T) {
	file := link(`syntax = "proto2"; message M { map<int32, E> m = 1; } enum E { FIVE = 5; }`)
	expect(t, outcome(firstMessage(file, Options{}), nested(1)), `{"m":{"0":"FIVE"}}`)
}

func TestClashingNamesGiveDifferentKeys(t *testing.T) {
	for jsonNames, want := range map[string]string{
		"b c a":          `{"b":0,"c":0,"a":0}`,
		"x x y":          `{"a":0,"b":0,"y":0}`,
		"x x a":          `{"a":0,"b":0,"c":0}`,
		"@unknown @type": `{"a":0,"b":0,"c":0}`,
	} {
		file := protodesc.ToFileDescriptorProto(link(`syntax = "proto3"; message M { int32 a = 1; int32 b = 2; int32 c = 3; }`))
		for i, name := range strings.Fields(jsonNames) {
			file.MessageType[0].Field[i].JsonName = &name
		}
		expect(t, outcome(firstMessage(must(protodesc.NewFile(file, nil)), Options{JSONNames: true, ZeroValues: true})), want)
	}
}

func TestAnyFinder(t *testing.T) {
	other := compileSchema(`syntax = "proto3"; package other; import "google/protobuf/any.proto";
		message Closed { string why = 1; google.protobuf.Any any = 12; }`).plan(Options{})
	var asked []protoreflect.FullName
	d := loadSchema("everything").plan(Options{}).Decoder(func(_ context.Context, name protoreflect.FullName) (*Plan, error) {
		switch asked = append(asked, name); name {
		case "other.Closed":
			return other, nil
		case "down.Type":
			return nil, fault.Outage("registry is down")
		}
		return nil, nil
	})

	closed := nested(3, anyOf("other.Closed", nested(1, text("x")), anyOf("t.M")))
	const expanded = `{"any":{"@type":"x/other.Closed","why":"x","any":{"@type":"x/t.M"}}}`
	expect(t, outcome(d, closed, closed, anyOf("not a name")), `{"items":[`+expanded+`,`+expanded+`],"any":{"@type":"x/not a name","@unknown":""}}`)
	expect(t, fmt.Sprint(asked), "[other.Closed]")

	_, err := d.AppendJSON(context.Background(), nil, anyOf("down.Type"))
	if _, bad := fault.CauseOf(err); bad || !fault.IsOutage(err) {
		t.Errorf("got %v, want an outage and no bad record", err)
	}

	asked = nil
	many := repeat(maxLookups+1, func(i int) []byte { return nested(3, anyOf(fmt.Sprint("absent.T", i))) })
	if _, err := d.AppendJSON(context.Background(), nil, many); !errors.Is(err, errLookups) || len(asked) != maxLookups {
		t.Errorf("got %v after %d lookups", err, len(asked))
	}
}

func TestType(t *testing.T) {
	s := compileSchema(`syntax = "proto3"; package t; import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
		message M { fixed32 a_b = 1; google.protobuf.Timestamp at = 2; google.protobuf.UInt64Value n = 3; repeated bool list = 4; M m = 5; }`)
	want := &decode.Type{Name: "t.M", Fields: []decode.Field{
		{Key: "aB", Number: 1, Kind: decode.Int64}, {Key: "at", Number: 2, Kind: decode.Timestamp},
		{Key: "n", Number: 3, Kind: decode.Uint64}, {Key: "list", Number: 4}, {Key: "m", Number: 5},
	}}
	p := s.plan(Options{JSONNames: true})
	expect(t, cmp.Diff(want, p.Type()), "")
	want = &decode.Type{Name: "google.protobuf.Timestamp", Fields: []decode.Field{{Whole: true, Kind: decode.Timestamp}}}
	expect(t, cmp.Diff(want, p.fields[1].plan.Type()), "")
}

func TestColumnKinds(t *testing.T) {
	for name, want := range map[string]decode.Kind{
		"bool": decode.Bool, "sint32": decode.Int32, "sfixed64": decode.Int64, "fixed64": decode.Uint64,
		"float": decode.Float32, "double": decode.Float64, "string": decode.Text, "bytes": decode.Bytes,
		"Decimal": decode.Decimal, "google.protobuf.Duration": decode.Text,
		"google.protobuf.Value": decode.JSON, "google.protobuf.NullValue": decode.JSON,
	} {
		s := compileSchema(`syntax = "proto3"; package confluent.type;
			import "google/protobuf/duration.proto"; import "google/protobuf/struct.proto";
			message M { ` + name + ` f = 1; } message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }`)
		if got := s.plan(Options{}).Type().Fields[0].Kind; got != want {
			t.Errorf("%s: got kind %d, want %d", name, got, want)
		}
	}
}

func TestEdgesOfWellKnownTypesAgreeWithProtojson(t *testing.T) {
	o := loadSchema("everything").oracle(Options{})
	var inputs [][]byte
	for _, path := range []string{"", "a", "a_", "a__b", "a_1", "a_.b", "_a._b", "a.", ".a", "a..b", "a.1", "a1.b2", "aB", "a,b", "é"} {
		inputs = append(inputs, nested(16, nested(1, text(path))))
	}
	for _, seconds := range []int64{0, 1, -1, maxDurationSeconds, -maxDurationSeconds, maxDurationSeconds + 1, math.MinInt64} {
		for _, nanos := range []int64{0, 1, -1000, 999999999, -999999999, 1e9, math.MinInt32} {
			fields := slices.Concat(varint(1, uint64(seconds)), varint(2, uint64(nanos)))
			inputs = append(inputs, nested(15, fields), nested(11, fields))
		}
	}
	for _, wire := range append(inputs, nested(13), nested(13, double(2, math.Inf(1))), nested(12, nested(2, text("x")))) {
		if _, err := o.agree(wire); err != nil {
			t.Error(err)
		}
	}
}
