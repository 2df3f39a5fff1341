package kafka

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"github.com/IBM/sarama"
)

const (
	dialTimeout = 5 * time.Second
	// greetingTimeout bounds a connection's first answer, which is never one that a broker holds back.
	greetingTimeout = 10 * time.Second
	requestTimeout  = 20 * time.Second
)

// dialConfig returns a configuration whose connections break when ctx ends,
// since sarama's calls take no context.
func (s *Source) dialConfig(ctx context.Context) *sarama.Config {
	config := s.Config()
	config.Net.ReadTimeout = requestTimeout
	config.Net.Proxy.Enable, config.Net.Proxy.Dialer = true, dialer{ctx}
	return config
}

type dialer struct{ ctx context.Context }

func (d dialer) Dial(network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(d.ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &boundConn{Conn: conn, unbind: context.AfterFunc(d.ctx, func() { _ = conn.Close() })}, nil
}

type boundConn struct {
	net.Conn
	unbind  func() bool
	greeted bool
}

var errSilent = errors.New("the connection is open, but no answer came in time")

// Read reports a time-out as a broken connection. After a time-out sarama
// would keep the connection, and wait for it again or fail every later request.
func (c *boundConn) Read(p []byte) (int, error) {
	if !c.greeted {
		c.greeted = true
		if err := c.SetReadDeadline(time.Now().Add(greetingTimeout)); err != nil {
			return 0, err
		}
	}
	n, err := c.Conn.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = &net.OpError{Op: "read", Net: "tcp", Addr: c.RemoteAddr(), Err: errSilent}
	}
	return n, err
}

func (c *boundConn) Close() error {
	c.unbind()
	return c.Conn.Close()
}
