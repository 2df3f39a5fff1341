package kafka

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/row"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/sinktest"
	"github.com/protobridge/protobridge/internal/source"
)

func each(t *testing.T, test func(c *cluster)) {
	t.Parallel()
	onBoth(t, func(t *testing.T, newCluster func(*testing.T) *cluster) { test(newCluster(t)) })
}

func expectRefused(c *cluster, err error, reason string, rows ...int) {
	c.Helper()
	refused, ok := errors.AsType[*sink.RefusedError](err)
	if !ok || !slices.Equal(slices.Sorted(maps.Keys(refused.Rows)), rows) || !strings.Contains(refused.Rows[rows[0]].Error(), reason) {
		c.Fatalf("got %#v; want rows %v refused for %q", err, rows, reason)
	}
}

func expectTopicFault(c *cluster, err error, reason string) {
	c.Helper()
	if !fault.IsTopic(err) || !strings.Contains(err.Error(), reason) {
		c.Fatalf("got %v; want a fault of the topic with %q", err, reason)
	}
}

func TestBareRowsKeepKeysPartitionsAndTombstones(t *testing.T) {
	each(t, func(c *cluster) {
		c.create(c.source.Name, 3, nil)
		records := sinktest.Records(2, 0, 3)
		records[0].Key, records[1].Key, records[2].Value = nil, []byte{}, nil
		records[0].Headers = []source.Header{
			{Name: []byte(decode.ValueSchemaHeader), Value: []byte{1}}, {Name: []byte("Content-Type"), Value: []byte("application/avro")},
			{Name: []byte("trace"), Value: []byte("t")},
		}
		batch := sinktest.Builder{Format: row.Format{Bare: true}}.Build(c, c.source, records)
		if err := c.start("").Write(c.Context(), batch); err != nil {
			c.Fatal(err)
		}
		got := c.read(c.out())
		for i, want := range records {
			if diff := cmp.Diff([][]byte{want.Key, want.Value}, [][]byte{got[i].Key, got[i].Value}); diff != "" || got[i].Partition != 2 {
				c.Errorf("record %d is in partition %d: %s", i, got[i].Partition, diff)
			}
		}
		if diff := cmp.Diff(map[string]string{"trace": "t"}, headers(got[0])); diff != "" {
			c.Error(diff)
		}
	})
}

func TestLetterHoldsTheOriginalHoweverLarge(t *testing.T) {
	each(t, func(c *cluster) {
		records := sinktest.Records(4, 7, 8)
		records[0].Value, records[0].Headers = text(2<<20), []source.Header{{Name: []byte(decode.ValueSchemaHeader), Value: []byte{0xff}}}
		records = sinktest.Spoil(records)
		c.mustWrite(c.start(""), records)
		got := c.read(c.dead())[0]
		want := map[string]string{
			decode.ValueSchemaHeader: "\xff", "protobridge.version": "1", "protobridge.cause": "frame",
			"protobridge.error": c.source.Name + "/4@7: unknown magic byte 0xff", "protobridge.topic": c.source.Name,
			"protobridge.topic_id": "id", "protobridge.partition": "4", "protobridge.offset": "7", "protobridge.timestamp_ms": "1700000000130",
		}
		if diff := cmp.Diff(want, headers(got)); diff != "" || !bytes.Equal(got.Key, records[0].Key) || !bytes.Equal(got.Value, records[0].Value) {
			c.Errorf("key %q, %d bytes, headers: %s", got.Key, len(got.Value), diff)
		}
	})
}

func TestEveryCodecKeepsOrderUnderASmallLimit(t *testing.T) {
	each(t, func(c *cluster) {
		c.create(c.out(), 1, map[string]*string{"max.message.bytes": new("8000")})
		for i, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
			c.mustWrite(c.start("&compression="+codec), sinktest.Records(0, int64(i)*100, int64(i+1)*100))
		}
		c.expectOffsets(500)
	})
}

func TestRefusalsAreFoundBeforeSending(t *testing.T) {
	each(t, func(c *cluster) {
		c.create(c.out(), 1, map[string]*string{"max.message.bytes": new("2000"), "cleanup.policy": new("compact")})
		c.create(c.dead(), 1, map[string]*string{"max.message.bytes": new("2000")})
		s, records := c.start(""), sinktest.Records(0, 0, 30)
		records[20].Value, records[25].Key = text(2000), nil
		expectRefused(c, c.write(s, sinktest.Spoil(records, 29)), "max.message.bytes is 2000", 20, 25)
		expectTopicFault(c, c.write(s, sinktest.Spoil(records, 20, 25)), "a dead letter is refused")
		if written := len(c.read(c.out())) + len(c.read(c.dead())); written != 0 {
			c.Errorf("%d records were written", written)
		}
	})
}

func TestBrokerRefusesWhereSettingsAreHidden(t *testing.T) {
	c := newFake(t)
	c.create(c.dead(), 1, nil)
	c.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	s, records := c.start(""), sinktest.Records(0, 0, 3)
	records[2].Value = text(2 << 20)
	expectRefused(c, c.write(s, records), "too large", 2)
	expectTopicFault(c, c.write(s, sinktest.Spoil(records, 2)), "a dead letter is refused")
	c.expectOffsets(2)
}

