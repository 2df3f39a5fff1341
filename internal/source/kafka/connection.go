package kafka

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/protobridge/protobridge/internal/auth"
)

const (
	// The versions of Fetch that name topics and know of transactions.
	oldestFetch, newestFetch = 4, 12
	// maxWire is far above the limit of a record, which must be fetched to become a dead letter.
	maxWire = 1 << 30
	// correlation is fixed, as one request is under way at a time.
	correlation = 1<<31 - 1
)

// A connection to one broker, for fetches. It serves one goroutine.
//
// sarama opens and authenticates it, and makes every request but Fetch. That
// one is written to the socket between sarama's, because sarama offers no way
// to get a response's batches undecoded; package batches says why we want them so.
type connection struct {
	broker *sarama.Broker
	config *sarama.Config
	dialer dialer
	tls    *tls.Config // nil for plain text

	socket  net.Conn
	version int16 // of Fetch; 0 while closed
	wire    []byte
}

// connect returns a connection that breaks when ctx ends, so that nothing
// waits for a fetch that the broker is holding.
func (s *Source) connect(ctx context.Context, address string) *connection {
	c := &connection{broker: sarama.NewBroker(address), config: s.dialConfig(ctx), dialer: dialer{ctx}}
	c.config.Version, c.config.Net.Proxy.Dialer = s.client.Config().Version, c
	if settings := &c.config.Net.TLS; settings.Enable {
		c.tls = settings.Config.Clone()
		c.tls.ServerName, _, _ = net.SplitHostPort(address)
		settings.Enable, settings.Config = false, nil
	}
	return c
}

// Dial is called by sarama. TLS is added here, so that the socket is above it.
func (c *connection) Dial(network, address string) (socket net.Conn, err error) {
	if c.socket, err = c.dialer.Dial(network, address); err == nil && c.tls != nil {
		c.socket = tls.Client(c.socket, c.tls)
	}
	return c.socket, err
}

func (c *connection) open() error {
	_ = c.broker.Open(c.config) // a failure shows in the next request
	offered, err := c.broker.ApiVersions(&sarama.ApiVersionsRequest{})
	if err != nil {
		return err
	}
	for _, api := range offered.ApiKeys {
		if api.ApiKey == kmsg.Fetch.Int16() && api.MinVersion <= newestFetch && api.MaxVersion >= oldestFetch {
			c.version = min(api.MaxVersion, newestFetch)
			return nil
		}
	}
	return fmt.Errorf("the broker offers no version of Fetch from %d to %d", oldestFetch, newestFetch)
}

func (c *connection) close() {
	_ = c.broker.Close()
	c.version = 0
}

// A response is what a broker has answered. Its blocks are valid until the next fetch.
type response struct {
	blocks   map[place]*kmsg.FetchResponseTopicPartition
	throttle time.Duration
}

func (c *connection) isOpen() bool { return c.version != 0 }

// fetch opens the connection if it is closed, and closes it if it fails.
func (c *connection) fetch(r request) (got response, err error) {
	defer func() {
		if err != nil {
			auth.DropRejectedToken(c.config, err)
			c.close()
		}
	}()
	if !c.isOpen() {
		if err := c.open(); err != nil {
			return got, err
		}
	}
	answer := kmsg.FetchResponse{Version: c.version}
	if err := c.roundTrip(r.encode(c.version), &answer); err != nil {
		return got, err
	}
	if answer.ErrorCode != 0 {
		return got, sarama.KError(answer.ErrorCode)
	}
	got = response{blocks: map[place]*kmsg.FetchResponseTopicPartition{}, throttle: time.Duration(answer.ThrottleMillis) * time.Millisecond}
	for _, topic := range answer.Topics {
		for i, block := range topic.Partitions {
			got.blocks[place{topic.Topic, block.Partition}] = &topic.Partitions[i]
		}
	}
	return got, nil
}

func (r request) encode(version int16) *kmsg.FetchRequest {
	fetch := kmsg.NewPtrFetchRequest()
	fetch.Version, fetch.IsolationLevel = version, int8(sarama.ReadCommitted)
	fetch.MinBytes, fetch.MaxBytes, fetch.MaxWaitMillis = 1, int32(r.maxBytes), int32(r.wait.Milliseconds())
	for i, w := range r.wants {
		// A topic may be named again, which keeps the partitions in the order of their turn.
		if i == 0 || w.topic != r.wants[i-1].topic {
			fetch.Topics = append(fetch.Topics, kmsg.FetchRequestTopic{Topic: w.topic})
		}
		topic := &fetch.Topics[len(fetch.Topics)-1]
		// The first batch comes whole, however large, so no record is passed over.
		part := kmsg.NewFetchRequestTopicPartition()
		part.Partition, part.FetchOffset, part.CurrentLeaderEpoch, part.PartitionMaxBytes = w.index, w.offset, w.epoch, fetch.MaxBytes
		if w.isSample {
			part.PartitionMaxBytes = min(sampleBytes, fetch.MaxBytes)
		}
		topic.Partitions = append(topic.Partitions, part)
	}
	return fetch
}

func (c *connection) roundTrip(fetch *kmsg.FetchRequest, answer *kmsg.FetchResponse) error {
	if cap(c.wire) > 4*int(fetch.MaxBytes)+maxResponse {
		c.wire = nil // after an outsized batch
	}
	if err := c.socket.SetWriteDeadline(time.Now().Add(requestTimeout)); err != nil {
		return err
	}
	c.wire = kmsg.NewRequestFormatter(kmsg.FormatterClientID(c.config.ClientID)).AppendRequest(c.wire[:0], fetch, correlation)
	if _, err := c.socket.Write(c.wire); err != nil {
		return err
	}
	if _, err := io.ReadFull(patientReader{c.socket}, c.wire[:4]); err != nil {
		return err
	}
	size := int(binary.BigEndian.Uint32(c.wire))
	if size > maxWire {
		return fmt.Errorf("a response of %d bytes is past the limit of %d", size, maxWire)
	}
	c.wire = slices.Grow(c.wire[:0], size)[:size]
	if _, err := io.ReadFull(patientReader{c.socket}, c.wire); err != nil {
		return err
	}
	body := kbin.Reader{Src: c.wire}
	if body.Int32() != correlation {
		return errors.New("the response is to another request")
	}
	if answer.IsFlexible() {
		kmsg.SkipTags(&body)
	}
	return answer.ReadFrom(body.Src)
}

// A patientReader gives up only on silence. With a limit on the whole
// response, a large one on a slow link would be asked for again for ever.
type patientReader struct{ socket net.Conn }

func (r patientReader) Read(p []byte) (int, error) {
	if err := r.socket.SetReadDeadline(time.Now().Add(requestTimeout)); err != nil {
		return 0, err
	}
	return r.socket.Read(p)
}
