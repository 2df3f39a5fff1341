package postgres

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/sinktest"
	"github.com/protobridge/protobridge/internal/sink/tables"
	"github.com/protobridge/protobridge/internal/sink/tables/tablestest"
	"github.com/protobridge/protobridge/internal/timestamps"
)

// BenchmarkWrite sets the sink beside a bare binary COPY of the same rows into
// a table with the same columns and key. The COPY's data is made off the clock.
func BenchmarkWrite(b *testing.B) {
	for _, partitionCount := range []int32{1, 1000} {
		b.Run(fmt.Sprint("partitions=", partitionCount), func(b *testing.B) { benchmarkWrite(b, partitionCount) })
	}
}

func benchmarkWrite(b *testing.B, partitionCount int32) {
	db := newDatabase(b)
	to, conn := db.Start(), connect(b, db.URL).PgConn()
	db.Must(to.Write(b.Context(), sinktest.Build(b, tablestest.Topic, sinktest.Records(1, 0, 1))))
	db.Query("CREATE TABLE bare (LIKE prod_events INCLUDING ALL)")
	var data []byte
	rates := tablestest.MeasureRates(b, partitionCount,
		func(batch *sink.Batch) { db.Must(to.Write(b.Context(), batch)) },
		func(batch *sink.Batch) { data, _ = encodeRows(tables.NewLoad("bare", batch, timestamps.Google)) },
		func(*sink.Batch) {
			_, err := conn.CopyFrom(b.Context(), bytes.NewReader(data), "COPY bare ("+strings.Join(tables.RowColumns, ", ")+") FROM STDIN (FORMAT binary)")
			db.Must(err)
		})
	b.ReportMetric(rates[0], "rows/s")
	b.ReportMetric(rates[2], "bare-rows/s")
	b.ReportMetric(rates[0]/rates[2], "of-bare")
}
