package dynamic

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// A form is the way that a message type looks in JSON.
type form uint8

const (
	objectForm form = iota // a member for each field
	bareForm               // the value of its one field: wrappers, Struct, ListValue, Value
	timestampForm
	durationForm
	fieldMaskForm
	decimalForm
	anyForm
)

// specialForms lists the types that are not plain objects, with the fields
// that they must have. A schema may bring its own copy of such a type, or
// declare something else under the same name.
var specialForms = map[protoreflect.FullName]struct {
	form   form
	fields string
}{
	"google.protobuf.Timestamp":   {timestampForm, "1 int64 seconds; 2 int32 nanos"},
	"google.protobuf.Duration":    {durationForm, "1 int64 seconds; 2 int32 nanos"},
	"google.protobuf.FieldMask":   {fieldMaskForm, "1 repeated string paths"},
	"google.protobuf.Any":         {anyForm, "1 string type_url; 2 bytes value"},
	"confluent.type.Decimal":      {decimalForm, "1 bytes value; 2 uint32 precision; 3 int32 scale"},
	"google.protobuf.BoolValue":   {bareForm, "1 bool value"},
	"google.protobuf.Int32Value":  {bareForm, "1 int32 value"},
	"google.protobuf.Int64Value":  {bareForm, "1 int64 value"},
	"google.protobuf.UInt32Value": {bareForm, "1 uint32 value"},
	"google.protobuf.UInt64Value": {bareForm, "1 uint64 value"},
	"google.protobuf.FloatValue":  {bareForm, "1 float value"},
	"google.protobuf.DoubleValue": {bareForm, "1 double value"},
	"google.protobuf.StringValue": {bareForm, "1 string value"},
	"google.protobuf.BytesValue":  {bareForm, "1 bytes value"},
	"google.protobuf.Struct":      {bareForm, "1 map<string,Value> fields"},
	"google.protobuf.ListValue":   {bareForm, "1 repeated Value values"},
	"google.protobuf.Value": {bareForm, "1 oneof0 enum null_value; 2 oneof0 double number_value; 3 oneof0 string string_value; " +
		"4 oneof0 bool bool_value; 5 oneof0 Struct struct_value; 6 oneof0 ListValue list_value"},
}

func formOf(md protoreflect.MessageDescriptor) form {
	special, ok := specialForms[md.FullName()]
	if !ok || md.ExtensionRanges().Len() > 0 {
		return objectForm
	}
	var fields []string
	for i := range md.Fields().Len() {
		fd := md.Fields().Get(i)
		fields = append(fields, fmt.Sprint(fd.Number(), " ", describe(fd), " ", fd.Name()))
	}
	if slices.Sort(fields); strings.Join(fields, "; ") != special.fields {
		return objectForm
	}
	return special.form
}

// describe spells a field's type as specialForms does.
func describe(fd protoreflect.FieldDescriptor) string {
	name := fd.Kind().String()
	if fd.Kind() == protoreflect.MessageKind {
		name = strings.TrimPrefix(string(fd.Message().FullName()), "google.protobuf.")
	}
	switch oneof := fd.ContainingOneof(); {
	case fd.IsMap():
		return "map<" + describe(fd.MapKey()) + "," + describe(fd.MapValue()) + ">"
	case fd.IsList():
		return "repeated " + name
	case fd.HasDefault():
		return "defaulted " + name
	case oneof != nil:
		return fmt.Sprint("oneof", oneof.Index(), " ", name)
	}
	return name
}
