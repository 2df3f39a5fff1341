package objects

import (
	"errors"
	"io/fs"
	"os"
	"sync"
)

const blockSize = 64 << 10

// scratch is the disk space of all spools: blocks of one file that has no
// name. So any number of partitions needs one descriptor, and a killed process
// leaves nothing behind.
type scratch struct {
	dir  string
	file *os.File

	mu   sync.Mutex
	end  int64   // of the last block
	free []int64 // blocks, each known by its position
}

func (s *scratch) open() error {
	if s.file != nil {
		return nil
	}
	if err := os.MkdirAll(s.dir, 0o777); err != nil {
		return err
	}
	file, err := os.CreateTemp(s.dir, "protobridge-spool-")
	if err != nil {
		return err
	}
	if err := os.Remove(file.Name()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return errors.Join(err, file.Close())
	}
	s.file = file
	return nil
}

func (s *scratch) close() error {
	if s.file == nil {
		return nil
	}
	return s.file.Close()
}

func (s *scratch) take() (block int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.free) - 1; last >= 0 {
		block, s.free = s.free[last], s.free[:last]
		return block
	}
	s.end += blockSize
	return s.end - blockSize
}

// release gives the space back to the file system once no block is in use.
func (s *scratch) release(blocks []int64) {
	if len(blocks) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// Last in is first out, so this order hands them out as before. After a
	// failed write, blocks that the disk has room for then come first.
	for i := range blocks {
		s.free = append(s.free, blocks[len(blocks)-1-i])
	}
	if int64(len(s.free))*blockSize == s.end && s.file.Truncate(0) == nil {
		s.free, s.end = nil, 0
	}
}

// An extent is bytes in the scratch file. A copy of it is a point to go back to.
type extent struct {
	scratch *scratch
	blocks  []int64
	size    int64
}

func (e *extent) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		if e.size == int64(len(e.blocks))*blockSize {
			e.blocks = append(e.blocks, e.scratch.take())
		}
		position, room := e.locate(e.size)
		n, err := e.scratch.file.WriteAt(rest[:min(len(rest), room)], position)
		if err != nil {
			return len(p) - len(rest), err
		}
		rest, e.size = rest[n:], e.size+int64(n)
	}
	return len(p), nil
}

// readSome reads from one block, at an offset below the size.
func (e *extent) readSome(p []byte, offset int64) (int, error) {
	position, room := e.locate(offset)
	return e.scratch.file.ReadAt(p[:min(int64(len(p)), int64(room), e.size-offset)], position)
}

func (e *extent) locate(offset int64) (position int64, room int) {
	within := offset % blockSize
	return e.blocks[offset/blockSize] + within, int(blockSize - within)
}
