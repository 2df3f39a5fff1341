// Package registrytest is a registry for tests. Unlike srfake it takes any
// contents: aliases, rules, chosen GUIDs, and references that dangle or loop.
package registrytest

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/registry"
)

// A Schema is one version of a subject. The subject's prefix is its context.
type Schema struct {
	ID         int                  `json:"id"`
	GUID       string               `json:"guid,omitempty"`
	Subject    string               `json:"subject"`
	Version    int                  `json:"version"`
	Format     registry.Format      `json:"schemaType,omitempty"`
	Text       string               `json:"schema"`
	References []registry.Reference `json:"references,omitempty"`
	RuleSet    json.RawMessage      `json:"ruleSet,omitempty"`
	Deleted    bool                 `json:"-"` // soft-deleted
}

// A Hook may answer a request in the registry's place, and reports whether it did.
type Hook func(http.ResponseWriter, *http.Request) bool

// A Fake is safe to share.
type Fake struct {
	URL string

	mu       sync.Mutex
	schemas  []Schema
	aliases  map[string]string
	hook     Hook
	requests []string
}

// New starts a registry that stops with the test.
func New(tb testing.TB, schemas ...Schema) *Fake {
	f := &Fake{schemas: schemas, aliases: map[string]string{}}
	routes := http.NewServeMux()
	for pattern, answer := range map[string]func(*http.Request) (any, int){
		"/schemas/ids/{id}":                      f.byID,
		"/schemas/guids/{guid}":                  f.byGUID,
		"/schemas/guids/{guid}/ids":              f.listGUIDContexts,
		"/schemas/ids/{id}/versions":             f.listIDVersions,
		"/subjects":                              f.subjects,
		"/subjects/{subject}/versions":           f.versions,
		"/subjects/{subject}/versions/{version}": f.version,
		"/config/{subject}":                      f.config,
	} {
		routes.HandleFunc("GET "+pattern, func(w http.ResponseWriter, r *http.Request) {
			f.mu.Lock()
			reply, code := answer(r)
			f.mu.Unlock()
			if code != 0 {
				Refuse(w, code)
				return
			}
			_ = json.NewEncoder(w).Encode(reply) // fails if the client has gone
		})
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		f.requests = append(f.requests, r.URL.RequestURI())
		hook := f.hook
		f.mu.Unlock()
		if hook == nil || !hook(w, r) {
			routes.ServeHTTP(w, r)
		}
	}))
	tb.Cleanup(server.Close)
	f.URL = server.URL
	return f
}

// Client returns a client of the fake, or of opts.URLs. By default it is not paced.
func (f *Fake) Client(tb testing.TB, opts registry.Options) *registry.Client {
	tb.Helper()
	if opts.URLs == nil {
		opts.URLs = []string{f.URL}
	}
	if opts.Rate == 0 {
		opts.Rate = 1e6
	}
	opts.Monitor = monitor.New(slog.New(slog.DiscardHandler))
	client, err := registry.New(opts)
	if err != nil {
		tb.Fatal(err)
	}
	return client
}

// Refuse writes the registry's error of a code, such as 503 or 40403.
func Refuse(w http.ResponseWriter, code int) {
	status := code
	if code > 999 {
		status = code / 100
	}
	w.WriteHeader(status)
	_, _ = w.Write([]byte(`{"error_code":` + strconv.Itoa(code) + `,"message":"refused"}`))
}

// Refusing returns a Hook that refuses the paths with a prefix.
func Refusing(prefix string, code int) Hook {
	return func(w http.ResponseWriter, r *http.Request) bool {
		matches := strings.HasPrefix(r.URL.Path, prefix)
		if matches {
			Refuse(w, code)
		}
		return matches
	}
}

// Add registers schemas. A subject's versions must come in order.
func (f *Fake) Add(schemas ...Schema) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.schemas = append(f.schemas, schemas...)
}

// Replace wipes the registry, and registers schemas.
func (f *Fake) Replace(schemas ...Schema) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.schemas = schemas
}

// Alias makes one subject stand for another.
func (f *Fake) Alias(alias, subject string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.aliases[alias] = subject
}

// Intercept sets the Hook, or with nil removes it.
func (f *Fake) Intercept(hook Hook) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hook = hook
}

// Requests returns the path and query of each request so far.
func (f *Fake) Requests() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.requests)
}

func (f *Fake) first(code int, matches func(Schema) bool) (any, int) {
	if i := slices.IndexFunc(f.schemas, matches); i >= 0 {
		return f.schemas[i], 0
	}
	return nil, code
}

func (f *Fake) byID(r *http.Request) (any, int) {
	return f.first(40403, func(s Schema) bool { return s.hasRequestedID(r) })
}

func (s Schema) context() string { return s.Subject[:strings.LastIndexByte(s.Subject, ':')+1] }

func (s Schema) hasRequestedID(r *http.Request) bool {
	return strconv.Itoa(s.ID) == r.PathValue("id") && s.context() == r.FormValue("subject")
}

func (f *Fake) listIDVersions(r *http.Request) (any, int) {
	return slices.DeleteFunc(slices.Clone(f.schemas), func(s Schema) bool { return !s.hasRequestedID(r) || !shown(s, r) }), 0
}

func (f *Fake) listGUIDContexts(r *http.Request) (any, int) {
	type contextID struct {
		Context string `json:"context"`
		ID      int    `json:"id"`
	}
	ids := []contextID{}
	for _, s := range f.schemas {
		if s.GUID == r.PathValue("guid") {
			ids = append(ids, contextID{"." + strings.Trim(s.context(), ":."), s.ID})
		}
	}
	return ids, 0
}

func (f *Fake) byGUID(r *http.Request) (any, int) {
	return f.first(40403, func(s Schema) bool { return s.GUID == r.PathValue("guid") })
}

func (f *Fake) subjects(r *http.Request) (any, int) {
	names := []string{}
	for _, s := range f.schemas {
		if shown(s, r) && strings.HasPrefix(s.Subject, r.FormValue("subjectPrefix")) {
			names = append(names, s.Subject)
		}
	}
	return names, 0
}

func shown(s Schema, r *http.Request) bool { return !s.Deleted || r.FormValue("deleted") == "true" }

// under follows one alias, as Confluent's registry does.
func (f *Fake) under(r *http.Request) []Schema {
	subject := r.PathValue("subject")
	if target, ok := f.aliases[subject]; ok {
		subject = target
	}
	return slices.DeleteFunc(slices.Clone(f.schemas), func(s Schema) bool { return s.Subject != subject || !shown(s, r) })
}

func (f *Fake) versions(r *http.Request) (any, int) {
	var numbers []int
	for _, s := range f.under(r) {
		numbers = append(numbers, s.Version)
	}
	if numbers == nil {
		return nil, 40401
	}
	return numbers, 0
}

func (f *Fake) version(r *http.Request) (any, int) {
	for _, s := range slices.Backward(f.under(r)) {
		if version := r.PathValue("version"); version == "latest" || version == strconv.Itoa(s.Version) {
			return s, 0
		}
	}
	return nil, 40402
}

func (f *Fake) config(r *http.Request) (any, int) {
	if target, ok := f.aliases[r.PathValue("subject")]; ok {
		return map[string]string{"alias": target}, 0
	}
	return nil, 40408
}
