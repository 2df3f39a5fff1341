package cloudevents

import (
	"context"
	_ "embed"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/bufbuild/protocompile"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/dynamic"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/registry"
	"github.com/protobridge/protobridge/internal/resolve"
	"github.com/protobridge/protobridge/internal/row"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/timestamps"
)

//go:embed testdata/event.proto
var eventProto string

// The frames of the schemas below, in their order, and of one that is not there.
const (
	customerJSON = "\x00\x00\x00\x00\x01"
	envelopeJSON = "\x00\x00\x00\x00\x02"
	signupProto  = "\x00\x00\x00\x00\x03\x00"
	signupAvro   = "\x00\x00\x00\x00\x04"
	envelopeAvro = "\x00\x00\x00\x00\x05"
	formatProto  = "\x00\x00\x00\x00\x06\x00"
	wrapperProto = "\x00\x00\x00\x00\x07\x00"
	bytesAvro    = "\x00\x00\x00\x00\x08"
	unknownFrame = "\x00\x00\x00\x00\x63"
)

var schemas = []sr.SubjectSchema{
	{Subject: "customer", Schema: sr.Schema{Type: sr.TypeJSON, Schema: `{"title":"Customer","properties":{"n":{"type":"integer"}}}`}},
	{Subject: "envelope", Schema: sr.Schema{
		Type: sr.TypeJSON, Schema: `{"title":"Event","properties":{"id":{"type":"string"},"data":{"oneOf":[{"$ref":"Customer.json"}]}}}`,
		References: []sr.SchemaReference{{Name: "Customer.json", Subject: "customer", Version: 1}},
	}},
	{Subject: "Signup", Schema: sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; message Signup { string plan = 1; }`}},
	{Subject: "avro", Schema: sr.Schema{Schema: `{"type":"record","name":"Signup","fields":[{"name":"plan","type":"string"}]}`}},
	{Subject: "avro-envelope", Schema: sr.Schema{Schema: `{"type":"record","name":"Event","fields":[
		{"name":"id","type":"string"},{"name":"source","type":"string"},{"name":"specversion","type":"string"},{"name":"type","type":"string"},
		{"name":"time","type":{"type":"long","logicalType":"timestamp-millis"}},
		{"name":"data","type":{"type":"record","name":"Signup","fields":[{"name":"plan","type":"string"}]}}]}`}},
	{Subject: "format", Schema: sr.Schema{Type: sr.TypeProtobuf, Schema: eventProto}},
	{Subject: "wrapper", Schema: sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = "proto3";
		message Event { string id = 1; string source = 2; string specversion = 3; string type = 4; Signup data = 5; }
		message Signup { string plan = 1; }`}},
	{Subject: "avro-bytes", Schema: sr.Schema{Schema: `{"type":"record","name":"Event","fields":[
		{"name":"id","type":"string"},{"name":"source","type":"string"},{"name":"specversion","type":"string"},{"name":"type","type":"string"},
		{"name":"data","type":["null","bytes"]}]}`}},
}

// The required attributes, as the envelopes above write them.
const (
	attributesAvro  = "\x04e1\x0a/shop\x061.0\x0csignup"
	attributesProto = "\x0a\x02e1\x12\x05/shop\x1a\x031.0\x22\x06signup"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A rig converts records with the real resolver, with and without Wrap.
type rig struct {
	testing.TB
	inner, wrapped decode.Resolver
	writer         *row.Writer // one for all records, so that stale memory would show
}

func newRig(tb testing.TB, mode timestamps.Mode, validate bool) *rig {
	server := srfake.New()
	tb.Cleanup(server.Close)
	for i, s := range schemas {
		server.SeedSchema(s.Subject, 1, i+1, s.Schema)
	}
	watch := monitor.New(slog.New(slog.DiscardHandler))
	client := must(registry.New(registry.Options{URLs: []string{server.URL()}, Rate: 1e6, Monitor: watch}))
	r := &rig{TB: tb, inner: resolve.New(client, resolve.Options{Protobuf: dynamic.Options{Timestamps: mode}, JSONValidate: validate, Monitor: watch})}
	r.wrapped = Wrap(r.inner, mode)
	r.writer = newWriter(r.wrapped)
	return r
}

func newWriter(resolver decode.Resolver) *row.Writer {
	return row.Format{}.NewWriter(source.Topic{Name: "t"}, resolver.Lookup(source.Topic{Name: "t"}))
}

func (r *rig) convert(writer *row.Writer, record source.Record) *sink.Batch {
	r.Helper()
	batch := new(sink.Batch)
	if err := writer.Append(r.Context(), batch, &record); err != nil {
		r.Fatal(err)
	}
	return batch
}

// result is a row's end from "cloudevent" on, or "dead: " and a letter's error.
func (r *rig) result(record source.Record) string {
	r.Helper()
	batch := r.convert(r.writer, record)
	if len(batch.Letters) > 0 {
		return "dead: " + batch.Letters[0].Error
	}
	return string(batch.Text[batch.Rows[0].Headers.End+1 : len(batch.Text)-len("}\n")])
}

// record takes headers as name=value.
func record(value string, headers ...string) source.Record {
	r := source.Record{Value: []byte(value)}
	for _, h := range headers {
		name, value, _ := strings.Cut(h, "=")
		r.Headers = append(r.Headers, source.Header{Name: []byte(name), Value: []byte(value)})
	}
	return r
}

const (
	attributesJSON = `"specversion":"1.0","id":"e1","source":"/shop","type":"signup"`
	asJSON         = "content-type=application/cloudevents+json"
	asProtobuf     = "content-type=application/cloudevents+protobuf"
)

func inBinary(value string, headers ...string) source.Record {
	return record(value, append([]string{"ce_type=signup", "ce_id=e1", "ce_specversion=1.0", "ce_source=/shop"}, headers...)...)
}

// inJSON takes further members, each with a comma before it.
func inJSON(members string) string { return "{" + attributesJSON + members + "}" }

var eventMessage = sync.OnceValue(func() protoreflect.MessageDescriptor {
	files := &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(map[string]string{"event.proto": eventProto})}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(files)}
	return must(compiler.Compile(context.Background(), "event.proto"))[0].Messages().Get(0)
})

// inProtobuf takes further fields in the text format.
func inProtobuf(fields string) string {
	message := dynamicpb.NewMessage(eventMessage())
	if err := prototext.Unmarshal([]byte(`id:"e1" source:"/shop" spec_version:"1.0" type:"signup" `+fields), message); err != nil {
		panic(err)
	}
	return string(must(proto.MarshalOptions{Deterministic: true}.Marshal(message)))
}
