package auth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/protobridge/protobridge/internal/config"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/secret"
)

const (
	tokenTimeout         = 10 * time.Second
	defaultTokenLifetime = 5 * time.Minute
)

// tokens supplies a bearer token from a setting, a file or OAuth.
type tokens struct {
	server string // starts the names of the settings
	from   config.Bearer
	grant  clientcredentials.Config
	client *http.Client

	mu      sync.Mutex
	current *oauth2.Token
	worked  bool // after which a refusal is an outage, not a wrong set-up
}

func newTokens(server string, from config.Bearer, files config.TLS) (*tokens, error) {
	t := &tokens{server: server, from: from, grant: clientcredentials.Config{
		ClientID: from.Oauth.ClientID, ClientSecret: from.Oauth.ClientSecret, TokenURL: from.Oauth.TokenURL, Scopes: from.Oauth.Scopes,
	}}
	if from.Oauth.TokenURL == "" {
		_, err := t.token(context.Background())
		return t, err
	}
	// The token endpoint may be public, or under the server's private CA.
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, fmt.Errorf("system certificates: %w", err)
	}
	if pem, err := config.ReadText(files.CAFile); err == nil {
		roots.AppendCertsFromPEM(pem)
	}
	t.client = &http.Client{Transport: newTransport(&tls.Config{RootCAs: roots}), Timeout: tokenTimeout}
	return t, nil
}

// token returns "" if none is configured.
func (t *tokens) token(ctx context.Context) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	token := t.from.Token
	switch {
	case t.from.TokenFile != "":
		content, err := config.ReadText(t.from.TokenFile)
		if token = string(content); err != nil {
			return "", t.refused("_TOKEN_FILE", err)
		} else if strings.TrimSpace(token) == "" {
			return "", t.refused("_TOKEN_FILE", fmt.Errorf("%s is empty", t.from.TokenFile))
		}
	case t.grant.TokenURL != "":
		if !t.current.Valid() {
			fresh, err := t.grant.Token(context.WithValue(ctx, oauth2.HTTPClient, t.client))
			if err != nil {
				return "", t.classify(err)
			}
			if t.current = fresh; fresh.Expiry.IsZero() { // expires_in is optional
				fresh.Expiry = inferExpiry(fresh.AccessToken)
			}
		}
		token = t.current.AccessToken
	}
	t.worked = true
	token = strings.TrimPrefix(strings.TrimSpace(token), "Bearer ")
	secret.AddToken(token)
	return token, nil
}

// inferExpiry returns the exp claim of a JWT, and defaultTokenLifetime from now for any other token.
func inferExpiry(token string) time.Time {
	claims := jwt.MapClaims{}
	// The server verifies the token. An unknown algorithm is an error, but the claims are still set.
	_, _, _ = jwt.NewParser(jwt.WithPaddingAllowed()).ParseUnverified(token, claims)
	if expiry, _ := claims.GetExpirationTime(); expiry != nil {
		return expiry.Time
	}
	return time.Now().Add(defaultTokenLifetime)
}

// forget drops a token that the server has refused before its stated expiry.
func (t *tokens) forget() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.current = nil
}

func (t *tokens) classify(err error) error {
	if fault.Untrusted(err) {
		return t.refused("_TLS_CA_FILE", fmt.Errorf("token endpoint: %w", err))
	}
	reply, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return fault.Outage("token endpoint: %w", err)
	}
	// The reply's body is left out: it may echo the request.
	err = fmt.Errorf("token endpoint answered %d %s", reply.Response.StatusCode, reply.ErrorCode)
	switch reply.Response.StatusCode {
	case http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden:
		return t.refused("_OAUTH_CLIENT_SECRET", fmt.Errorf("%w; check it, the client id and the scopes", err))
	case http.StatusNotFound, http.StatusMethodNotAllowed:
		return t.refused("_OAUTH_TOKEN_URL", err)
	}
	return fault.Outage("%w", err)
}

func (t *tokens) refused(setting string, err error) error {
	if t.worked {
		return fault.Outage("%w", err)
	}
	return fault.Setup(t.server+setting, "%w", err)
}
