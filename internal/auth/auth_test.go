package auth_test

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/protobridge/protobridge/internal/auth"
	"github.com/protobridge/protobridge/internal/config"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/secret"
)

// echo answers with the credentials that it was sent, and refuses the token "token-1".
var echo = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	if to := r.URL.Query().Get("to"); to != "" {
		http.Redirect(w, r, to, http.StatusFound)
		return
	}
	if r.Header.Get("Authorization") == "Bearer token-1" {
		w.WriteHeader(http.StatusUnauthorized)
	}
	fmt.Fprint(w, r.Header.Get("Authorization"), r.Header.Get("target-sr-cluster"), r.Header.Get("Confluent-Identity-Pool-Id"))
})

func serve(t *testing.T, start func(http.Handler) *httptest.Server, handler http.Handler) *httptest.Server {
	server := start(handler)
	t.Cleanup(server.Close)
	return server
}

func client(t *testing.T, c config.Registry) func(query string) (string, error) {
	transport, err := auth.Registry(c)
	if err != nil {
		t.Fatal(err)
	}
	return func(query string) (string, error) {
		response, err := (&http.Client{Transport: transport}).Get(c.URL[0] + query)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return string(body), err
	}
}

func write(t *testing.T, path string, content []byte) string {
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestCredentialsDoNotFollowARedirect(t *testing.T) {
	registry, other := serve(t, httptest.NewServer, echo), serve(t, httptest.NewServer, echo)
	get := client(t, config.Registry{URL: config.List{registry.URL}, Username: "u", Password: "p"})
	if got, err := get(""); got != "Basic dTpw" {
		t.Errorf("the registry got %q, %v", got, err)
	}
	if got, err := get("?to=" + other.URL); got != "" || err != nil {
		t.Errorf("another server got %q, %v", got, err)
	}
}

func TestATokenFileIsReadAgain(t *testing.T) {
	path := write(t, filepath.Join(t.TempDir(), "token"), []byte("first-token\n"))
	get := client(t, config.Registry{URL: config.List{serve(t, httptest.NewServer, echo).URL}, Bearer: config.Bearer{TokenFile: path}})
	write(t, path, []byte("second-token"))
	if got, err := get(""); got != "Bearer second-token" || secret.Mask("first-token second-token") != "*** ***" {
		t.Errorf("got %q, %v", got, err)
	}
	write(t, path, nil)
	if _, err := get(""); !fault.IsOutage(err) {
		t.Errorf("a file that is being rewritten gave %v, want an outage", err)
	}
}

func TestOAuth(t *testing.T) {
	var issued atomic.Int32
	endpoint := serve(t, httptest.NewServer, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if _, password, _ := r.BasicAuth(); password != "right" {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error":"invalid_client","error_description":%q}`, r.FormValue("client_secret"))
			return
		}
		fmt.Fprintf(w, `{"access_token":"token-%d","expires_in":3600}`, issued.Add(1))
	}))
	c := config.Registry{URL: config.List{serve(t, httptest.NewServer, echo).URL}, ClusterID: "lsrc-1", IdentityPoolID: "pool-1"}
	c.Oauth = config.OAuth{TokenURL: endpoint.URL, ClientID: "id", ClientSecret: "right"}
	get := client(t, c)
	// The first token is refused before it expires, and the second is kept.
	for _, token := range []string{"token-1", "token-2", "token-2"} {
		if got, err := get(""); got != "Bearer "+token+"lsrc-1pool-1" {
			t.Errorf("got %q, %v; want %s", got, err, token)
		}
	}

	c.Oauth.ClientSecret = "mistyped"
	_, err := client(t, c)("")
	if !fault.IsSetup(err) || !strings.Contains(err.Error(), "REGISTRY_OAUTH_CLIENT_SECRET") || strings.Contains(err.Error(), "mistyped") {
		t.Errorf("got %v", err)
	}
}

func TestCertificatesAreVerified(t *testing.T) {
	server := serve(t, httptest.NewTLSServer, echo)
	c := config.Registry{URL: config.List{server.URL}}
	if _, err := client(t, c)(""); err == nil {
		t.Error("a private CA was trusted unasked")
	}
	c.TLS.CAFile = write(t, filepath.Join(t.TempDir(), "ca.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	if _, err := client(t, c)(""); err != nil {
		t.Error(err)
	}
	write(t, c.TLS.CAFile, server.Certificate().Raw)
	if _, err := auth.Registry(c); !fault.IsSetup(err) || !strings.Contains(err.Error(), "no PEM") {
		t.Errorf("got %v", err)
	}
}

func TestMSKTokensAreSignedForTheRegion(t *testing.T) {
	// With these the SDK looks nowhere else for credentials.
	t.Setenv("AWS_ACCESS_KEY_ID", "key-id")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "key")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	connect, err := auth.Kafka(config.Kafka{UseTLS: true, SASLMechanism: "AWS_MSK_IAM", AWSRegion: "eu-north-1"})
	if err != nil {
		t.Fatal(err)
	}
	c := connect()
	if err := c.Validate(); err != nil || c.Net.SASL.Mechanism != "OAUTHBEARER" || !c.Net.TLS.Enable {
		t.Fatalf("%v with %+v", err, c.Net.SASL)
	}
	token, err := c.Net.SASL.TokenProvider.Token()
	if err != nil {
		t.Fatal(err)
	}
	signed, err := base64.RawURLEncoding.DecodeString(token.Token)
	for _, want := range []string{"kafka.eu-north-1.", "kafka-cluster%3AConnect", "X-Amz-Credential=key-id", "X-Amz-Signature="} {
		if !strings.Contains(string(signed), want) {
			t.Errorf("no %s in %s (%v)", want, signed, err)
		}
	}
}
