package postgres

import (
	"context"
	"crypto/rand"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/tables"
	"github.com/protobridge/protobridge/internal/sink/tables/tablestest"
	"github.com/protobridge/protobridge/internal/testenv"
)

func newStore(u *url.URL, opts tables.Options) (sink.LetterStore, error) { return New(u, opts) }

func connect(tb testing.TB, u *url.URL) *pgx.Conn {
	tb.Helper()
	conn, err := pgx.Connect(tb.Context(), u.String())
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { conn.Close(context.Background()) })
	return conn
}

// newDatabase gives the test a schema, which is far quicker to make than a database.
func newDatabase(tb testing.TB) *tablestest.Database {
	u, err := url.Parse(testenv.Need(tb, "TEST_POSTGRES_URL"))
	if err != nil {
		tb.Fatal(err)
	}
	schema, parameters := "test_"+strings.ToLower(rand.Text()), u.Query()
	parameters.Set("search_path", schema)
	parameters.Set("timezone", "UTC")
	u.RawQuery = parameters.Encode()
	db := describe(tb, u)
	db.Query("CREATE SCHEMA " + schema)
	tb.Cleanup(func() { db.Query("DROP SCHEMA " + schema + " CASCADE") })
	return db
}

func describe(tb testing.TB, u *url.URL) *tablestest.Database {
	conn := connect(tb, u)
	db := &tablestest.Database{TB: tb, URL: u, New: newStore, Hex: "encode(%s, 'hex')"}
	db.Query = func(sql string) (rows [][]string) {
		tb.Helper()
		results, err := conn.PgConn().Exec(context.Background(), sql).ReadAll()
		db.Must(err)
		for _, values := range results[len(results)-1].Rows {
			row := make([]string, len(values))
			for i, value := range values {
				if row[i] = string(value); value == nil {
					row[i] = tablestest.Null
				}
			}
			rows = append(rows, row)
		}
		return rows
	}
	db.Columns = func(view string) []string {
		return db.Lines("SELECT attname FROM pg_attribute WHERE attrelid = to_regclass('" + view + "') ORDER BY attnum")
	}
	db.Names = func() []string {
		return db.Lines("SELECT relname FROM pg_class WHERE relnamespace = current_schema()::regnamespace ORDER BY 1")
	}
	tableOf := func(topic string) string {
		return identifier(db.Lines("SELECT name FROM protobridge_tables WHERE topic = " + literal(topic))[0])
	}
	db.DeleteRows = func(topic string) { db.Query("DELETE FROM " + tableOf(topic)) }
	db.DropTopic = func(topic string) { db.Query("DROP TABLE " + tableOf(topic) + " CASCADE") }
	db.Backup = func() (restore func()) {
		schema := db.Lines("SELECT current_schema()")[0]
		restoreDump := dump(db, "--schema="+schema)
		return func() { restoreDump("DROP SCHEMA " + schema + " CASCADE") }
	}
	return db
}

// dump runs pg_dump, and returns a function that runs a statement and then restores the dump.
func dump(db *tablestest.Database, selection ...string) (restore func(first string)) {
	db.Helper()
	u, parameters := *db.URL, db.URL.Query()
	searchPath := parameters.Get("search_path")
	parameters.Del("search_path") // libpq knows neither
	parameters.Del("timezone")
	u.RawQuery = parameters.Encode()
	program := filepath.Join(testenv.Need(db, "TEST_POSTGRES_BIN"), "pg_dump")
	command := exec.CommandContext(db.Context(), program, append(selection, "--inserts", "--dbname="+u.String())...)
	command.Stderr = db.Output()
	script, err := command.Output()
	db.Must(err)
	script = regexp.MustCompile(`(?m)^\\(un)?restrict .*$`).ReplaceAll(script, nil) // commands of psql
	return func(first string) { db.Query(first + ";" + string(script) + "; SET search_path = " + searchPath) }
}

func TestConformance(t *testing.T) { tablestest.Run(t, newDatabase) }
