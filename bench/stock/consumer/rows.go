package main

import (
	"os"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/protobridge/protobridge/bench/stock"
)

const (
	frameSize = 6
	writeSize = 64 << 10
)

// printRows prints the rows of one partition's records.
func printRows(records []*kgo.Record, typeName string, convert stock.Converter) (err error) {
	out := make([]byte, 0, 2*writeSize)
	for i, r := range records {
		if out, err = convert(appendEnvelope(out, r, typeName), r.Value[frameSize:]); err != nil {
			return err
		}
		out = append(out, "}\n"...)
		if len(out) >= writeSize || i == len(records)-1 {
			if _, err := os.Stdout.Write(out); err != nil {
				return err
			}
			out = out[:0]
		}
	}
	return nil
}

// appendEnvelope appends a row up to its value. It trusts keys to need no escapes.
func appendEnvelope(out []byte, r *kgo.Record, typeName string) []byte {
	out = append(append(out, `{"topic":"`...), r.Topic...)
	out = strconv.AppendInt(append(out, `","partition":`...), int64(r.Partition), 10)
	out = strconv.AppendInt(append(out, `,"offset":`...), r.Offset, 10)
	out = r.Timestamp.UTC().AppendFormat(append(out, `,"timestamp":"`...), time.RFC3339Nano)
	out = append(append(out, `","key":"`...), r.Key...)
	out = strconv.AppendInt(append(out, `","headers":{},"schema_id":`...), schemaID, 10)
	out = append(append(out, `,"type":"`...), typeName...)
	return append(out, `","value":`...)
}
