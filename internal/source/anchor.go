package source

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/protobridge/protobridge/internal/progress"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Anchor returns what tells this record from another at the same offset. The
// fingerprint is stored, so its definition is part of the formats.
func (r *Record) Anchor() progress.Anchor {
	var sum uint32
	var scratch [8]byte
	addNumber := func(n int64) {
		sum = crc32.Update(sum, castagnoli, binary.BigEndian.AppendUint64(scratch[:0], uint64(n)))
	}
	addBytes := func(data []byte) {
		addNumber(int64(len(data)))
		sum = crc32.Update(sum, castagnoli, data)
	}
	addNumber(r.Timestamp)
	addBytes(r.Key)
	addBytes(r.Value)
	for _, h := range r.Headers {
		addBytes(h.Name)
		addBytes(h.Value)
	}
	return progress.Anchor{Offset: r.Offset, LeaderEpoch: r.LeaderEpoch, Fingerprint: max(sum, 1)}
}
