package workload

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/protobridge/protobridge/internal/timestamps"
)

// Each workload here is the typical one with a single thing changed.

// KeyID is the id of a Workload's KeySchema.
const KeyID = 1_000_000

func (w *Workload) change(edit func(i int, s *Sample)) *Workload {
	for i := range w.Samples {
		edit(i, &w.Samples[i])
	}
	return w
}

// InMode makes records whose rows are in a timestamp mode.
func InMode(mode timestamps.Mode) Maker {
	return func(size int) *Workload {
		w := Typical(size)
		w.Mode = mode
		return w.change(func(_ int, s *Sample) { s.Want.Value = retime(s.Want.Value, mode) })
	}
}

// Avro makes the records in Avro.
func Avro(size int) *Workload {
	text := schemaText("shipment.avsc")
	schema := avro.MustParse(text)
	return fill(size, sr.Schema{Type: sr.TypeAvro, Schema: text}, func(d dice) Sample {
		value := marshal(d.shipment())
		inMillis := retime(value, timestamps.UnixMillis)
		var native any
		check(schema.DecodeJSON(inMillis, &native))
		return Sample{Body: must(schema.Encode(native)), Stock: inMillis, Want: Row{Value: value}}
	})
}

// JSON makes the records in JSON, framed with the id of a JSON Schema.
func JSON(size int) *Workload {
	return fill(size, sr.Schema{Type: sr.TypeJSON, Schema: schemaText("shipment.schema.json")}, func(d dice) Sample {
		value := marshal(d.shipment())
		return Sample{Body: value, Want: Row{Value: value}}
	})
}

// BinaryEvents makes CloudEvents with their attributes in headers.
func BinaryEvents(size int) *Workload {
	return Typical(size).change(func(i int, s *Sample) {
		headers := map[string]string{}
		for name, value := range attributes(i) {
			headers["ce_"+name] = value
		}
		s.setHeaders(headers)
		s.Want.CloudEvent = marshal(attributes(i))
	})
}

// StructuredEvents makes CloudEvents in plain JSON.
func StructuredEvents(size int) *Workload {
	return JSON(size).change(func(i int, s *Sample) {
		event := object{"data": json.RawMessage(s.Body)}
		for name, value := range attributes(i) {
			event[name] = value
		}
		s.setHeaders(map[string]string{"content-type": "application/cloudevents+json"})
		s.Frame, s.Body = nil, marshal(event)
		s.Want.SchemaID, s.Want.CloudEvent = nil, marshal(attributes(i))
	})
}

func attributes(i int) map[string]string {
	return map[string]string{
		"specversion": "1.0", "id": fmt.Sprintf("event-%08d", i), "source": "/depots/north",
		"type": "parcels.shipment.changed", "time": fmt.Sprintf("2025-06-15T10:30:%02dZ", i%60),
	}
}

// Headers makes records with four headers.
func Headers(size int) *Workload {
	return Typical(size).change(func(i int, s *Sample) {
		s.setHeaders(map[string]string{
			"traceparent": fmt.Sprintf("00-%032x-%016x-01", i, i), "producer": "booking-service",
			"tenant": string(s.Key), "attempt": "1",
		})
	})
}

func (s *Sample) setHeaders(headers map[string]string) {
	// Rows sort their headers, and producers do not.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(headers))) {
		s.Headers = append(s.Headers, kgo.RecordHeader{Key: name, Value: []byte(headers[name])})
	}
	s.Want.Headers = marshal(headers)
}

// DecodedKeys makes records whose keys are Avro records.
func DecodedKeys(size int) *Workload {
	w := Typical(size)
	w.KeySchema = `{"type":"record","name":"Key","fields":[{"name":"depot","type":"string"},{"name":"serial","type":"long"}]}`
	schema := avro.MustParse(w.KeySchema)
	return w.change(func(i int, s *Sample) {
		key := object{"depot": string(s.Key), "serial": int64(i)}
		s.Key, s.Want.Key = must(schema.AppendEncode(frame(KeyID), key)), marshal(key)
	})
}

// ManySchemas makes records that take turns through 1,000 versions of the
// schema, or one for each record if those are fewer.
func ManySchemas(size int) *Workload {
	w := Typical(size)
	for i := 1; i < min(1000, len(w.Samples)); i++ {
		text := withField(w.Schemas[0].Schema, fmt.Sprintf("optional string extra_%d = %d;", i, 100+i))
		w.Schemas = append(w.Schemas, sr.Schema{Type: sr.TypeProtobuf, Schema: text})
	}
	return w.change(func(i int, s *Sample) { s.frameWith(1+i%len(w.Schemas), sr.TypeProtobuf) })
}

// DeadLetters makes records that are all cut short by a byte.
func DeadLetters(size int) *Workload {
	return Typical(size).change(func(_ int, s *Sample) {
		s.Body = s.Body[:len(s.Body)-1]
		s.Want.Value, s.Want.Cause, s.Want.Raw = nil, "malformed", slices.Concat(s.Frame, s.Body)
	})
}
