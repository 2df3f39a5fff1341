package objects

import (
	"bytes"
	"io"
	"os/exec"
	"testing"

	"github.com/protobridge/protobridge/internal/sink/sinktest"
	"github.com/protobridge/protobridge/internal/testenv"
)

func TestDuckDBReadsTheFiles(t *testing.T) {
	python := testenv.Need(t, "TEST_PYTHON")
	everywhere(t, func(t *testing.T, fresh func(testing.TB) *place) {
		p, local := fresh(t), inFolder(t)
		s := p.start()
		p.deliver(s, mixed)
		must(t, sinktest.Deliver(t.Context(), s, 0,
			sinktest.Build(t, readings, sinktest.Records(0, 10, 9000)), sinktest.Build(t, readings, sinktest.Records(0, 9000, 20000))))
		// DuckDB would download its S3 extension, so the objects are copied.
		for _, key := range p.keys(".") {
			data, err := p.store.read(t.Context(), key)
			must(t, err)
			must(t, local.store.create(t.Context(), key, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))))
		}
		const query = `SELECT count(*), count(DISTINCT "offset"), max(value.n), count(load_date),
			(SELECT count(*) FROM read_ndjson('_dead_letters/*/*/*.json.gz'))
			FROM read_ndjson('prod.readings/*/*.json.gz', hive_partitioning = true, union_by_name = true)`
		duckdb := exec.CommandContext(t.Context(), python, "-c", "import duckdb, sys; print(duckdb.sql(sys.argv[1]).fetchall()[0])", query)
		duckdb.Dir = local.path(".")
		if output, err := duckdb.CombinedOutput(); string(output) != "(19998, 19998, 19999, 19998, 2)\n" {
			t.Errorf("DuckDB: %s %v", output, err)
		}
	})
}
