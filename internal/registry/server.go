package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/monitor"
)

const (
	requestTimeout = 10 * time.Second
	// maxRetryAfter keeps a mistaken header from stopping the daemon for a day.
	maxRetryAfter = 5 * time.Minute
	// maxReply leaves room for the JSON escapes in a schema at the limit.
	maxReply      = 3 * decode.MaxSchema
	maxErrorReply = 64 << 10
)

// A server is one URL of the registry. Each has an sr.Client of its own, since
// that client fails over only when a connection fails.
type server struct {
	url       string
	api       *sr.Client
	transport http.RoundTripper
	pacer     *pacer // shared by all servers
	monitor   *monitor.Monitor
	notBefore atomic.Pointer[time.Time] // from the last Retry-After
}

func newServer(url string, pacer *pacer, opts Options) (*server, error) {
	s := &server{url: url, transport: opts.Transport, pacer: pacer, monitor: opts.Monitor}
	s.notBefore.Store(new(time.Time))
	var err error
	s.api, err = sr.NewClient(sr.URLs(url), sr.UserAgent("protobridge"), sr.HTTPClient(&http.Client{
		Transport: s,
		Timeout:   requestTimeout,
		// The transport would add our credentials wherever a redirect leads.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}))
	return s, err
}

// get reads a JSON reply into a T.
func get[T any](ctx context.Context, s *server, path string, query url.Values) (reply T, err error) {
	body, err := s.request(ctx, path, query)
	if err == nil && json.Unmarshal(body, &reply) != nil {
		err = errForeign
	}
	return reply, s.describe(ctx, path, err)
}

func list[T any](ctx context.Context, s *server, path string, query url.Values) ([]T, error) {
	items, err := get[[]T](ctx, s, path, query)
	if err == nil && items == nil {
		err = s.describe(ctx, path, errForeign)
	}
	return items, err
}

// describe names the request in a failure of the server. An answer goes into
// dead letters, which are the same whichever server gave it.
func (s *server) describe(ctx context.Context, path string, err error) error {
	if answered(err) {
		return err
	}
	return fmt.Errorf("GET %s%s: %w", s.url, redactPath(ctx, path), err)
}

func (s *server) request(ctx context.Context, path string, query url.Values) ([]byte, error) {
	if err := s.pacer.waitForTurn(ctx); err != nil {
		return nil, err
	}
	if left := time.Until(*s.notBefore.Load()); left > 0 {
		return nil, fmt.Errorf("the registry asked for a pause (Retry-After), of which %s is left", left.Round(100*time.Millisecond))
	}
	defer s.monitor.Observe(monitor.Registry, time.Now())
	var body []byte
	err := s.api.Do(sr.WithParams(ctx, sr.RawParams(query)), http.MethodGet, path, nil, &body)
	if reply, ok := errors.AsType[*sr.ResponseError](err); ok {
		return nil, readStatus(reply)
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, decode.ErrSchemaSize
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure.Err // without the URL, which describe adds
	}
	return body, err
}

// RoundTrip does what sr.Client leaves out: it bounds replies and notes Retry-After.
func (s *server) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := s.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode < http.StatusMultipleChoices {
		reply.Body = http.MaxBytesReader(nil, reply.Body, maxReply)
		return reply, nil
	}
	reply.Body = struct {
		io.Reader
		io.Closer
	}{io.LimitReader(reply.Body, maxErrorReply), reply.Body}
	if pause := retryAfter(reply.Header.Get("Retry-After")); pause > 0 {
		s.notBefore.Store(new(time.Now().Add(min(pause, maxRetryAfter))))
	}
	return reply, nil
}

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseInt(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return time.Until(date)
	}
	return 0
}
