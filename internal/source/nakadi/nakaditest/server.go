// Package nakaditest is a stand-in for Nakadi's Subscription API. It encodes
// with another Avro library than the one that protobridge reads with.
package nakaditest

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/twmb/avro"
)

// A Route is one kind of request.
type Route string

// The routes that the server has.
const (
	Schemas       Route = "GET /event-types/{name}/schemas/{version}"
	BatchVersions Route = "GET /avro-schemas/batch.consumption/versions"
	Subscribe     Route = "POST /subscriptions"
	List          Route = "GET /subscriptions"
	Describe      Route = "GET /subscriptions/{id}"
	Stats         Route = "GET /subscriptions/{id}/stats"
	Stream        Route = "GET /subscriptions/{id}/events"
	Commit        Route = "POST /subscriptions/{id}/cursors"
)

// A Server is safe to share. It gives a subscription one stream at a time.
type Server struct {
	URL string

	mu            sync.Mutex
	types         map[string]*eventType
	subscriptions []*subscription
	token         string
	batchVersion  int
	cutNext       bool
	failures      map[Route]int
	requests      map[Route]int
	keepAlives    int
}

type eventType struct {
	schemas    []schema
	partitions [][]Event
}

type schema struct {
	Type    string `json:"type"`
	Schema  string `json:"schema"`
	Version string `json:"version"`
}

// New starts a server, which stops with the test.
func New(t testing.TB) *Server {
	s := &Server{types: map[string]*eventType{}, batchVersion: 1, failures: map[Route]int{}, requests: map[Route]int{}}
	mux := http.NewServeMux()
	for route, handle := range map[Route]handler{
		Schemas: s.schema, BatchVersions: s.batchVersions, Subscribe: s.subscribe, List: s.list,
		Describe: s.inSubscription(describe), Stats: s.inSubscription(s.stats), Stream: s.inSubscription(s.stream), Commit: s.inSubscription(commit),
	} {
		mux.HandleFunc(string(route), s.serve(route, handle))
	}
	server := httptest.NewServer(mux)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.URL = server.URL
	return s
}

// A handler runs under the server's lock. It returns the status and, for a
// problem, its detail; else the JSON body, or a http.HandlerFunc to go on with.
type handler func(*http.Request) (int, any)

func (s *Server) serve(route Route, handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests[route]++
		status, body := s.failures[route], any("as the test asked")
		if s.token != "" && r.Header.Get("Authorization") != "Bearer "+s.token {
			status, body = http.StatusUnauthorized, "the token has expired"
		} else if status == 0 {
			status, body = handle(r)
		}
		s.mu.Unlock()

		if stream, ok := body.(http.HandlerFunc); ok {
			stream(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		if status >= http.StatusBadRequest {
			w.Header().Set("Content-Type", "application/problem+json")
			body = map[string]any{"status": status, "title": http.StatusText(status), "detail": body}
		}
		if w.WriteHeader(status); body != nil {
			_, _ = w.Write(must(json.Marshal(body)))
		}
	}
}

func (s *Server) lock() (unlock func()) {
	s.mu.Lock()
	return s.mu.Unlock
}

// AddEventType creates an event type with no schema yet.
func (s *Server) AddEventType(name string, partitions int) {
	defer s.lock()()
	s.types[name] = &eventType{partitions: make([][]Event, partitions)}
}

// AddSchema makes an Avro schema the type's latest, and returns it for encoding payloads.
func (s *Server) AddSchema(eventType, version, text string) *avro.Schema {
	s.addSchema(eventType, schema{"avro_schema", text, version})
	return avro.MustParse(text)
}

// AddJSONSchema makes a JSON Schema the type's latest.
func (s *Server) AddJSONSchema(eventType, version string) {
	s.addSchema(eventType, schema{"json_schema", `{"type":"object"}`, version})
}

func (s *Server) addSchema(eventType string, added schema) {
	defer s.lock()()
	s.types[eventType].schemas = append(s.types[eventType].schemas, added)
}

// Publish appends events. Like Nakadi, it does not look at their payloads.
func (s *Server) Publish(events ...Event) {
	defer s.lock()()
	for _, e := range events {
		partition := &s.types[e.Type].partitions[e.Partition]
		*partition = append(*partition, e)
	}
}

// RequireToken refuses new requests that lack this bearer token.
func (s *Server) RequireToken(token string) {
	defer s.lock()()
	s.token = token
}

// UseBatchVersion sets the Batch.Version of all that is sent from now on.
func (s *Server) UseBatchVersion(version int) {
	defer s.lock()()
	s.batchVersion = version
}

// CutNextBatch breaks the connection in the middle of the next batch that has events.
func (s *Server) CutNextBatch() {
	defer s.lock()()
	s.cutNext = true
}

// Fail answers every request of a route with the status, or normally again if it is 0.
func (s *Server) Fail(route Route, status int) {
	defer s.lock()()
	s.failures[route] = status
}

// Requests counts the requests of a route, refused ones included.
func (s *Server) Requests(route Route) int {
	defer s.lock()()
	return s.requests[route]
}

// KeepAlives counts the batches sent without events.
func (s *Server) KeepAlives() int {
	defer s.lock()()
	return s.keepAlives
}

func (s *Server) schema(r *http.Request) (int, any) {
	if t := s.types[r.PathValue("name")]; t != nil {
		version := r.PathValue("version")
		for _, candidate := range slices.Backward(t.schemas) {
			if version == "latest" || version == candidate.Version {
				return http.StatusOK, candidate
			}
		}
	}
	return http.StatusNotFound, "no such event type or schema"
}

func (s *Server) batchVersions(*http.Request) (int, any) {
	var versions []map[string]any
	for version, schema := range batchSchemas {
		versions = append(versions, map[string]any{"version": strconv.Itoa(version), "avro_schema": json.RawMessage(schema.String())})
	}
	return http.StatusOK, items(versions)
}

func items[T any](list []T) map[string][]T { return map[string][]T{"items": list} }
