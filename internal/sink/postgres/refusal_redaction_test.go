package postgres

import (
	"errors"
	"strings"
	"testing"

	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/tables/tablestest"
)

func TestDataExceptionQuotesNoValue(t *testing.T) {
	db := newDatabase(t)
	to := db.Start()
	db.Write(to, narrow, 0, `{"a":1}`)
	db.Query("CREATE INDEX ON prod_events (((_value->>'a')::int))")
	err := to.Write(t.Context(), tablestest.Batch(t, narrow, 1, `{"a":"secret"}`))
	if _, ok := errors.AsType[*sink.RefusedError](err); !ok || strings.Contains(err.Error(), "secret") || !strings.Contains(err.Error(), "22P02") {
		t.Errorf("got %v, want a rejected row with its SQLSTATE and without its value", err)
	}
}
