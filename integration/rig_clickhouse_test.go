package integration

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/protobridge/protobridge/internal/testenv"
)

// A database is a SQL sink.
type database interface {
	deadLetters() int
	// query returns a column of text.
	query(sql string) []string
}

// inEachDatabase runs a story with PostgreSQL as the sink, and again with ClickHouse.
func inEachDatabase(t *testing.T, newRig func(*testing.T) *rig, story func(*rig, database)) {
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		server, r := testenv.Need(t, "TEST_POSTGRES_URL"), newRig(t)
		story(r, r.usePostgres(server))
	})
	t.Run("clickhouse", func(t *testing.T) {
		t.Parallel()
		server, r := testenv.Need(t, "TEST_CLICKHOUSE_URL"), newRig(t)
		story(r, r.useClickHouse(server))
	})
}

type clickHouse struct {
	t   *testing.T
	url url.URL
}

// useClickHouse makes a new database on the server the sink.
func (r *rig) useClickHouse(server string) *clickHouse {
	u, err := url.Parse(server)
	noError(r.t, err)
	admin := clickHouse{t: r.t, url: url.URL{Scheme: "http", User: u.User, Host: u.Host}}
	admin.query("CREATE DATABASE " + r.name)
	r.t.Cleanup(func() { admin.query("DROP DATABASE " + r.name) })
	u.Path = r.name
	r.set("SINK="+u.String(), "FLUSH_INTERVAL=300ms")
	own := admin
	own.url.RawQuery = "default_format=TSVRaw&database=" + r.name
	return &own
}

func (c *clickHouse) query(sql string) []string {
	c.t.Helper()
	response, err := http.Post(c.url.String(), "text/plain", strings.NewReader(sql))
	noError(c.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if noError(c.t, err); response.StatusCode != http.StatusOK {
		c.t.Fatalf("%s: %s", sql, text)
	}
	return strings.FieldsFunc(string(text), func(c rune) bool { return c == '\n' })
}

func (c *clickHouse) deadLetters() int { return len(c.query("SELECT 1 FROM protobridge_dead_letters")) }

func (c *clickHouse) rows() (rows []row) {
	for _, view := range c.query("SELECT name FROM protobridge_tables WHERE kind = 'rows'") {
		lines := c.query(`SELECT concat('{"key":', ifNull(_key, 'null'), ',"value":', ifNull(_value, 'null'), '}') FROM ` + view)
		for _, line := range lines {
			rows = append(rows, parseRows(c.t, line+"\n")...)
		}
	}
	return rows
}
