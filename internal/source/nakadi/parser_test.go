package nakadi

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"

	"github.com/protobridge/protobridge/internal/avro"
	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/source/nakadi/nakaditest"
	"github.com/protobridge/protobridge/internal/timestamps"
)

// offline has no server behind it, so only the known layouts are found.
type offline struct{}

func (offline) RoundTrip(*http.Request) (*http.Response, error) { return nil, errors.New("offline") }

func offlineLayouts() *layouts { return newLayouts(newClient("", offline{}), timestamps.Google) }

// parseAll returns a line for each batch and event, and the error that ends the stream.
func parseAll(t testing.TB, ls *layouts, from io.Reader) (lines []string, err error) {
	for p := newParser(from, ls); ; {
		b, err := p.next(context.Background())
		if err != nil {
			return lines, err
		}
		lines = append(lines, fmt.Sprintf("%v %q %v", b.cursor, b.info, b.complete))
		for _, r := range b.records {
			if !json.Valid(r.Event.Metadata) || r.Event.ID == "" {
				t.Fatalf("id %q, metadata %s", r.Event.ID, r.Event.Metadata)
			}
			lines = append(lines, fmt.Sprintf("%s %d %x", r.Event.ID, r.Timestamp, r.Value))
		}
	}
}

func batchOf(version int, payloads ...[]byte) nakaditest.Batch {
	b := nakaditest.Batch{Version: version, Cursor: nakaditest.Cursor{Partition: "0", Offset: "BEGIN", EventType: "e", Token: "t"}}
	for i, payload := range payloads {
		b.Events = append(b.Events, nakaditest.Event{
			Type: sales, EID: eid(i), OccurredAt: noon, Version: "1.0.0", FlowID: "JAh6xH4OQhCJ9PutIV_RYw", Payload: payload,
		})
	}
	return b
}

// keepAlive is a batch of version 1 without its last byte, which ends its events.
const keepAlive = "\xc3\x01\x45\x1a\x7f\x60\x89\xe7\xf5\x7e\x020\x0aBEGIN\x02e\x02t\x00"

func TestFingerprintsAreNakadis(t *testing.T) {
	for version, want := range []string{"dcdcfc583923f971", "451a7f6089e7f57e"} {
		schema, err := avro.Parse(knownBatches[version], nil)
		if err != nil {
			t.Fatal(err)
		}
		ours := hex.EncodeToString(binary.LittleEndian.AppendUint64(nil, schema.Fingerprint()))
		if fakes := hex.EncodeToString(batchOf(version).Encode()[len(marker):headerSize]); ours != want || fakes != want {
			t.Errorf("version %d: ours is %s and the fake's %s, want %s", version, ours, fakes, want)
		}
	}
}

func TestStreamMayBeSplitOrCutAnywhere(t *testing.T) {
	first := []byte(keepAlive + "\x00")
	second := batchOf(0, []byte{1}, nil).Encode()
	stream := slices.Concat(first, second, batchOf(1, []byte{2, 3}).Encode())
	want := []string{
		`{0 BEGIN e t} "" true`,
		`{0 BEGIN e t} "" true`, eid(0) + " 1709208000000 01", eid(1) + " 1709208000000 ",
		`{0 BEGIN e t} "" true`, eid(0) + " 1709208000000 0203",
	}
	ls := offlineLayouts()
	for at := range len(stream) + 1 {
		got, _ := parseAll(t, ls, io.MultiReader(bytes.NewReader(stream[:at]), iotest.DataErrReader(bytes.NewReader(stream[at:]))))
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("split at %d: %s", at, diff)
		}
		whole := 0
		for lines, end := range map[int]int{1: len(first), 4: len(first) + len(second), 6: len(stream)} {
			if at >= end {
				whole = max(whole, lines)
			}
		}
		got, err := parseAll(t, ls, iotest.OneByteReader(bytes.NewReader(stream[:at])))
		if !slices.Equal(got, want[:whole]) || !fault.IsOutage(err) {
			t.Fatalf("cut at %d: %v after %q", at, err, got)
		}
	}
}

func TestEventsInBlocksWithSizes(t *testing.T) {
	whole := batchOf(1, []byte{1}).Encode()
	envelope := whole[len(keepAlive)+1 : len(whole)-1]
	block := append(binary.AppendVarint(binary.AppendVarint(nil, -1), int64(len(envelope))), envelope...)
	got, _ := parseAll(t, offlineLayouts(), bytes.NewReader(slices.Concat([]byte(keepAlive), block, block, []byte{0})))
	if len(got) != 3 || got[1] != got[2] {
		t.Errorf("got %q", got)
	}
}

