package nakaditest

import (
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/avro"
)

// An Event is one envelope.
type Event struct {
	Type       string
	Partition  int
	EID        string
	OccurredAt time.Time
	Version    string // of the payload's schema
	FlowID     string
	Payload    []byte
}

// A Cursor is a position in a partition.
type Cursor struct {
	Partition string `json:"partition" avro:"partition"`
	Offset    string `json:"offset" avro:"offset"`
	EventType string `json:"event_type" avro:"event_type"`
	Token     string `json:"cursor_token" avro:"cursor_token"`
}

// A Batch is what a stream is made of. One without events is a keep-alive.
type Batch struct {
	// Version is 0 or 1 as Nakadi has them, or 2, which stands for a later one.
	Version int
	Cursor  Cursor
	Info    string
	Events  []Event
}

// Encode returns the batch as it goes over the wire.
func (b Batch) Encode() []byte {
	envelopes := make([]map[string]any, len(b.Events))
	for i, e := range b.Events {
		metadata := map[string]any{
			"occurred_at": e.OccurredAt, "received_at": e.OccurredAt.Add(time.Second), "eid": e.EID, "flow_id": nullIfEmpty(e.FlowID),
			"version": e.Version, "event_type": e.Type, "partition": strconv.Itoa(e.Partition), "published_by": "shop",
			"event_owner": "sales", "region": "eu",
		}
		envelopes[i] = map[string]any{"metadata": metadata, "payload": append([]byte{}, e.Payload...), "weight": 1.5}
	}
	batch := map[string]any{"cursor": b.Cursor, "info": nullIfEmpty(b.Info), "events": envelopes, "sent_by": "node-1"}
	return must(batchSchemas[b.Version].AppendSingleObject(nil, batch))
}

func nullIfEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(fmt.Sprintf("nakaditest: %v", err))
	}
	return v
}

var batchSchemas = []*avro.Schema{batchSchema(0), batchSchema(1), batchSchema(2)}

func batchSchema(version int) *avro.Schema {
	type node = avro.SchemaNode
	field := func(name string, t node) avro.SchemaField { return avro.SchemaField{Name: name, Type: t} }
	optional := func(name string, t node) avro.SchemaField {
		return avro.SchemaField{Name: name, Type: node{Type: "union", Branches: []node{{Type: "null"}, t}}, HasDefault: true}
	}
	record := func(name string, fields ...avro.SchemaField) node {
		if version == 0 && name != "SubscriptionCursor" {
			name += "V0"
		}
		return node{Type: "record", Name: name, Namespace: "org.zalando.nakadi.generated.avro", Fields: fields}
	}
	array := func(items node) node { return node{Type: "array", Items: &items} }
	text, millis := node{Type: "string"}, node{Type: "long", LogicalType: "timestamp-millis"}

	metadata := record("Metadata",
		field("occurred_at", millis), field("eid", text), optional("flow_id", text), optional("received_at", millis),
		field("version", text), optional("published_by", text), field("event_type", text), optional("partition", text),
		optional("partition_keys", array(text)), optional("partition_compaction_key", text), optional("parent_eids", array(text)),
		optional("span_ctx", text))
	if version >= 1 {
		metadata.Fields = append(metadata.Fields, optional("event_owner", text))
	}
	var moreOfEnvelope, moreOfBatch []avro.SchemaField
	if version >= 2 {
		metadata.Fields = append([]avro.SchemaField{field("region", text)}, metadata.Fields...)
		moreOfEnvelope, moreOfBatch = []avro.SchemaField{field("weight", node{Type: "double"})}, []avro.SchemaField{field("sent_by", text)}
	}
	envelope := record("Envelope", field("metadata", metadata), field("payload", node{Type: "bytes"}))
	envelope.Fields = append(envelope.Fields, moreOfEnvelope...)
	cursor := record("SubscriptionCursor", field("partition", text), field("offset", text), field("event_type", text), field("cursor_token", text))
	batch := record("ConsumptionBatch", field("cursor", cursor), optional("info", text), field("events", array(envelope)))
	batch.Fields = append(batch.Fields, moreOfBatch...)
	return must(batch.Schema())
}
