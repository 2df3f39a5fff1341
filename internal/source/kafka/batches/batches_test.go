package batches_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/source/kafka/batches"
)

const (
	logAppendTime = 0x08
	transactional = 0x10
	control       = 0x20
	plenty        = 1 << 30
)

type block = kmsg.FetchResponseTopicPartition

func encodeRecords(records ...kmsg.Record) (wire []byte) {
	for _, r := range records {
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		wire = r.AppendTo(wire)
	}
	return wire
}

// seal encodes a batch with its length and checksum.
func seal(b kmsg.RecordBatch) []byte {
	b.Magic, b.Length = 2, int32(49+len(b.Records))
	b.CRC = int32(crc32.Checksum(b.AppendTo(nil)[21:], crc32.MakeTable(crc32.Castagnoli)))
	return b.AppendTo(nil)
}

// batch covers the offsets from first to last, and holds records at the given ones.
func batch(b kmsg.RecordBatch, first, last int64, offsets ...int64) []byte {
	b.FirstOffset, b.LastOffsetDelta, b.NumRecords = first, int32(last-first), int32(len(offsets))
	for _, offset := range offsets {
		b.Records = append(b.Records, encodeRecords(kmsg.Record{OffsetDelta: int32(offset - first)})...)
	}
	return seal(b)
}

func marker(producer, offset int64, kind kmsg.ControlRecordKeyType) []byte {
	key := (&kmsg.ControlRecordKey{Type: kind}).AppendTo(nil)
	return seal(kmsg.RecordBatch{
		FirstOffset: offset, Attributes: transactional | control, ProducerID: producer, NumRecords: 1, Records: encodeRecords(kmsg.Record{Key: key}),
	})
}

func legacy(m kmsg.MessageV1) []byte {
	m.Magic = 1
	wire := m.AppendTo(nil)
	m.MessageSize, m.CRC = int32(len(wire)-12), int32(crc32.ChecksumIEEE(wire[16:]))
	return m.AppendTo(nil)
}

func compress(t testing.TB, codec kgo.CompressionCodec, data []byte) ([]byte, int16) {
	compressor, err := kgo.DefaultCompressor(codec)
	if err != nil {
		t.Fatal(err)
	}
	out, used := compressor.Compress(new(bytes.Buffer), data)
	return out, int16(used)
}

// readAll returns the records, and the offset at which reading goes on.
func readAll(b *block, first int64, room int) (records []source.Record, next int64, err error) {
	set, readErr := new(batches.Reader).Read(b, first, room)
	for err == nil && set.First < set.Next {
		var run batches.Run
		err = set.Take(&run)
		records = append(records, run.Records...)
	}
	if err == nil {
		err = readErr
	}
	return records, set.First, err
}

