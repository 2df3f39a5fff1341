// Package workload makes up a parcel carrier's records, each with the row that
// it must become. The same size always gives the same values.
//
// Nothing here depends on input, so an error is a bug and panics.
package workload

import (
	"embed"
	"encoding/binary"
	"encoding/json"
	"math/rand/v2"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/protobridge/protobridge/internal/timestamps"
)

//go:embed schemas
var schemas embed.FS

// A Workload is a pool of distinct records.
type Workload struct {
	Schemas   []sr.Schema                    // of the values, with ids from 1
	KeySchema string                         // in Avro, with the id KeyID; "" for plain keys
	Message   protoreflect.MessageDescriptor // nil unless the values are Protobuf
	Mode      timestamps.Mode                // of the rows
	Samples   []Sample
}

// A Sample is one record.
type Sample struct {
	Key, Frame, Body []byte
	Headers          []kgo.RecordHeader
	Want             Row
	// Stock is the JSON that stock libraries give, which know no timestamp
	// modes and drop unknown fields.
	Stock []byte
}

// A Maker returns a Workload whose bodies add up to about size bytes.
type Maker func(size int) *Workload

// MeanSize returns the bytes in an average body.
func (w *Workload) MeanSize() int {
	total := 0
	for _, s := range w.Samples {
		total += len(s.Body)
	}
	return total / len(w.Samples)
}

// fill returns a Workload of the bodies and values that next gives.
func fill(size int, schema sr.Schema, next func(dice) Sample) *Workload {
	w, d := &Workload{Schemas: []sr.Schema{schema}}, dice{rand.New(rand.NewPCG(1, 2))}
	for size > 0 {
		s := next(d)
		key := d.code("depot-", 6)
		s.Key, s.Want.Key, s.Want.Headers = []byte(key), marshal(key), marshal(object{})
		s.frameWith(1, schema.Type)
		w.Samples = append(w.Samples, s)
		size -= len(s.Body)
	}
	return w
}

func (s *Sample) frameWith(id int, format sr.SchemaType) {
	s.Frame, s.Want.SchemaID = frame(id), json.RawMessage(strconv.Itoa(id))
	if format == sr.TypeProtobuf {
		s.Frame = append(s.Frame, 0) // the file's first message
	}
}

func frame(id int) []byte { return binary.BigEndian.AppendUint32([]byte{0}, uint32(id)) }

func schemaText(name string) string { return string(must(schemas.ReadFile("schemas/" + name))) }

// An object is a JSON object in the making.
type object = map[string]any

func marshal[T any](value T) []byte { return must(json.Marshal(value)) }

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
