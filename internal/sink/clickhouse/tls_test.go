package clickhouse

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/protobridge/protobridge/internal/fault"
)

func TestTLSDefaultsByHost(t *testing.T) {
	for address, want := range map[string]string{
		"ch.test":               "https://ch.test:8443/",
		"ch.test:8123?secure=":  "https://ch.test:8123/",
		"192.0.2.1":             "https://192.0.2.1:8443/",
		"localhost.test":        "https://localhost.test:8443/",
		"ch.test?secure=false":  "http://ch.test:8123/",
		"localhost":             "http://localhost:8123/",
		"[::1]:1":               "http://[::1]:1/",
		"127.0.0.2?secure=true": "https://127.0.0.2:8443/",
	} {
		if got := open(t, "clickhouse://"+address).db.endpoint; got != want {
			t.Errorf("%s: the endpoint is %s, want %s", address, got, want)
		}
	}
}

func TestServerWithoutTLSGetsNoPassword(t *testing.T) {
	var requestCount atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requestCount.Add(1)
		fmt.Fprintln(w, `{"version":[24,8,1]}`)
	}))
	defer server.Close()
	checkURL := func(address string) error {
		to := open(t, address)
		to.db.http.Transport = &http.Transport{DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
		}}
		return to.Check(t.Context())
	}
	const address = "clickhouse://me:hunter2@ch.test:8123"
	if err := checkURL(address); !fault.IsSetup(err) || !strings.Contains(err.Error(), "secure=false") || requestCount.Load() > 0 {
		t.Errorf("by default: %v after %d requests, want a setup error that names secure=false", err, requestCount.Load())
	}
	if err := checkURL(address + "?secure=false"); err != nil {
		t.Errorf("with secure=false: %v", err)
	}
}