func TestWhichOffsetsAreRead(t *testing.T) {
	plain := kmsg.RecordBatch{}
	by := func(producer int64) kmsg.RecordBatch {
		return kmsg.RecordBatch{Attributes: transactional, ProducerID: producer}
	}
	transactions := slices.Concat(
		batch(by(1), 0, 1, 0, 1), batch(by(2), 2, 2, 2), batch(plain, 3, 3, 3), marker(1, 4, kmsg.ControlRecordKeyTypeAbort),
		batch(by(1), 5, 5, 5), marker(1, 6, kmsg.ControlRecordKeyTypeCommit), marker(2, 7, kmsg.ControlRecordKeyTypeCommit),
		batch(by(2), 8, 8, 8), marker(2, 9, kmsg.ControlRecordKeyTypeAbort))
	first, second := batch(plain, 0, 1, 0, 1), batch(plain, 2, 2, 2)
	garbled := slices.Clone(second)
	garbled[30]++
	inner, gzip := compress(t, kgo.GzipCompression(), slices.Concat(legacy(kmsg.MessageV1{}), legacy(kmsg.MessageV1{Offset: 1}), legacy(kmsg.MessageV1{Offset: 2})))

	for name, c := range map[string]struct {
		wire        []byte
		first, next int64
		room        int
		want        []int64
		err         string
	}{
		"interleaved transactions":  {wire: transactions, next: 10, want: []int64{2, 3, 5}},
		"a batch that starts early": {wire: first, first: 1, next: 2, want: []int64{1}},
		"compacted at both ends":    {wire: batch(plain, 10, 19, 11, 14), first: 10, next: 20, want: []int64{11, 14}},
		"emptied by compaction":     {wire: batch(plain, 5, 8), first: 5, next: 9},
		"a batch cut short":         {wire: slices.Concat(first, second[:40]), next: 2, want: []int64{0, 1}},
		"no more room":              {wire: slices.Concat(first, second), room: 1, next: 2, want: []int64{0, 1}},
		"a wrong checksum":          {wire: slices.Concat(first, garbled), next: 2, want: []int64{0, 1}, err: "offset 2 cannot be read: its checksum"},
		"fewer records than said":   {wire: seal(kmsg.RecordBatch{LastOffsetDelta: 1, NumRecords: 2, Records: encodeRecords(kmsg.Record{})}), next: 1, want: []int64{0}, err: "offset 1"},
		"an unknown codec":          {wire: batch(kmsg.RecordBatch{Attributes: 6}, 0, 0, 0), err: "codec 6"},
		"before Kafka 0.11":         {wire: legacy(kmsg.MessageV1{Offset: 12, Attributes: int8(gzip), Value: inner}), first: 11, next: 13, want: []int64{11, 12}},
	} {
		if c.room == 0 {
			c.room = plenty
		}
		aborted := []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 2, FirstOffset: 8}, {ProducerID: 1}}
		records, next, err := readAll(&block{RecordBatches: c.wire, AbortedTransactions: aborted}, c.first, c.room)
		var got []int64
		for _, r := range records {
			got = append(got, r.Offset)
		}
		if !slices.Equal(got, c.want) || next != c.next || (err == nil) != (c.err == "") || err != nil && !strings.Contains(err.Error(), c.err) {
			t.Errorf("%s: got %v up to %d (%v), want %v up to %d (%s)", name, got, next, err, c.want, c.next, c.err)
		}
	}
}

func TestEveryCodecKeepsRecordsWhole(t *testing.T) {
	var want []source.Record
	var wire []byte
	for i := range 3000 {
		value := bytes.Repeat([]byte{byte(i)}, i%200)
		wire = append(wire, encodeRecords(kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: int64(-i), Value: value, Headers: []kmsg.Header{{Key: "h", Value: value}}})...)
		want = append(want, source.Record{
			Partition: 3, Offset: int64(i), Timestamp: int64(5000 - i), Value: value, Headers: []source.Header{{Name: []byte("h"), Value: value}},
		})
	}
	check := func(compressed []byte, codec int16) {
		sealed := seal(kmsg.RecordBatch{Attributes: codec, FirstTimestamp: 5000, LastOffsetDelta: 2999, NumRecords: 3000, Records: compressed})
		if got, next, err := readAll(&block{Partition: 3, RecordBatches: sealed}, 0, plenty); !reflect.DeepEqual(got, want) || next != 3000 {
			t.Errorf("codec %d: %d records up to %d, %v", codec, len(got), next, err)
		}
	}
	check(wire, 0)
	check(xerial.Encode(nil, wire), int16(kgo.CodecSnappy))
	for _, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		check(compress(t, codec, wire))
	}
}

func TestTheBrokersTimeAndNoTime(t *testing.T) {
	records, _, err := readAll(&block{RecordBatches: slices.Concat(
		seal(kmsg.RecordBatch{Attributes: logAppendTime, FirstTimestamp: 1, MaxTimestamp: 7, NumRecords: 1, Records: encodeRecords(kmsg.Record{TimestampDelta64: 100})}),
		batch(kmsg.RecordBatch{FirstTimestamp: -1}, 1, 1, 1))}, 0, plenty)
	if len(records) != 2 || records[0].Timestamp != 7 || records[1].Timestamp != source.NoTimestamp {
		t.Errorf("got %+v, %v", records, err)
	}
}

