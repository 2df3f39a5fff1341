package main

import (
	"testing"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

func TestCheckNamesATypeOnlyIfThereIsOne(t *testing.T) {
	record, line := &source.Record{Value: []byte("{}")}, sink.Span{End: 12}
	for want, row := range map[string]sink.Row{
		`a row of 12 bytes, of type "acme.Order"`: {Record: record, Line: line, Schema: &decode.Schema{Type: &decode.Type{Name: "acme.Order"}}},
		"a row of 12 bytes":                       {Record: record, Line: line, Schema: &decode.Schema{ID: decode.NoID}},
		"a tombstone":                             {Record: &source.Record{}, Line: line},
	} {
		if got := describeRow(row); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
