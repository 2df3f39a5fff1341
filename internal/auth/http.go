package auth

import (
	"crypto/tls"
	"encoding/base64"
	"net/http"
	"net/url"

	"github.com/protobridge/protobridge/internal/config"
	"github.com/protobridge/protobridge/internal/secret"
)

// Registry returns the transport that authenticates to the schema registry.
func Registry(c config.Registry) (http.RoundTripper, error) {
	header := http.Header{}
	if c.Username != "" {
		pair := base64.StdEncoding.EncodeToString([]byte(c.Username + ":" + c.Password))
		secret.Add(pair)
		header.Set("Authorization", "Basic "+pair)
	}
	if c.ClusterID != "" {
		header.Set("target-sr-cluster", c.ClusterID)
	}
	if c.IdentityPoolID != "" {
		header.Set("Confluent-Identity-Pool-Id", c.IdentityPoolID)
	}
	return newAuthorizer("REGISTRY", c.URL, header, c.Bearer, c.TLS)
}

// Nakadi returns the transport that authenticates to Nakadi.
func Nakadi(c config.Nakadi) (http.RoundTripper, error) {
	return newAuthorizer("NAKADI", []string{c.URL}, nil, c.Bearer, c.TLS)
}

// authorizer adds credentials to requests.
type authorizer struct {
	// origins alone get credentials: a redirect passes through here too.
	origins map[string]bool
	header  http.Header
	tokens  *tokens
	next    http.RoundTripper
}

func newAuthorizer(server string, urls []string, header http.Header, bearer config.Bearer, files config.TLS) (http.RoundTripper, error) {
	tlsConfig, err := newTLS(server, files)
	if err != nil {
		return nil, err
	}
	s := &authorizer{origins: map[string]bool{}, header: header, next: newTransport(tlsConfig)}
	for _, text := range urls {
		u, err := url.Parse(text)
		if err != nil {
			return nil, err
		}
		s.origins[origin(u)] = true
	}
	if s.tokens, err = newTokens(server, bearer, files); err != nil {
		return nil, err
	}
	return s, nil
}

func newTransport(tlsConfig *tls.Config) *http.Transport {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = tlsConfig
	return transport
}

func origin(u *url.URL) string { return u.Scheme + "://" + u.Host }

func (s *authorizer) RoundTrip(request *http.Request) (*http.Response, error) {
	if !s.origins[origin(request.URL)] {
		return s.next.RoundTrip(request)
	}
	token, err := s.tokens.token(request.Context())
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	for name, values := range s.header {
		request.Header[name] = values
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := s.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		s.tokens.forget()
	}
	return response, err
}
