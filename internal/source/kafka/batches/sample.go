package batches

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/protobridge/protobridge/internal/progress"
)

var absent = progress.Sample{Kind: progress.SampleAbsent, BatchEpoch: progress.NoEpoch}

// Sample returns what a response holds at one offset. It reports false, with
// an absent record, if the response has no whole batch at or after that offset.
func (r *Reader) Sample(block *kmsg.FetchResponseTopicPartition, offset int64) (progress.Sample, bool, error) {
	for rest := block.RecordBatches; len(rest) > versionAt; {
		size := afterLength + int64(binary.BigEndian.Uint32(rest[lengthAt:]))
		if size > int64(len(rest)) {
			break
		}
		single := *block
		single.RecordBatches, rest = rest[:size], rest[size:]
		if sample, ok, err := r.sampleBatch(&single, offset); ok || err != nil {
			return sample, ok, err
		}
	}
	return absent, false, nil
}

func (r *Reader) sampleBatch(single *kmsg.FetchResponseTopicPartition, offset int64) (progress.Sample, bool, error) {
	sample := absent
	set, err := r.Read(single, offset, 1)
	defer set.Release()
	if err != nil || set.Next <= offset {
		return sample, false, err
	}
	var header kmsg.RecordBatch
	if single.RecordBatches[versionAt] >= 2 && header.ReadFrom(single.RecordBatches) == nil {
		sample.BatchOffset, sample.BatchEpoch = header.FirstOffset, header.PartitionLeaderEpoch
		if header.FirstOffset <= offset && header.NumRecords > 0 && set.Expanded() == 0 {
			sample.Kind = progress.SampleHidden
		}
	}
	var run Run
	if err = set.Take(&run); len(run.Records) > 0 && run.Records[0].Offset == offset {
		return progress.Sample{Kind: progress.SampleRecord, Record: run.Records[0].Anchor()}, true, nil
	}
	return sample, err == nil, err
}
