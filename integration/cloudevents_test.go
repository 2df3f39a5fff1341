package integration

import (
	"encoding/base64"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
)

func TestCloudEventsOfEveryModeShareATypedView(t *testing.T) {
	t.Parallel()
	const (
		avroData  = `{"type":"record","name":"shop.Signup","fields":[{"name":"seats","type":"int"}]}`
		protoData = `syntax = "proto3"; package shop; message Signup { int32 seats = 1; }`
		jsonData  = `{"title":"shop.Signup","properties":{"seats":{"type":"integer"}}}`
		jsonEvent = `{"specversion":"1.0","id":"e","source":"/s","type":"t",`
	)
	type format struct {
		kind sr.SchemaType
		// Schemas and bodies: the data alone has 1 seat, and in its envelope 2.
		data, envelope, dataBody, envelopeBody string
	}
	formats := map[string]format{
		"avro": {sr.TypeAvro, avroData, `{"type":"record","name":"Event","fields":[{"name":"specversion","type":"string"},{"name":"id","type":"string"},
			{"name":"source","type":"string"},{"name":"type","type":"string"},{"name":"data","type":["null",` + avroData + `]}]}`,
			"\x02", "\x061.0\x02e\x04/s\x02t\x02\x04"},
		"protobuf": {sr.TypeProtobuf, protoData, protoData + `message Event { string specversion = 1; string id = 2; string source = 3; string type = 4; Signup data = 5; }`,
			"\x00\x08\x01", "\x02\x02\x0a\x031.0\x12\x01e\x1a\x02/s\x22\x01t\x2a\x02\x08\x02"},
		"json": {sr.TypeJSON, jsonData, `{"title":"Event","properties":{"data":` + jsonData + `}}`, `{"seats":1}`, jsonEvent + `"data":{"seats":2}}`},
	}
	inEachDatabase(t, newRig, func(r *rig, db database) {
		id := 100
		register := func(kind sr.SchemaType, text, body string) []byte {
			id++
			r.registry.SeedSchema("types", id-100, id, sr.Schema{Type: kind, Schema: text})
			return append([]byte{0, 0, 0, 0, byte(id)}, body...)
		}
		for name, f := range formats {
			topic, data := r.topic(name, 1), register(f.kind, f.data, f.dataBody)
			r.produce([]*kgo.Record{
				{Topic: topic, Value: data, Headers: []kgo.RecordHeader{
					{Key: "ce_specversion", Value: []byte("1.0")}, {Key: "ce_id", Value: []byte("e")},
					{Key: "ce_source", Value: []byte("/s")}, {Key: "ce_type", Value: []byte("t")},
				}},
				{Topic: topic, Value: register(f.kind, f.envelope, f.envelopeBody)},
				{Topic: topic, Value: []byte(jsonEvent + `"data_base64":"` + base64.StdEncoding.EncodeToString(data) + `"}`)},
			})
		}
		r.run("CLOUDEVENTS=true")

		source := `_cloudevent->>'source'`
		if _, ok := db.(*clickHouse); ok {
			source = `JSONExtractString(_cloudevent, 'source')`
		}
		for name := range formats {
			got := db.query(`SELECT concat(` + source + `, seats * 10) FROM ` + r.name + `_` + name + `__shop_signup ORDER BY _offset`)
			if diff := cmp.Diff([]string{"/s10", "/s20", "/s10"}, got); diff != "" {
				r.t.Errorf("%s: -want +got:\n%s", name, diff)
			}
		}
	})
}
