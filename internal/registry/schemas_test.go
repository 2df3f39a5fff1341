package registry_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/registry"
	"github.com/protobridge/protobridge/internal/registry/registrytest"
)

func TestUnknownIDWhileNothingIsVisible(t *testing.T) {
	deleted := one
	deleted.Deleted = true
	for name, c := range map[string]struct {
		schemas  []registrytest.Schema
		context  string
		hook     registrytest.Hook
		resolved bool
		want     string
	}{
		"no subjects":           {want: "REGISTRY_URL"},
		"none in the context":   {schemas: []registrytest.Schema{one}, context: "typo", want: "REGISTRY_CONTEXT"},
		"listing denied":        {schemas: []registrytest.Schema{one}, hook: registrytest.Refusing("/subjects", 403), want: "REGISTRY_USERNAME"},
		"listing down":          {schemas: []registrytest.Schema{one}, hook: registrytest.Refusing("/subjects", 503), want: "outage"},
		"a deleted subject":     {schemas: []registrytest.Schema{deleted}, want: "unknown_schema"},
		"another id was served": {schemas: []registrytest.Schema{one}, hook: registrytest.Refusing("/subjects", 403), resolved: true, want: "unknown_schema"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fake := registrytest.New(t, c.schemas...)
			client := fake.Client(t, registry.Options{Context: c.context})
			fake.Intercept(c.hook)
			if c.resolved {
				_, err := client.ByID(t.Context(), 1)
				wantClass(t, err, "ok")
			}
			_, err := client.ByID(t.Context(), 2)
			wantClass(t, err, c.want)
		})
	}
}

func TestRegistryWithoutGUIDs(t *testing.T) {
	t.Parallel()
	const guid = "0f8fad5b-d9cb-469f-a165-70867728950e"
	fake := registrytest.New(t, one)
	client := fake.Client(t, registry.Options{})
	fake.Intercept(registrytest.Refusing("/schemas/guids", 404))
	_, err := client.ByGUID(t.Context(), guid)
	wantClass(t, err, "unknown_schema")

	fake.Intercept(registrytest.Refusing("/", 404))
	_, err = client.ByGUID(t.Context(), guid)
	wantClass(t, err, "outage")
}

// srfake follows Confluent's search through contexts.
func TestContexts(t *testing.T) {
	confluent := srfake.New()
	defer confluent.Close()
	confluent.SeedSchema("a", 1, 1, sr.Schema{Schema: `"int"`})
	confluent.SeedSchema(":.eu:b", 1, 1, sr.Schema{Schema: `"long"`})
	client := func(path, context string) *registry.Client {
		return new(registrytest.Fake).Client(t, registry.Options{URLs: []string{confluent.URL() + path}, Context: context})
	}
	for _, c := range []struct{ path, context, want string }{
		{"", "", `"int"`}, {"", ".", `"int"`}, {"", "eu", `"long"`}, {"", ".eu", `"long"`}, {"", ":.eu:", `"long"`}, {"/contexts/.eu", "", `"long"`},
	} {
		if schema, err := client(c.path, c.context).ByID(t.Context(), 1); err != nil || schema.Text != c.want {
			t.Errorf("%+v: got %+v, %v", c, schema, err)
		}
	}
	if id, err := client("", "eu").IDOf(t.Context(), "b", registry.Latest); id != 1 {
		t.Errorf("got %d, %v", id, err)
	}
	// Id 1 of the default context is another schema.
	_, err := client("", "").IDOf(t.Context(), "b", registry.Latest)
	wantClass(t, err, "unknown_schema")
}

func TestSubjectsStayOneSegment(t *testing.T) {
	for _, subject := range []string{"a/b.proto", "../a", "..", ".", "a b+c%2F?d#é"} {
		fake := registrytest.New(t, one, registrytest.Schema{ID: 2, Subject: subject, Version: 1})
		if id, err := fake.Client(t, registry.Options{}).IDOf(t.Context(), subject, 1); id != 2 {
			t.Errorf("%s: got %d, %v after %v", subject, id, err, fake.Requests())
		}
	}
}

