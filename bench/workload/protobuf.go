package workload

import (
	"io"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/protobridge/protobridge/bench/stock"
)

// slack follows each body: hyperpb loads whole words past the end of its input,
// which stops a build with the race detector.
const slack = 64

// Small makes flat records of five fields.
func Small(size int) *Workload { return protobuf(size, schemaText("scan.proto"), "Scan", dice.scan) }

// Typical makes nested records with text, a list, a map and two timestamps.
func Typical(size int) *Workload {
	return protobuf(size, schemaText("shipment.proto"), "Shipment", dice.shipment)
}

// Large makes records that each list hundreds of messages.
func Large(size int) *Workload { return protobuf(size, schemaText("route.proto"), "Route", dice.route) }

// protobuf encodes what value gives. Each body is the values back to back,
// which Protobuf reads as their merge.
func protobuf(size int, schema string, name protoreflect.Name, values ...func(dice) object) *Workload {
	file := must(stock.Compile(schema, func(path string) (io.ReadCloser, error) { return schemas.Open("schemas/" + path) }))
	message := file.Messages().ByName(name)
	read, reference := protojson.UnmarshalOptions{Resolver: stock.Types(message)}, stock.Dynamicpb(message)()
	w := fill(size, sr.Schema{Type: sr.TypeProtobuf, Schema: schema}, func(d dice) Sample {
		var body []byte
		for _, value := range values {
			m := dynamicpb.NewMessage(message)
			check(read.Unmarshal(marshal(value(d)), m))
			body = must(proto.MarshalOptions{Deterministic: true}.MarshalAppend(body, m))
		}
		body = slices.Grow(body, slack)
		text := must(reference(nil, body))
		return Sample{Body: body, Stock: text, Want: Row{Value: text}}
	})
	w.Message = message
	return w
}

// withField adds a field to the last message of a schema.
func withField(schema, field string) string {
	return schema[:strings.LastIndexByte(schema, '}')] + field + "\n}\n"
}
