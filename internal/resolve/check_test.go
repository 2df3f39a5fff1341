package resolve

import (
	"strings"
	"testing"

	"github.com/protobridge/protobridge/internal/registry/registrytest"
	"github.com/protobridge/protobridge/internal/source"
)

func TestCheckSubjects(t *testing.T) {
	for name, c := range map[string]struct {
		subject, context, template, alias string
		hook                              registrytest.Hook
		value                             []byte
		want                              string // in the error
	}{
		"topic name":            {subject: topic + "-value"},
		"record name":           {subject: "shop.A"},
		"topic and record name": {subject: topic + "-shop.A"},
		"own template":          {subject: "v-" + topic, template: "v-{topic}"},
		"mirrored topic":        {subject: "events-value"},
		"alias":                 {subject: "shared", alias: topic + "-value"},
		"context":               {subject: ":.eu:" + topic + "-value", context: "eu"},
		"no schema id":          {subject: "other-value", value: []byte("{}")},
		"listing forbidden":     {subject: "other-value", hook: registrytest.Refusing("/schemas/ids/1/", 403)},
		"listing not supported": {subject: "other-value", hook: registrytest.Refusing("/schemas/ids/1/", 404)},
		"listing down":          {subject: topic + "-value", hook: registrytest.Refusing("/schemas/ids/1/", 503), want: "503"},
		"another topic":         {subject: "other-value", want: `schema 1 belongs to the subjects ["other-value"]`},
		"longer topic name":     {subject: topic + ".v2-value", want: "PROTOBRIDGE_REGISTRY_URL"},
		"key subject":           {subject: topic + "-key", want: "PROTOBRIDGE_VALUE_SUBJECT"},
	} {
		t.Run(name, func(t *testing.T) {
			schema := proto3(1, c.subject, "package shop; message A {}")
			schema.Deleted = true
			r := newRigIn(t, c.context, Options{ValueSubject: c.template}, schema)
			r.registry.Alias(c.alias, c.subject)
			r.registry.Intercept(c.hook)
			if c.value == nil {
				c.value = framed(1, "\x00")
			}
			err := r.CheckSubjects(t.Context(), source.Topic{Name: topic}, &source.Record{Value: c.value})
			if (err != nil) != (c.want != "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}
