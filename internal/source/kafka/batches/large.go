package batches

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// chunkSize is how many bytes of a large batch are decompressed at a time, unless one record is larger.
	chunkSize = 256 << 10
	// streamMemory estimates a decoder and its chunks, so that the fetch buffer accounts for them.
	streamMemory = 4 << 20
)

// A largeBatch stays compressed until Take reaches it, and is then decompressed in chunks.
type largeBatch struct {
	header     batch // count is the records not yet read
	compressed []byte
	codec      kgo.CompressionCodecType
	stream     *stream // nil before the first chunk and after close
}

// readChunk returns the next whole records, in new memory: those of earlier
// chunks stay valid for as long as the caller refers to them.
func (l *largeBatch) readChunk() (chunk []byte, header batch, err error) {
	if l.stream == nil {
		if l.stream, err = openStream(l.compressed, l.codec); err != nil {
			return nil, header, err
		}
	}
	header = l.header
	for header.count = 0; header.count < l.header.count; header.count++ {
		prefix, _ := l.stream.reader.Peek(binary.MaxVarintLen32) // shorter at the end of the stream
		length, prefixSize := kbin.Varint(prefix)
		size := prefixSize + int(length)
		isMalformed := prefixSize <= 0 || length < 0 || size > l.stream.remaining
		if header.count > 0 && (isMalformed || len(chunk)+size > cap(chunk)) {
			break
		}
		if isMalformed {
			return nil, header, errMalformed
		}
		if chunk == nil {
			chunk = borrow(max(chunkSize, size))
		}
		if err := l.stream.readFull(chunk[len(chunk) : len(chunk)+size]); err != nil {
			return nil, header, err
		}
		chunk = chunk[:len(chunk)+size]
	}
	header.end, l.header.count = len(chunk), l.header.count-header.count
	return chunk, header, nil
}

// close releases the stream's slot. l may be nil.
func (l *largeBatch) close() {
	if l != nil && l.stream != nil {
		l.stream.close()
		l.stream = nil
	}
}

// loadChunk replaces the set's data, all of which has been taken, with the large batch's next chunk.
func (s *Set) loadChunk() error {
	s.First = max(s.First, s.large.header.offset)
	chunk, header, err := s.large.readChunk()
	if err != nil {
		return unreadable(s.First, err)
	}
	s.data, s.batches = chunk, []batch{header}
	if s.large.header.count == 0 {
		s.large.close()
		s.large = nil
	}
	return nil
}
