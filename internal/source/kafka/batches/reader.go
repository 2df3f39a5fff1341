// Package batches reads the record batches of a fetch response, a bounded
// amount at a time and into memory that is used again.
//
// Client libraries decompress a whole response at once and allocate a struct
// for each record. The first leaves memory at the mercy of the compression
// ratio, and the second costs a third of the CPU on small records.
package batches

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/protobridge/protobridge/internal/progress"
)

// Positions that all batch formats share, and where the checksum of the current one starts.
const (
	lengthAt    = 8
	afterLength = 12
	versionAt   = 16
	checkedFrom = 21
)

// The bits of a batch's attributes.
const (
	codecBits        = 0x07
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A Reader serves one goroutine. The zero value is ready to use.
type Reader struct {
	decompressor decompressor
}

// Read copies what a read-committed consumer may see from offset first on,
// until that takes room bytes. It stops before a batch that the response cuts
// short, and with an error before one that cannot be read. A batch that expands
// far beyond room ends the set, and Take reports its errors.
func (r *Reader) Read(block *kmsg.FetchResponseTopicPartition, first int64, room int) (Set, error) {
	set := Set{First: first, Next: first, partition: block.Partition}
	// In proportion to room, which shrinks as more brokers share the fetch buffer.
	bufferLimit := max(minBufferLimit, 4*min(room, maxBufferLimit/4))
	aborts := newAborts(block.AbortedTransactions)
	for rest := block.RecordBatches; len(rest) > versionAt && len(set.data) < room && set.large == nil; {
		size := afterLength + int64(binary.BigEndian.Uint32(rest[lengthAt:]))
		if size > int64(len(rest)) {
			break
		}
		var err error
		if rest[versionAt] < 2 {
			err = r.readLegacy(&set, rest[:size])
		} else {
			err = r.readBatch(&set, rest[:size], &aborts, min(len(rest), room), bufferLimit)
		}
		if err != nil {
			return set, unreadable(set.Next, err)
		}
		rest, set.Wire = rest[size:], set.Wire+int(size)
	}
	return set, nil
}

func unreadable(offset int64, err error) error {
	return fmt.Errorf("the batch at offset %d cannot be read: %w", offset, err)
}

func (r *Reader) readBatch(set *Set, wire []byte, aborts *aborts, expect, bufferLimit int) error {
	var b kmsg.RecordBatch
	if err := b.ReadFrom(wire); err != nil {
		return err
	}
	if b.Magic != 2 {
		return fmt.Errorf("its format %d is not known", b.Magic)
	}
	if uint32(b.CRC) != crc32.Checksum(wire[checkedFrom:], castagnoli) {
		return errors.New("its checksum is wrong")
	}
	// Compaction may have removed any of the records, so the end is the header's.
	next := b.FirstOffset + int64(b.LastOffsetDelta) + 1
	aborted := aborts.covers(b.ProducerID, next) && b.Attributes&transactionalBit != 0
	control := b.Attributes&controlBit != 0
	if b.NumRecords > 0 && (control || !aborted) {
		codec := kgo.CompressionCodecType(b.Attributes & codecBits)
		records, err := r.decompressor.decompressUpTo(b.Records, codec, bufferLimit)
		isLarge := errors.Is(err, errBufferLimit) && !control
		if err != nil && !isLarge {
			return err
		}
		if control {
			aborts.mark(b.ProducerID, records)
		} else {
			kept := batch{offset: b.FirstOffset, millis: b.FirstTimestamp, count: int(b.NumRecords), epoch: b.PartitionLeaderEpoch}
			if kept.appendTime = b.Attributes&logAppendTimeBit != 0; kept.appendTime {
				kept.millis = b.MaxTimestamp
			}
			if isLarge {
				set.large = &largeBatch{header: kept, compressed: slices.Clone(b.Records), codec: codec}
			} else {
				set.add(kept, records, expect)
			}
		}
	}
	set.Next = max(set.Next, next)
	return nil
}

// readLegacy takes a message in a format before Kafka 0.11, which old logs
// still hold. franz-go reads it, and each record is kept as a batch of one.
func (r *Reader) readLegacy(set *Set, wire []byte) error {
	block := kmsg.FetchResponseTopicPartition{RecordBatches: wire}
	read, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: set.Next}, &block, &r.decompressor, nil)
	if read.Err != nil {
		return read.Err
	}
	for _, old := range read.Records {
		fields := (&kmsg.Record{Key: old.Key, Value: old.Value}).AppendTo(nil)[1:] // less a length of 0
		record := append(binary.AppendVarint(nil, int64(len(fields))), fields...)
		set.add(batch{offset: old.Offset, millis: old.Timestamp.UnixMilli(), count: 1, epoch: progress.NoEpoch}, record, 0)
	}
	set.Next = max(set.Next, next)
	return nil
}

// aborts follows which producers are inside an aborted transaction, as batches go by.
type aborts struct {
	ahead  []kmsg.FetchResponseTopicPartitionAbortedTransaction
	inside map[int64]bool
}

func newAborts(listed []kmsg.FetchResponseTopicPartitionAbortedTransaction) aborts {
	if len(listed) == 0 {
		return aborts{}
	}
	slices.SortFunc(listed, func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	return aborts{ahead: listed, inside: map[int64]bool{}}
}

// covers reports whether the producer's batch that ends before next was aborted.
func (a *aborts) covers(producer, next int64) bool {
	for ; len(a.ahead) > 0 && a.ahead[0].FirstOffset < next; a.ahead = a.ahead[1:] {
		a.inside[a.ahead[0].ProducerID] = true
	}
	return a.inside[producer]
}

// mark takes a control batch's record, which may end an aborted transaction.
func (a *aborts) mark(producer int64, record []byte) {
	var marker kmsg.Record
	var key kmsg.ControlRecordKey
	if marker.ReadFrom(record) == nil && key.ReadFrom(marker.Key) == nil && key.Type == kmsg.ControlRecordKeyTypeAbort {
		delete(a.inside, producer)
	}
}
