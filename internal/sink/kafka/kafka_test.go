package kafka

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/sinktest"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/testenv"
)

// A cluster is one test's view of a broker, read with another client library.
type cluster struct {
	testing.TB
	fake    *kfake.Cluster // nil for real Kafka
	brokers []string
	admin   *kadm.Client
	prefix  string // of this test's topics
	source  source.Topic
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newFake(tb testing.TB, opts ...kfake.Opt) *cluster {
	fake := must(kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(2), kfake.DefaultNumPartitions(1)}, opts...)...))
	tb.Cleanup(fake.Close)
	c := connect(tb, fake.ListenAddrs())
	c.fake = fake
	return c
}

func connect(tb testing.TB, brokers []string) *cluster {
	client := must(kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.MetadataMinAge(10*time.Millisecond)))
	tb.Cleanup(client.Close)
	prefix := "s" + strconv.FormatInt(time.Now().UnixNano(), 36) + "."
	return &cluster{TB: tb, brokers: brokers, admin: kadm.NewClient(client), prefix: prefix, source: source.Topic{Name: prefix + "in", ID: "id"}}
}

// onBoth runs a test on kfake and on real Kafka.
func onBoth(t *testing.T, test func(t *testing.T, newCluster func(*testing.T) *cluster)) {
	t.Run("kfake", func(t *testing.T) { test(t, func(t *testing.T) *cluster { return newFake(t) }) })
	t.Run("Kafka", func(t *testing.T) {
		brokers := strings.Split(testenv.Need(t, "TEST_KAFKA_BROKERS"), ",")
		test(t, func(t *testing.T) *cluster { return connect(t, brokers) })
	})
}

func options(brokers ...string) Options {
	return Options{Brokers: brokers, Monitor: monitor.New(slog.New(slog.DiscardHandler)), Config: func() *sarama.Config {
		config := sarama.NewConfig()
		config.Version = sarama.V2_8_0_0
		return config
	}}
}

func (c *cluster) rowTopic(source string) string { return c.prefix + "out." + source }
func (c *cluster) out() string                   { return c.rowTopic(c.source.Name) }
func (c *cluster) dead() string                  { return c.prefix + "dead" }

func (c *cluster) open(query string) *Sink {
	return must(New(must(url.Parse("kafka:///"+c.rowTopic(placeholder)+"?dead_letters="+c.dead()+query)), options(c.brokers...)))
}

func (c *cluster) start(query string) *Sink {
	s := c.open(query)
	c.Cleanup(func() { _ = s.Close() })
	if err := s.Prepare(c.Context()); err != nil {
		c.Fatal(err)
	}
	return s
}

func (c *cluster) write(s *Sink, records []source.Record) error {
	return s.Write(c.Context(), sinktest.Build(c, c.source, records))
}

func (c *cluster) mustWrite(s *Sink, records []source.Record) {
	c.Helper()
	if err := c.write(s, records); err != nil {
		c.Fatal(err)
	}
}

func (c *cluster) create(topic string, partitions int32, settings map[string]*string) {
	must(c.admin.CreateTopic(c.Context(), partitions, 1, settings, topic))
	for !slices.Contains(c.topics(), topic) {
		time.Sleep(10 * time.Millisecond)
	}
}

func (c *cluster) topics() []string {
	time.Sleep(15 * time.Millisecond) // the client caches metadata for its MetadataMinAge
	names := must(c.admin.ListTopics(c.Context())).Names()
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, c.prefix) })
}

func (c *cluster) read(topic string) (records []*kgo.Record) {
	if !slices.Contains(c.topics(), topic) {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.Context(), time.Minute)
	defer cancel()
	total := 0
	must(c.admin.ListEndOffsets(ctx, topic)).Each(func(end kadm.ListedOffset) { total += int(end.Offset) })
	consumer := must(kgo.NewClient(kgo.SeedBrokers(c.brokers...), kgo.ConsumeTopics(topic), kgo.FetchMaxWait(20*time.Millisecond)))
	defer consumer.Close()
	for len(records) < total {
		fetches := consumer.PollFetches(ctx)
		records = append(records, must(fetches.Records(), fetches.Err())...)
	}
	return records
}

// expectOffsets checks that the output holds the source's offsets from 0 up to next, once and in order.
func (c *cluster) expectOffsets(next int) {
	c.Helper()
	records := c.read(c.out())
	for i, record := range records {
		if got := sinktest.Parse[sinktest.Row](c, record.Value).Offset; got != int64(i) {
			c.Fatalf("row %d has offset %d", i, got)
		}
	}
	if len(records) != next {
		c.Fatalf("%d rows, want %d", len(records), next)
	}
}

func headers(record *kgo.Record) map[string]string {
	byName := map[string]string{}
	for _, h := range record.Headers {
		byName[h.Key] = string(h.Value)
	}
	return byName
}

func (c *cluster) harness() sinktest.Harness {
	return sinktest.Harness{
		Open:     func(sink.Shape) sink.Sink { return c.open("") },
		Contents: c.topics,
		Rows: func(topic string) (rows []sinktest.Row) {
			for _, record := range c.read(c.rowTopic(topic)) {
				rows = append(rows, sinktest.Parse[sinktest.Row](c, record.Value))
			}
			return rows
		},
		Letters: func(topic string) (letters []sinktest.Letter) {
			for _, record := range c.read(c.dead()) {
				if h := headers(record); h["protobridge.topic"] == topic {
					offset, _ := strconv.ParseInt(h["protobridge.offset"], 10, 64)
					letters = append(letters, sinktest.Letter{Error: h["protobridge.error"], Raw: record.Value, Identity: sinktest.Identity{
						TopicID: h["protobridge.topic_id"], Partition: int32(must(strconv.Atoi(h["protobridge.partition"]))),
						Offset: offset, EventID: h["protobridge.event_id"],
					}})
				}
			}
			return letters
		},
	}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, newCluster func(*testing.T) *cluster) {
		sinktest.Run(t, func(t *testing.T) sinktest.Harness { return newCluster(t).harness() })
	})
}

func text(size int) []byte { return fmt.Appendf(nil, `"%s"`, bytes.Repeat([]byte("x"), size)) }

func BenchmarkWrite(b *testing.B) {
	for _, codec := range []string{"none", "lz4"} {
		b.Run(codec, func(b *testing.B) {
			c := connect(b, strings.Split(testenv.Need(b, "TEST_KAFKA_BROKERS"), ","))
			s, batch := c.start("&compression="+codec), sinktest.Build(b, c.source, sinktest.Records(0, 0, 1000))
			defer c.admin.DeleteTopic(b.Context(), c.out()) //nolint:errcheck // only frees the disk
			b.SetBytes(int64(len(batch.Text)))
			b.ReportAllocs()
			for b.Loop() {
				if err := s.Write(b.Context(), batch); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.N*len(batch.Rows))/b.Elapsed().Seconds(), "rows/s")
		})
	}
}
