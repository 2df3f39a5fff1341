package kafka

import (
	"context"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/source/kafka/batches"
)

type deliverFunc func(*source.Run)

func (f deliverFunc) Deliver(_ context.Context, run *source.Run) { f(run) }
func (deliverFunc) Drain(context.Context)                        {}

func TestAnUnreadableBatchDoesNotVoidWhatAReplayHasFetched(t *testing.T) {
	b := kmsg.RecordBatch{Magic: 2, Length: 50, FirstOffset: 5, NumRecords: 1, Records: []byte{0x7e}}
	b.CRC = int32(crc32.Checksum(b.AppendTo(nil)[21:], crc32.MakeTable(crc32.Castagnoli)))
	malformed, err := new(batches.Reader).Read(&kmsg.FetchResponseTopicPartition{RecordBatches: b.AppendTo(nil)}, 5, 100)
	if err != nil {
		t.Fatal(err)
	}
	// The test stands in for the goroutine that would position the topic.
	s, p := &session{ctx: t.Context(), buffer: newBuffer(100), positioning: map[string]bool{"": true}}, &partition{stopAt: never}
	fetch := func(set batches.Set) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.enqueue(p, set)
	}
	var firsts []int64
	s.to = deliverFunc(func(run *source.Run) {
		if firsts = append(firsts, run.First); len(firsts) == 1 {
			run.Done(source.ErrReplay)
			fetch(batches.Set{First: 0, Next: 3})
		}
	})
	fetch(malformed)
	s.working.Wait()
	if !slices.Equal(firsts, []int64{5, 0}) {
		t.Errorf("runs start at %v, and the next fetch at %d", firsts, p.next)
	}
}