func TestLargeBatchIsCommittedOnlyWhole(t *testing.T) {
	r := newRig(t)
	schema := r.server.AddSchema(sales, "2.0.0", `"string"`)
	for range 9 {
		e := r.event("2.0.0", r.encode(schema, strings.Repeat("x", partSize/4)))
		e.Partition = 0
		r.server.Publish(e)
	}
	// The first part is durable before the cut, but the cursor lies beyond it.
	r.server.CutNextBatch()
	r.start()
	r.awaitCommitted()
	lines := r.lines()
	if first, last := len(lines[eid(1)]), len(lines[eid(9)]); len(lines) != 9 || first != 2 || last != 1 {
		t.Errorf("%d events, the first %d times and the last %d", len(lines), first, last)
	}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestBadStreams(t *testing.T) {
	event := batchOf(1, []byte{1}).Encode()
	untilPayload := string(event[:len(event)-3])
	number := func(n int64) string { return string(binary.AppendVarint(nil, n)) }
	for name, c := range map[string]struct {
		start, want string
		endless     bool
	}{
		"JSON":             {start: `{"cursor":{}}`, want: "PROTOBRIDGE_NAKADI_URL: the stream is JSON"},
		"no marker":        {start: "<html></html>", want: "something other than a batch"},
		"odd partition":    {start: strings.Replace(keepAlive, "\x020", "\x02x", 1), want: "partition is not a number"},
		"odd event type":   {start: strings.Replace(keepAlive, "\x02e", "\x02\xff", 1), want: "not UTF-8"},
		"huge payload":     {start: untilPayload + number(decode.MaxRecord+1), want: "limit of 64 MiB"},
		"claimed payload":  {start: untilPayload + number(decode.MaxRecord), want: "ended inside a batch"},
		"negative payload": {start: untilPayload + number(-1), want: "negative length"},
		"huge count":       {start: keepAlive + number(1<<60), want: "ended inside a batch"},
		"huge cursor":      {start: keepAlive[:headerSize] + number(1<<60), endless: true, want: "limit of 4 MiB"},
		"huge metadata":    {start: keepAlive + "\x02\x00" + number(1<<60), endless: true, want: "limit of 4 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			from, budget := io.Reader(strings.NewReader(c.start)), uint64(4*readSize)
			if c.endless {
				from, budget = io.MultiReader(from, zeros{}), 16*maxValue
			}
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			lines, err := parseAll(t, offlineLayouts(), from)
			runtime.ReadMemStats(&after)
			if used := after.TotalAlloc - before.TotalAlloc; len(lines) > 0 || !strings.Contains(err.Error(), c.want) || used > budget {
				t.Errorf("got %v after %q and %d bytes of memory", err, lines, used)
			}
		})
	}
}

func TestUnknownFingerprintEndsTheRun(t *testing.T) {
	ls := newRig(t).source().layouts
	_, err := parseAll(t, ls, strings.NewReader(marker+"\x01\x02\x03\x04\x05\x06\x07\x08"))
	if fault.IsOutage(err) || !strings.Contains(err.Error(), "0102030405060708") {
		t.Errorf("got %v", err)
	}
}

func TestLayoutNeedsItsFields(t *testing.T) {
	for old, changed := range map[string]string{
		`"name":"eid"`:                    `"name":"id"`,
		`"name":"payload","type":"bytes"`: `"name":"payload","type":["null","bytes"]`,
		`"type":"array","items":{`:        `"type":"map","values":{`,
	} {
		schema, err := avro.Parse(strings.Replace(knownBatches[1], old, changed, 1), nil)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := newLayout(schema, timestamps.Google); err == nil {
			t.Errorf("no error with %s", changed)
		}
	}
}

func FuzzStream(f *testing.F) {
	f.Add([]byte(keepAlive+"\x00"), uint16(3))
	f.Add(slices.Concat(batchOf(0, []byte{1}, nil).Encode(), batchOf(1, []byte(marker)).Encode()), uint16(90))
	ls := offlineLayouts()
	f.Fuzz(func(t *testing.T, stream []byte, split uint16) {
		want, wantErr := parseAll(t, ls, bytes.NewReader(stream))
		at := min(int(split), len(stream))
		got, err := parseAll(t, ls, io.MultiReader(bytes.NewReader(stream[:at]), iotest.OneByteReader(bytes.NewReader(stream[at:]))))
		if !slices.Equal(got, want) || err.Error() != wantErr.Error() {
			t.Errorf("in one piece: %q, %v\nin many: %q, %v", want, wantErr, got, err)
		}
	})
}
