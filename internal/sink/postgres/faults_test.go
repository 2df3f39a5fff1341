package postgres

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/tables/tablestest"
)

var (
	narrow = tablestest.Type(tablestest.Field("a", 1, decode.Int32))
	wide   = tablestest.Type(tablestest.Field("a", 1, decode.Int32), tablestest.Field("b", 2, decode.Int32))
)

func TestFrozenCopyDoesNotBlockItsSuccessor(t *testing.T) {
	for name, marker := range map[string]string{
		"in COPY": "last row", "before its commit": "DELETE FROM", "creating a table": "CREATE TABLE", "holding a view": "SET layouts = $1",
		"within a batch of statements": "LOCK TABLE",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := newDatabase(t)
			link := db.NewLink()
			frozen, stalled, woken := link.Start(), link.StallAt(marker), make(chan error)
			batch := tablestest.Batch(t, narrow, 0, `{"a":1}`, `{"a":2,"note":"last row"}`)
			go func() { woken <- frozen.Write(t.Context(), batch) }()
			<-stalled
			db.Must(db.Start().Write(t.Context(), batch))
			db.Expect("SELECT a FROM prod_events__t ORDER BY a", "1", "2")
			if err := <-woken; err != nil && !fault.IsOutage(err) {
				t.Errorf("the frozen copy's Write: %v, want an outage", err)
			}
			db.Must(frozen.Write(t.Context(), batch))
			db.Expect("SELECT count(*) FROM prod_events", "2")
		})
	}
}

func TestLongQueryHoldsUpOnlyItsView(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	to, reader := db.Start(), describe(t, db.URL)
	db.Write(to, narrow, 0, `{"a":1}`)
	db.Query("ALTER VIEW prod_events__t SET (security_barrier = true)")
	reader.Query("BEGIN; SELECT * FROM prod_events__t")
	db.Write(to, wide, 1, `{"a":2,"b":3}`)
	db.Expect("SELECT sum(a) FROM prod_events__t", "3")
	reader.Query("COMMIT")
	db.Await("the new column", func() bool { return len(db.TypedColumns("prod_events__t")) == 2 })
	db.Expect("SELECT reloptions FROM pg_class WHERE oid = 'prod_events__t'::regclass", "{security_barrier=true}")
}

func TestRefusedRowsAreNamed(t *testing.T) {
	db := newDatabase(t)
	to := db.Start()
	fine := []string{`"\\u0000"`, `"\ud83d\ude00"`, `"1e999999"`, `1e131071`, `0.01e131073`, `1e-16383`}
	if db.Lines("SHOW server_encoding")[0] != "UTF8" {
		fine[1] = `"😀"`
	}
	for word, values := range map[string][]string{
		"NUL":       {`"\u0000"`, `{"\\\u0000":1}`},
		"surrogate": {`"\ud83d"`, `"\ude00\ud83d"`, `"\ud83d\\ude00"`},
		"digits":    {`1e131072`, `["x",1e-16384]`, `1e99999999999`},
	} {
		err := to.Write(t.Context(), tablestest.Batch(t, narrow, 0, append(values, fine...)...))
		refused, ok := errors.AsType[*sink.RefusedError](err)
		if !ok || len(refused.Rows) != len(values) {
			t.Fatalf("%s: %v, naming %v", word, err, refused)
		}
		for i := range values {
			if !strings.Contains(fmt.Sprint(refused.Rows[i]), word) {
				t.Errorf("%s is refused with %v", values[i], refused.Rows[i])
			}
		}
	}
	db.Write(to, narrow, 0, fine...)
}

func TestUsersChangesToATable(t *testing.T) {
	db := newDatabase(t)
	to := db.Start()
	write := func() error { return to.Write(t.Context(), tablestest.Batch(t, narrow, 5, `{"a":5}`)) }
	db.Write(to, narrow, 0, `{"a":1}`)
	db.Query("TRUNCATE prod_events; ALTER TABLE prod_events ADD extra int NOT NULL")
	if err := write(); !fault.IsTopic(err) {
		t.Errorf("with a required column: %v, want a fault of the topic", err)
	}
	db.Query("ALTER TABLE prod_events DROP extra, ADD CHECK (_offset < 5)")
	if _, ok := errors.AsType[*sink.RefusedError](write()); !ok {
		t.Error("a row that breaks a constraint is not refused")
	}
	db.Query("DROP TABLE prod_events CASCADE; CREATE TABLE prod_events (n int)")
	for range 2 {
		if err := write(); !fault.IsTopic(err) {
			t.Errorf("with another's table: %v, want a fault of the topic", err)
		}
	}
	db.Query("DROP TABLE prod_events")
	db.Must(write())
	db.Expect("SELECT a FROM prod_events__t", "5")

	db.Query(`ALTER TABLE prod_events RENAME TO old; CREATE TABLE prod_events (LIKE old INCLUDING ALL) PARTITION BY LIST (_partition);
		CREATE TABLE part PARTITION OF prod_events DEFAULT; DROP TABLE old CASCADE;
		UPDATE protobridge_tables SET relation = 'prod_events' WHERE name = 'prod_events'`)
	db.Write(db.Start(), narrow, 6, `{"a":6}`)
	db.Expect("SELECT a FROM prod_events__t", "6")
}

