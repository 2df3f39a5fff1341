package resolve

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/registry"
	"github.com/protobridge/protobridge/internal/registry/registrytest"
	"github.com/protobridge/protobridge/internal/source"
)

const envelope = "message Envelope { google.protobuf.Any body = 1; }"

// holdingB is an Envelope whose Any is of the type B, with 1 in field 1.
var holdingB = framed(1, "\x00\x0a\x08\x0a\x02/B\x12\x02\x08\x01")

func avroRecord(id, version int, fields ...string) registrytest.Schema {
	for i, name := range fields {
		fields[i] = `{"name":"` + name + `","type":"int","default":0}`
	}
	return registrytest.Schema{ID: id, Subject: topic + "-value", Version: version, Text: `{"type":"record","name":"R","fields":[` + strings.Join(fields, ",") + `]}`}
}

func TestOneFetchServesEveryGoroutine(t *testing.T) {
	schemas := []registrytest.Schema{proto3(1, "a", "message A { Part p = 1; }"), proto3(2, "b", "message B { Part p = 1; }"), proto3(3, "part", "message Part {}")}
	schemas[0].References = []registry.Reference{{Name: "part.proto", Subject: "part", Version: 1}}
	schemas[1].References = schemas[0].References
	r := newRig(t, Options{}, schemas...)
	got := make([]*decode.Schema, 1000)
	lookups := make([]decode.Lookup, len(got))
	for i := range lookups {
		lookups[i] = r.Lookup(source.Topic{Name: fmt.Sprint("topic-", i)})
	}
	var all sync.WaitGroup
	for i := range got {
		all.Go(func() {
			payload, err := lookups[i].Value(t.Context(), &source.Record{Value: framed(1+i%2, "\x00")})
			if got[i] = payload.Schema; err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	for i, schema := range got {
		if schema != got[i%2] {
			t.Fatalf("goroutine %d has a Schema of its own", i)
		}
	}
	if r.requests("/schemas/ids/") != 2 || r.requests("/subjects/part/") != 1 {
		t.Errorf("requests: %v", r.registry.Requests())
	}
}

func TestUnknownIDIsRememberedForAShortTime(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{}, proto3(1, "a", "message A {}"))
	r.wantBad(framed(2, "\x00"), fault.UnknownSchema, "schema 2")
	asked := r.requests("/")
	r.registry.Add(proto3(2, "b", "message B {}"))
	r.wantBad(framed(2, "\x00"), fault.UnknownSchema, "schema 2")
	if r.requests("/") != asked {
		t.Errorf("asked again: %v", r.registry.Requests())
	}
	r.skip(absentLife)
	r.want(framed(2, "\x00"), "{}")
}

func TestOutageIsNeverADeadLetterOrRemembered(t *testing.T) {
	withReference := proto3(1, "a", "message A {}")
	withReference.References = []registry.Reference{{Name: "b.proto", Subject: "B", Version: 1}}
	for name, c := range map[string]struct {
		opts   Options
		schema registrytest.Schema
		path   string
		value  []byte
		want   string
		denial bool // whether 403 is an outage too
	}{
		"id":        {Options{}, proto3(1, "a", "message A {}"), "/schemas", framed(1, "\x00"), "{}", true},
		"reference": {Options{}, withReference, "/subjects", framed(1, "\x00"), "{}", false},
		"reader":    {Options{AvroReader: "latest"}, avroRecord(1, 1), "/subjects", framed(1, ""), "{}", true},
		"any":       {Options{}, proto3(1, "a", envelope), "/subjects", holdingB, `{"body":{"@type":"/B","n":1}}`, false},
		"any's id":  {Options{}, proto3(1, "a", envelope), "/schemas/ids/2", holdingB, `{"body":{"@type":"/B","n":1}}`, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.opts, c.schema, proto3(2, "B", "message B { int32 n = 1; }"))
			for _, code := range []int{503, 429, 401, 404, 403} {
				if code != 403 || c.denial {
					r.registry.Intercept(registrytest.Refusing(c.path, code))
					r.wantOutage(c.value)
				}
			}
			r.registry.Intercept(nil)
			r.want(c.value, c.want)
		})
	}
}

