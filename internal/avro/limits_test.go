package avro_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/protobridge/protobridge/internal/avro"
	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
)

// asField returns plans that write a field of this type, and that skip it.
func asField(t *testing.T, schema string) map[string]*avro.Plan {
	writer := recordOf(fieldOf("f", schema))
	return map[string]*avro.Plan{"written": compile(t, writer, "", avro.Options{}), "skipped": compile(t, writer, recordOf(), avro.Options{})}
}

func TestHugeClaimsAreRefusedAtOnce(t *testing.T) {
	for _, c := range []struct {
		schema string
		body   []byte
		want   error
	}{
		{`"string"`, wire(math.MaxInt64), avro.ErrShort},
		{`"bytes"`, wire(1 << 30), avro.ErrShort},
		{`{"type":"fixed","name":"F","size":2000000000}`, wire(0), avro.ErrShort},
		{arrayOf(`"int"`), wire(2_000_000, 0), avro.ErrShort},
		{arrayOf(`"int"`), wire(math.MinInt64, 1, 0), avro.ErrShort},
		{mapOf(`"null"`), wire(1<<40, 0), avro.ErrShort},
		{arrayOf(`"null"`), wire(1<<40, 0), decode.ErrRowSize},
		{arrayOf(`{"type":"record","name":"E","fields":[]}`), wire(math.MinInt64, 0, 0), decode.ErrRowSize},
		{arrayOf(`{"type":"fixed","name":"F","size":0}`), wire(decode.MaxRow+1, 0), decode.ErrRowSize},
	} {
		for how, plan := range asField(t, c.schema) {
			if used, err := measure(t, plan, c.body); !errors.Is(err, c.want) || used > 1<<16 {
				t.Errorf("%s, %s: got %v after %d bytes of memory", c.schema, how, err, used)
			}
		}
	}
	// This count is below the limit, but its JSON is not.
	if used, err := measure(t, asField(t, arrayOf(`"null"`))["written"], wire(decode.MaxRow/4, 0)); !errors.Is(err, decode.ErrRowSize) || used > 1<<16 {
		t.Errorf("got %v after %d bytes of memory", err, used)
	}
}

func measure(t *testing.T, plan *avro.Plan, body []byte) (allocated uint64, err error) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err = plan.AppendJSON(t.Context(), nil, body)
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc, err
}

func TestDepth(t *testing.T) {
	for how, plan := range asField(t, linked) {
		nodes := func(n int) []byte { return append(bytes.Repeat(wire(1), n-1), 0) }
		if _, err := plan.AppendJSON(t.Context(), nil, nodes(decode.MaxDepth-1)); err != nil {
			t.Errorf("%s, at the limit: %v", how, err)
		}
		_, err := plan.AppendJSON(t.Context(), nil, nodes(decode.MaxDepth))
		if cause, _ := fault.CauseOf(err); !errors.Is(err, decode.ErrDepth) || cause != fault.Limit || len(err.Error()) > 300 {
			t.Errorf("%s, past the limit: %v", how, err)
		}
	}
	for how, plan := range asField(t, `{"type":"record","name":"S","fields":[{"name":"a","type":"S"},{"name":"b","type":"S"}]}`) {
		if _, err := plan.AppendJSON(t.Context(), nil, nil); !errors.Is(err, decode.ErrDepth) {
			t.Errorf("%s, a record with no end: %v", how, err)
		}
	}
}

// doubling is a record of no width whose JSON has 2^levels leaves, each with a long key.
func doubling(levels int) string {
	schema := `{"type":"record","name":"D0","fields":[` + fieldOf(strings.Repeat("k", 1<<14), `"null"`, `"default":null`) + `]}`
	for i := range levels {
		schema = fmt.Sprintf(`{"type":"record","name":"D%d","fields":[{"name":"a","type":%s,"default":{}},{"name":"b","type":"D%d","default":{}}]}`, i+1, schema, i)
	}
	return schema
}

func TestSmallSchemaOfAnImmenseValue(t *testing.T) {
	plans := asField(t, doubling(60))
	if _, err := plans["written"].AppendJSON(t.Context(), nil, nil); !errors.Is(err, decode.ErrRowSize) {
		t.Errorf("written: %v", err)
	}
	if got := convert(t, plans["skipped"], nil); got != "{}" {
		t.Errorf("skipped: %s", got)
	}
	_, err := avro.Compile(parse(t, recordOf()), parse(t, recordOf(fieldOf("f", doubling(60), `"default":{}`))), avro.Options{})
	if cause, _ := fault.CauseOf(err); cause != fault.Limit {
		t.Errorf("as a default: %v", err)
	}
}

func TestDroppedMapEntriesCountTowardsTheLimit(t *testing.T) {
	// Each map holds 1 MiB that a repeat of its key then replaces with null.
	plan := compile(t, arrayOf(mapOf(`["null",`+doubling(6)+`]`)), "", avro.Options{})
	body := slices.Concat(wire(100), bytes.Repeat(wire(2, "k", 1, "k", 0, 0), 100), wire(0))
	if _, err := plan.AppendJSON(t.Context(), nil, body); !errors.Is(err, decode.ErrRowSize) {
		t.Errorf("got %v", err)
	}
}

func TestRowLimitCountsOnlyWhatIsAppended(t *testing.T) {
	dst := make([]byte, decode.MaxRow+1, decode.MaxRow+16)
	if _, err := compile(t, `"int"`, "", avro.Options{}).AppendJSON(t.Context(), dst, wire(1)); err != nil {
		t.Error(err)
	}
}
