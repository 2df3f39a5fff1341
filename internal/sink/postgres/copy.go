package postgres

import (
	"encoding/binary"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/sink/tables"
	"github.com/protobridge/protobridge/internal/source"
)

// copyData is COPY's binary format. It is written here because the library's
// CopyFrom boxes and looks up every value.
type copyData []byte

const (
	copyHeader  = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	copyTrailer = "\xff\xff"
	epochMillis = 946684800000 // PostgreSQL counts from the year 2000
)

func encodeRows(load *tables.Load) (data []byte, count int64) {
	d := append(make(copyData, 0, load.RowBytes()), copyHeader...)
	for _, row := range load.Rows() {
		d = d.place(len(tables.RowColumns), &row.Place).jsonb(row.Key).jsonb(row.Headers)
		d = d.bigint(row.SchemaID, row.SchemaID != decode.NoID).text(row.SchemaGUID, row.SchemaGUID != "").text(row.Type, row.Type != "")
		d = d.jsonb(row.Value).jsonb(row.CloudEvent).jsonb(row.Metadata)
		if row.Layout == nil {
			d = d.length(-1)
		} else {
			d = d.bigint(row.Layout.ID, true)
		}
		count++
	}
	return append(d, copyTrailer...), count
}

func encodeLetters(load *tables.Load) (data []byte, count int64) {
	d := append(make(copyData, 0, load.LetterBytes()), copyHeader...)
	for letter := range load.Letters() {
		d = d.place(len(tables.LetterColumns), &letter.Place).text(letter.Topic, true).text(letter.Cause, true).text(letter.Error, true)
		d = d.bytes(letter.Raw).bytes(letter.Line)
		count++
	}
	return append(d, copyTrailer...), count
}

// place starts a tuple of so many columns.
func (d copyData) place(columns int, p *tables.Place) copyData {
	d = copyData(binary.BigEndian.AppendUint16(d, uint16(columns))).text(p.TopicID, true)
	d = binary.BigEndian.AppendUint32(d.length(4), uint32(p.Partition))
	return d.bigint(p.Offset, !p.ByEventID).text(p.EventID, p.ByEventID).bigint((p.Millis-epochMillis)*1000, p.Millis != source.NoTimestamp)
}

// length starts a value, or is all of a NULL if n is -1.
func (d copyData) length(n int) copyData { return binary.BigEndian.AppendUint32(d, uint32(n)) }

func (d copyData) bigint(n int64, present bool) copyData {
	if !present {
		return d.length(-1)
	}
	return binary.BigEndian.AppendUint64(d.length(8), uint64(n))
}

func (d copyData) text(s string, present bool) copyData {
	if !present {
		return d.length(-1)
	}
	return append(d.length(len(s)), s...)
}

func (d copyData) bytes(b []byte) copyData {
	if b == nil {
		return d.length(-1)
	}
	return append(d.length(len(b)), b...)
}

func (d copyData) jsonb(json []byte) copyData {
	if json == nil {
		return d.length(-1)
	}
	const version = 1
	return append(append(d.length(1+len(json)), version), json...)
}
