package integration

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	largeBatchBrokerCount = 6
	largeBatchRecordSize  = 10_000
)

// encodeJSONRecords returns the uncompressed records of one batch.
func encodeJSONRecords(count int) (records []byte) {
	value := fmt.Appendf(nil, `{"note":"%s"}`, strings.Repeat("a", largeBatchRecordSize))
	records = make([]byte, 0, count*(len(value)+16))
	for i := range count {
		record := kmsg.Record{OffsetDelta: int32(i), Value: value}
		record.Length = int32(len(record.AppendTo(nil)) - 1)
		records = record.AppendTo(records)
	}
	return records
}

// startWithBatch starts a daemon on a topic whose partitions each have their own broker and one copy of the batch.
func startWithBatch(t *testing.T, codec kgo.CompressionCodecType, compressed []byte, recordCount int) *process {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(largeBatchBrokerCount), kfake.GroupMinSessionTimeout(time.Second))
	noError(t, err)
	t.Cleanup(cluster.Close)
	r := newRigOn(t, strings.Join(cluster.ListenAddrs(), ","))
	r.build = plainBuild
	r.useFiles()
	topic, client := r.topic("events", largeBatchBrokerCount, "max.message.bytes=100000000"), r.client()

	batch := kmsg.RecordBatch{
		Magic: 2, Length: int32(49 + len(compressed)), PartitionLeaderEpoch: -1, Attributes: int16(codec), ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		LastOffsetDelta: int32(recordCount - 1), NumRecords: int32(recordCount), Records: compressed,
	}
	batch.CRC = int32(crc32.Checksum(batch.AppendTo(nil)[21:], crc32.MakeTable(crc32.Castagnoli)))
	topics, err := r.admin.ListTopics(t.Context(), topic)
	noError(t, err)
	for partition := range int32(largeBatchBrokerCount) {
		noError(t, cluster.MoveTopicPartition(topic, partition, partition))
		request := kmsg.NewPtrProduceRequest()
		request.Topics = []kmsg.ProduceRequestTopic{{
			Topic: topic, TopicID: topics[topic].ID, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: batch.AppendTo(nil)}},
		}}
		response, err := request.RequestWith(t.Context(), client.Broker(int(partition)))
		if noError(t, err); response.Topics[0].Partitions[0].ErrorCode != 0 {
			t.Fatalf("produce: error code %d", response.Topics[0].Partitions[0].ErrorCode)
		}
	}
	return r.start()
}

// expectDocumentedMemory allows for the fetch responses and the decoder's window, as docs/operations.md does.
func (p *process) expectDocumentedMemory(compressedSize, window int) {
	p.rig.t.Helper()
	peak, limit := p.memory("VmHWM"), memoryCeiling+float64(3*largeBatchBrokerCount*compressedSize+window)/1e6
	if p.rig.t.Logf("peak memory: %.0f MB, with batches of %d bytes", peak, compressedSize); peak >= limit {
		p.rig.t.Errorf("want under %.0f MB", limit)
	}
}

func TestLargeBatchesOnSeveralBrokers(t *testing.T) {
	needLong(t)
	const validCount, oversizedCount = 200e6 / largeBatchRecordSize, 990e6 / largeBatchRecordSize
	records := encodeJSONRecords(oversizedCount)
	validRecords := records[:len(encodeJSONRecords(validCount))]
	compressWith := func(codec kgo.CompressionCodec) func([]byte) []byte {
		compressor, err := kgo.DefaultCompressor(codec)
		noError(t, err)
		return func(data []byte) []byte {
			compressed, _ := compressor.Compress(new(bytes.Buffer), data)
			return compressed
		}
	}
	largeWindow, err := zstd.NewWriter(nil, zstd.WithWindowSize(128<<20), zstd.WithEncoderConcurrency(1))
	noError(t, err)
	// Like Java's producer, the streaming encoder does not declare the decompressed size.
	compressZstdStream := func(data []byte) []byte {
		var compressed bytes.Buffer
		largeWindow.Reset(&compressed)
		_, err := largeWindow.Write(data)
		noError(t, err)
		noError(t, largeWindow.Close())
		return compressed.Bytes()
	}
	for _, c := range []struct {
		name     string
		codec    kgo.CompressionCodecType
		compress func([]byte) []byte
		window   int // where it is above 8 MiB
	}{
		{"gzip", kgo.CodecGzip, compressWith(kgo.GzipCompression()), 0},
		{"lz4", kgo.CodecLz4, compressWith(kgo.Lz4Compression()), 0},
		{"zstd", kgo.CodecZstd, compressWith(kgo.ZstdCompression()), 0},
		{"zstd with the largest window", kgo.CodecZstd, compressZstdStream, 128 << 20},
		{"framed snappy", kgo.CodecSnappy, func(data []byte) []byte { return xerial.Encode(nil, data) }, 0},
		{"snappy in one block", kgo.CodecSnappy, compressWith(kgo.SnappyCompression()), len(validRecords)},
	} {
		t.Run(c.name+"/200 MB", func(t *testing.T) {
			compressed := c.compress(validRecords)
			daemon := startWithBatch(t, c.codec, compressed, validCount)
			daemon.awaitBacklog(largeBatchBrokerCount * validCount)
			daemon.expectDocumentedMemory(len(compressed), c.window)
		})
		t.Run(c.name+"/990 MB", func(t *testing.T) {
			compressed := c.compress(records)
			daemon := startWithBatch(t, c.codec, compressed, oversizedCount)
			for partition := range largeBatchBrokerCount {
				daemon.awaitProbe("/readyz", http.StatusServiceUnavailable, fmt.Sprintf("partition %d: the batch at offset 0 cannot be read: it decompresses to more", partition))
			}
			daemon.expectDocumentedMemory(len(compressed), c.window)
		})
	}
}
