package tablestest

import (
	"bytes"
	"io"
	"net"
	"sync"
)

// A Link is a Database behind a relay on loopback that a test can break.
type Link struct {
	*Database

	mu      sync.Mutex
	conns   []net.Conn
	down    bool
	marker  []byte
	stalled chan struct{}
}

// NewLink returns a Link that works.
func (db *Database) NewLink() *Link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	db.Must(err)
	relayed, u := *db, *db.URL
	u.Host, relayed.URL = listener.Addr().String(), &u
	if u.Scheme != "clickhouse" { // the relay must see the text
		parameters := u.Query()
		parameters.Set("sslmode", "disable")
		u.RawQuery = parameters.Encode()
	}
	link := &Link{Database: &relayed}
	db.Cleanup(func() {
		listener.Close()
		link.SetDown(true)
	})
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go link.relay(client, db.URL.Host)
		}
	}()
	return link
}

// StallAt makes the next client that sends the marker look frozen to the
// server, which gets nothing from the marker on. The channel closes then.
func (l *Link) StallAt(marker string) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.marker, l.stalled = []byte(marker), make(chan struct{})
	return l.stalled
}

// SetDown cuts all connections, and says whether new ones are cut too.
func (l *Link) SetDown(down bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		conn.Close()
	}
	l.conns, l.down = nil, down
}

func (l *Link) relay(client net.Conn, address string) {
	server, err := net.Dial("tcp", address)
	if err != nil {
		client.Close()
		return
	}
	l.mu.Lock()
	l.conns = append(l.conns, client, server)
	if l.down {
		server.Close()
	}
	l.mu.Unlock()
	go func() {
		_, _ = io.Copy(client, server) // either side's end ends the relay
		client.Close()
	}()
	for buffer := make([]byte, 1<<20); ; {
		n, readErr := client.Read(buffer)
		data, stall := l.cut(buffer[:n])
		_, err := server.Write(data)
		if stall {
			return
		}
		if readErr != nil || err != nil {
			server.Close()
			return
		}
	}
}

func (l *Link) cut(data []byte) (before []byte, stall bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.marker == nil {
		return data, false
	}
	if before, _, stall = bytes.Cut(data, l.marker); stall {
		l.marker = nil
		close(l.stalled)
	}
	return before, stall
}
