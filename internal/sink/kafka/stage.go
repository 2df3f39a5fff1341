package kafka

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"

	"github.com/IBM/sarama"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

// letterVersion is the format of the headers that a dead letter gains.
const letterVersion = "1"

const (
	// Upper bounds of what Kafka's format adds to a batch, a record and a header.
	batchOverhead, recordOverhead, headerOverhead = 61, 23, 10
	// parcelBytes stays under Kafka's default limit.
	parcelBytes = 1_000_000
)

// A parcel is one record batch: consecutive records for one partition.
type parcel struct {
	topic     *topic
	partition int32
	records   []*sarama.Record
	size      int
	firstRow  int // the index in the batch, or letterParcel
}

const letterParcel = -1

// A stage holds a copy of a batch, cut into parcels. Its memory is reused.
type stage struct {
	parcels []parcel
	records []sarama.Record
	text    []byte
}

func (s *stage) stageRows(batch *sink.Batch, to *topic) error {
	refused := map[int]error{}
	for i, row := range batch.Rows {
		var value []byte // a tombstone without the envelope has no line
		if line := row.Line.In(batch.Text); len(line) > 0 {
			value = line[:len(line)-1]
		}
		record := s.record(row.Record.Key, value)
		for _, h := range row.Record.Headers {
			// These two describe the bytes that the row replaces.
			if string(h.Name) != decode.ValueSchemaHeader && !bytes.EqualFold(h.Name, []byte("content-type")) {
				s.addHeader(record, h.Name, h.Value)
			}
		}
		if err := s.pack(record, to, row.Record.Partition, i); err != nil {
			refused[i] = err
		}
	}
	if len(refused) > 0 {
		return &sink.RefusedError{Rows: refused, Err: fmt.Errorf("topic %q cannot hold %d of the rows", to.name, len(refused))}
	}
	return nil
}

func (s *stage) stageLetters(batch *sink.Batch, to *topic) error {
	for _, letter := range batch.Letters {
		original := letter.Record
		record := s.record(original.Key, original.Value)
		for _, h := range original.Headers {
			s.addHeader(record, h.Name, h.Value)
		}
		add := func(name, value string) { s.addHeader(record, []byte("protobridge."+name), []byte(value)) }
		add("version", letterVersion)
		add("cause", string(letter.Cause))
		add("error", letter.Error)
		add("topic", batch.Topic.Name)
		add("topic_id", batch.Topic.ID)
		add("partition", strconv.Itoa(int(original.Partition)))
		if event := original.Event; event != nil {
			add("event_id", event.ID)
			add("schema_version", event.SchemaVersion)
			add("metadata", string(event.Metadata))
		} else {
			add("offset", strconv.FormatInt(original.Offset, 10))
		}
		if original.Timestamp != source.NoTimestamp {
			add("timestamp_ms", strconv.FormatInt(original.Timestamp, 10))
		}
		if err := s.pack(record, to, original.Partition, letterParcel); err != nil {
			return letterRefused(err)
		}
	}
	return nil
}

func letterRefused(reason error) error { return fault.Topic("a dead letter is refused: %w", reason) }

func (s *stage) record(key, value []byte) *sarama.Record {
	s.records = append(s.records, sarama.Record{Key: s.copy(key), Value: s.copy(value)})
	return &s.records[len(s.records)-1]
}

func (s *stage) addHeader(to *sarama.Record, name, value []byte) {
	to.Headers = append(to.Headers, &sarama.RecordHeader{Key: s.copy(name), Value: s.copy(value)})
}

// copy keeps null and empty apart.
func (s *stage) copy(data []byte) []byte {
	switch {
	case data == nil:
		return nil
	case len(data) == 0:
		return []byte{}
	}
	s.text = append(s.text, data...)
	return s.text[len(s.text)-len(data):]
}

// pack adds a record to the parcels, unless the topic is known to refuse it.
// Going by the source's partition keeps its whole order, and keeps each key
// together whichever partitioner placed it.
func (s *stage) pack(record *sarama.Record, to *topic, sourcePartition int32, row int) error {
	size := recordOverhead + len(record.Key) + len(record.Value)
	for _, h := range record.Headers {
		size += headerOverhead + len(h.Key) + len(h.Value)
	}
	if to.maxBytes > 0 && batchOverhead+size > to.maxBytes {
		return fmt.Errorf("%d bytes are too large for Kafka topic %q, whose max.message.bytes is %d", batchOverhead+size, to.name, to.maxBytes)
	}
	if to.compacted && record.Key == nil {
		return fmt.Errorf("the record has no key, and Kafka topic %q is compacted", to.name)
	}

	partition := int32(uint32(sourcePartition) % uint32(to.partitions))
	room := min(cmp.Or(to.maxBytes, parcelBytes), parcelBytes)
	if n := len(s.parcels) - 1; n < 0 || s.parcels[n].topic != to || s.parcels[n].partition != partition || s.parcels[n].size+size > room {
		s.parcels = append(s.parcels, parcel{topic: to, partition: partition, size: batchOverhead, firstRow: row})
	}
	last := &s.parcels[len(s.parcels)-1]
	record.OffsetDelta = int64(len(last.records))
	last.records, last.size = append(last.records, record), last.size+size
	return nil
}

func (s *stage) reset() {
	if cap(s.text) > 2*parcelBytes { // one outsized record must not be held for good
		*s = stage{}
	}
	clear(s.parcels)
	s.parcels, s.records, s.text = s.parcels[:0], s.records[:0], s.text[:0]
}