func TestLoweredLimitIsLearned(t *testing.T) {
	c := newFake(t)
	s := c.start("")
	c.mustWrite(s, sinktest.Records(0, 0, 1))
	must(c.admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("2000")}}, c.out()))
	refused, ok := errors.AsType[*sink.RefusedError](c.write(s, sinktest.Records(0, 1, 50)))
	if !ok || len(refused.Rows) > 0 {
		t.Fatalf("got %#v; want a refusal that blames no row", refused)
	}
	c.mustWrite(s, sinktest.Records(0, 1, 50))
	c.expectOffsets(50)
}

func TestFaultsOfOneTopic(t *testing.T) {
	for reason, key := range map[string]kmsg.Key{"is missing and could not be created": kmsg.CreateTopics, "cannot be written": kmsg.Metadata, "not authorized": kmsg.Produce} {
		c := newFake(t)
		s := c.start("")
		denial := c.fake.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Topic: c.out(), Err: kerr.TopicAuthorizationFailed, Count: -1})
		expectTopicFault(c, c.write(s, sinktest.Records(0, 0, 3)), reason)
		denial.Remove()
		c.mustWrite(s, sinktest.Records(0, 0, 3))
		c.expectOffsets(3)

		c.source.Name = strings.Repeat("n", 249)
		expectTopicFault(c, c.write(s, sinktest.Records(0, 0, 3)), "cannot name a Kafka topic")
	}
}

func TestLetterTopicOnAClusterThatCapsSizes(t *testing.T) {
	c := newFake(t)
	c.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.PolicyViolation})
	c.mustWrite(c.start(""), sinktest.Spoil(sinktest.Records(0, 0, 1)))
	if got := len(c.read(c.dead())); got != 1 {
		t.Errorf("%d dead letters", got)
	}
}

func TestLostAcknowledgementsDoubleNothing(t *testing.T) {
	t.Parallel()
	c := newFake(t)
	s := c.start("")
	c.mustWrite(s, sinktest.Records(0, 0, 10))

	// The broker stores the batch, but the reply says that it timed out.
	timeouts := c.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.RequestTimedOut, Count: 6, When: func(r kmsg.Request) bool {
		return r.(*kmsg.ProduceRequest).Acks == -1
	}})
	c.mustWrite(s, sinktest.Records(0, 10, 20))
	if timeouts.Hits() != 6 {
		t.Errorf("%d requests with all acks timed out", timeouts.Hits())
	}

	c.fake.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) { return nil, errors.New("hang up"), true })
	c.mustWrite(s, sinktest.Records(0, 20, 30))
	if err := c.fake.MoveTopicPartition(c.out(), 0, 1-c.fake.LeaderFor(c.out(), 0)); err != nil {
		t.Fatal(err)
	}
	c.mustWrite(s, sinktest.Records(0, 30, 40))
	c.expectOffsets(40)
}

func TestDeletedTopicIsMadeAgain(t *testing.T) {
	each(t, func(c *cluster) {
		s := c.start("")
		c.mustWrite(s, sinktest.Records(0, 100, 105))
		must(c.admin.DeleteTopic(c.Context(), c.out()))
		for slices.Contains(c.topics(), c.out()) {
			time.Sleep(10 * time.Millisecond)
		}
		if err := c.write(s, sinktest.Records(0, 0, 5)); !fault.IsOutage(err) {
			c.Fatalf("got %v; want an outage", err)
		}
		c.mustWrite(s, sinktest.Records(0, 0, 5))
		c.expectOffsets(5)
	})
}

func TestWriteLeavesASilentBroker(t *testing.T) {
	c := newFake(t)
	s := c.start("")
	ctx, cancel := context.WithCancel(t.Context())
	wake := make(chan struct{})
	c.fake.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		cancel()
		c.fake.DropControl()
		c.fake.SleepControl(func() { <-wake })
		return nil, nil, false
	})
	batch := sinktest.Build(t, c.source, sinktest.Records(0, 0, 5))
	if err := s.Write(ctx, batch); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	clear(batch.Text)
	close(wake)
	// The abandoned request lands, and must not be taken for the next one.
	c.mustWrite(s, sinktest.Records(0, 5, 10))
	c.expectOffsets(10)
}

func TestStartTellsOutagesFromWrongSetUp(t *testing.T) {
	t.Parallel()
	c := newFake(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "me", "right"))
	prepare := func(password string) error {
		opts := options(c.brokers...)
		plain := opts.Config
		opts.Config = func() *sarama.Config {
			config := plain()
			config.Net.SASL.Enable, config.Net.SASL.User, config.Net.SASL.Password = true, "me", password
			return config
		}
		s := must(New(must(url.Parse("kafka://")), opts))
		defer s.Close()
		return s.Prepare(t.Context())
	}
	if err := prepare("right"); err != nil {
		t.Errorf("the right password gives %v", err)
	}
	c.fake.ControlKey(int16(kmsg.SASLAuthenticate), func(r kmsg.Request) (kmsg.Response, error, bool) {
		refusal := r.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		refusal.ErrorCode = kerr.SaslAuthenticationFailed.Code
		return refusal, nil, true
	})
	if err := prepare("wrong"); !fault.IsSetup(err) {
		t.Errorf("a wrong password gives %v", err)
	}
	c.fake.Close()
	if err := prepare("right"); !fault.IsOutage(err) {
		t.Errorf("a stopped broker gives %v", err)
	}
}
