package integration

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
)

// A registry is srfake behind a hook for faults.
type registry struct {
	*srfake.Registry
	url   string
	fault atomic.Pointer[fault]
	// faulted counts the requests that a fault has answered.
	faulted atomic.Int64
}

// A fault reports whether it has answered the request in the registry's place.
type fault func(http.ResponseWriter, *http.Request) bool

func newRegistry(t *testing.T) *registry {
	r := &registry{Registry: srfake.NewRegistry()}
	r.SeedSchema("shop.Event", 1, eventID, sr.Schema{Schema: eventSchema, Type: sr.TypeProtobuf})
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if fault := r.fault.Load(); fault != nil && (*fault)(w, request) {
		r.faulted.Add(1)
		return
	}
	r.Handler().ServeHTTP(w, request)
}

// add registers a Protobuf schema.
func (r *registry) add(id int, text string) {
	r.SeedSchema(fmt.Sprint("schema-", id), 1, id, sr.Schema{Schema: text, Type: sr.TypeProtobuf})
}

// addEventVersion registers an event that has one more field, named after the id.
func (r *registry) addEventVersion(id int) {
	r.add(id, fmt.Sprintf("%s int32 added_%d = %d; }", eventSchema[:len(eventSchema)-1], id, 2+id))
}

func (r *registry) fail(f fault) { r.fault.Store(&f) }
func (r *registry) mend()        { r.fault.Store(nil) }

func hangUp(w http.ResponseWriter, _ *http.Request) bool {
	if connection, _, err := http.NewResponseController(w).Hijack(); err == nil {
		connection.Close()
	}
	return true
}

// answerHTML is a proxy's page in place of the registry's reply.
func answerHTML(status int) fault {
	return func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Content-Type", "text/html")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, "<html><body>Back soon</body></html>")
		return true
	}
}

// admit refuses the requests that are not allowed.
func admit(allowed func(*http.Request) bool) fault {
	return func(w http.ResponseWriter, request *http.Request) bool {
		if allowed(request) {
			return false
		}
		w.Header().Set("Content-Type", "application/vnd.schemaregistry.v1+json")
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = io.WriteString(w, `{"error_code":401,"message":"Unauthorized"}`)
		return true
	}
}
