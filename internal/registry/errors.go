package registry

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/protobridge/protobridge/internal/fault"
)

var (
	// ErrAbsent is in the error of an id, subject or version that the registry does not know.
	ErrAbsent = fault.Record(fault.UnknownSchema, "not found in the registry")
	// ErrDenied is in the error of a refused request, which is an outage after a good start.
	ErrDenied = errors.New("access denied")
	// ErrForbidden is the ErrDenied of credentials that are good, but lack this one right.
	ErrForbidden = fmt.Errorf("%w (status 403)", ErrDenied)

	errForeign = errors.New("the reply is not a schema registry's")
	errNoRoute = fmt.Errorf("%w (status 404)", errForeign)
)

// answered reports whether a registry has given its answer, be it a bad one.
func answered(err error) bool { return err == nil || fault.IsRecord(err) }

// readStatus tells the registry's own answers from those of a proxy, a login
// page or a wrong path. It never quotes a body that is not the registry's.
func readStatus(reply *sr.ResponseError) error {
	status, own := reply.StatusCode, reply.ErrorCode != 0
	switch {
	case status == http.StatusNotFound && reply.ErrorCode/100 == http.StatusNotFound:
		return ErrAbsent
	case status == http.StatusNotFound:
		return errNoRoute
	case status == http.StatusForbidden:
		return ErrForbidden
	case status == http.StatusUnauthorized:
		return fmt.Errorf("%w (status 401)", ErrDenied)
	case status == http.StatusUnprocessableEntity && own:
		return fault.Record(fault.BadSchema, "refused by the registry: %.200s", reply.Message)
	case status == http.StatusRequestTimeout, status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		return fmt.Errorf("status %d %s", status, http.StatusText(status))
	}
	return fmt.Errorf("%w (status %d %s)", errForeign, status, http.StatusText(status))
}

// classify turns the failure of a server into a wrong set-up or an outage.
// What has worked once is never a wrong set-up.
func (c *Client) classify(err error) error {
	setup, isSetup := errors.AsType[*fault.SetupError](err)
	switch started := c.started.Load(); {
	case isSetup && started:
		return fault.Outage("registry: %s", setup.Error())
	case isSetup:
		return setup
	case started:
	case errors.Is(err, ErrDenied):
		return fault.Setup("REGISTRY_USERNAME", "%w; check it and PROTOBRIDGE_REGISTRY_PASSWORD, "+
			"or the token, OAuth or client certificate settings if you use those", err)
	case fault.Untrusted(err):
		return fault.Setup("REGISTRY_TLS_CA_FILE", "%w; name the authority that signed the certificate, or correct PROTOBRIDGE_REGISTRY_URL", err)
	case refusesCertificate(err):
		return fault.Setup("REGISTRY_TLS_CERT_FILE", "%w; the registry wants a client certificate that it trusts", err)
	case errors.Is(err, errForeign), errors.Is(err, http.ErrSchemeMismatch):
		return fault.Setup("REGISTRY_URL", "%w", err)
	}
	return fault.Outage("%w", err)
}

// certificateAlerts are the TLS alerts that turn a client away: handshake
// failure, a bad, unsupported, revoked, expired or unknown certificate, an
// unknown authority, access denied, and a certificate required.
var certificateAlerts = []tls.AlertError{40, 42, 43, 44, 45, 46, 48, 49, 116}

// refusesCertificate compares texts, since crypto/tls does not export the type of a received alert.
func refusesCertificate(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && slices.ContainsFunc(certificateAlerts, func(alert tls.AlertError) bool { return failure.Err.Error() == alert.Error() })
}
