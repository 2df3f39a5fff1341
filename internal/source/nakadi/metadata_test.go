package nakadi

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/source/nakadi/nakaditest"
	"github.com/protobridge/protobridge/internal/timestamps"
)

func TestNeighboursDoNotChangeAnEvent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	times := []time.Time{noon, noon, noon, noon.Add(time.Millisecond), noon.AddDate(9000, 0, 0)}
	var together, apart []byte
	for n := range 60 {
		b := batchOf(n % 2)
		for range 20 {
			event := nakaditest.Event{
				Type: sales, EID: pick("A", "A", "AB", ""), OccurredAt: times[random.IntN(len(times))], FlowID: pick("", "f", "f", "g", "\xff"),
				Version: pick("1.0.0", "1.0.0", "1.0.1"), Payload: []byte(pick("", "x")),
			}
			alone := batchOf(b.Version)
			b.Events, alone.Events = append(b.Events, event), append(alone.Events, event)
			apart = append(apart, alone.Encode()...)
		}
		together = append(together, b.Encode()...)
	}
	read := func(p *parser) (records []source.Record) {
		for len(records) < 60*20 {
			b, err := p.next(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			for _, r := range b.records {
				r.Value, r.Event = bytes.Clone(r.Value), new(*r.Event)
				r.Event.Metadata = bytes.Clone(r.Event.Metadata)
				records = append(records, r)
			}
		}
		return records
	}
	known := newLayouts(nil, timestamps.Google)
	want := read(newParser(bytes.NewReader(apart), known))
	if diff := cmp.Diff(want, read(newParser(bytes.NewReader(together), known))); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(want, read(newParser(iotest.OneByteReader(bytes.NewReader(together)), known))); diff != "" {
		t.Errorf("a byte at a time: %s", diff)
	}
}
