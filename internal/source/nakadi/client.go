package nakadi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
)

const (
	requestTimeout = 15 * time.Second
	maxReply       = 2 * decode.MaxSchema // a schema comes escaped in a JSON string
	maxProblem     = 16 << 10
	streamIDHeader = "X-Nakadi-StreamId"
)

// client makes requests and classifies their failures.
type client struct {
	base string
	http http.Client
	// started is set after a good start. From then on a refusal is an outage,
	// since rights and routes come back, and no longer a wrong set-up.
	started atomic.Bool
}

func newClient(base string, transport http.RoundTripper) *client {
	return &client{base: strings.TrimRight(base, "/"), http: http.Client{
		Transport: transport,
		// A redirect would turn a commit into a GET, which succeeds.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

type request struct {
	path   []string // its segments, not escaped
	query  url.Values
	header http.Header
	post   []byte // a JSON body
	// setting is what to change if Nakadi finds fault with the request.
	setting string
}

func (r *request) method() string {
	if r.post != nil {
		return http.MethodPost
	}
	return http.MethodGet
}

func (r *request) target() string {
	var target strings.Builder
	for _, segment := range r.path {
		target.WriteString("/" + url.PathEscape(segment))
	}
	return target.String()
}

// A problem is Nakadi's own account of why it refused a request.
type problem struct {
	status int
	detail string
}

func (p *problem) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%d %s: %s", p.status, http.StatusText(p.status), p.detail), ": ")
}

// statusOf returns the status with which Nakadi refused, or 0.
func statusOf(err error) int {
	if p, ok := errors.AsType[*problem](err); ok {
		return p.status
	}
	return 0
}

// call makes a request and reads the JSON of its reply, if it has one.
func call[Reply any](ctx context.Context, c *client, r request) (reply Reply, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := c.open(ctx, r)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	if err != nil {
		return reply, fault.Outage("%s %s: %w", r.method(), r.target(), err)
	}
	if response.StatusCode != http.StatusNoContent && json.Unmarshal(body, &reply) != nil {
		return reply, c.foreign(r, response.Status)
	}
	return reply, nil
}

// open returns a successful response, whose body the caller closes.
func (c *client) open(ctx context.Context, r request) (*http.Response, error) {
	response, err := c.send(ctx, r)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		// The transport now has a fresh token, if there is one to be had.
		response.Body.Close()
		response, err = c.send(ctx, r)
	}
	if err != nil {
		if setup, ok := errors.AsType[*fault.SetupError](err); ok {
			return nil, setup
		}
		if fault.Untrusted(err) {
			return nil, c.refused("NAKADI_TLS_CA_FILE", err)
		}
		return nil, fault.Outage("%w", err)
	}
	if response.StatusCode/100 == 2 {
		return response, nil
	}
	defer response.Body.Close()
	return nil, c.classify(r, response)
}

func (c *client) send(ctx context.Context, r request) (*http.Response, error) {
	out, err := http.NewRequestWithContext(ctx, r.method(), c.base+r.target(), bytes.NewReader(r.post))
	if err != nil {
		return nil, fault.Setup("NAKADI_URL", "%w", err)
	}
	out.URL.RawQuery = r.query.Encode()
	if r.header != nil {
		out.Header = r.header.Clone()
	}
	if r.post != nil {
		out.Header.Set("Content-Type", "application/json")
	}
	return c.http.Do(out)
}

func (c *client) classify(r request, response *http.Response) error {
	var body struct{ Title, Detail string }
	isProblem := json.NewDecoder(io.LimitReader(response.Body, maxProblem)).Decode(&body) == nil
	status := response.StatusCode
	err := fmt.Errorf("%s %s: %w", r.method(), r.target(), &problem{status, cmp.Or(body.Detail, body.Title)})
	switch {
	case status >= 500 || slices.Contains([]int{http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests}, status):
		return fault.Outage("%w", err)
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return c.refused("NAKADI_TOKEN", err)
	case !isProblem && status != http.StatusUnprocessableEntity:
		return c.foreign(r, response.Status)
	case status == http.StatusNotFound:
		return c.refused(r.setting, err)
	}
	return fault.Setup(r.setting, "%w", err)
}

// foreign reports a reply that comes from some other server, such as a proxy.
func (c *client) foreign(r request, status string) error {
	return c.refused("NAKADI_URL", fmt.Errorf("%s %s: the reply (%s) is not Nakadi's", r.method(), r.target(), status))
}

func (c *client) refused(setting string, err error) error {
	if c.started.Load() {
		return fault.Outage("%w", err)
	}
	return fault.Setup(setting, "%w", err)
}
