package objects

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"runtime"

	"github.com/klauspost/compress/flate"
)

const (
	// gzipHeader has no name and no time.
	gzipHeader = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
	// minSegment is how much text waits in memory. A trickle of single rows
	// would hardly shrink if each were compressed alone.
	minSegment = 16 << 10
	level      = flate.BestSpeed
)

// A gzipFile is one gzip member under construction; some readers stop after
// the first of several. Each segment of its deflate stream ends on a byte and
// refers to nothing before it, so it needs no compressor between appends.
// A copy of it is a point to go back to.
type gzipFile struct {
	extent
	waiting []byte // text that follows the extent's
	length  int64  // of all text
	crc     uint32
}

func (s *scratch) newFile() gzipFile { return gzipFile{extent: extent{scratch: s}} }

// append is all or nothing.
func (f *gzipFile) append(text []byte) error {
	if len(f.waiting)+len(text) < minSegment {
		f.waiting = append(f.waiting, text...)
	} else {
		before := *f
		if err := f.compress(&f.extent, text, (*flate.Writer).Flush); err != nil {
			f.revert(before)
			return err
		}
		f.waiting = nil
	}
	f.length, f.crc = f.length+int64(len(text)), crc32.Update(f.crc, crc32.IEEETable, text)
	return nil
}

func (f *gzipFile) revert(to gzipFile) {
	f.scratch.release(f.blocks[len(to.blocks):])
	*f = to
}

func (f *gzipFile) drop() { f.revert(f.scratch.newFile()) }

// content returns the complete file. It writes nothing, so a full disk cannot stop it.
func (f *gzipFile) content() *io.SectionReader {
	var end bytes.Buffer
	_ = f.compress(&end, nil, (*flate.Writer).Close) // a Buffer does not fail
	trailer := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, f.crc), uint32(f.length))
	end.Write(trailer)
	return io.NewSectionReader(&sealedFile{f.extent, end.Bytes()}, 0, f.size+int64(end.Len()))
}

// compressors bounds their memory, about 1 MB each, by the cores that can run them.
var compressors = func() chan *compressor {
	pool := make(chan *compressor, runtime.GOMAXPROCS(0)+1)
	for range cap(pool) {
		pool <- &compressor{}
	}
	return pool
}()

type compressor struct {
	deflate *flate.Writer
	out     *bufio.Writer
}

// compress writes the segment that follows the extent: the waiting text, then text.
func (f *gzipFile) compress(to io.Writer, text []byte, end func(*flate.Writer) error) error {
	c := <-compressors
	defer func() { compressors <- c }()
	if c.deflate == nil {
		c.deflate, _ = flate.NewWriter(nil, level) // the level is valid
		c.out = bufio.NewWriterSize(nil, blockSize)
	}
	c.out.Reset(to)
	c.deflate.Reset(c.out)
	// Both writers keep their first error for the last call.
	if f.size == 0 {
		_, _ = c.out.WriteString(gzipHeader)
	}
	_, _ = c.deflate.Write(f.waiting)
	_, _ = c.deflate.Write(text)
	if err := end(c.deflate); err != nil {
		return err
	}
	return c.out.Flush()
}

// A sealedFile is an extent and the bytes that end it.
type sealedFile struct {
	extent
	end []byte
}

func (s *sealedFile) ReadAt(p []byte, offset int64) (read int, err error) {
	for read < len(p) && err == nil {
		var n int
		if at := offset + int64(read); at >= s.size {
			n, err = bytes.NewReader(s.end).ReadAt(p[read:], at-s.size)
		} else if n, err = s.readSome(p[read:], at); errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF // else a cut file would pass for whole
		}
		read += n
	}
	return read, err
}