func TestKnownSchemasNeedNoRegistry(t *testing.T) {
	r := newRig(t, Options{}, proto3(1, topic+"-key", "message A {}"))
	for range 2 {
		r.want(framed(1, "\x00"), "{}")
		if key, err := r.Lookup(source.Topic{Name: topic}).Key(t.Context(), &source.Record{Key: framed(1, "\x00")}); key.Schema == nil {
			t.Fatalf("the key is not decoded: %v", err)
		}
		r.registry.Intercept(registrytest.Refusing("/", 503))
		r.skip(1000 * latestLife)
	}
}

func TestKeySubject(t *testing.T) {
	r := newRig(t, Options{}, proto3(1, "a", "message A {}"))
	key := func() (bool, error) {
		payload, err := r.Lookup(source.Topic{Name: topic}).Key(t.Context(), &source.Record{Key: framed(1, "\x00")})
		return payload.Schema != nil, err
	}
	r.registry.Intercept(registrytest.Refusing("/subjects", 503))
	if _, err := key(); !fault.IsOutage(err) {
		t.Fatalf("in an outage: %v", err)
	}
	r.registry.Intercept(registrytest.Refusing("/subjects", 403))
	if decoded, err := key(); decoded || err != nil || !strings.Contains(r.logged.String(), "forbids") {
		t.Fatalf("when forbidden: %v, %v, log %s", decoded, err, r.logged.String())
	}
	r.registry.Intercept(nil)
	r.registry.Alias(topic+"-key", "step")
	r.registry.Alias("step", "a")
	r.skip(absentLife)
	if decoded, err := key(); decoded || err != nil || !strings.Contains(r.logged.String(), "alias of an alias") {
		t.Fatalf("behind two aliases: %v, %v, log %s", decoded, err, r.logged.String())
	}
	r.registry.Alias(topic+"-key", "a")
	r.skip(absentLife)
	if decoded, err := key(); !decoded {
		t.Fatalf("behind one alias: %v", err)
	}
}

func TestAnyDependsOnTheTopic(t *testing.T) {
	r := newRig(t, Options{}, proto3(1, "a", envelope), proto3(2, "x-B", "message B { int32 x = 1; }"), proto3(3, "y-B", "message B { int32 y = 1; }"))
	for _, topic := range []string{"x", "y", "x"} {
		if got, err := r.convert(topic, holdingB); got != `{"body":{"@type":"/B","`+topic+`":1}}` {
			t.Errorf("topic %s: got %s, %v", topic, got, err)
		}
	}
}

func TestForbiddenAnySubjectIsAbsent(t *testing.T) {
	r := newRig(t, Options{}, proto3(1, "a", envelope), proto3(2, "B", "message B { int32 n = 1; }"))
	r.registry.Intercept(registrytest.Refusing("/subjects", 403))
	r.want(holdingB, `{"body":{"@type":"/B","@unknown":"CAE="}}`)
	if !strings.Contains(r.logged.String(), "subject={record}") {
		t.Errorf("no warning: %s", r.logged.String())
	}
}

func TestTypeNameInAnyReachesNeitherErrorsNorTheLog(t *testing.T) {
	r := newRig(t, Options{}, proto3(1, "a", envelope))
	value := framed(1, "\x00\x0a\x09\x0a\x07/secret")
	r.registry.Intercept(registrytest.Refusing("/subjects", 503))
	if _, err := r.convert(topic, value); !fault.IsOutage(err) || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
	r.registry.Intercept(registrytest.Refusing("/subjects", 403))
	if _, err := r.convert(topic, value); err != nil || strings.Contains(r.logged.String(), "secret") {
		t.Errorf("got %v and the log %s", err, r.logged.String())
	}
}

