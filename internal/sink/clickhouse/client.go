package clickhouse

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/sink/tables"
)

// A client sends statements to the server's HTTP interface.
type client struct {
	http     *http.Client
	endpoint string // holds no credentials
	user     *url.Userinfo
	database string
	// connected is set by the first HTTP response, which proves the scheme and the port.
	connected atomic.Bool
}

func newClient(u *url.URL) (*client, error) {
	if err := tables.CheckURL(u); err != nil {
		return nil, err
	}
	parameters, err := url.ParseQuery(u.RawQuery)
	secure, secureErr := !tables.IsLoopback(u.Hostname()), error(nil)
	if text := parameters.Get("secure"); text != "" {
		secure, secureErr = strconv.ParseBool(strings.ToLower(text))
	}
	parameters.Del("secure")
	database := strings.Trim(u.Path, "/")
	if err != nil || secureErr != nil || len(parameters) > 0 || u.Hostname() == "" || strings.Contains(database, "/") {
		return nil, fault.Setup("SINK", "expected clickhouse://user:password@host:port/database, with no parameter but secure=true or secure=false")
	}
	endpoint, port := url.URL{Scheme: "http", Path: "/"}, "8123"
	if secure {
		endpoint.Scheme, port = "https", "8443"
	}
	endpoint.Host = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))

	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 16
	transport.IdleConnTimeout = 2500 * time.Millisecond // a server may close idle connections after 3 s
	return &client{
		http: &http.Client{
			Transport: transport,
			// A redirected POST becomes a GET, whose 200 would pass for a stored batch.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		endpoint: endpoint.String(), user: u.User, database: cmp.Or(database, "default"),
	}, nil
}

// post returns the body of a successful reply.
func (c *client) post(ctx context.Context, parameters url.Values, body []byte) (io.ReadCloser, error) {
	// Without the wait, an error could follow the status 200.
	all := url.Values{"database": {c.database}, "wait_end_of_query": {"1"}}
	maps.Copy(all, parameters)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.endpoint+"?"+all.Encode(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if c.user != nil {
		password, _ := c.user.Password()
		request.SetBasicAuth(cmp.Or(c.user.Username(), "default"), password)
	}
	response, err := c.http.Do(request)
	if err != nil {
		// Unwrap leaves out the URL, which holds the statement.
		return nil, fmt.Errorf("%s: %w%s", c.endpoint, errors.Unwrap(err), c.suggestTLSParameter(err))
	}
	c.connected.Store(true)
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		return nil, replyError(response.StatusCode, response.Body)
	}
	return response.Body, nil
}

// suggestTLSParameter returns the end of the message for a request that failed
// with err. A server without TLS may refuse, reset or ignore the connection.
func (c *client) suggestTLSParameter(err error) string {
	switch {
	case fault.Untrusted(err):
		return "; set SSL_CERT_FILE for a private CA"
	case strings.HasPrefix(c.endpoint, "https:") && !c.connected.Load():
		return "; if the server has no TLS, set secure=false in the URL to send the password and rows unencrypted"
	}
	return ""
}

// send runs a statement whose reply must be empty.
func (c *client) send(ctx context.Context, parameters url.Values, body []byte) error {
	reply, err := c.post(ctx, parameters, body)
	if err != nil {
		return err
	}
	defer reply.Close()
	text, err := io.ReadAll(io.LimitReader(reply, maxErrorText))
	if err == nil && len(bytes.TrimSpace(text)) > 0 {
		return replyError(http.StatusOK, bytes.NewReader(text))
	}
	return err
}

// statementSettings serves all statements without data. The DDL of a wide type
// and a batch's list of event ids are longer than the server allows by default.
var statementSettings = url.Values{
	"max_query_size": {"134217728"}, "max_ast_elements": {"1000000"}, "lock_acquire_timeout": {"5"},
	"output_format_json_quote_64bit_integers": {"0"}, "output_format_json_named_tuples_as_objects": {"1"},
	"async_insert": {"0"}, "use_query_cache": {"0"},
}

// define runs a statement that has neither data nor a result.
func (c *client) define(ctx context.Context, sql string) error {
	return c.send(ctx, statementSettings, []byte(sql))
}

// query returns the rows of a SELECT.
func query[Row any](ctx context.Context, c *client, sql string) (rows []Row, err error) {
	reply, err := c.post(ctx, statementSettings, []byte(sql+" FORMAT JSONEachRow"))
	if err != nil {
		return nil, err
	}
	defer reply.Close()
	for decoder := json.NewDecoder(reply); ; {
		var row Row
		err := decoder.Decode(&row)
		if _, garbled := errors.AsType[*json.SyntaxError](err); garbled {
			return nil, errStranger
		}
		if errors.Is(err, io.EOF) {
			return rows, nil
		}
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
}

var escapes = strings.NewReplacer(`\`, `\\`, "'", `\'`, "`", "\\`", "\x00", `\0`)

func identifier(name string) string { return "`" + escapes.Replace(name) + "`" }
func literal(text string) string    { return "'" + escapes.Replace(text) + "'" }

// qualified quotes the name of a table or view, with its database.
func (c *client) qualified(name string) string {
	return identifier(c.database) + "." + identifier(name)
}
