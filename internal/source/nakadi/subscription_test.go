package nakadi

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/source/nakadi/nakaditest"
)

func (r *rig) serve(start func(http.Handler) *httptest.Server, handler http.Handler) {
	server := start(handler)
	r.Cleanup(server.Close)
	r.opts.URL = server.URL
}

func TestWrongSetupNamesTheSetting(t *testing.T) {
	jsonType := func(r *rig) {
		r.server.AddEventType("old", 1)
		r.server.AddJSONSchema("old", "1.0.0")
	}
	for name, c := range map[string]struct {
		arrange func(*rig)
		want    string
	}{
		"not Avro": {
			func(r *rig) { jsonType(r); r.opts.EventTypes = []string{sales, "old"} },
			"PROTOBRIDGE_NAKADI_EVENT_TYPES: event type old is not Avro",
		},
		"not Avro in a subscription": {
			func(r *rig) { jsonType(r); r.opts.Subscription = r.server.AddSubscription(sales, "old") },
			"PROTOBRIDGE_NAKADI_SUBSCRIPTION: event type old is not Avro",
		},
		"unknown type":         {func(r *rig) { r.opts.EventTypes = []string{"a/b?c"} }, "PROTOBRIDGE_NAKADI_EVENT_TYPES: Nakadi has no event type a/b?c"},
		"unknown subscription": {func(r *rig) { r.opts.Subscription = "x" }, "PROTOBRIDGE_NAKADI_SUBSCRIPTION: GET /subscriptions/x: 404 Not Found: no such subscription"},
		"unknown reader":       {func(r *rig) { r.opts.Reader = "9.0.0" }, "PROTOBRIDGE_AVRO_READER: event type shop.sale has no schema version 9.0.0"},
		"refused token":        {func(r *rig) { r.server.RequireToken("other") }, "PROTOBRIDGE_NAKADI_TOKEN: "},
		"no right":             {func(r *rig) { r.server.Fail(nakaditest.Subscribe, 403) }, "PROTOBRIDGE_NAKADI_TOKEN: POST /subscriptions: 403"},
		"refused subscription": {func(r *rig) { r.server.Fail(nakaditest.Subscribe, 422) }, "PROTOBRIDGE_NAKADI_EVENT_TYPES: POST /subscriptions: 422"},
		"another server":       {func(r *rig) { r.serve(httptest.NewServer, http.NotFoundHandler()) }, "PROTOBRIDGE_NAKADI_URL: "},
		"redirect":             {func(r *rig) { r.serve(httptest.NewServer, http.RedirectHandler("/login", http.StatusFound)) }, "(302 Found) is not Nakadi's"},
		"unknown authority":    {func(r *rig) { r.serve(httptest.NewTLSServer, http.NotFoundHandler()) }, "PROTOBRIDGE_NAKADI_TLS_CA_FILE: "},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			c.arrange(r)
			before := r.server.Subscriptions()
			r.start()
			if err := r.wait(); !fault.IsSetup(err) || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %s", err, c.want)
			}
			if r.server.Subscriptions() != before {
				t.Error("a subscription was left behind")
			}
		})
	}
}

func TestBadStoredCursorEndsTheRun(t *testing.T) {
	r := newRig(t)
	r.server.Fail(nakaditest.Stream, http.StatusPreconditionFailed)
	r.start()
	if err := r.wait(); err == nil || !strings.Contains(err.Error(), "412") {
		t.Errorf("got %v", err)
	}
}

func TestOutageAtTheStartIsWaitedOut(t *testing.T) {
	r := newRig(t)
	r.server.Fail(nakaditest.Subscribe, http.StatusServiceUnavailable)
	r.publish(3)
	r.start()
	r.await("the outage to show", func() bool { return strings.Contains(r.waitsFor(), "503") })
	r.server.Fail(nakaditest.Subscribe, 0)
	r.awaitCommitted()
}

func TestFromEnd(t *testing.T) {
	r := newRig(t)
	r.opts.FromEnd = true
	r.publish(3)
	r.start()
	r.awaitCommitted()
	r.publish(1)
	r.awaitCommitted()
	if lines := r.lines(); len(lines) != 1 || lines[eid(4)] == nil {
		t.Errorf("got %s", lines)
	}
}

func TestCheck(t *testing.T) {
	r := newRig(t)
	check := func(want ...source.Finding) {
		t.Helper()
		streams, subscriptions := r.server.Requests(nakaditest.Stream), r.server.Subscriptions()
		got, err := r.source().Check(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		sameText := cmp.Comparer(func(a, b error) bool { return a == nil && b == nil || a != nil && b != nil && a.Error() == b.Error() })
		if diff := cmp.Diff(want, got, sameText); diff != "" {
			t.Error(diff)
		}
		if r.server.Requests(nakaditest.Stream) != streams || r.server.Subscriptions() != subscriptions {
			t.Error("the check opened a stream or made a subscription")
		}
	}
	check(source.Finding{Topic: topicOf(sales), Detail: "schema 1.0.0"})

	r.publish(2)
	r.start()
	r.awaitCommitted()
	r.stop()
	r.publish(7)
	r.server.AddSchema(sales, "1.1.0", saleV2)
	check(source.Finding{Topic: topicOf(sales), Detail: "schema 1.1.0, lag 7"})

	r.opts.EventTypes = []string{sales, "missing", sales}
	check(source.Finding{Topic: topicOf("missing"), Err: fault.Setup("NAKADI_EVENT_TYPES", "Nakadi has no event type missing")},
		source.Finding{Topic: topicOf(sales), Detail: "schema 1.1.0"})
}