func TestLatestReaderIsLookedUpAgain(t *testing.T) {
	r := newRig(t, Options{AvroReader: "latest"}, avroRecord(1, 1, "a"))
	schema := func() *decode.Schema {
		return must(r.Lookup(source.Topic{Name: topic}).Value(t.Context(), &source.Record{Value: framed(1, "\x02")})).Schema
	}
	first := schema()
	if r.skip(latestLife); schema() != first {
		t.Error("the same reader gave another Schema")
	}
	r.registry.Add(avroRecord(2, 2, "a", "b"))
	r.want(framed(1, "\x02"), `{"a":1}`)
	r.skip(latestLife)
	r.want(framed(1, "\x02"), `{"a":1,"b":0}`)

	// The first record of a new version must not lose its new field to the reader of a moment ago.
	r.registry.Add(avroRecord(3, 3, "a", "b", "c"))
	r.want(framed(3, "\x02\x04\x06"), `{"a":1,"b":2,"c":3}`)
}

func TestSchemaSizeLimit(t *testing.T) {
	t.Parallel()
	padded := func(id int, subject string, size int) registrytest.Schema {
		return registrytest.Schema{ID: id, Subject: subject, Version: 1, Format: registry.JSON, Text: "{}" + strings.Repeat(" ", size-2)}
	}
	sum := padded(2, "sum", 2)
	sum.References = []registry.Reference{{Name: "a.json", Subject: "a", Version: 1}}
	r := newRig(t, Options{}, padded(1, "a", decode.MaxSchema-1), sum)
	r.want(framed(1, "{}"), "{}")
	r.wantBad(framed(2, "{}"), fault.Limit, "with its references, the schema is larger than the limit of 16 MiB")
}

func TestCompilerPanicIsAnInternalError(t *testing.T) {
	r := newRig(t, Options{})
	_, err := guard(r.opts.Monitor, func() (int, error) { panic("boom") })
	if cause, _ := fault.CauseOf(err); cause != fault.Internal || !strings.Contains(r.logged.String(), "resolver_test.go:") {
		t.Errorf("got %v and the log %s", err, r.logged.String())
	}
}

func TestCancelledLookupIsNotABadRecord(t *testing.T) {
	r := newRig(t, Options{}, proto3(1, "a", "message A {}"))
	ctx, cancel := context.WithCancel(t.Context())
	abandoned := make(chan struct{})
	r.registry.Intercept(func(_ http.ResponseWriter, request *http.Request) bool {
		cancel()
		<-request.Context().Done()
		close(abandoned)
		return true
	})
	if _, err := r.Lookup(source.Topic{Name: topic}).Value(ctx, &source.Record{Value: framed(1, "\x00")}); !errors.Is(err, context.Canceled) || fault.IsRecord(err) {
		t.Errorf("got %v", err)
	}
	<-abandoned
	r.registry.Intercept(nil)
	r.want(framed(1, "\x00"), "{}")
}

func TestOnlyALoadedSchemaServesWithoutWaiting(t *testing.T) {
	r := newRig(t, Options{}, proto3(1, "a", "message A {}"))
	hasty, record := decode.WithoutWaiting(t.Context()), &source.Record{Value: framed(1, "\x00")}
	if _, err := r.Lookup(source.Topic{Name: topic}).Value(hasty, record); !fault.IsOutage(err) || r.requests("/schemas") > 0 {
		t.Errorf("got %v after %v", err, r.registry.Requests())
	}
	r.want(record.Value, "{}")
	must(r.Lookup(source.Topic{Name: topic}).Value(hasty, record))
}

func TestForbiddenReferenceMakesDeadLettersUntilItIsReadable(t *testing.T) {
	importer := proto3(1, "a", `import "part.proto"; message A {}`)
	importer.References = []registry.Reference{{Name: "part.proto", Subject: "part", Version: 1}}
	r := newRig(t, Options{}, importer, proto3(2, "part", "message Part {}"))
	r.registry.Intercept(registrytest.Refusing("/subjects/part", 403))
	r.wantBad(framed(1, "\x00"), fault.UnknownSchema, "(subject part, version 1): not found in the registry, or the credentials may not read it")
	r.registry.Intercept(nil)
	r.skip(absentLife)
	r.want(framed(1, "\x00"), "{}")
}