func TestOversizedSchema(t *testing.T) {
	t.Parallel()
	for _, mebibytes := range []int{decode.MaxSchema>>20 + 1, 1 << 20} {
		fake := registrytest.New(t)
		fake.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			_, err := io.WriteString(w, `{"schema":"`)
			for n, text := 0, strings.Repeat("x", 1<<20); n < mebibytes && err == nil; n++ {
				_, err = io.WriteString(w, text)
			}
			_, _ = io.WriteString(w, `"}`)
			return true
		})
		client := fake.Client(t, registry.Options{})
		_, err := client.ByID(t.Context(), 1)
		// On a busy machine the request can time out before the limit is reached.
		for try := 0; try < 5 && fault.IsOutage(err); try++ {
			_, err = client.ByID(t.Context(), 1)
		}
		wantClass(t, err, "limit")
	}
}

// forbidIDs answers as Redpanda does for ids that do not exist.
func forbidIDs(ids ...string) registrytest.Hook {
	return func(w http.ResponseWriter, r *http.Request) bool {
		isForbidden := slices.Contains(ids, strings.TrimPrefix(r.URL.Path, "/schemas/ids/"))
		if isForbidden {
			registrytest.Refuse(w, 403)
		}
		return isForbidden
	}
}

func TestForbiddenIDIsUnknownIfAnotherCanBeRead(t *testing.T) {
	var isRestored atomic.Bool
	for name, c := range map[string]struct {
		servedID int32
		hook     registrytest.Hook
		want     string
	}{
		"an id was served":           {1, forbidIDs("2", "/subjects"), "unknown_schema"},
		"none was served yet":        {0, forbidIDs("2"), "unknown_schema"},
		"the served one was deleted": {3, forbidIDs("2", "3"), "unknown_schema"},
		"every id is forbidden":      {1, registrytest.Refusing("/schemas/ids", 403), "outage"},
		"no id is known":             {0, forbidIDs("2", "/subjects"), "outage"},
		"the right is restored": {1, func(w http.ResponseWriter, r *http.Request) bool {
			return !isRestored.Swap(true) && forbidIDs("2")(w, r)
		}, "ok"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fake := registrytest.New(t, one, registrytest.Schema{ID: 2, Subject: "b", Version: 1}, registrytest.Schema{ID: 3, Subject: "c", Version: 1})
			client := fake.Client(t, registry.Options{})
			wantClass(t, client.Check(t.Context()), "ok")
			if c.servedID != 0 {
				_, err := client.ByID(t.Context(), c.servedID)
				wantClass(t, err, "ok")
			}
			fake.Intercept(c.hook)
			_, err := client.ByID(t.Context(), 2)
			wantClass(t, err, c.want)
		})
	}
}

func TestGUIDReferencesStayInItsContext(t *testing.T) {
	confluent := srfake.New()
	defer confluent.Close()
	confluent.SeedSchema(":.eu:part", 1, 1, sr.Schema{Schema: `"long"`})
	confluent.SeedSchema(":.eu:whole", 1, 2, sr.Schema{Schema: `"int"`, References: []sr.SchemaReference{{Name: "p", Subject: "part", Version: 1}}})
	api, err := sr.NewClient(sr.URLs(confluent.URL()))
	if err != nil {
		t.Fatal(err)
	}
	var whole struct{ GUID string }
	if err := api.Do(t.Context(), http.MethodGet, "/subjects/:.eu:whole/versions/1", nil, &whole); err != nil {
		t.Fatal(err)
	}
	schemas, err := new(registrytest.Fake).Client(t, registry.Options{URLs: []string{confluent.URL()}}).ByGUID(t.Context(), whole.GUID)
	if err != nil || len(schemas) != 1 || schemas[0].References[0].Subject != ":.eu:part" {
		t.Errorf("got %+v, %v", schemas, err)
	}
}

func TestForbiddenReferenceIsUnknownIfAnIDCanBeRead(t *testing.T) {
	for path, expected := range map[string]string{"/subjects/b": "unknown_schema", "/subjects": "unknown_schema", "/": "outage"} {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			fake := registrytest.New(t, one, registrytest.Schema{ID: 2, Subject: "b", Version: 1})
			client := fake.Client(t, registry.Options{})
			_, err := client.ByID(t.Context(), 1)
			wantClass(t, err, "ok")
			fake.Intercept(registrytest.Refusing(path, 403))
			_, err = client.Referenced(t.Context(), "b", 1)
			wantClass(t, err, expected)
		})
	}
}
