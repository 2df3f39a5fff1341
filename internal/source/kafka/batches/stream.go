package batches

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A stream's decoder holds a window of its output: a zstd window or a snappy block.
const (
	// smallWindow covers zstd up to level 19, and snappy in Java's framing.
	smallWindow = 8 << 20
	// maxZstdWindow is libzstd's default limit, so that of brokers and other consumers too.
	maxZstdWindow = 128 << 20
	// collectInterval is how many bytes a stream with a large window reads between
	// garbage collections. The heap would otherwise grow in proportion to the window.
	collectInterval = 4 << 20
)

// These semaphores bound the decoders' memory for the whole process, whatever
// the number of brokers and partitions.
var (
	smallWindowSlots = make(chan struct{}, 8)
	largeWindowSlots = make(chan struct{}, 1)
)

var errWindow = fmt.Errorf("its zstd window is larger than the limit of %d MiB", maxZstdWindow>>20)

// A stream decompresses one batch incrementally. It holds a slot until close.
type stream struct {
	reader      *bufio.Reader
	remaining   int // bytes not yet read
	slots       chan struct{}
	uncollected int // bytes read since the last garbage collection
}

// openStream waits for a slot. It decompresses src once without keeping the
// output, so that a corrupt or oversized batch fails before any of it is delivered.
func openStream(src []byte, codec kgo.CompressionCodecType) (s *stream, err error) {
	for _, slots := range []chan struct{}{smallWindowSlots, largeWindowSlots} {
		slots <- struct{}{}
		s = &stream{slots: slots}
		if err = s.measure(src, codec); err == nil {
			return s, nil
		}
		if s.close(); !errors.Is(err, errWindow) {
			break
		}
	}
	return nil, err
}

// measure sets remaining, and leaves reader at the start of the output.
func (s *stream) measure(src []byte, codec kgo.CompressionCodecType) error {
	rewind := newDecoder(src, codec, s.slots == largeWindowSlots)
	reader, err := rewind()
	if err != nil {
		return err
	}
	size, err := io.Copy(io.Discard, io.LimitReader(reader, maxBatch+1))
	switch {
	case size > maxBatch:
		return errTooLarge
	case isZstdLimit(err):
		return errWindow
	case err != nil:
		return err
	}
	reader, err = rewind()
	s.reader, s.remaining = bufio.NewReader(reader), int(size)
	return err
}

// newDecoder returns a function that starts decompressing src again, in the same memory.
func newDecoder(src []byte, codec kgo.CompressionCodecType, hasLargeWindow bool) (rewind func() (io.Reader, error)) {
	switch codec {
	case kgo.CodecSnappy:
		decoder := &snappyReader{maxBlock: smallWindow}
		if hasLargeWindow {
			decoder.maxBlock = maxBatch
		}
		return func() (io.Reader, error) { return decoder, decoder.reset(src) }
	case kgo.CodecZstd:
		window := uint64(smallWindow)
		if hasLargeWindow {
			window = maxZstdWindow
		}
		decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(window))
		return func() (io.Reader, error) {
			var header zstd.Header
			if header.Decode(src) == nil && header.FrameContentSize > maxBatch {
				return nil, errTooLarge
			}
			if err != nil {
				return nil, err
			}
			return decoder, decoder.Reset(bytes.NewReader(src))
		}
	}
	decoder := new(decompressor)
	return func() (io.Reader, error) { return decoder.openGzipOrLz4(src, codec) }
}

func (s *stream) readFull(dst []byte) error {
	n, err := io.ReadFull(s.reader, dst)
	s.remaining -= n
	if s.uncollected += n; s.slots == largeWindowSlots && s.uncollected >= collectInterval {
		s.uncollected = 0
		runtime.GC()
	}
	return err
}

func (s *stream) close() {
	if s.reader = nil; s.slots == largeWindowSlots {
		debug.FreeOSMemory() // before the next holder of the slot allocates its window
	}
	<-s.slots
}
