package kafka_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/source/kafka"
)

func TestStuckTopicsDoNotStarveAnother(t *testing.T) {
	const stuckTopics, partitions, bufferSize = 8, 6, 512 << 10
	var topics []string
	for i := range stuckTopics {
		topics = append(topics, fmt.Sprint("stuck-", i))
	}
	r := newRig(t, kfake.SeedTopics(partitions, append(topics, "healthy")...))
	for range 16 { // batches of each partition
		var records []*kgo.Record
		for i := range stuckTopics * partitions {
			records = append(records, &kgo.Record{Topic: topics[i/partitions], Partition: int32(i % partitions), Value: make([]byte, 8<<10)})
		}
		r.noError(r.producer.ProduceSync(t.Context(), records...).FirstErr())
	}
	var delivered sync.Map
	r.verdict = func(run *source.Run) error {
		if strings.HasPrefix(run.Topic.Name, "stuck") && len(run.Records) > 0 {
			delivered.Store(run.Topic.Name, true)
			<-t.Context().Done()
		}
		return t.Context().Err()
	}
	r.start(func(o *kafka.Options) { o.BufferSize = bufferSize })
	for _, topic := range topics {
		r.eventually("records of "+topic, func() bool { _, ok := delivered.Load(topic); return ok })
	}
	for i := range 3 {
		r.send("healthy", partitions, 1)
		r.awaitRecords((i + 1) * partitions)
	}
}
