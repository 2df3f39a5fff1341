package postgres

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/sink/sinktest"
	"github.com/protobridge/protobridge/internal/sink/tables/tablestest"
	"github.com/protobridge/protobridge/internal/testenv"
)

// startPgBouncer returns db as seen through a PgBouncer that has one server
// connection for each database, so that all clients share a session.
func startPgBouncer(t *testing.T, db *tablestest.Database) *tablestest.Database {
	program := testenv.Need(t, "TEST_PGBOUNCER")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	db.Must(err)
	db.Must(listener.Close())
	password, _ := db.URL.User.Password()
	directory := t.TempDir()
	db.Must(os.WriteFile(filepath.Join(directory, "users"), fmt.Appendf(nil, "%q %q\n", db.URL.User.Username(), password), 0o644))
	db.Must(os.WriteFile(filepath.Join(directory, "pgbouncer.ini"), fmt.Appendf(nil, `[databases]
warehouse = %[1]s dbname=%[2]s
statements = %[1]s dbname=%[2]s pool_mode=statement
dropped = %[1]s dbname=no_such_database
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %[3]d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
default_pool_size = 1
`, "host="+db.URL.Hostname()+" port="+db.URL.Port(), db.URL.Path[1:], listener.Addr().(*net.TCPAddr).Port), 0o644))

	command := exec.CommandContext(t.Context(), program, "pgbouncer.ini")
	if os.Getuid() == 0 { // PgBouncer does not run as root
		command.Args = append(command.Args, "--user=nobody")
	}
	command.Dir, command.Stderr = directory, t.Output()
	db.Must(command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // the end of the test kills it
	db.Await("PgBouncer to listen", func() bool {
		conn, err := net.Dial("tcp", listener.Addr().String())
		return err == nil && conn.Close() == nil
	})
	pooled, u := *db, *db.URL
	u.Host, u.Path, u.RawQuery = listener.Addr().String(), "/warehouse", "search_path="+db.URL.Query().Get("search_path")
	pooled.URL = &u
	return &pooled
}

func TestTransactionPooling(t *testing.T) {
	db := startPgBouncer(t, newDatabase(t))
	// A user's trigger may rely on the URL's search_path.
	db.Query(`CREATE TABLE audit (n bigint);
		CREATE FUNCTION log_row() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO audit VALUES (NEW._offset); RETURN NEW; END'`)
	first, second := db.Start(), db.Start()
	db.Write(first, narrow, 0, `{"a":1}`)
	db.Query("CREATE TRIGGER log_row AFTER INSERT ON prod_events FOR EACH ROW EXECUTE FUNCTION log_row()")
	db.Must(sinktest.Deliver(t.Context(), second, 0, tablestest.Batch(t, narrow, 0, `{"a":1}`, `{"a":2}`)))
	db.Expect("SELECT a FROM prod_events__t ORDER BY a", "1", "2")
	db.Expect("SELECT n FROM audit", "1")

	other := *db.URL
	other.RawQuery = ""
	describe(t, &other).Expect("SELECT current_schema()", "public")
}

func TestPoolerRejectionsAreSetupErrors(t *testing.T) {
	db := startPgBouncer(t, newDatabase(t))
	for _, c := range []struct {
		want   string
		change func(*url.URL)
	}{
		{"authentication failed", func(u *url.URL) { u.User = url.UserPassword(u.User.Username(), "hunter2") }},
		{"authentication failed", func(u *url.URL) { u.User = url.UserPassword("unknown", "hunter2") }},
		{"no such database", func(u *url.URL) { u.Path = "/unknown" }},
		{"does not exist", func(u *url.URL) { u.Path = "/dropped" }},
		{"statement pooling", func(u *url.URL) { u.Path = "/statements" }},
		{"ALTER ROLE", func(u *url.URL) { u.RawQuery = "work_mem=64MB" }},
		{"search_path", func(u *url.URL) { u.RawQuery = "search_path=unknown');--" }},
	} {
		changed, u := *db, *db.URL
		c.change(&u)
		changed.URL = &u
		err := changed.Open(tablestest.Options(t)).Prepare(t.Context())
		if !fault.IsSetup(err) || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Prepare: %v, want a setup error with %q", err, c.want)
		}
	}
}

func TestPoolerOverloadIsRetried(t *testing.T) {
	for _, message := range []string{
		"no more connections allowed (max_client_conn)", "query_wait_timeout", "client_login_timeout (server down)",
		"server login has been failing, try again later (server_login_retry)", "the database system is starting up",
	} {
		if turnedAway(&pgconn.PgError{Code: "08P01", Message: message}) {
			t.Errorf("%q is taken for a setup error", message)
		}
	}
}
