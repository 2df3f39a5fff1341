// Package registry reads schemas from a server that speaks Confluent's Schema
// Registry API, and classifies its failures. It caches nothing.
package registry

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/monitor"
)

// DefaultRate is a third of the reads a second that Confluent Cloud allows to
// all clients of a registry together.
const DefaultRate = 25

// Options say where the registry is and how to treat it.
type Options struct {
	// URLs are replicas of one registry. Each has a scheme, and no credentials
	// or trailing slash.
	URLs []string
	// Context is the schema context, as name, .name or :.name:.
	Context string
	// Rate is the most requests a second; 0 means DefaultRate.
	Rate float64
	// Transport adds TLS and authentication; nil means http.DefaultTransport.
	Transport http.RoundTripper
	Monitor   *monitor.Monitor
}

// A Client is safe to share. No call waits out an outage.
type Client struct {
	servers []*server
	context string // ":.name:", or "" for the default context
	pacer   *pacer

	current atomic.Int64 // the server that answered last
	started atomic.Bool  // the registry has accepted our credentials
	visible atomic.Bool  // it has shown us a schema or a subject

	lastServedID atomic.Pointer[int32]
}

var (
	contextName = regexp.MustCompile(`^:?\.?([\w.-]*):?$`)
	contextURL  = regexp.MustCompile(`^(.*)/contexts/([^/]+)$`)
)

// New returns a Client. It makes no request.
func New(opts Options) (*Client, error) {
	if len(opts.URLs) == 0 {
		return nil, fault.Setup("REGISTRY_URL", "no URL is given")
	}
	if opts.Rate == 0 {
		opts.Rate = DefaultRate
	}
	if !(opts.Rate > 0) {
		return nil, fault.Setup("REGISTRY_RATE", "%v is not a positive number of requests a second", opts.Rate)
	}
	if opts.Transport == nil {
		opts.Transport = http.DefaultTransport
	}
	c := &Client{pacer: newPacer(opts.Rate)}
	var err error
	if c.context, err = parseContext(opts.Context); err != nil {
		return nil, err
	}
	for _, url := range opts.URLs {
		if url, err = c.adoptContext(url); err != nil {
			return nil, err
		}
		s, err := newServer(url, c.pacer, opts)
		if err != nil {
			return nil, fault.Setup("REGISTRY_URL", "%w", err)
		}
		c.servers = append(c.servers, s)
	}
	return c, nil
}

func parseContext(name string) (string, error) {
	switch match := contextName.FindStringSubmatch(name); {
	case match == nil:
		return "", fault.Setup("REGISTRY_CONTEXT", "%q is not the name of a context, such as .staging", name)
	case match[1] == "":
		return "", nil
	default:
		return ":." + match[1] + ":", nil
	}
}

// adoptContext takes the context off a URL that ends in /contexts/.name, which
// is how Confluent's own clients are told of one.
func (c *Client) adoptContext(url string) (string, error) {
	match := contextURL.FindStringSubmatch(url)
	if match == nil {
		return url, nil
	}
	named, err := parseContext(match[2])
	if err != nil || c.context != "" && c.context != named {
		return "", fault.Setup("REGISTRY_URL", "%s does not name the one context in use; set PROTOBRIDGE_REGISTRY_CONTEXT alone", url)
	}
	c.context = named
	return match[1], nil
}

// contextOf returns the ":.name:" that a subject starts with, or "".
func contextOf(subject string) string {
	if rest, qualified := strings.CutPrefix(subject, ":."); qualified {
		if name, _, _ := strings.Cut(rest, ":"); name != "" {
			return ":." + name + ":"
		}
	}
	return ""
}

// qualify puts a subject that names no context into the given one.
func qualify(context, subject string) string {
	if isQualified(subject) {
		return subject
	}
	return context + subject
}

func isQualified(subject string) bool { return strings.HasPrefix(subject, ":.") }

// ask puts a question to each server in turn, until one answers as a registry.
func (c *Client) ask(ctx context.Context, question func(*server) error) error {
	var failure error
	first := int(c.current.Load())
	for i := range c.servers {
		at := (first + i) % len(c.servers)
		err := question(c.servers[at])
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case answered(err):
			c.started.Store(true)
			c.current.Store(int64(at))
			return err
		case errors.Is(err, ErrDenied):
			return c.classify(err)
		}
		// A server that is down may yet prove to be the registry, so it
		// outweighs one that is plainly wrong.
		if err = c.classify(err); failure == nil || !fault.IsOutage(failure) {
			failure = err
		}
	}
	return failure
}

// lagPauses give a replica time to learn of a schema that was just registered.
var lagPauses = [...]time.Duration{100 * time.Millisecond, 300 * time.Millisecond, 900 * time.Millisecond}

// insist asks for something that ought to exist.
func (c *Client) insist(ctx context.Context, question func(*server) error) error {
	err := c.ask(ctx, question)
	if !errors.Is(err, ErrAbsent) || !mayRetry(ctx) || !c.pacer.getShare(ctx).lagRetries.Allow() {
		return err
	}
	for _, pause := range lagPauses {
		if !monitor.Sleep(ctx, pause) {
			return ctx.Err()
		}
		if err = c.ask(ctx, question); !errors.Is(err, ErrAbsent) {
			break
		}
	}
	return err
}