func TestViewsLeaveATableThatIsRenamed(t *testing.T) {
	db := newDatabase(t)
	to := db.Start()
	db.Write(to, narrow, 0, `{"a":1}`)
	db.Query("ALTER TABLE prod_events RENAME TO archive")
	batch := tablestest.Batch(t, narrow, 1, `{"a":2}`)
	db.Await("delivery", func() bool { return to.Write(t.Context(), batch) == nil })
	db.Expect("SELECT a FROM prod_events__t", "2")
	db.Expect("SELECT _offset FROM archive", "0")
}

func TestRightsAtStartAndLater(t *testing.T) {
	db := newDatabase(t)
	role := db.Lines("SELECT current_schema()")[0]
	limited, u := *db, *db.URL
	u.User, limited.URL = url.UserPassword(role, "hunter2"), &u
	expectSetup := func(word string) {
		t.Helper()
		err := limited.Open(tablestest.Options(t)).Prepare(t.Context())
		if !fault.IsSetup(err) || !strings.Contains(err.Error(), word) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Prepare: %v, want a wrong set-up about %s", err, word)
		}
	}
	expectSetup(role)
	db.Query(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD 'hunter2'; GRANT USAGE ON SCHEMA %[1]s TO %[1]s", role))
	t.Cleanup(func() { db.Query(fmt.Sprintf("DROP OWNED BY %s CASCADE; DROP ROLE %[1]s", role)) })
	expectSetup("GRANT CREATE")
	db.Query(fmt.Sprintf("GRANT CREATE ON SCHEMA %s TO %[1]s", role))
	to := limited.Start()
	db.Query(fmt.Sprintf("REVOKE CREATE ON SCHEMA %s FROM %[1]s", role))
	if err := errors.Join(to.Write(t.Context(), tablestest.Batch(t, narrow, 0, `{}`)), to.Prepare(t.Context())); !fault.IsOutage(err) || fault.IsSetup(err) || fault.IsTopic(err) {
		t.Errorf("after a good start: %v, want outages", err)
	}
}

// A proxy without TLS may hang up while the server behind it restarts.
func TestNoTLSIsAWrongSetupOnlyIfRequired(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			const tlsRequestBytes = 8
			if n, _ := conn.Read(make([]byte, 1024)); n == tlsRequestBytes {
				fmt.Fprint(conn, "N")
			}
			conn.Close()
		}
	}()
	for mode, is := range map[string]func(error) bool{"require": fault.IsSetup, "prefer": fault.IsOutage} {
		to, err := New(&url.URL{Scheme: "postgres", Host: listener.Addr().String(), RawQuery: "sslmode=" + mode}, tablestest.Options(t))
		if err != nil {
			t.Fatal(err)
		}
		if err := to.Prepare(t.Context()); !is(err) {
			t.Errorf("sslmode=%s: %v", mode, err)
		}
		to.Close()
	}
}

func TestBadURLs(t *testing.T) {
	for _, text := range []string{
		"postgres://u:hunter2@127.0.0.1/db?sslmode=maybe", "postgres://127.0.0.1/db?password=hunter2&connect_timeout=x",
		"postgres://u:12/hunter2@127.0.0.1/db", "postgres://u:12?hunter2@127.0.0.1/db", "postgres://u:12#hunter2@127.0.0.1/db", "postgres:u:hunter2@127.0.0.1",
	} {
		u, _ := url.Parse(text)
		if _, err := New(u, tablestest.Options(t)); !fault.IsSetup(err) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

// The dump is pg_dump's, and must never be made again.
func TestFormat1Opens(t *testing.T) {
	db := newDatabase(t)
	dump, err := os.ReadFile("testdata/format1.sql")
	db.Must(err)
	db.Query(strings.ReplaceAll(string(dump), "sample.", db.Lines("SELECT current_schema()")[0]+"."))
	db.ContinueSample()

	db.Query("UPDATE protobridge_tables SET format = 99")
	if err := db.Open(tablestest.Options(t)).Prepare(t.Context()); !fault.IsSetup(err) || !strings.Contains(err.Error(), "format 99") {
		t.Errorf("a later format: %v", err)
	}
}
