package batches_test

import (
	"bytes"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/protobridge/protobridge/internal/source/kafka/batches"
)

type compressedRecords struct {
	data  []byte
	codec int16
}

func compressInEveryFormat(t *testing.T, data []byte) map[string]compressedRecords {
	encoder, err := zstd.NewWriter(nil, zstd.WithWindowSize(32<<20), zstd.WithEncoderConcurrency(1))
	if err != nil {
		t.Fatal(err)
	}
	formats := map[string]compressedRecords{
		"xerial":                 {xerial.Encode(nil, data), int16(kgo.CodecSnappy)},
		"zstd with large window": {encoder.EncodeAll(data, nil), int16(kgo.CodecZstd)},
	}
	for name, codec := range map[string]kgo.CompressionCodec{
		"gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	} {
		compressed, used := compress(t, codec, data)
		formats[name] = compressedRecords{compressed, used}
	}
	return formats
}

func TestLargeBatchIsReadInChunks(t *testing.T) {
	const recordCount, firstOffset = 3000, 2
	newValue := func(index int) []byte {
		if index == 2000 { // larger than a chunk
			return make([]byte, 1<<20)
		}
		return bytes.Repeat([]byte{byte(index)}, index*3)
	}
	var records []byte
	for i := range recordCount {
		records = append(records, encodeRecords(kmsg.Record{OffsetDelta: int32(i), Value: newValue(i)})...)
	}
	for name, compressed := range compressInEveryFormat(t, records) {
		newBlock := func(declaredCount int32) *block {
			return &block{RecordBatches: slices.Concat(batch(kmsg.RecordBatch{}, 0, 1, 0, 1), seal(kmsg.RecordBatch{
				FirstOffset: firstOffset, Attributes: compressed.codec, LastOffsetDelta: recordCount + 9, NumRecords: declaredCount, Records: compressed.data,
			}))}
		}
		for _, first := range []int64{0, 1500} {
			got, next, err := readAll(newBlock(recordCount), first, plenty)
			if err != nil || next != firstOffset+recordCount+10 || len(got) != firstOffset+recordCount-int(first) {
				t.Fatalf("%s from offset %d: %d records up to %d, %v", name, first, len(got), next, err)
			}
			for i, record := range got {
				if record.Offset != first+int64(i) || record.Offset >= firstOffset && !bytes.Equal(record.Value, newValue(int(record.Offset-firstOffset))) {
					t.Fatalf("%s from offset %d: record %d is wrong", name, first, i)
				}
			}
		}
		if got, next, err := readAll(newBlock(recordCount+1), 0, plenty); err == nil || next != firstOffset+recordCount || len(got) != int(next) {
			t.Errorf("%s with a record missing: %d records up to %d, %v", name, len(got), next, err)
		}

		// In all more often than there are slots, so Take would block if Release kept one.
		for range 3 {
			set, err := new(batches.Reader).Read(newBlock(recordCount), firstOffset, 1<<20)
			if err != nil || set.Size() > len(records)/2 {
				t.Fatalf("%s: the set holds %d bytes, %v", name, set.Size(), err)
			}
			var run batches.Run
			if err := set.Take(&run); err != nil || len(run.Records) == 0 || set.First >= set.Next {
				t.Fatalf("%s: took %d records, %v", name, len(run.Records), err)
			}
			set.Release()
		}
	}
}

func TestOversizedBatchIsRejectedInBoundedMemory(t *testing.T) {
	const partSize, partCount = 4 << 20, 65
	for name, part := range compressInEveryFormat(t, make([]byte, partSize)) {
		compressed := bytes.Repeat(part.data, partCount)
		switch name {
		case "xerial":
			compressed = append(part.data[:16:16], bytes.Repeat(part.data[16:], partCount)...)
		case "snappy":
			compressed = []byte{0x80, 0x80, 0x80, 0x80, 0x02} // declares 512 MiB
		}
		response := &block{RecordBatches: seal(kmsg.RecordBatch{Attributes: part.codec, NumRecords: 1, Records: compressed})}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		records, next, err := readAll(response, 0, plenty)
		runtime.ReadMemStats(&after)
		if len(records) > 0 || next != 0 || err == nil || !strings.Contains(err.Error(), "limit of 256 MiB") {
			t.Errorf("%s: %d records up to %d, %v", name, len(records), next, err)
		}
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 64<<20 {
			t.Errorf("%s: allocated %d bytes", name, allocated)
		}
	}
}

func TestLargeLegacyMessageSet(t *testing.T) {
	value := make([]byte, 2<<20)
	inner, codec := compress(t, kgo.GzipCompression(), legacy(kmsg.MessageV1{Value: value}))
	records, _, err := readAll(&block{RecordBatches: legacy(kmsg.MessageV1{Attributes: int8(codec), Value: inner})}, 0, plenty)
	if err != nil || len(records) != 1 || !bytes.Equal(records[0].Value, value) {
		t.Errorf("%d records, %v", len(records), err)
	}
}
