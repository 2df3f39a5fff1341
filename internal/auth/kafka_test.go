package auth_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"github.com/protobridge/protobridge/internal/auth"
	"github.com/protobridge/protobridge/internal/config"
)

func TestKafkaTokenRenewalWithoutExpiresIn(t *testing.T) {
	newJWT := func(lifetime time.Duration) string {
		encode := base64.RawURLEncoding.EncodeToString
		return encode([]byte(`{"alg":"XY1"}`)) + "." + encode(fmt.Appendf(nil, `{"sub":7,"exp":%d}`, time.Now().Add(lifetime).Unix())) + ".c2ln"
	}
	for name, c := range map[string]struct {
		token            string
		brokerErr        error
		wantRequestCount int32
	}{
		"valid JWT":        {newJWT(time.Hour), nil, 1},
		"expiring JWT":     {newJWT(time.Second), nil, 2},
		"opaque token":     {"opaque-token", nil, 1},
		"rejected token":   {newJWT(time.Hour), sarama.Wrap(sarama.ErrOutOfBrokers, sarama.ErrSASLAuthenticationFailed), 2},
		"connection error": {newJWT(time.Hour), io.EOF, 1},
	} {
		var requestCount atomic.Int32
		endpoint := serve(t, httptest.NewServer, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			requestCount.Add(1)
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"access_token":%q}`, c.token)
		}))
		newConfig, err := auth.Kafka(config.Kafka{SASLMechanism: "OAUTHBEARER", Oauth: config.OAuth{TokenURL: endpoint.URL}})
		if err != nil {
			t.Fatal(err)
		}
		for range 2 {
			if got, err := newConfig().Net.SASL.TokenProvider.Token(); err != nil || got.Token != c.token {
				t.Fatalf("%s: got %v, %v", name, got, err)
			}
			auth.DropRejectedToken(newConfig(), c.brokerErr)
		}
		if got := requestCount.Load(); got != c.wantRequestCount {
			t.Errorf("%s: %d token requests, want %d", name, got, c.wantRequestCount)
		}
	}
}
