package sink

import (
	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/source"
)

// FindOffsetRanges returns each partition's offsets from its first record to its last.
func FindOffsetRanges(rows []Row, letters []Letter) map[int32]progress.Range {
	ranges := map[int32]progress.Range{}
	extendRanges(ranges, len(rows), func(i int) *source.Record { return rows[i].Record })
	extendRanges(ranges, len(letters), func(i int) *source.Record { return letters[i].Record })
	return ranges
}

// extendRanges updates the map once for each run of one partition, not for each record.
func extendRanges(ranges map[int32]progress.Range, recordCount int, getRecord func(index int) *source.Record) {
	for i := 0; i < recordCount; {
		first := getRecord(i)
		r, known := ranges[first.Partition]
		if !known {
			r[0] = first.Offset
		}
		for ; i < recordCount && getRecord(i).Partition == first.Partition; i++ {
			offset := getRecord(i).Offset
			r = progress.Range{min(r[0], offset), max(r[1], offset+1)}
		}
		ranges[first.Partition] = r
	}
}
