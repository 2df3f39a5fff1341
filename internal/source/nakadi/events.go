package nakadi

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/source"
)

// events gathers envelopes as records, in memory that the next batch reuses.
type events struct {
	list     []source.Record
	details  []source.Event
	data     []byte // metadata and payloads
	metadata metadata
	raw      []byte // the metadata of an event whose eid is of no use
}

func (e *events) reset() {
	e.metadata.reset()
	e.list, e.details, e.data = e.list[:0], e.details[:0], e.data[:0]
}

func (e *events) size() int { return len(e.data) }

func (e *events) records() []source.Record {
	for i := range e.list {
		e.list[i].Event = &e.details[i]
	}
	return e.list
}

func (e *events) read(in *input, l *layout, partition int32) (err error) {
	e.list, e.details = append(e.list, source.Record{}), append(e.details, source.Event{})
	record, event := &e.list[len(e.list)-1], &e.details[len(e.details)-1]
	for _, part := range l.envelope {
		switch part.role {
		case roleMetadata:
			event.Metadata, err = e.readMetadata(in, l, part)
		case rolePayload:
			record.Value, err = e.readPayload(in)
		default:
			_, _, err = in.value(part.schema)
		}
		if err != nil {
			return err
		}
	}
	record.Partition, record.Timestamp = partition, e.metadata.occurredAt
	event.ID, event.SchemaVersion = e.metadata.id, e.metadata.version
	if event.ID == "" {
		// Sinks would take all such events for one, and keep only the first.
		sum := sha256.Sum256(append(e.raw, record.Value...))
		event.ID = "sha256:" + hex.EncodeToString(sum[:])
	}
	return nil
}

// readMetadata returns its JSON.
func (e *events) readMetadata(in *input, l *layout, metadata part) ([]byte, error) {
	var raw []byte
	out, size, err := e.metadata.convert(e.data, in.window(), l.sections)
	if err == nil {
		raw, err = in.take(size)
	} else if raw, _, err = in.value(metadata.schema); err == nil {
		// It had not all come yet, or holds a value that JSON cannot.
		out, err = e.metadata.convertWhole(e.data, raw, l)
	}
	if err != nil {
		return nil, err
	}
	if e.metadata.id == "" {
		e.raw = append(e.raw[:0], raw...)
	}
	text := out[len(e.data):]
	e.data = out
	return text, nil
}

// readPayload returns nil for an empty one, which is a tombstone.
func (e *events) readPayload(in *input) ([]byte, error) {
	size, err := in.long()
	switch {
	case err != nil || size == 0:
		return nil, err
	case size < 0:
		return nil, errors.New("negative length")
	case size > decode.MaxRecord:
		return nil, decode.ErrRecordSize
	}
	payload, err := in.take(int(size))
	e.data = append(e.data, payload...)
	return e.data[len(e.data)-len(payload):], err
}
