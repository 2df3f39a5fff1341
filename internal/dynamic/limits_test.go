package dynamic

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/protobridge/protobridge/internal/decode"
)

func repeat(count int, part func(i int) []byte) (wire []byte) {
	for i := range count {
		wire = append(wire, part(i)...)
	}
	return wire
}

func wrap(times int, wire []byte, level func(inner []byte) []byte) []byte {
	for range times {
		wire = level(wire)
	}
	return wire
}

// nestings each add one level to a message of everything.proto.
var nestings = map[string]func(inner []byte) []byte{
	"messages":       func(inner []byte) []byte { return nested(2, inner) },
	"groups":         func(inner []byte) []byte { return grouped(10, inner) },
	"unknown_groups": func(inner []byte) []byte { return grouped(50, inner) },
	"maps":           func(inner []byte) []byte { return nested(6, nested(2, inner)) },
	"sent_twice":     func(inner []byte) []byte { return slices.Concat(varint(1, 1), nested(2, inner), varint(1, 2)) },
	"split_messages": func(inner []byte) []byte { return slices.Concat(nested(2, inner), nested(2, varint(1, 1))) },
}

func TestDepthLimit(t *testing.T) {
	o := loadSchema("everything").oracle(Options{})
	test := func(name string, times int, level func([]byte) []byte) {
		wire := wrap(times, nil, level)
		if _, err := o.decoder.AppendJSON(context.Background(), nil, wire); err != nil {
			t.Errorf("%s at the limit: %v", name, err)
		}
		_, err := o.decoder.AppendJSON(context.Background(), nil, level(wire))
		if !errors.Is(err, decode.ErrDepth) || len(err.Error()) > 300 {
			t.Errorf("%s past the limit: got %v", name, err)
		}
	}
	for name, level := range nestings {
		test(name, decode.MaxDepth-1, level)
	}
	// An Any and what it holds are two levels. Each is written before it turns out to need merging.
	test("any", decode.MaxDepth/2-1, func(inner []byte) []byte { return append(anyOf("t.M", inner), nested(12)...) })
}

func TestLongInputsAgreeWithProtojson(t *testing.T) {
	o := loadSchema("everything").oracle(Options{ZeroValues: true})
	entry := func(i int) []byte { return nested(14, varint(1, uint64(i)), nested(2, text(fmt.Sprint(i)))) }
	inputs := [][]byte{repeat(500, entry), append(repeat(500, entry), entry(1<<32+77)...)}
	for _, level := range nestings {
		inputs = append(inputs, wrap(100, bytes.Repeat(varint(5, 1), 100), level))
	}
	var group sync.WaitGroup // the first use of a plan may be concurrent
	for _, wire := range inputs {
		group.Go(func() {
			if ok, err := o.agree(wire); !ok || err != nil {
				t.Errorf("accepted: %t, %v", ok, err)
			}
		})
	}
	group.Wait()
}

func TestSizeLimitsHoldInBoundedMemory(t *testing.T) {
	long := strings.Repeat("x", 1<<16)
	d := compileSchema(`syntax = "proto3"; enum E { ` + long + ` = 0; }
		message M { repeated Big big = 1; repeated E names = 2; string text = 3; M next = 4; }
		message Big { int32 ` + long + ` = 1; }`).plan(Options{ZeroValues: true}).Decoder(nil)
	dst := make([]byte, 0, decode.MaxRow+1<<20)
	for name, c := range map[string]struct {
		wire []byte
		want error
	}{
		"zero values": {bytes.Repeat(nested(1), 1e5), decode.ErrRowSize},
		"enum names":  {nested(2, make([]byte, 1e5)), decode.ErrRowSize},
		"escapes":     {nested(3, make([]byte, 11<<20)), decode.ErrRowSize},
		"merging":     {append(nested(4), nested(4, bytes.Repeat(nested(1), maxMergeCost/messageCost))...), errMergeCost},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		out, err := d.AppendJSON(context.Background(), dst, c.wire)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, c.want) || len(out) > 0 || used > 16<<20 {
			t.Errorf("%s: got %d bytes and %v, and allocated %d bytes", name, len(out), err, used)
		}
	}
}
