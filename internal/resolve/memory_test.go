package resolve

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/registry"
	"github.com/protobridge/protobridge/internal/registry/registrytest"
	"github.com/protobridge/protobridge/internal/row"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

func liveHeap() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// fields joins count declarations, in which # stands for the number.
func fields(count int, declaration, between string) string {
	var all []string
	for i := range count {
		all = append(all, strings.ReplaceAll(declaration, "#", fmt.Sprint(i+1)))
	}
	return strings.Join(all, between)
}

func TestSchemasKeepToTheCacheSizeAndAreFetchedOnce(t *testing.T) {
	const cacheSize, count = 2 << 20, 200
	bodies := map[registry.Format]string{registry.Protobuf: "\x00", registry.Avro: strings.Repeat("\x00", 50)}
	for format, text := range map[registry.Format]string{
		registry.Protobuf: `syntax = "proto3"; message A {` + fields(50, "int32 field_# = #;", "") + "}",
		registry.Avro:     `{"type":"record","name":"R","fields":[` + fields(50, `{"name":"field_#","type":["null","int"]}`, ",") + "]}",
	} {
		r := newRig(t, Options{CacheSize: cacheSize})
		for id := range count {
			r.registry.Add(registrytest.Schema{ID: id + 1, Subject: "s", Format: format, Text: text})
		}
		before := liveHeap()
		var waiting sink.Batch // rows that wait for a sink must not hold their decoders
		writer := row.Format{}.NewWriter(source.Topic{Name: topic}, r.Lookup(source.Topic{Name: topic}))
		for i := range 2 * count {
			if err := writer.Append(t.Context(), &waiting, &source.Record{Value: framed(i%count+1, bodies[format])}); err != nil {
				t.Fatal(err)
			}
		}
		waiting.Text = nil
		held, requests := liveHeap()-before, r.requests("/schemas/ids/")
		if held > 5*cacheSize/2 || requests != count || len(waiting.Rows) != 2*count {
			t.Errorf("%s: %d bytes are held, after %d requests for %d rows", format, held, requests, len(waiting.Rows))
		}
	}
}

func TestOutsizedSchemaLeavesRoomForOthers(t *testing.T) {
	r := newRig(t, Options{CacheSize: 64 << 10}, proto3(1, "a", "message A {}"), proto3(2, "b", "message B {"+fields(500, "int32 f# = #;", "")+"}"))
	first := map[int]*decode.Schema{}
	for _, id := range []int{1, 2, 1, 2} {
		schema := must(r.Lookup(source.Topic{Name: topic}).Value(t.Context(), &source.Record{Value: framed(id, "\x00")})).Schema
		if first[id] != nil && first[id] != schema {
			t.Errorf("schema %d was compiled again", id)
		}
		first[id] = schema
	}
}

func TestLargeSchemasCompileOneAtATime(t *testing.T) {
	r := newRig(t, Options{}, proto3(1, "a", "message A {}"), proto3(2, "b", "message B {}"+strings.Repeat(" ", largeSchema)))
	r.compilingLarge <- struct{}{} // another is under way
	r.want(framed(1, "\x00"), "{}")
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := r.Lookup(source.Topic{Name: topic}).Value(ctx, &source.Record{Value: framed(2, "\x00")}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want a wait", err)
	}
	<-r.compilingLarge
	r.want(framed(2, "\x00"), "{}")
}
