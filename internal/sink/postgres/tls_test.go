package postgres

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

func parseConfig(t *testing.T, address string) *pgconn.Config {
	t.Helper()
	u, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	config, err := poolConfig(u)
	if err != nil {
		t.Fatal(err)
	}
	return &config.ConnConfig.Config
}

func writeTempFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func clearEnvironment(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	for _, name := range []string{"PGHOST", "PGSSLMODE", "PGSSLROOTCERT", "PGSERVICE", "PGSERVICEFILE"} {
		t.Setenv(name, "")
	}
}

// Nothing is resolved or dialled: the test reads the attempts from the configuration.
func TestTLSDefaultsByHost(t *testing.T) {
	clearEnvironment(t)
	services := writeTempFile(t, "a+b.conf", "[plain]\nhost=db.test\nsslmode=disable\n[default]\nhost=db.test\n")
	for _, c := range []struct{ address, environment, want string }{
		{"db.test/db", "", "db.test=verified"},
		{"192.0.2.1/db", "", "192.0.2.1=verified"},
		{"localhost.test/db", "", "localhost.test=verified"},
		{"localhost/db?host=db.test", "", "db.test=verified"},
		{"/db", "PGHOST=db.test", "db.test=verified"},
		{"db.test/db?sslmode=", "PGSSLMODE=disable", "db.test=verified"},
		{"db.test/db?sslsni=0&sslnegotiation=direct", "", "db.test=verified"},
		{"db.test/db?ssl=true", "", "db.test=verified"},
		{"localhost/db", "", "localhost=unverified localhost=plain"},
		{"[::1]/db", "", "::1=unverified ::1=plain"},
		{"/db?host=/run/postgresql", "", "/run/postgresql=plain"},
		{"a.test:1,127.0.0.2:2,b.test:3/db", "", "a.test=verified 127.0.0.2=unverified 127.0.0.2=plain b.test=verified"},
		{"/db?host=/run/postgresql,db.test", "", "/run/postgresql=plain db.test=verified"},
		{"db.test/db?sslmode=disable", "", "db.test=plain"},
		{"db.test/db?sslmode=prefer", "", "db.test=unverified db.test=plain"},
		{"db.test/db", "PGSSLMODE=require", "db.test=unverified"},
		{"/db?service=plain&servicefile=" + services, "", "db.test=plain"},
		{"/db?servicefile=" + services, "PGSERVICE=plain", "db.test=plain"},
		{"/db?service=plain", "PGSERVICEFILE=" + services, "db.test=plain"},
		{"/db?service=default", "PGSERVICEFILE=" + services, "db.test=verified"},
	} {
		t.Run(c.address, func(t *testing.T) {
			if name, value, ok := strings.Cut(c.environment, "="); ok {
				t.Setenv(name, value)
			}
			config := parseConfig(t, "postgres://"+c.address)
			var attempts []string
			for _, attempt := range append([]*pgconn.FallbackConfig{{Host: config.Host, TLSConfig: config.TLSConfig}}, config.Fallbacks...) {
				mode := "unverified"
				if attempt.TLSConfig == nil {
					mode = "plain"
				} else if !attempt.TLSConfig.InsecureSkipVerify && attempt.TLSConfig.ServerName == attempt.Host {
					mode = "verified"
				}
				attempts = append(attempts, attempt.Host+"="+mode)
			}
			if got := strings.Join(attempts, " "); got != c.want {
				t.Errorf("with %q the attempts are %s, want %s", c.environment, got, c.want)
			}
		})
	}
}

// startMockServer accepts any login on loopback, and TLS unless config is nil.
func startMockServer(t *testing.T, config *tls.Config) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			acceptLogin(conn, config)
			conn.Close()
		}
	}()
	return listener.Addr().String()
}

func acceptLogin(conn net.Conn, config *tls.Config) {
	backend := pgproto3.NewBackend(conn, conn)
	switch message, _ := backend.ReceiveStartupMessage(); message.(type) {
	case *pgproto3.SSLRequest:
		if config == nil {
			fmt.Fprint(conn, "N")
			return
		}
		fmt.Fprint(conn, "S")
		acceptLogin(tls.Server(conn, config), nil)
	case *pgproto3.StartupMessage:
		backend.Send(&pgproto3.AuthenticationOk{})
		backend.Send(&pgproto3.ReadyForQuery{TxStatus: 'I'})
		_ = backend.Flush() // the client reports a failure
	}
}

func TestTLSErrorsNameTheParameter(t *testing.T) {
	clearEnvironment(t)
	source := httptest.NewTLSServer(nil) // has a certificate for example.com
	source.Close()
	rootFile := writeTempFile(t, "root.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: source.Certificate().Raw})))
	withTLS, withoutTLS := startMockServer(t, &tls.Config{Certificates: source.TLS.Certificates}), startMockServer(t, nil)
	for _, c := range []struct{ server, address, want string }{
		{withoutTLS, "db.test/db", "sslmode=disable"},
		{withoutTLS, "db.test/db?sslmode=disable", ""},
		{withoutTLS, "localhost/db", ""},
		{withTLS, "example.com/db", "sslrootcert=FILE"},
		{withTLS, "example.com/db?sslmode=verify-ca", "sslrootcert=FILE"},
		{withTLS, "db.test/db?sslrootcert=" + rootFile, "not db.test"},
		{withTLS, "example.com/db?sslrootcert=" + rootFile, ""},
		{withTLS, "db.test/db?sslmode=require", ""},
	} {
		config := parseConfig(t, "postgres://"+c.address)
		config.LookupFunc = func(context.Context, string) ([]string, error) { return []string{c.server}, nil }
		conn, err := pgconn.ConnectConfig(t.Context(), config)
		if err == nil {
			conn.Close(t.Context())
		}
		if (err == nil) != (c.want == "") || err != nil && (!turnedAway(err) || !strings.Contains(explainRejection(err).Error(), c.want)) {
			t.Errorf("%s: %v, want %q", c.address, explainRejection(err), c.want)
		}
	}
}
