package clickhouse

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/tables"
	"github.com/protobridge/protobridge/internal/sink/tables/tablestest"
	"github.com/protobridge/protobridge/internal/timestamps"
)

func TestTypedColumnDoesNotReadTheJSON(t *testing.T) {
	db := newDatabase(t)
	to, padding := db.Start(), strings.Repeat("x", 1<<20)
	a, b := tablestest.Field("a", 1, decode.Int32), tablestest.Field("b", 2, decode.Int32)
	db.Write(to, tablestest.Type(a), 0, `{"a":1,"b":2,"padding":"`+padding+`"}`)
	db.Write(to, tablestest.Type(a, b), 1, `{"a":3,"b":4,"padding":"`+padding+`"}`)
	db.Await("older rows to get the new column", func() bool {
		return db.Lines("SELECT count() FROM system.mutations WHERE database = currentDatabase() AND NOT is_done")[0] == "0"
	})
	const limit = " FROM prod_events__t SETTINGS max_bytes_to_read = 100000"
	db.Expect("SELECT sum(b)"+limit, "6")
	c, err := newClient(db.URL)
	db.Must(err)
	const tooManyBytes = 307
	if _, err := query[struct{}](t.Context(), c, "SELECT sum(cityHash64(_value))"+limit); !hasCode(err, tooManyBytes) {
		t.Errorf("the limit lets a query of _value pass: %v", err)
	}
}

func TestDroppedTableIsMadeAgain(t *testing.T) {
	db := newDatabase(t)
	to := db.Start()
	db.Write(to, tablestest.Type(tablestest.Field("a", 1, decode.Int32)), 0, `{"a":1}`)
	db.Query("DROP TABLE " + db.Lines("SELECT storage FROM protobridge_tables WHERE name = 'prod_events'")[0])
	batch := tablestest.Batch(t, tablestest.Type(tablestest.Field("b", 1, decode.Int32)), 1, `{"b":2}`)
	if err := to.Write(t.Context(), batch); !fault.IsTopic(err) {
		t.Errorf("the first write: %v, want a fault of the topic", err)
	}
	db.Must(to.Write(t.Context(), batch))
	db.Expect("SELECT b FROM prod_events__t", "2")
}

func TestDroppedViewsReturnUnderTheirNames(t *testing.T) {
	db := newDatabase(t)
	to := db.Start()
	db.Write(to, tablestest.Type(), 0, `{}`)
	db.Query("DROP TABLE prod_events")
	db.Query("DROP TABLE prod_events__t")
	db.Write(to, tablestest.Type(tablestest.Field("a", 1, decode.Int32)), 1, `{"a":1}`)
	db.Expect("SELECT sum(a) FROM prod_events__t", "1")

	db.Query("DROP TABLE prod_events")
	db.Start()
	db.Await("the topic's view", func() bool { return len(db.Columns("prod_events")) > 0 })
	db.Expect("SELECT count() FROM prod_events", "2")
}

// The table keeps its comment, as a copy made with CREATE TABLE AS may.
func TestRenamedTableIsLeftAlone(t *testing.T) {
	db := newDatabase(t)
	db.Write(db.Start(), tablestest.Type(), 0, `{}`)
	db.Query("RENAME TABLE " + db.Lines("SELECT storage FROM protobridge_tables WHERE name = 'prod_events'")[0] + " TO archive")
	if behind, err := open(t, db.URL.String()).db.Prepare(t.Context()); err != nil || len(behind) > 0 {
		t.Errorf("tables to work on: %q, %v", behind, err)
	}
}

func TestRepliesAreClassified(t *testing.T) {
	class := func(err error) string {
		_, refused := errors.AsType[*sink.RefusedError](err)
		for name, is := range map[string]bool{"setup": fault.IsSetup(err), "outage": fault.IsOutage(err), "topic": fault.IsTopic(err), "refused": refused} {
			if is {
				return name
			}
		}
		return fmt.Sprint(err)
	}
	for _, c := range []struct {
		status               int
		body, atStart, later string
	}{
		{403, "Code: 516. DB::Exception: Authentication failed", "setup", "outage"},
		{404, "Code: 81. DB::Exception: Database does not exist", "setup", "outage"},
		{500, "Code: 497. DB::Exception: Not enough privileges", "setup", "topic"},
		{500, "Code: 243. DB::Exception: Cannot reserve 1.00 MiB, not enough space", "outage", "outage"},
		{404, "Code: 60. DB::Exception: Table does not exist", "outage", "topic"},
		{500, "Code: 469. DB::Exception: Constraint is violated", "outage", "refused"},
		{400, "Port 9000 is for clickhouse-client program", "setup", "outage"},
		{200, "<html>Sign in</html>", "setup", "outage"},
		{302, "", "setup", "outage"},
		{503, "upstream is away", "outage", "outage"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if user, password, _ := r.BasicAuth(); user != "me" || password != "hunter2/é" {
				t.Errorf("credentials %q and %q", user, password)
			}
			w.Header().Set("Location", "/")
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		}))
		to := open(t, "clickhouse://me:hunter2%2F%C3%A9@"+server.Listener.Addr().String())
		atStart := to.Prepare(t.Context())
		later := to.db.Insert(t.Context(), tables.NewLoad("t", tablestest.Batch(t, nil, 0, `{}`), timestamps.Google))
		if class(atStart) != c.atStart || class(later) != c.later || strings.Contains(fmt.Sprint(atStart, later), "hunter2") {
			t.Errorf("%d %s: %s at the start (%v), and %s later (%v)", c.status, c.body, class(atStart), atStart, class(later), later)
		}
		server.Close()
	}
}

func open(t *testing.T, address string) *Sink {
	t.Helper()
	u, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	to, err := New(u, tablestest.Options(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { to.Close() })
	return to
}

func TestCertificatesAreVerified(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, `{"version":[24,8,1]}`) }))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	to := open(t, "clickhouse://"+server.Listener.Addr().String()+"?secure=true")
	if err := to.Check(t.Context()); !fault.IsSetup(err) || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("an unknown authority: %v", err)
	}
	to.db.http.Transport = server.Client().Transport
	if err := to.Check(t.Context()); err != nil {
		t.Errorf("a trusted authority: %v", err)
	}
}

func TestBadURLs(t *testing.T) {
	for _, text := range []string{"//u:hunter2@127.0.0.1?secure=maybe", "//127.0.0.1?password=hunter2", "//u:hunter2@/db", "//u:12/hunter2@127.0.0.1", "//127.0.0.1/a/b"} {
		u, _ := url.Parse("clickhouse:" + text)
		if _, err := New(u, tablestest.Options(t)); !fault.IsSetup(err) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

// The dump holds a statement a line, and must never be made again.
func TestFormat1Opens(t *testing.T) {
	db := newDatabase(t)
	dump, err := os.ReadFile("testdata/format1.sql")
	db.Must(err)
	for statement := range strings.Lines(strings.ReplaceAll(string(dump), "sample", db.URL.Path[1:])) {
		db.Query(statement)
	}
	db.ContinueSample()
}

func BenchmarkWrite(b *testing.B) {
	db := newDatabase(b)
	to := db.Start()
	db.Must(to.Write(b.Context(), tablestest.Batch(b, nil, 1<<40, `{}`)))
	b.ReportMetric(tablestest.Rate(b, func(batch *sink.Batch) { db.Must(to.Write(b.Context(), batch)) })[0], "rows/s")
}
