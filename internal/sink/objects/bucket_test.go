package objects

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/sink/sinktest"
	"github.com/protobridge/protobridge/internal/testenv"
)

func denied(w http.ResponseWriter, _ *http.Request) { s3Error(w, http.StatusForbidden, "AccessDenied") }

// behindProxy returns a place in S3, and a sink that reaches it through a proxy
// which answers the chosen requests itself.
func behindProxy(t *testing.T, chosen func(*http.Request) bool, answer http.HandlerFunc) (*place, *Sink) {
	endpoint := testenv.Need(t, "TEST_S3_ENDPOINT")
	target, err := url.Parse(endpoint)
	must(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if chosen(r) {
			answer(w, r)
		} else {
			forward.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(proxy.Close)
	p := inS3(t)
	return p, newPlace(t, strings.Replace(p.url, endpoint, proxy.URL, 1)).start()
}

func TestS3FailingFromEachRequestOn(t *testing.T) {
	for name, answer := range map[string]http.HandlerFunc{"a proxy's 404": http.NotFound, "expired token": denied} {
		t.Run(name, func(t *testing.T) {
			const plenty = 1 << 30
			var left atomic.Int64
			left.Store(plenty)
			p, s := behindProxy(t, func(*http.Request) bool { return left.Add(-1) < 0 }, answer)
			for passed, failed := int64(0), true; failed; passed++ {
				must(t, s.Write(t.Context(), buildAfter(t, sinktest.Records(0, passed, passed+1))))
				left.Store(passed)
				err := s.Flush(t.Context(), readings, 0)
				if failed = left.Swap(plenty) < 0; failed != fault.IsOutage(err) {
					t.Fatalf("Flush with %d good requests: %v", passed, err)
				}
				must(t, s.Flush(t.Context(), readings, 0))
				p.expect(passed + 1)
			}
		})
	}
}

func TestS3FailingBetweenCopyAndDelete(t *testing.T) {
	var failing atomic.Bool
	halfMoved := func(t *testing.T) (*place, *Sink) {
		p, s := behindProxy(t, func(r *http.Request) bool { return failing.Load() && r.Method == http.MethodDelete }, denied)
		failing.Store(true)
		defer failing.Store(false)
		must(t, s.Write(t.Context(), buildAfter(t, sinktest.Records(0, 0, 5))))
		if err := s.Flush(t.Context(), readings, 0); !fault.IsOutage(err) || len(p.keys(readings.Name)) != 1 {
			t.Fatalf("Flush: %v, with the files %v", err, p.keys(readings.Name))
		}
		return p, s
	}
	t.Run("the next owner only deletes", func(t *testing.T) {
		p, _ := halfMoved(t)
		p.deliver(p.start(), sinktest.Records(0, 0, 7))
		p.expect(7)
	})
	t.Run("a retry does not bring back what a loader took", func(t *testing.T) {
		p, s := halfMoved(t)
		p.load()
		must(t, s.Flush(t.Context(), readings, 0))
		p.expect(0)
	})
}
