package nakadi

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/protobridge/protobridge/internal/avro"
)

const (
	readSize = 256 << 10
	// maxValue bounds all but a payload. Such a value has no length in front,
	// so it is parsed again each time that more of it arrives.
	maxValue = 4 << 20
)

var errValueSize = fmt.Errorf("a cursor or an event's metadata is larger than the limit of %d MiB", maxValue>>20)

// input buffers a stream that the network may split anywhere. It never waits
// for more than the value at hand needs: the next batch may be long in coming.
// What its methods return is valid until the next call.
type input struct {
	from   io.Reader
	buffer []byte
	unread []byte // the end of buffer
}

// fill reads until at least size bytes are unread.
func (in *input) fill(size int) error {
	for len(in.unread) < size {
		if cap(in.unread)-len(in.unread) < readSize/4 {
			// Memory follows the bytes that have come, not the size that they claim.
			in.buffer = slices.Grow(append(in.buffer[:0], in.unread...), max(readSize, min(len(in.unread), size-len(in.unread))))
			in.unread = in.buffer
		}
		n, err := in.from.Read(in.unread[len(in.unread):cap(in.unread)])
		if in.unread = in.unread[:len(in.unread)+n]; n == 0 && err != nil {
			return err
		}
	}
	return nil
}

func (in *input) take(size int) ([]byte, error) {
	if err := in.fill(size); err != nil {
		return nil, err
	}
	taken := in.unread[:size]
	in.unread = in.unread[size:]
	return taken, nil
}

func (in *input) long() (int64, error) {
	for {
		n, size := binary.Varint(in.unread)
		if size > 0 {
			in.unread = in.unread[size:]
			return n, nil
		}
		if size < 0 {
			return 0, errors.New("number overflows a long")
		}
		if err := in.fill(len(in.unread) + 1); err != nil {
			return 0, err
		}
	}
}

// value returns the bytes of the next value, and its content if it is a scalar.
func (in *input) value(schema *avro.Schema) ([]byte, avro.Scalar, error) {
	for {
		scalar, size, err := schema.Next(in.window())
		if err == nil {
			raw, err := in.take(size)
			return raw, scalar, err
		}
		if !errors.Is(err, avro.ErrShort) {
			return nil, scalar, err
		}
		if len(in.unread) >= maxValue {
			return nil, scalar, errValueSize
		}
		if err := in.fill(len(in.unread) + 1); err != nil {
			return nil, scalar, err
		}
	}
}

// window is the most that the next value may take up.
func (in *input) window() []byte { return in.unread[:min(len(in.unread), maxValue)] }
