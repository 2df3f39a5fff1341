package integration

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// An issuer is an OAuth server for the client-credentials grant. Its tokens
// are unsigned JWTs, which Kafka's test validator accepts.
type issuer struct {
	settings []string
	valid    sync.Map
	// isShortLived makes each connection request a token.
	isShortLived atomic.Bool
	// issueInvalid makes the next token one that Kafka rejects, though it states an hour's lifetime.
	issueInvalid atomic.Bool
}

// newIssuer returns an issuer with the settings that use it for KAFKA or REGISTRY.
func (r *rig) newIssuer(server string) *issuer {
	i, secret := &issuer{}, r.secret()
	encode := base64.RawURLEncoding.EncodeToString
	header := encode([]byte(`{"alg":"none"}`))
	r.secrets = append(r.secrets, header)
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if _, given, _ := request.BasicAuth(); given != secret && request.FormValue("client_secret") != secret {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"error":"invalid_client"}`)
			return
		}
		subject, expiresIn := "reader", 3600
		if i.issueInvalid.Swap(false) {
			subject = ""
		} else if i.isShortLived.Load() {
			expiresIn = 1
		}
		token := header + "." + encode(fmt.Appendf(nil, `{"sub":%q,"jti":%q,"exp":%d}`, subject, rand.Text(), time.Now().Unix()+3600)) + "."
		i.valid.Store(token, true)
		fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":%d}`, token, expiresIn)
	}))
	r.t.Cleanup(endpoint.Close)
	i.settings = []string{server + "_OAUTH_TOKEN_URL=" + endpoint.URL, server + "_OAUTH_CLIENT_ID=reader", server + "_OAUTH_CLIENT_SECRET=" + secret}
	return i
}

// issued reports whether the request carries a token that is still valid.
func (i *issuer) issued(request *http.Request) bool {
	_, ok := i.valid.Load(strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer "))
	return ok
}

// expireTokens ends the tokens before the time that their holders were told.
func (i *issuer) expireTokens() { i.valid.Clear() }

// An identity is a certificate for 127.0.0.1 and its key, as PEM files.
type identity struct {
	certFile, keyFile string
	// bothFile holds the two together, as Kafka wants them.
	bothFile    string
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// newIdentity returns a certificate authority if there is no signer.
func newIdentity(t *testing.T, name string, signer *identity) *identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	noError(t, err)
	id := &identity{key: key, certificate: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: signer == nil, BasicConstraintsValid: true,
	}}
	if signer == nil {
		signer = id
	}
	certDER, err := x509.CreateCertificate(rand.Reader, id.certificate, signer.certificate, key.Public(), signer.key)
	noError(t, err)
	id.certificate, err = x509.ParseCertificate(certDER)
	noError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	noError(t, err)
	certPEM := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}))
	keyPEM := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
	id.certFile, id.keyFile, id.bothFile = tempFile(t, certPEM), tempFile(t, keyPEM), tempFile(t, keyPEM+certPEM)
	return id
}

// settings present the identity to KAFKA or REGISTRY.
func (id *identity) settings(server string) []string {
	return []string{server + "_TLS_CERT_FILE=" + id.certFile, server + "_TLS_KEY_FILE=" + id.keyFile}
}

func tempFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	noError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
