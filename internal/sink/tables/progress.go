package tables

import (
	"cmp"
	"iter"
	"slices"

	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/source"
)

// MaxInferredRanges bounds a partition's inferred progress, which every write
// repeats. A record outside the ranges is still deduplicated by its identity.
const MaxInferredRanges = 64

// A PartitionKey identifies a partition among the rows of one table.
type PartitionKey struct {
	TopicID   string
	Partition int32
}

// An Inference collects the progress of a format 1 table from the offsets of
// its rows and dead letters, in bounded memory.
type Inference map[PartitionKey]progress.Offsets

// Add records consecutive offsets. A partition's ranges must be added in the order of their first offsets.
func (inference Inference) Add(key PartitionKey, r progress.Range) {
	ranges := inference[key]
	if last := len(ranges) - 1; last >= 0 && r[0] <= ranges[last][1] {
		ranges[last][1] = max(ranges[last][1], r[1])
		return
	}
	if ranges = append(ranges, r); len(ranges) > MaxInferredRanges {
		ranges = removeOneRange(ranges)
	}
	inference[key] = ranges
}

// removeOneRange closes a gap of one offset, which among so many gaps is a
// transaction's marker or a compacted record. Failing that it drops the shortest
// range but the first and the last, which hold the partition's start and end.
func removeOneRange(ranges progress.Offsets) progress.Offsets {
	for i := 1; i < len(ranges); i++ {
		if ranges[i][0] == ranges[i-1][1]+1 {
			ranges[i-1][1] = ranges[i][1]
			return slices.Delete(ranges, i, i+1)
		}
	}
	shortest := slices.MinFunc(ranges[1:len(ranges)-1], func(a, b progress.Range) int { return cmp.Compare(a[1]-a[0], b[1]-b[0]) })
	index := slices.Index(ranges, shortest)
	return slices.Delete(ranges, index, index+1)
}

// States yields the progress of each partition.
func (inference Inference) States() iter.Seq2[PartitionKey, *progress.State] {
	return func(yield func(PartitionKey, *progress.State) bool) {
		for key, ranges := range inference {
			if !yield(key, &progress.State{Covered: slices.Clone(ranges)}) {
				return
			}
		}
	}
}

// IsOtherID reports whether a stored topic id belongs to neither the topic nor one of its generations.
func IsOtherID(stored string, topic source.Topic) bool {
	id := Storable(topic.ID)
	return stored != id && source.TrimGeneration(stored) != id
}
