package nakadi

import (
	"bytes"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/source/nakadi/nakaditest"
	"github.com/protobridge/protobridge/internal/timestamps"
)

func TestRow(t *testing.T) {
	r := newRig(t)
	r.opts.Timestamps = timestamps.UnixMillis
	e := r.event("1.0.0", []byte{14})
	e.EID, e.FlowID = strings.ToUpper(e.EID), "flow"
	r.server.Publish(e)
	r.start()
	r.awaitCommitted()
	const want = `{"topic":"shop.sale","topic_id":"shop.sale","partition":1,"offset":null,"event_id":"abcdef00-0000-4000-8000-000000000001",` +
		`"timestamp":1709208000000,"key":null,"headers":{},"metadata":{"occurred_at":1709208000000,"eid":"ABCDEF00-0000-4000-8000-000000000001",` +
		`"flow_id":"flow","received_at":1709208001000,"version":"1.0.0","published_by":"shop","event_type":"shop.sale","partition":"1",` +
		`"partition_keys":null,"partition_compaction_key":null,"parent_eids":null,"span_ctx":null,"event_owner":"sales"},` +
		`"schema_id":null,"type":"shop.Sale","value":{"n":7}}` + "\n"
	if got := r.sink.text.String(); got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestBareValuesNameTheBranchOfATopLevelUnion(t *testing.T) {
	r := newRig(t)
	r.opts.BareValues = true
	r.server.AddSchema(sales, "2.0.0", `[{"type":"record","name":"A","fields":[]},{"type":"record","name":"B","fields":[]}]`)
	r.server.Publish(r.event("2.0.0", []byte{2}))
	r.start()
	r.awaitCommitted()
	if got := string(r.lines()[eid(1)][0].Value); got != `{"@type":"B"}` {
		t.Errorf("the value is %s", got)
	}
}

func TestSchemaUpgradeInMidStream(t *testing.T) {
	for reader, want := range map[string][3]string{
		"writer": {`{"n":1}`, `{"n":2,"region":"eu"}`, `{"n":3}`},
		"latest": {`{"n":1}`, `{"n":2,"region":"eu"}`, `{"n":3,"region":"none"}`},
		"1.0.0":  {`{"n":1}`, `{"n":2}`, `{"n":3}`},
	} {
		t.Run(reader, func(t *testing.T) {
			r := newRig(t)
			r.opts.Reader = reader
			r.tune = func(p *pace) { p.rememberSchema = time.Millisecond }
			r.start()
			r.publish(1)
			r.awaitCommitted()
			v2 := r.server.AddSchema(sales, "1.1.0", saleV2)
			r.server.Publish(r.event("1.1.0", r.encode(v2, map[string]any{"n": 2, "region": "eu"})))
			r.publish(1)
			r.awaitCommitted()
			for i, lines := 0, r.lines(); i < len(want); i++ {
				if got := string(lines[eid(i+1)][0].Value); got != want[i] {
					t.Errorf("event %d: got %s, want %s", i+1, got, want[i])
				}
			}
		})
	}
}

func TestPayloads(t *testing.T) {
	r := newRig(t)
	r.server.AddJSONSchema(sales, "0.1.0")
	r.server.AddSchema(sales, "2.0.0", `[`+saleV1+`,{"type":"record","name":"shop.Refund","fields":[]}]`)
	single, err := r.v1.AppendSingleObject(nil, map[string]any{"n": 5})
	if err != nil {
		t.Fatal(err)
	}
	cases := []struct {
		version, payload   string
		typ, value, reason string
	}{
		{version: "1.0.0", payload: string(single), typ: "shop.Sale", value: `{"n":5}`},
		{version: "1.0.0", payload: marker, typ: "shop.Sale", value: `{"n":-98}`},
		{version: "1.0.0", value: "null"},
		{version: "2.0.0", payload: "\x00\x02", typ: "shop.Sale", value: `{"n":1}`},
		{version: "2.0.0", payload: "\x02", typ: "shop.Refund", value: `{}`},
		{version: "2.0.0", payload: "\x04", reason: "union index"},
		{version: "1.0.0", payload: "\x80", typ: "shop.Sale", reason: "field n: the record is cut short"},
		{version: "3.0.0", payload: "\x02", reason: "has no schema version 3.0.0"},
		{version: "3.0.0", payload: "\x02", reason: "has no schema version 3.0.0"},
		{version: "0.1.0", payload: "{}", reason: "is not Avro"},
		{version: "latest", payload: "\x02", reason: "metadata.version"},
		{version: "../../x", payload: "\x02", reason: "metadata.version"},
	}
	for _, c := range cases {
		e := r.event(c.version, []byte(c.payload))
		e.Partition = 0
		r.server.Publish(e)
	}
	r.start()
	r.awaitCommitted()
	lines := r.lines()
	for i, c := range cases {
		got := lines[eid(i+1)][0]
		if got.Type != c.typ || string(got.Value) != c.value || !strings.Contains(got.Error, c.reason) || c.reason != "" && string(got.Raw) != c.payload {
			t.Errorf("%+v gave %s", c, got)
		}
	}
	if n := r.server.Requests(nakaditest.Schemas); n != 5 {
		t.Errorf("%d requests for the latest schema and four versions", n)
	}
}

func TestMetadataThatJSONCannotHoldIsADeadLetter(t *testing.T) {
	r := newRig(t)
	badTime, badText := r.event("1.0.0", []byte{2}), r.event("1.0.0", []byte{2})
	badTime.OccurredAt, badText.FlowID = time.UnixMilli(noon.UnixMicro()), "\xff"
	r.server.Publish(badTime, badText)
	r.publish(2)
	r.start()
	r.awaitCommitted()
	lines := r.lines()
	for n, reason := range map[int]string{1: "field occurred_at: time is out of range", 2: "field flow_id: invalid UTF-8"} {
		if got := lines[eid(n)][0]; got.Cause != "malformed" || !bytes.Contains(got.Metadata, []byte(reason)) || !bytes.Contains(got.Metadata, []byte("@unknown")) {
			t.Errorf("event %d gave %s", n, got)
		}
		if got := lines[eid(n+2)][0]; got.Value == nil {
			t.Errorf("its neighbour gave %s", got)
		}
	}
}

func TestEventsWithoutAUsableEIDStayApart(t *testing.T) {
	r := newRig(t)
	for _, id := range []string{"", "a\x00b", strings.Repeat("a", 5000)} {
		for _, payload := range []byte{2, 4, 4} {
			e := r.event("1.0.0", []byte{payload})
			e.EID, e.Partition = id, 0
			r.server.Publish(e)
		}
	}
	r.start()
	r.awaitCommitted()
	lines := r.lines()
	for id := range lines {
		if !strings.HasPrefix(id, "sha256:") {
			t.Errorf("id %q", id)
		}
	}
	if len(lines) != 6 {
		t.Errorf("%d ids for 6 different events", len(lines))
	}
}

func TestSchemaOutageMakesNoDeadLetter(t *testing.T) {
	for _, status := range []int{http.StatusForbidden, http.StatusBadGateway} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			r := newRig(t)
			r.start()
			r.awaitRequests(nakaditest.Stream, 1)
			r.server.Fail(nakaditest.Schemas, status)
			r.publish(4)
			r.await("the outage to show", func() bool { return strings.Contains(r.waitsFor(), http.StatusText(status)) })
			r.server.Fail(nakaditest.Schemas, 0)
			r.awaitCommitted()
			r.expectEach(1)
		})
	}
}

func TestResolverWorksWithoutRun(t *testing.T) {
	r := newRig(t)
	r.opts.EventTypes, r.opts.Reader = nil, "latest"
	s := r.source()
	value := func(version, payload string) (string, error) {
		record := &source.Record{Value: []byte(payload), Event: &source.Event{SchemaVersion: version}}
		p, err := s.Lookup(source.Topic{Name: sales}).Value(t.Context(), record)
		if err != nil {
			return "", err
		}
		text, err := p.Schema.Decoder.AppendJSON(t.Context(), nil, p.Body)
		return string(text), err
	}
	if got, err := value("1.0.0", "\x02"); got != `{"n":1}` {
		t.Errorf("got %s, %v", got, err)
	}
	// A remembered "latest" would drop the new field.
	r.server.AddSchema(sales, "1.1.0", saleV2)
	if got, err := value("1.1.0", "\x02\x04eu"); got != `{"n":1,"region":"eu"}` {
		t.Errorf("got %s, %v", got, err)
	}
	r.server.RequireToken("other")
	if _, err := value("1.2.0", "\x02"); !fault.IsSetup(err) {
		t.Errorf("got %v", err)
	}
}
