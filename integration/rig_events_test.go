package integration

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/encoding/protowire"
)

// Every registry holds eventSchema as eventID.
const (
	eventID     = 1
	eventSchema = `syntax = "proto3"; package shop; message Event { int64 sequence = 1; string note = 2; }`
)

// framed puts Confluent's prefix, for the schema's first message, before a body.
func framed(id int, body []byte) []byte {
	return append(append(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), 0), body...)
}

// withSchema points the events to another schema id.
func withSchema(id int, events []*kgo.Record) []*kgo.Record {
	for _, event := range events {
		binary.BigEndian.PutUint32(event.Value[1:], uint32(id))
	}
	return events
}

// withNote makes each event longer, by text that compresses well.
func withNote(size int, events []*kgo.Record) []*kgo.Record {
	note := bytes.Repeat([]byte("all is well "), size/12)
	for _, event := range events {
		event.Value = appendBytes(event.Value, 2, note)
	}
	return events
}

func appendNumber(body []byte, field protowire.Number, value int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(body, field, protowire.VarintType), uint64(value))
}

func appendBytes(body []byte, field protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(body, field, protowire.BytesType), value)
}

// A ledger numbers events, and knows which must become rows. An event's
// number is both its key and its sequence field. It is safe to share.
type ledger struct {
	mu       sync.Mutex
	last     int64
	expected map[string]bool
}

// events returns new events, spread over the topic's partitions.
func (r *rig) events(topic string, count int) []*kgo.Record {
	return r.ledger.events(topic, r.partitions[topic], count)
}

func (l *ledger) events(topic string, partitions int32, count int) []*kgo.Record {
	l.mu.Lock()
	defer l.mu.Unlock()
	records := make([]*kgo.Record, count)
	for i := range records {
		l.last++
		records[i] = &kgo.Record{
			Topic: topic, Partition: int32(i) % partitions,
			Key: strconv.AppendInt(nil, l.last, 10), Value: framed(eventID, appendNumber(nil, 1, l.last)),
		}
	}
	return records
}

func (l *ledger) expect(events []*kgo.Record) []*kgo.Record {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.expected == nil {
		l.expected = map[string]bool{}
	}
	for _, event := range events {
		l.expected[string(event.Key)] = true
	}
	return events
}

// An audit counts how rows differ from what the ledger expects.
type audit struct{ Lost, Duplicates, Unwanted, Garbled int }

func (l *ledger) audit(rows []row) (a audit) {
	l.mu.Lock()
	defer l.mu.Unlock()
	seen := make(map[string]bool, len(rows))
	for _, row := range rows {
		key := row.key()
		var event struct{ Sequence string }
		if json.Unmarshal(row.Value, &event) != nil || event.Sequence != key {
			a.Garbled++
		}
		switch {
		case !l.expected[key]:
			a.Unwanted++
		case seen[key]:
			a.Duplicates++
		default:
			seen[key] = true
		}
	}
	a.Lost = len(l.expected) - len(seen)
	return a
}

// A rowStore is a warehouse, or a process that writes to standard output.
type rowStore interface{ rows() []row }

// awaitRows waits until no expected row is missing.
func (r *rig) awaitRows(in rowStore) {
	r.t.Helper()
	var last audit
	defer func() {
		if last.Lost > 0 {
			r.t.Logf("last audit: %+v", last)
		}
	}()
	r.eventually("all rows", func() bool {
		last = r.ledger.audit(in.rows())
		return last.Lost == 0
	})
}

// wantExactlyOnce checks that the stores together hold each expected row once, and no other.
func (r *rig) wantExactlyOnce(stores ...rowStore) {
	r.t.Helper()
	var rows []row
	for _, store := range stores {
		rows = append(rows, store.rows()...)
	}
	a := r.ledger.audit(rows)
	if r.t.Logf("%d rows: %+v", len(rows), a); a != (audit{}) {
		r.t.Error("want 0 of each")
	}
}

// A row is a line of output: a row or a dead letter.
type row struct {
	Topic     string
	TopicID   string `json:"topic_id"`
	Partition int32
	Offset    int64
	Timestamp json.RawMessage
	Key       json.RawMessage
	Headers   json.RawMessage
	SchemaID  int    `json:"schema_id"`
	GUID      string `json:"schema_guid"`
	Type      string
	Value     json.RawMessage
	Cause     string
	Error     string
	Raw       []byte
}

func (r row) key() string { return strings.Trim(string(r.Key), `"`) }

// parseRows leaves out a last line that is still being written.
func parseRows(t *testing.T, text string) (rows []row) {
	t.Helper()
	for line := range strings.Lines(text[:strings.LastIndexByte(text, '\n')+1]) {
		var row row
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			t.Fatalf("%v in the line %s", err, tail(line))
		}
		rows = append(rows, row)
	}
	return rows
}

// wantJSON compares by value, and numbers by their text.
func wantJSON(t *testing.T, got []byte, format string, args ...any) {
	t.Helper()
	parse := func(text string) (value any) {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&value); err != nil {
			t.Errorf("%v in %s", err, text)
		}
		return value
	}
	if diff := cmp.Diff(parse(fmt.Sprintf(format, args...)), parse(string(got))); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}
