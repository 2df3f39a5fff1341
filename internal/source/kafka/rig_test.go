package kafka_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/protobridge/protobridge/internal/auth"
	"github.com/protobridge/protobridge/internal/config"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/source/kafka"
)

const (
	group    = "readers"
	patience = time.Minute
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them run at once than there are cores.
	if err := flag.Set("test.parallel", "24"); err != nil {
		panic(err)
	}
	m.Run()
}

// A rig is a cluster of three brokers, and a pipeline that notes what has become durable.
type rig struct {
	*kfake.Cluster
	t        *testing.T
	producer *kgo.Client
	// silent holds the addresses of brokers that accept connections and send nothing.
	silent sync.Map
	// garbled, if set, is a value that changes on its way from a broker.
	garbled atomic.Pointer[string]
	// verdict, if set, decides the result of each run.
	verdict func(*source.Run) error

	mu      sync.Mutex
	sent    int
	durable map[string]int // by value, how many times
}

func newRig(t *testing.T, opts ...kfake.Opt) *rig {
	t.Parallel()
	r := &rig{t: t, durable: map[string]int{}}
	listen := func(network, address string) (net.Listener, error) {
		listener, err := net.Listen(network, address)
		return faultyListener{listener, r}, err
	}
	var err error
	r.Cluster, err = kfake.NewCluster(append(opts, kfake.NumBrokers(3), kfake.GroupMinSessionTimeout(time.Second), kfake.ListenFn(listen))...)
	r.noError(err)
	t.Cleanup(r.Close)
	r.producer, err = kgo.NewClient(kgo.SeedBrokers(r.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MetadataMinAge(10*time.Millisecond))
	r.noError(err)
	t.Cleanup(r.producer.Close)
	return r
}

type faultyListener struct {
	net.Listener
	rig *rig
}

func (l faultyListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return faultyConn{conn, l.rig}, err
}

type faultyConn struct {
	net.Conn
	rig *rig
}

func (c faultyConn) Write(p []byte) (int, error) {
	if _, silent := c.rig.silent.Load(c.LocalAddr().String()); silent {
		return len(p), nil
	}
	if value := c.rig.garbled.Load(); value != nil {
		p = bytes.ReplaceAll(p, []byte(*value), make([]byte, len(*value)))
	}
	return c.Conn.Write(p)
}

func (r *rig) noError(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// send produces a record to each of a topic's first partitions, count times.
func (r *rig) send(topic string, partitions, count int) {
	r.t.Helper()
	var records []*kgo.Record
	for i := range partitions * count {
		r.sent++
		records = append(records, &kgo.Record{Topic: topic, Partition: int32(i % partitions), Value: fmt.Appendf(nil, "<%d>", r.sent)})
	}
	r.noError(r.producer.ProduceSync(r.t.Context(), records...).FirstErr())
}

func (r *rig) Deliver(_ context.Context, run *source.Run) {
	var err error
	if r.verdict != nil {
		err = r.verdict(run)
	}
	r.mu.Lock()
	for _, record := range run.Records {
		if err == nil {
			r.durable[string(record.Value)]++
		}
	}
	r.mu.Unlock()
	run.Done(err)
}

func (*rig) Drain(context.Context) {}

// received returns how many different records are durable, and how many repeats there were.
func (r *rig) received() (records, repeats int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, times := range r.durable {
		repeats += times - 1
	}
	return len(r.durable), repeats
}

func (r *rig) awaitRecords(want int) {
	r.t.Helper()
	r.eventually(fmt.Sprint(want, " records"), func() bool { got, _ := r.received(); return got == want })
}

// committed returns the sum of the group's offsets.
func (r *rig) committed() (sum int) {
	if info := r.GroupInfo(group); info != nil {
		for _, partitions := range info.Commits {
			for _, commit := range partitions {
				sum += int(commit.Offset)
			}
		}
	}
	return sum
}

func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("waited %s for %s", patience, what)
		}
	}
}

// A member is one copy of the source.
type member struct {
	*kafka.Source
	stop  context.CancelFunc
	ended atomic.Pointer[error]
}

func (r *rig) newSource(adjust ...func(*kafka.Options)) *kafka.Source {
	r.t.Helper()
	connect, err := auth.Kafka(config.Kafka{})
	r.noError(err)
	opts := kafka.Options{
		Brokers: r.ListenAddrs(), Config: connect, Group: group, SessionTimeout: 5 * time.Second,
		Reads: func(string) bool { return true }, Refresh: 100 * time.Millisecond, StartAt: sarama.OffsetOldest,
		SinkID: func() string { return "test" }, BufferSize: 8 << 20, Monitor: monitor.New(slog.New(slog.NewTextHandler(r.t.Output(), nil))),
	}
	for _, change := range adjust {
		change(&opts)
	}
	r.t.Cleanup(opts.Monitor.Close)
	s, err := kafka.New(opts)
	r.noError(err)
	return s
}

func (r *rig) start(adjust ...func(*kafka.Options)) *member { return r.startInto(r, adjust...) }

func (r *rig) startInto(to source.Pipeline, adjust ...func(*kafka.Options)) *member {
	r.t.Helper()
	ctx, stop := context.WithCancel(r.t.Context())
	m := &member{Source: r.newSource(adjust...), stop: stop}
	go func() { m.ended.Store(new(m.Run(ctx, to))) }()
	r.t.Cleanup(func() { r.eventually("the source to end", func() bool { return m.ended.Load() != nil }) })
	return m
}

// awaitEnd returns the result of Run.
func (r *rig) awaitEnd(m *member) error {
	r.t.Helper()
	r.eventually("the source to end", func() bool { return m.ended.Load() != nil })
	return *m.ended.Load()
}

func (m *member) get(path string) string {
	reply := httptest.NewRecorder()
	m.Monitor.Handler().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
	return reply.Body.String()
}

func (r *rig) awaitPage(m *member, path, text string) {
	r.t.Helper()
	r.eventually(fmt.Sprintf("%q in %s", text, path), func() bool { return strings.Contains(m.get(path), text) })
}

// A logBuffer keeps a member's log.
type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBuffer) attach(o *kafka.Options) {
	o.Monitor = monitor.New(slog.New(slog.NewTextHandler(l, nil)))
}

func (l *logBuffer) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logBuffer) has(part string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Contains(l.text.String(), part)
}
