package clickhouse

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/sink/tables"
	"github.com/protobridge/protobridge/internal/source"
)

const (
	badArguments       = 36
	unknownTable       = 60
	timeoutExceeded    = 159
	violatedConstraint = 469
	accessDenied       = 497
)

var (
	// turnedAway: no such database, a read-only user, and refusals of the user, password or address.
	turnedAway = []int{81, 164, 192, 193, 194, 195, 291, 516}
	// serverWide: disk, memory, load, network, shutdown and Keeper.
	serverWide = []int{3, 74, 75, 76, 94, 107, 159, 173, 201, 202, 203, 209, 210, 236, 241, 242, 243, 252, 285, 319, 394, 425, 439, 499, 999, 1000, 1001}
)

var errStranger = errors.New("the reply is not that of ClickHouse's HTTP interface, which is usually on port 8123, or on 8443 with secure=true")

// A serverError is an exception of the server.
type serverError struct {
	code int
	text string
}

func (e *serverError) Error() string { return e.text }

const maxErrorText = 4096

var exception = regexp.MustCompile(`Code: ([0-9]+)[.,][^\n]{0,500}`)

// replyError goes by the exception's code, since one fault comes with various statuses.
func replyError(status int, body io.Reader) error {
	text, _ := io.ReadAll(io.LimitReader(body, maxErrorText)) // a part serves as well
	if match := exception.FindStringSubmatch(string(text)); match != nil {
		code, _ := strconv.Atoi(match[1])
		return &serverError{code: code, text: strings.TrimSpace(match[0])}
	}
	if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout {
		return fmt.Errorf("status %d", status)
	}
	return fmt.Errorf("status %d: %w", status, errStranger)
}

func hasCode(err error, codes ...int) bool {
	server, ok := errors.AsType[*serverError](err)
	return ok && slices.Contains(codes, server.code)
}

// lacksTLS reports that the server answered a TLS handshake in plain text.
func lacksTLS(err error) bool {
	return errors.Is(err, http.ErrSchemeMismatch) || errors.As(err, new(tls.RecordHeaderError))
}

// outage makes an outage of any error that has no class yet.
func outage(err error) error {
	if err == nil || fault.IsSetup(err) || fault.IsTopic(err) || errors.Is(err, source.ErrReplay) || errors.Is(err, tables.ErrTableChanged) {
		return err
	}
	return fault.Outage("clickhouse: %w", err)
}

// classify tells a fault of one topic's table from one of the server.
func classify(topic string, err error) error {
	if _, answered := errors.AsType[*serverError](err); answered && !hasCode(err, serverWide...) && !hasCode(err, turnedAway...) {
		return fault.Topic("clickhouse: table of topic %s: %w", topic, err)
	}
	return outage(err)
}
