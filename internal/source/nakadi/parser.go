package nakadi

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"
	"unicode/utf8"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/source"
)

// A batch and a single-object payload start with marker and a fingerprint.
const (
	marker     = "\xc3\x01"
	headerSize = len(marker) + 8
)

// partSize is the memory at which a batch is handed on in parts, so that no
// batch is too large to read.
const partSize = 4 << 20

// A batch is one of the stream's, or a part of one.
type batch struct {
	cursor    cursor
	partition int32
	info      string
	records   []source.Record
	complete  bool // the last record is the one that cursor points at
}

// A parser cuts a stream into batches.
type parser struct {
	in      input
	layouts *layouts

	layout  *layout // of the batch that is under way, else nil
	inBlock int64   // events left in the current block of its array
	batch   batch
	events  events
}

func newParser(from io.Reader, layouts *layouts) *parser {
	return &parser{in: input{from: from}, layouts: layouts}
}

// next returns a batch that is valid until the next call. A stream that ends
// or makes no sense is an outage, since a new one may do better.
func (p *parser) next(ctx context.Context) (*batch, error) {
	p.batch.info = ""
	p.events.reset()
	starts := p.layout == nil
	if starts {
		fingerprint, err := p.header()
		if err != nil {
			return nil, err
		}
		if p.layout, err = p.layouts.find(ctx, fingerprint); err != nil {
			return nil, err
		}
	}
	if err := p.body(starts); errors.Is(err, io.EOF) {
		return nil, fault.Outage("the stream ended inside a batch")
	} else if err != nil {
		return nil, fault.Outage("reading a batch: %s", err.Error())
	}
	p.batch.records, p.batch.complete = p.events.records(), p.layout == nil
	return &p.batch, nil
}

func (p *parser) header() (fingerprint uint64, err error) {
	header, err := p.in.take(headerSize)
	switch {
	case errors.Is(err, io.EOF):
		return 0, fault.Outage("Nakadi ended the stream")
	case err != nil:
		return 0, fault.Outage("reading the stream: %w", err)
	case bytes.HasPrefix(header, []byte(`{"`)):
		return 0, fault.Setup("NAKADI_URL", "the stream is JSON: this Nakadi, or a proxy before it, does not serve application/avro-binary")
	case !bytes.HasPrefix(header, []byte(marker)):
		return 0, fault.Outage("the stream holds something other than a batch")
	}
	return binary.LittleEndian.Uint64(header[len(marker):]), nil
}

// body reads to the end of the batch, or of a part that more events follow.
func (p *parser) body(starts bool) error {
	if starts {
		if err := p.fields(p.layout.beforeEvents); err != nil {
			return err
		}
	}
	for {
		if p.inBlock == 0 {
			if err := p.block(); err != nil {
				return err
			}
		}
		if p.inBlock == 0 {
			after := p.layout.afterEvents
			p.layout = nil
			return p.fields(after)
		}
		if p.events.size() >= partSize {
			return nil
		}
		if err := p.events.read(&p.in, p.layout, p.batch.partition); err != nil {
			return fmt.Errorf("event of %s/%s: %w", p.batch.cursor.EventType, p.batch.cursor.Partition, err)
		}
		p.inBlock--
	}
}

func (p *parser) block() (err error) {
	if p.inBlock, err = p.in.long(); p.inBlock < 0 {
		// The block's size in bytes follows.
		p.inBlock = -p.inBlock
		_, err = p.in.long()
	}
	return err
}

func (p *parser) fields(parts []part) error {
	for _, part := range parts {
		if err := p.field(part); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) field(part part) error {
	if part.role == roleCursor {
		return p.fields(p.layout.cursor)
	}
	_, value, err := p.in.value(part.schema)
	if err != nil {
		return err
	}
	switch b, text := &p.batch, string(value.Bytes); part.role {
	case roleInfo:
		b.info = text
	case roleOffset:
		b.cursor.Offset = text
	case roleEventType:
		if b.cursor.EventType = text; !utf8.ValidString(text) {
			return errors.New("its event type is not UTF-8")
		}
	case roleToken:
		b.cursor.Token = text
	case rolePartition:
		number, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return errors.New("its partition is not a number")
		}
		b.cursor.Partition, b.partition = text, int32(number)
	}
	return nil
}
