package nakadi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/protobridge/protobridge/internal/avro"
	"github.com/protobridge/protobridge/internal/timestamps"
)

// batchSchema is ConsumptionBatch, with gaps for the suffix of its record
// names and for the fields that end the metadata.
const batchSchema = `{"type":"record","name":"ConsumptionBatch%[1]s","namespace":"org.zalando.nakadi.generated.avro","fields":[
	{"name":"cursor","type":{"type":"record","name":"SubscriptionCursor","fields":[
		{"name":"partition","type":"string"},
		{"name":"offset","type":"string"},
		{"name":"event_type","type":"string"},
		{"name":"cursor_token","type":"string"}]}},
	{"name":"info","type":["null","string"]},
	{"name":"events","type":{"type":"array","items":{"type":"record","name":"Envelope%[1]s","fields":[
		{"name":"metadata","type":{"type":"record","name":"Metadata%[1]s","fields":[
			{"name":"occurred_at","type":{"type":"long","logicalType":"timestamp-millis"}},
			{"name":"eid","type":"string"},
			{"name":"flow_id","type":["null","string"]},
			{"name":"received_at","type":["null",{"type":"long","logicalType":"timestamp-millis"}]},
			{"name":"version","type":"string"},
			{"name":"published_by","type":["null","string"]},
			{"name":"event_type","type":"string"},
			{"name":"partition","type":["null","string"]},
			{"name":"partition_keys","type":["null",{"type":"array","items":"string"}]},
			{"name":"partition_compaction_key","type":["null","string"]},
			{"name":"parent_eids","type":["null",{"type":"array","items":"string"}]},
			{"name":"span_ctx","type":["null","string"]}%[2]s]}},
		{"name":"payload","type":"bytes"}]}}}]}`

// knownBatches are versions 0 and 1.
var knownBatches = []string{
	fmt.Sprintf(batchSchema, "V0", ""),
	fmt.Sprintf(batchSchema, "", `,{"name":"event_owner","type":["null","string"]}`),
}

// A role is what the parser does with a field.
type role uint8

const (
	ignored role = iota
	roleCursor
	roleInfo
	roleEvents
	rolePartition
	roleOffset
	roleEventType
	roleToken
	roleMetadata
	rolePayload
	roleOccurredAt
	roleEID
	roleVersion
)

type part struct {
	role   role
	schema *avro.Schema
}

// A layout is one version of the batch. Fields are found by name, so that a
// later version may add to them.
type layout struct {
	beforeEvents, afterEvents []part
	cursor, envelope          []part
	identity                  []part // the fields of the metadata
	sections                  []section
}

// need is a field that every version must have, and its type if that is a primitive.
type need struct {
	name, primitive string
	role            role
}

// arrange gives the fields of a record their roles, and returns the index of each need.
func arrange(record *avro.Schema, needs ...need) (parts []part, found []int, err error) {
	var names []string
	for name, schema := range record.Fields() {
		names, parts = append(names, name), append(parts, part{schema: schema})
	}
	for _, n := range needs {
		i := slices.Index(names, n.name)
		if i < 0 || n.primitive != "" && parts[i].schema.Name() != n.primitive {
			return nil, nil, fmt.Errorf("%s has no field %s of the usual type", record.Name(), n.name)
		}
		parts[i].role, found = n.role, append(found, i)
	}
	return parts, found, nil
}

func newLayout(schema *avro.Schema, mode timestamps.Mode) (*layout, error) {
	top, found, err := arrange(schema, need{"cursor", "", roleCursor}, need{"events", "array", roleEvents}, need{"info", "", roleInfo})
	if err != nil {
		return nil, err
	}
	cursor, events := found[0], found[1]
	if cursor > events {
		return nil, errors.New("its cursor follows its events")
	}
	l := &layout{beforeEvents: top[:events], afterEvents: top[events+1:]}
	if l.cursor, _, err = arrange(top[cursor].schema, need{"partition", "string", rolePartition}, need{"offset", "string", roleOffset},
		need{"event_type", "string", roleEventType}, need{"cursor_token", "string", roleToken}); err != nil {
		return nil, err
	}
	if l.envelope, found, err = arrange(top[events].schema.Items(), need{"metadata", "", roleMetadata}, need{"payload", "bytes", rolePayload}); err != nil {
		return nil, err
	}
	metadata := l.envelope[found[0]].schema
	if l.identity, found, err = arrange(metadata, need{"occurred_at", "long", roleOccurredAt}, need{"eid", "string", roleEID},
		need{"version", "string", roleVersion}); err != nil {
		return nil, err
	}
	// In turn come the fields that describe the event, its publishing request and its type.
	l.sections, err = newSections(metadata, l.identity, mode, found[1]+1, found[2])
	return l, err
}

// layouts finds batch versions by fingerprint. It serves one stream at a time.
type layouts struct {
	client *client
	mode   timestamps.Mode
	known  map[uint64]*layout
}

func newLayouts(c *client, mode timestamps.Mode) *layouts {
	return &layouts{client: c, mode: mode, known: map[uint64]*layout{}}
}

func (ls *layouts) find(ctx context.Context, fingerprint uint64) (*layout, error) {
	if l := ls.known[fingerprint]; l != nil {
		return l, nil
	}
	schema := withFingerprint(knownBatches, fingerprint)
	if schema == nil {
		published, err := ls.published(ctx)
		if err != nil {
			return nil, err
		}
		schema = withFingerprint(published, fingerprint)
	}
	onWire := bits.ReverseBytes64(fingerprint)
	if schema == nil {
		return nil, fmt.Errorf("a batch has the fingerprint %016x, which is not among Nakadi's /avro-schemas", onWire)
	}
	l, err := newLayout(schema, ls.mode)
	if err != nil {
		return nil, fmt.Errorf("this release cannot read Nakadi's batch version %016x: %w", onWire, err)
	}
	ls.known[fingerprint] = l
	return l, nil
}

func (ls *layouts) published(ctx context.Context) ([]string, error) {
	type version struct {
		Schema json.RawMessage `json:"avro_schema"`
	}
	reply, err := call[list[version]](ctx, ls.client, request{path: []string{"avro-schemas", "batch.consumption", "versions"}, setting: "NAKADI_URL"})
	var texts []string
	for _, item := range reply.Items {
		texts = append(texts, string(item.Schema))
	}
	return texts, err
}

func withFingerprint(texts []string, fingerprint uint64) *avro.Schema {
	for _, text := range texts {
		if schema, err := avro.Parse(text, nil); err == nil && schema.Fingerprint() == fingerprint {
			return schema
		}
	}
	return nil
}
