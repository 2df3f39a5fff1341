package batches

import (
	"bytes"
	"io"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/twmb/franz-go/pkg/kbin"
)

// Java's framing is this magic, two version numbers, and blocks that each follow their length.
const (
	xerialMagic      = "\x82SNAPPY\x00"
	xerialHeaderSize = 16
)

// A snappyReader decodes one block at a time, which package xerial cannot.
// Input without Java's framing is a single block.
type snappyReader struct {
	maxBlock int // the largest decoded block; errWindow above it

	input          kbin.Reader
	isFramed       bool
	decodedSize    int
	buffer, unread []byte
}

func (r *snappyReader) reset(src []byte) error {
	r.input, r.decodedSize, r.unread = kbin.Reader{Src: src}, 0, nil
	if r.isFramed = bytes.HasPrefix(src, []byte(xerialMagic)); r.isFramed && r.input.Span(xerialHeaderSize) == nil {
		return xerial.ErrMalformed
	}
	return nil
}

func (r *snappyReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if err := r.decodeBlock(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *snappyReader) decodeBlock() error {
	length := len(r.input.Src)
	if length == 0 {
		return io.EOF
	}
	if r.isFramed {
		length = int(r.input.Int32())
	}
	block := r.input.Span(length)
	size, err := s2.DecodedLen(block)
	switch r.decodedSize += size; {
	case err != nil:
		return err
	case r.decodedSize > maxBatch:
		return errTooLarge
	case size > r.maxBlock:
		return errWindow
	}
	r.buffer, err = s2.Decode(r.buffer, block)
	r.unread = r.buffer
	return err
}