func TestMemoryDoesNotFollowTheCompressionRatio(t *testing.T) {
	compressed, codec := compress(t, kgo.ZstdCompression(), encodeRecords(kmsg.Record{Value: make([]byte, 1<<20)}))
	var wire []byte
	for offset := range int64(1000) {
		wire = append(wire, seal(kmsg.RecordBatch{FirstOffset: offset, Attributes: codec, NumRecords: 1, Records: compressed})...)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	set, err := new(batches.Reader).Read(&block{RecordBatches: wire}, 0, 2<<20)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; err != nil || set.Next != 2 || allocated > 32<<20 {
		t.Errorf("read up to %d in %d bytes, %v", set.Next, allocated, err)
	}
}

func TestALargeSetIsNotCopiedForEachBatch(t *testing.T) {
	compressed, codec := compress(t, kgo.ZstdCompression(), encodeRecords(kmsg.Record{Value: make([]byte, 64<<10)}))
	var wire []byte
	for offset := range int64(200) {
		wire = append(wire, seal(kmsg.RecordBatch{FirstOffset: offset, Attributes: codec, NumRecords: 1, Records: compressed})...)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	set, err := new(batches.Reader).Read(&block{RecordBatches: wire}, 0, 16<<20)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; err != nil || set.Next != 200 || allocated > 64<<20 {
		t.Errorf("read up to %d in %d bytes, %v", set.Next, allocated, err)
	}
}

func TestABatchPastTheLimitIsRefused(t *testing.T) {
	frame, err := (&zstd.Header{SingleSegment: true, HasFCS: true, FrameContentSize: 1 << 30}).AppendTo(nil)
	if err != nil {
		t.Fatal(err)
	}
	wire := seal(kmsg.RecordBatch{Attributes: int16(kgo.CodecZstd), NumRecords: 1, Records: frame})
	if _, next, err := readAll(&block{RecordBatches: wire}, 0, plenty); next != 0 || err == nil || !strings.Contains(err.Error(), "limit of 256 MiB") {
		t.Errorf("read up to %d, %v", next, err)
	}
}

// FuzzRecords compares with franz-go's reader wherever both read a batch whole.
func FuzzRecords(f *testing.F) {
	f.Add(encodeRecords(kmsg.Record{Key: []byte("k"), Value: []byte{}, Headers: []kmsg.Header{{Key: "h"}}}, kmsg.Record{OffsetDelta: 2}), uint8(2), uint8(0))
	f.Add(binary.AppendVarint(nil, 1<<30), uint8(200), uint8(2))
	f.Fuzz(func(t *testing.T, records []byte, count, attributes uint8) {
		_, _, _ = readAll(&block{RecordBatches: records}, 0, plenty) // any bytes at all must not panic
		b := &block{RecordBatches: seal(kmsg.RecordBatch{Attributes: int16(attributes), LastOffsetDelta: 300, NumRecords: int32(count), Records: records})}
		got, next, err := readAll(b, 0, plenty)
		if err != nil {
			return
		}
		if next != 301 {
			t.Fatalf("goes on at %d", next)
		}
		want, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, b, kgo.DefaultDecompressor(), nil)
		if want.Err != nil {
			return
		}
		if !slices.EqualFunc(got, want.Records, func(a source.Record, b *kgo.Record) bool {
			return a.Offset == b.Offset && reflect.DeepEqual([][]byte{a.Key, a.Value}, [][]byte{b.Key, b.Value}) && len(a.Headers) == len(b.Headers)
		}) {
			t.Fatalf("got %+v, want %d records", got, len(want.Records))
		}
	})
}

func BenchmarkRead(b *testing.B) {
	const count = 1000
	var records []byte
	for i := range count {
		records = append(records, encodeRecords(kmsg.Record{OffsetDelta: int32(i), Key: []byte("device-7"), Value: make([]byte, 100+i%50)})...)
	}
	response := &block{RecordBatches: seal(kmsg.RecordBatch{LastOffsetDelta: count - 1, NumRecords: count, Records: records})}
	var reader batches.Reader
	var run batches.Run
	b.ReportAllocs()
	for b.Loop() {
		set, err := reader.Read(response, 0, plenty)
		if err = errors.Join(err, set.Take(&run)); err != nil || len(run.Records) != count {
			b.Fatal(len(run.Records), err)
		}
		set.Release()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/record")
}
