package cloudevents

import (
	"cmp"
	"context"
	"slices"

	"github.com/protobridge/protobridge/internal/decode"
)

// An envelope is what a schema says of the structured events written with it.
type envelope struct {
	schema *decode.Schema
	// data has the envelope's id, describes its data and takes that as JSON.
	data             *decode.Schema
	hasAttributes    bool // it declares all the required ones
	dataIsBytes      bool // its decoder writes "data" in base64
	timeInMode       bool // its decoder has converted "time" already
	isProtobufFormat bool
}

// unframed is the envelope of events that have no schema.
var unframed = &envelope{data: &decode.Schema{ID: decode.NoID, Decoder: verbatim{}}}

// verbatim decodes JSON that has been checked already.
type verbatim struct{}

func (verbatim) AppendJSON(_ context.Context, dst, body []byte) ([]byte, error) {
	return append(dst, body...), nil
}

func (l *lookup) envelope(schema *decode.Schema) *envelope {
	if l.last == nil || l.last.schema != schema {
		known, ok := l.resolver.envelopes.Get(schema)
		if !ok {
			known = newEnvelope(schema)
			if first, raced, _ := l.resolver.envelopes.PeekOrAdd(schema, known); raced {
				known = first
			}
		}
		l.last = known
	}
	return l.last
}

func newEnvelope(schema *decode.Schema) *envelope {
	e := &envelope{
		schema:           schema,
		data:             &decode.Schema{ID: schema.ID, GUID: schema.GUID, Decoder: verbatim{}},
		isProtobufFormat: schema.TypeName() == protobufFormat,
	}
	if schema.Type == nil || e.isProtobufFormat {
		return e
	}
	// The data's own name is what binary mode gives, so both share a view. The
	// "type" attribute would let any sender make views without end.
	data := &decode.Type{Name: schema.Type.Name}
	found := 0
	for _, field := range schema.Type.Fields {
		switch {
		case slices.Contains(required[:], field.Key):
			found++
		case field.Key == "time":
			e.timeInMode = field.Kind == decode.Timestamp
		case field.Key != decode.DataKey:
		case field.Kind == decode.Bytes:
			e.dataIsBytes = true
		case field.Object != nil:
			data.Name, data.Fields = cmp.Or(field.Object.Name, data.Name), field.Object.Fields
		case field.Kind != decode.JSON:
			data.Fields = []decode.Field{{Whole: true, Kind: field.Kind}}
		}
	}
	e.data.Type, e.hasAttributes = data, found == len(required)
	return e
}
