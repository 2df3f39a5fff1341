package batches

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// maxBatch is far above the limit of a record, which must be read to become a dead letter.
	maxBatch = 256 << 20
	// The bounds of the size up to which a batch is decompressed at once. A larger one is streamed.
	minBufferLimit, maxBufferLimit = 1 << 20, 8 << 20
)

var (
	errTooLarge    = fmt.Errorf("it decompresses to more than the limit of %d MiB", maxBatch>>20)
	errBufferLimit = errors.New("it decompresses to more than the buffer's limit")
)

// decompressor implements kgo.Decompressor, whose default has no limit below 2 GiB.
type decompressor struct {
	out  []byte
	gzip gzip.Reader
	lz4  *lz4.Reader
	zstd *zstd.Decoder
}

// Decompress returns bytes that are valid until the next call. It is for the
// legacy formats, which franz-go parses only as a whole.
func (d *decompressor) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	out, err := d.decompressUpTo(src, codec, minBufferLimit)
	if !errors.Is(err, errBufferLimit) {
		return out, err
	}
	records, err := openStream(src, codec)
	if err != nil {
		return nil, err
	}
	defer records.close()
	out = make([]byte, records.remaining)
	return out, records.readFull(out)
}

// decompressUpTo returns bytes that are valid until the next call, or
// errBufferLimit if compressed data expands to more than limit bytes.
func (d *decompressor) decompressUpTo(src []byte, codec kgo.CompressionCodecType, limit int) ([]byte, error) {
	if codec == kgo.CodecNone {
		return src, nil
	}
	for {
		out, err := d.decompressInto(d.out[:0], src, codec, limit)
		if !errors.Is(err, errBufferLimit) || cap(d.out) >= limit {
			return out, err
		}
		d.out = make([]byte, 0, min(limit, 4*max(cap(d.out), len(src), 4<<10)))
	}
}

// decompressInto returns errBufferLimit if dst is too small. Only the codecs
// that can continue in a larger buffer replace d.out, up to limit bytes.
func (d *decompressor) decompressInto(dst, src []byte, codec kgo.CompressionCodecType, limit int) (out []byte, err error) {
	switch codec {
	case kgo.CodecSnappy:
		if out, err = xerial.DecodeCapped(dst, src); errors.Is(err, xerial.ErrDstTooSmall) {
			err = errBufferLimit
		}
		return out, err
	case kgo.CodecZstd:
		if d.zstd == nil {
			// With no concurrency it starts no goroutine, so it needs no Close.
			if d.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true)); err != nil {
				return nil, err
			}
		}
		if out, err = d.zstd.DecodeAll(src, dst); isZstdLimit(err) {
			err = errBufferLimit
		}
		return out, err
	}
	reader, err := d.openGzipOrLz4(src, codec)
	for out = dst; err == nil; {
		if len(out) == cap(out) {
			if cap(out) >= limit {
				return nil, errBufferLimit
			}
			d.out = make([]byte, 0, min(limit, 2*max(cap(out), len(src), 4<<10)))
			out = append(d.out, out...)
		}
		var n int
		n, err = reader.Read(out[len(out):cap(out)])
		out = out[:len(out)+n]
	}
	if errors.Is(err, io.EOF) {
		return out, nil
	}
	return nil, err
}

func (d *decompressor) openGzipOrLz4(src []byte, codec kgo.CompressionCodecType) (io.Reader, error) {
	switch codec {
	case kgo.CodecGzip:
		err := d.gzip.Reset(bytes.NewReader(src))
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		return &d.gzip, err
	case kgo.CodecLz4:
		if d.lz4 == nil {
			d.lz4 = lz4.NewReader(nil)
		}
		d.lz4.Reset(bytes.NewReader(src))
		return d.lz4, nil
	}
	return nil, fmt.Errorf("its compression codec %d is not known", codec)
}

func isZstdLimit(err error) bool {
	return errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, zstd.ErrWindowSizeExceeded)
}
