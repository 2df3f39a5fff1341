package monitor

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/protobridge/protobridge/internal/secret"
)

// Handler serves /healthz, /readyz and /metrics.
func (m *Monitor) Handler() http.Handler {
	mux := http.NewServeMux()
	// An outage elsewhere does not fail this one: a restart would not mend it.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if waits := m.Waiting(); len(waits) > 0 {
			http.Error(w, secret.Mask(strings.Join(waits, "\n")), http.StatusServiceUnavailable)
			return
		}
		if !m.started.Load() {
			http.Error(w, "starting: waiting for the first answers of the registry, the sink and the source", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{}))
	return mux
}
