package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/protobridge/protobridge/bench/workload"
)

// A Layout says how records lie in a topic. The zero value is the plain case.
type Layout struct {
	Partitions int   // 8 if zero
	BatchBytes int32 // the most in a producer's batch; 128 KiB if zero
	Codec      kgo.CompressionCodec
}

// A Topic holds a backlog, and has a registry of its own.
type Topic struct {
	Records int

	rig        *Rig
	name       string
	partitions int
	load       *workload.Workload
	registry   *srfake.Registry
}

// WithTopic calls use with a new topic that holds so many records, and then deletes it.
func (r *Rig) WithTopic(ctx context.Context, load *workload.Workload, layout Layout, records int, use func(*Topic) error) (err error) {
	t := &Topic{Records: records, rig: r, name: freshName(), partitions: cmp.Or(layout.Partitions, 8), load: load, registry: srfake.New()}
	defer t.registry.Close()
	for i, schema := range load.Schemas {
		t.registry.SeedSchema(t.name+"-value", i+1, i+1, schema)
	}
	if load.KeySchema != "" {
		t.registry.SeedSchema(t.name+"-key", 1, workload.KeyID, sr.Schema{Schema: load.KeySchema})
	}
	// The linger is long so that batches are full, however fast the broker is.
	client, err := r.producer(kgo.ProducerBatchCompression(layout.Codec), kgo.ProducerLinger(time.Minute),
		kgo.ProducerBatchMaxBytes(cmp.Or(layout.BatchBytes, 128<<10)), kgo.MaxBufferedRecords(records+1))
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := kadm.NewClient(client).CreateTopic(ctx, int32(t.partitions), -1, nil, t.name); err != nil {
		return fmt.Errorf("create a topic: %w", err)
	}
	defer cleanUp(&err, deleteTopic(client, t.name))
	if err := t.fill(ctx, client); err != nil {
		return fmt.Errorf("produce: %w", err)
	}
	return use(t)
}

func (r *Rig) producer(opts ...kgo.Opt) (*kgo.Client, error) {
	// A broker can take many seconds to learn of a new topic.
	return kgo.NewClient(append(opts, kgo.SeedBrokers(r.brokers...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(100*time.Millisecond), kgo.UnknownTopicRetries(300))...)
}

func deleteTopic(client *kgo.Client, name string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := kadm.NewClient(client).DeleteTopic(ctx, name)
		return err
	}
}

func (t *Topic) fill(ctx context.Context, client *kgo.Client) error {
	first := kgo.AbortingFirstErrPromise(client)
	for n := range t.Records {
		client.Produce(ctx, t.record(n), first.Promise())
	}
	return errors.Join(client.Flush(ctx), first.Err())
}

// Records are dealt to the partitions in turn, so a row's place gives its record's number.
func (t *Topic) record(n int) *kgo.Record {
	s := &t.load.Samples[t.sample(n)]
	return &kgo.Record{Topic: t.name, Partition: int32(n % t.partitions), Key: s.Key, Value: slices.Concat(s.Frame, s.Body), Headers: s.Headers}
}

func (t *Topic) number(partition, offset int) int { return offset*t.partitions + partition }

// sample has each partition walk the whole pool from a start of its own, so
// that no batch holds a record twice for a codec to find.
func (t *Topic) sample(n int) int {
	const stride = 509
	return (n/t.partitions + n%t.partitions*stride) % len(t.load.Samples)
}
