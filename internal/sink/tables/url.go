package tables

import (
	"net"
	"net/url"
	"strings"

	"github.com/protobridge/protobridge/internal/fault"
)

// CheckURL refuses a URL whose password has spilled into its other parts,
// which errors would then quote as a host or a database.
func CheckURL(u *url.URL) error {
	firstName, _, _ := strings.Cut(u.RawQuery, "=")
	if u.Opaque != "" || u.Fragment != "" || strings.Contains(u.EscapedPath()+firstName, "@") {
		return fault.Setup("SINK", "expected %s://user:password@host:port/database, with any / ? # or @ in its parts percent-encoded", u.Scheme)
	}
	return nil
}

// IsLoopback reports whether traffic to host stays on this machine, and so needs
// no TLS by default. It does not resolve names, since DNS is not authenticated.
func IsLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }
