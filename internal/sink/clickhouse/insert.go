package clickhouse

import (
	"context"
	"encoding/binary"
	"fmt"
	"net/url"
	"strings"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/tables"
	"github.com/protobridge/protobridge/internal/source"
)

// Insert implements tables.Warehouse. There are no transactions, so the progress
// comes last. The steps before it may be repeated: the views hide a record's later copies.
func (db *database) Insert(ctx context.Context, load *tables.Load) (err error) {
	batch := load.Batch
	var before *snapshot
	if len(batch.Updates) > 0 {
		before, err = db.checkProgress(ctx, batch)
	} else {
		err = db.checkLayouts(ctx, load)
	}
	if err == nil && len(batch.Rows)+len(batch.Letters) > 0 {
		if err = db.insertRecords(ctx, load); hasCode(err, timeoutExceeded) { // such as the user's max_execution_time
			return &sink.TimeoutError{Err: outage(err)}
		}
	}
	if hasCode(err, violatedConstraint) {
		// The server's text would quote the row.
		return &sink.RefusedError{Err: fmt.Errorf("clickhouse refused the row: it breaks a constraint of table %s", load.Table)}
	}
	if err == nil && before != nil {
		err = db.commitProgress(ctx, before, batch)
	}
	return classify(batch.Topic.Name, err)
}

func (db *database) insertRecords(ctx context.Context, load *tables.Load) error {
	if err := db.insert(ctx, load.Table, tables.RowColumns, encodeRows(load)); err != nil {
		return err
	}
	if err := db.insert(ctx, db.names.Own(lettersTable), tables.LetterColumns, encodeLetters(load)); err != nil {
		return err
	}
	topic := load.Batch.Topic
	topic.Name = tables.Storable(topic.Name)
	return db.deleteReplacedLetters(ctx, topic, matchLetters(load.Batch))
}

func (db *database) insert(ctx context.Context, table string, columns []string, data rowBinary) error {
	if len(data) == 0 {
		return nil
	}
	return db.send(ctx, url.Values{
		"query":        {"INSERT INTO " + db.qualified(table) + " (" + strings.Join(columns, ", ") + ") FORMAT RowBinary"},
		"async_insert": {"0"}, // the reply must mean that the rows are on disk
	}, data)
}

// rowBinary is the RowBinary format, which needs no escaping.
type rowBinary []byte

func encodeRows(load *tables.Load) rowBinary {
	d := make(rowBinary, 0, load.RowBytes())
	for _, row := range load.Rows() {
		d = d.start(&row.Place)
		// The column that is part of the table's key is not nullable.
		if row.ByEventID {
			d = d.optionalInt64(0, false).text(row.EventID)
		} else {
			d = d.int64(row.Offset).optionalText("", false)
		}
		d = d.optionalInt64(row.Millis, row.Millis != source.NoTimestamp).optionalBytes(row.Key).optionalBytes(row.Headers)
		d = d.optionalInt64(row.SchemaID, row.SchemaID != decode.NoID).optionalText(row.SchemaGUID, row.SchemaGUID != "").optionalText(row.Type, row.Type != "")
		d = d.optionalBytes(row.Value).optionalBytes(row.CloudEvent).optionalBytes(row.Metadata)
		if row.Layout == nil {
			d = append(d, null)
		} else {
			d = d.optionalInt64(row.Layout.ID, true)
		}
	}
	return d
}

func encodeLetters(load *tables.Load) rowBinary {
	d := make(rowBinary, 0, load.LetterBytes())
	for l := range load.Letters() {
		d = d.start(&l.Place).optionalInt64(l.Offset, !l.ByEventID).optionalText(l.EventID, l.ByEventID).optionalInt64(l.Millis, l.Millis != source.NoTimestamp)
		d = d.text(l.Topic).text(l.Cause).text(l.Error).optionalBytes(l.Raw).bytes(l.Line)
	}
	return d
}

// The byte that starts a nullable value.
const notNull, null = 0, 1

func (d rowBinary) start(p *tables.Place) rowBinary {
	return binary.LittleEndian.AppendUint32(d.text(p.TopicID), uint32(p.Partition))
}

func (d rowBinary) int64(n int64) rowBinary { return binary.LittleEndian.AppendUint64(d, uint64(n)) }

func (d rowBinary) text(s string) rowBinary {
	return append(binary.AppendUvarint(d, uint64(len(s))), s...)
}

func (d rowBinary) bytes(b []byte) rowBinary {
	return append(binary.AppendUvarint(d, uint64(len(b))), b...)
}

func (d rowBinary) optionalInt64(n int64, present bool) rowBinary {
	if !present {
		return append(d, null)
	}
	return append(d, notNull).int64(n)
}

func (d rowBinary) optionalText(s string, present bool) rowBinary {
	if !present {
		return append(d, null)
	}
	return append(d, notNull).text(s)
}

func (d rowBinary) optionalBytes(b []byte) rowBinary {
	if b == nil {
		return append(d, null)
	}
	return append(d, notNull).bytes(b)
}
