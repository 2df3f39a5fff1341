package demo

import (
	"context"
	_ "embed"
	"encoding/json"
	"strconv"
	"time"

	"github.com/bufbuild/protocompile"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"
)

var (
	//go:embed reading.proto
	protoSchema string
	//go:embed reading.avsc
	avroSchema string
	//go:embed reading.schema.json
	jsonSchema string
)

// A format writes readings as a producer would, with stock libraries.
type format struct {
	schema  sr.Schema
	encoder func(schema string) (encode, error)
}

// encode returns what follows the schema id.
type encode func(reading) ([]byte, error)

var formats = map[string]format{
	"protobuf": {sr.Schema{Type: sr.TypeProtobuf, Schema: protoSchema}, protobufEncoder},
	"avro":     {sr.Schema{Type: sr.TypeAvro, Schema: avroSchema}, avroEncoder},
	"json":     {sr.Schema{Type: sr.TypeJSON, Schema: jsonSchema}, jsonEncoder},
	CloudEvents: {
		sr.Schema{Type: sr.TypeJSON, Schema: `{"title":"demo.ReadingTaken","type":"object","properties":{"data":` + jsonSchema + `}}`},
		cloudEventEncoder,
	},
}

func protobufEncoder(schema string) (encode, error) {
	const name = "reading.proto"
	sources := &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(map[string]string{name: schema})}
	files, err := (&protocompile.Compiler{Resolver: protocompile.WithStandardImports(sources)}).Compile(context.Background(), name)
	if err != nil {
		return nil, err
	}
	return func(r reading) ([]byte, error) {
		text, err := json.Marshal(r)
		if err != nil {
			return nil, err
		}
		message := dynamicpb.NewMessage(files[0].Messages().Get(0))
		if err := protojson.Unmarshal(text, message); err != nil {
			return nil, err
		}
		firstMessage := []byte{0}
		return proto.MarshalOptions{Deterministic: true}.MarshalAppend(firstMessage, message)
	}, nil
}

func avroEncoder(schema string) (encode, error) {
	parsed, err := avro.Parse(schema)
	return func(r reading) ([]byte, error) { return parsed.Encode(&r) }, err
}

func jsonEncoder(string) (encode, error) {
	return func(r reading) ([]byte, error) { return json.Marshal(r) }, nil
}

func cloudEventEncoder(string) (encode, error) {
	type event struct {
		SpecVersion string    `json:"specversion"`
		ID          string    `json:"id"`
		Source      string    `json:"source"`
		Type        string    `json:"type"`
		Time        time.Time `json:"time"`
		Data        reading   `json:"data"`
	}
	return func(r reading) ([]byte, error) {
		return json.Marshal(event{"1.0", strconv.FormatInt(r.Sequence, 10), "/weather", "demo.reading.taken", r.TakenAt, r})
	}, nil
}
