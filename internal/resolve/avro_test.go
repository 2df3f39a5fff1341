package resolve

import (
	"testing"

	"github.com/protobridge/protobridge/internal/registry/registrytest"
)

func TestTopLevelUnionIsTaggedInBareValues(t *testing.T) {
	const fields = `"type":"record","fields":[{"name":"x","type":"int"}]}`
	const recordA, recordB = `{"name":"A",` + fields, `{"name":"B",` + fields
	const records, taggedA, taggedB = "[" + recordA + "," + recordB + "]", `{"@type":"A","x":1}`, `{"@type":"B","x":1}`
	bare := Options{BareValues: true}
	for name, c := range map[string]struct {
		opts     Options
		schema   string
		expected map[string]string // by body
	}{
		"envelope":         {Options{}, records, map[string]string{"\x00\x02": `{"x":1}`, "\x02\x02": `{"x":1}`}},
		"records":          {bare, records, map[string]string{"\x00\x02": taggedA, "\x02\x02": taggedB}},
		"string and bytes": {bare, `["string","bytes"]`, map[string]string{"\x00\x08YQ==": `"YQ=="`, "\x02\x02a": `{"base64":"YQ=="}`}},
		"one record":       {bare, `["null",` + recordA + `]`, map[string]string{"\x02\x02": `{"x":1}`}},
		"no union":         {bare, recordA, map[string]string{"\x02": `{"x":1}`}},
		"raw bytes":        {bare, `"bytes"`, map[string]string{"a": `"YQ=="`}},
		"reader": {
			Options{BareValues: true, AvroReader: "latest"}, records, map[string]string{"\x00\x02": taggedA, "\x02\x02": taggedB},
		},
		"reader for each record": {
			Options{BareValues: true, AvroReader: "latest", ValueSubject: "{record}"}, records, map[string]string{"\x00\x02": taggedA, "\x02\x02": taggedB},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.opts,
				registrytest.Schema{ID: 1, Subject: topic + "-value", Version: 1, Text: c.schema},
				registrytest.Schema{ID: 2, Subject: "A", Version: 1, Text: recordA},
				registrytest.Schema{ID: 3, Subject: "B", Version: 1, Text: recordB})
			for body, expected := range c.expected {
				r.want(framed(1, body), expected)
			}
		})
	}
}
