package postgres

import (
	"cmp"
	"crypto/x509"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgservicefile"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/sink/tables"
)

// hasSSLMode reports whether the user has chosen an sslmode. The parsed
// configuration does not tell that from the default, so this repeats the library's precedence.
func hasSSLMode(u *url.URL) bool {
	// Unlike url.ParseQuery, libpq takes + and ; literally.
	parameters, _ := url.ParseQuery(strings.NewReplacer("+", "%2B", ";", "%3B").Replace(u.RawQuery)) // the library has validated it
	if modes := parameters["sslmode"]; modes != nil {
		return modes[len(modes)-1] != ""
	}
	home, _ := os.UserHomeDir() // without one there is no default service file
	path := cmp.Or(parameters.Get("servicefile"), os.Getenv("PGSERVICEFILE"), filepath.Join(home, ".pg_service.conf"))
	if file, err := pgservicefile.ReadServicefile(path); err == nil {
		if service, err := file.GetService(cmp.Or(parameters.Get("service"), os.Getenv("PGSERVICE"))); err == nil {
			if mode, present := service.Settings["sslmode"]; present {
				return mode != ""
			}
		}
	}
	return os.Getenv("PGSSLMODE") != ""
}

// requireVerifiedTLS changes libpq's default, sslmode=prefer, to verify-full
// for each host that is neither loopback nor a Unix socket.
func requireVerifiedTLS(config *pgconn.Config) {
	first := &pgconn.FallbackConfig{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}
	var attempts []*pgconn.FallbackConfig
	for _, attempt := range append([]*pgconn.FallbackConfig{first}, config.Fallbacks...) {
		if network, _ := pgconn.NetworkAddress(attempt.Host, attempt.Port); network != "unix" && !tables.IsLoopback(attempt.Host) {
			if attempt.TLSConfig == nil {
				continue
			}
			// The library finds the client certificate by this pointer, so a copy would lose it.
			attempt.TLSConfig.InsecureSkipVerify, attempt.TLSConfig.ServerName = false, attempt.Host
		}
		attempts = append(attempts, attempt)
	}
	config.Host, config.Port, config.TLSConfig, config.Fallbacks = attempts[0].Host, attempts[0].Port, attempts[0].TLSConfig, attempts[1:]
}

// isUntrusted is fault.Untrusted, also for sslmode=verify-ca, where the library returns the errors of x509 unwrapped.
func isUntrusted(err error) bool {
	return fault.Untrusted(err) || errors.As(err, new(x509.UnknownAuthorityError)) ||
		errors.As(err, new(x509.CertificateInvalidError)) || errors.As(err, new(x509.HostnameError))
}

// lacksTLS reports that a connection failed for no reason but a server without
// TLS, for which the library has no type. Its error lists every attempt, and
// unless TLS is required, one without it comes last.
func lacksTLS(err error) bool {
	return err != nil && strings.HasSuffix(err.Error(), "server refused TLS connection")
}
