package batches

import (
	"errors"
	"math/bits"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/protobridge/protobridge/internal/source"
)

// maxRun keeps a run's records in the CPU's cache, and the end of a session near.
const maxRun = 1024

// A Set is the committed records of one partition in one response,
// not yet parsed. All but a large last batch are decompressed.
type Set struct {
	// First and Next bound the offsets accounted for. Take moves First.
	First, Next int64
	// Wire is how much of the response has been read.
	Wire int

	partition int32
	data      []byte
	batches   []batch
	large     *largeBatch // follows batches; nil if there is none, or all of it has been loaded
}

// A batch is records that have not been taken, at data[start:end].
type batch struct {
	start, end, count int
	offset, millis    int64 // what the records' deltas count from
	epoch             int32
	appendTime        bool // the broker's time stands for every record's
}

const batchSize = 48

// Expanded returns the bytes of the records, with an estimate for a large batch.
func (s *Set) Expanded() int {
	if s.large != nil {
		return len(s.data) + max(maxBufferLimit, len(s.large.compressed))
	}
	return len(s.data)
}

// Size returns the memory that the set holds, before the first Take.
func (s *Set) Size() int {
	size := cap(s.data) + batchSize*cap(s.batches)
	if s.large != nil {
		size += cap(s.large.compressed) + streamMemory
	}
	return size
}

// add copies a batch's records. expect is a guess of how much more will follow.
func (s *Set) add(b batch, records []byte, expect int) {
	b.start, b.end = len(s.data), len(s.data)+len(records)
	if b.end > cap(s.data) {
		grown := append(borrow(max(b.end, expect, 2*len(s.data))), s.data...)
		giveBack(s.data)
		s.data = grown
	}
	s.data, s.batches = append(s.data, records...), append(s.batches, b)
}

// Release gives up the memory, and with it all records that were taken.
// It must be called if Take has returned neither all records nor an error.
func (s *Set) Release() {
	giveBack(s.data)
	s.large.close()
	s.data, s.batches, s.large = nil, nil, nil
}

// spare holds buffers by the power of two that is their size. Outsized ones are not kept.
var spare [24]sync.Pool

func borrow(size int) []byte {
	class := bits.Len(uint(size - 1))
	if class >= len(spare) {
		return make([]byte, 0, size)
	}
	if buffer, ok := spare[class].Get().(*[]byte); ok {
		return (*buffer)[:0]
	}
	return make([]byte, 0, 1<<class)
}

func giveBack(buffer []byte) {
	if class := bits.Len(uint(cap(buffer) - 1)); class < len(spare) {
		spare[class].Put(&buffer)
	}
}

// A Run holds the records of one Take, and is used again for the next.
type Run struct {
	Records []source.Record
	headers []source.Header
}

// Clear lets go of the set that the records point into.
func (r *Run) Clear() {
	clear(r.Records[:cap(r.Records)])
	clear(r.headers[:cap(r.headers)])
}

var errMalformed = errors.New("a record does not fit its length or its batch")

// Take parses the next records into the run, and moves First past them. After
// an error the run holds those before it, and First is where reading stopped.
// It may wait for other sets' large batches, of which few are read at a time.
func (s *Set) Take(run *Run) error {
	err := s.takeLoaded(run)
	for err == nil && len(run.Records) == 0 && s.large != nil {
		if err = s.loadChunk(); err == nil {
			err = s.takeLoaded(run)
		}
	}
	if err != nil || s.First >= s.Next {
		s.large.close()
	}
	return err
}

// takeLoaded is Take for the records in s.data.
func (s *Set) takeLoaded(run *Run) error {
	run.Records, run.headers = run.Records[:0], run.headers[:0]
	for ; len(s.batches) > 0; s.batches = s.batches[1:] {
		b := &s.batches[0]
		for rest := (kbin.Reader{Src: s.data[b.start:b.end]}); b.count > 0; b.count-- {
			if len(run.Records) == maxRun {
				b.start = b.end - len(rest.Src)
				return nil
			}
			run.Records = append(run.Records, source.Record{Partition: s.partition, LeaderEpoch: b.epoch})
			record := &run.Records[len(run.Records)-1]
			ok := b.parse(rest.VarintBytes(), record, run) && record.Offset < s.Next
			if ok && record.Offset >= s.First { // the broker sends whole batches, so the first may start early
				s.First = record.Offset + 1
				continue
			}
			if run.Records = run.Records[:len(run.Records)-1]; !ok {
				return unreadable(s.First, errMalformed)
			}
		}
	}
	if s.large == nil {
		s.First = s.Next
	}
	return nil
}

func (b *batch) parse(wire []byte, record *source.Record, run *Run) bool {
	fields := kbin.Reader{Src: wire}
	fields.Int8() // attributes, which have no meaning
	if delta := fields.Varlong(); b.appendTime {
		record.Timestamp = b.millis
	} else {
		record.Timestamp = b.millis + delta
	}
	if record.Timestamp < 0 { // Kafka's -1
		record.Timestamp = source.NoTimestamp
	}
	record.Offset = b.offset + int64(fields.Varint())
	record.Key, record.Value = fields.VarintBytes(), fields.VarintBytes()
	if count := int(fields.VarintArrayLen()); count > 0 {
		for range count {
			run.headers = append(run.headers, source.Header{Name: fields.VarintBytes(), Value: fields.VarintBytes()})
		}
		record.Headers = run.headers[len(run.headers)-count:]
	}
	return fields.Ok()
}
