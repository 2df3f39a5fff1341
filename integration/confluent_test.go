package integration

import (
	"os/exec"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/protobridge/protobridge/internal/testenv"
)

// withEachRegistry runs a story with srfake, and again with a real registry.
func withEachRegistry(t *testing.T, story func(t *testing.T, r *rig, registry string)) {
	t.Run("srfake", func(t *testing.T) {
		t.Parallel()
		r := newRealRig(t)
		story(t, r, r.registry.url)
	})
	t.Run("real registry", func(t *testing.T) {
		t.Parallel()
		r, registry := newRealRig(t), testenv.Need(t, "TEST_REGISTRY_URL")
		r.set("REGISTRY_URL=" + registry)
		story(t, r, registry)
	})
}

// oneProducer makes producers take turns: they share the subjects of their references,
// and Apicurio answers 409 to one of two clients that create a subject at once.
var oneProducer sync.Mutex

// produceFromPython fills a new topic through Confluent's serializers.
func (r *rig) produceFromPython(registry, format, strategy, framing string) (topic string) {
	r.t.Helper()
	python := testenv.Need(r.t, "TEST_PYTHON")
	topic = r.topic(format+"-"+strategy, 1)
	oneProducer.Lock()
	defer oneProducer.Unlock()
	outputOf(r.t, exec.Command(python, "testdata/confluent/produce.py", r.brokers, registry, topic, format, strategy, framing))
	return topic
}

const lineJSON = `{"product":{"sku":"tea","price":{"currency":"EUR","cents":"-250"}},"quantity":2}`

var pythonOrders = []struct{ typeName, value string }{
	{"shop.Order", `{"stock":{"jam":0,"tea":7},"lines":[` + lineJSON + `],"placed_at":"2020-09-20T23:50:54.322Z","cash":false}`},
	{"shop.Order.Line", lineJSON},
	{"shop.Order.Refund", `{"reason":"cold"}`},
	{"shop.Order.Line.Note", `{"text":"no sugar"}`},
	{"shop.OrderKey", `{"number":0}`},
}

func wantPythonOrders(t *testing.T, bounded *process) {
	t.Helper()
	rows := bounded.rows()
	if len(rows) != len(pythonOrders) {
		t.Fatalf("%d rows, want %d", len(rows), len(pythonOrders))
	}
	for i, want := range pythonOrders {
		if rows[i].Type != want.typeName {
			t.Errorf("record %d is a %s, want %s", i, rows[i].Type, want.typeName)
		}
		wantJSON(t, rows[i].Key, `{"number":%d}`, i)
		wantJSON(t, rows[i].Headers, `{}`)
		wantJSON(t, rows[i].Value, "%s", want.value)
	}
}

func TestConfluentProtobufSerializer(t *testing.T) {
	t.Parallel()
	// Values need no setting. Keys need one unless their subject is the topic's.
	for strategy, keySetting := range map[string]string{
		"topic":        "KEY_FORMAT=auto",
		"record":       "KEY_FORMAT=registry",
		"topic_record": "KEY_SUBJECT={topic}-{record}",
	} {
		t.Run(strategy, func(t *testing.T) {
			t.Parallel()
			withEachRegistry(t, func(t *testing.T, r *rig, registry string) {
				r.produceFromPython(registry, "protobuf", strategy, "prefix")
				wantPythonOrders(t, r.run(keySetting))
			})
		})
	}
	// These headers hold GUIDs, which Apicurio does not give.
	t.Run("ids in headers", func(t *testing.T) {
		t.Parallel()
		r := newRealRig(t)
		r.produceFromPython(r.registry.url, "protobuf", "record", "header")
		bounded := r.run()
		wantPythonOrders(t, bounded)
		if bounded.rows()[0].GUID == "" {
			t.Error("the row has no schema_guid")
		}
	})
}

func TestConfluentAvroAndJSONReachTypedViews(t *testing.T) {
	t.Parallel()
	server := testenv.Need(t, "TEST_POSTGRES_URL")
	withEachRegistry(t, func(t *testing.T, r *rig, registry string) {
		sink := r.usePostgres(server)
		r.produceFromPython(registry, "avro", "topic", "prefix")
		r.produceFromPython(registry, "json", "topic", "prefix")
		r.run("JSON_VALIDATE=true")

		// The expressions compile only if the columns have the right types.
		for query, want := range map[string][]string{
			`SELECT concat_ws('|', _key->>'number', id + 1, total * 10, issued_at AT TIME ZONE 'UTC', due + 1,
				coalesce(memo, 'NULL'), customer->>'city', coalesce(region, 'NULL'))
				FROM ` + r.name + `_avro_topic__billing_invoice ORDER BY _offset`: {
				"0|9007199254740994|-1234567890123456789.00|2020-09-20 23:50:54.322|2024-03-01|NULL|Köln|NULL",
				"1|9007199254740994|-1234567890123456789.00|2020-09-20 23:50:54.322|2024-03-01|paid|Köln|APAC",
			},
			`SELECT concat_ws('|', _key->>'number', page, seconds * 2 = 3, clicks + 1, NOT mobile, place->>'city')
				FROM ` + r.name + `_json_topic__visit ORDER BY _offset`: {"0|/thé|t|4|f|Köln", "1|/"},
		} {
			if diff := cmp.Diff(want, sink.query(query)); diff != "" {
				t.Errorf("%s\n-want +got:\n%s", query, diff)
			}
		}
	})
}
