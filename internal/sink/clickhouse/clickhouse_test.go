package clickhouse

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/tables"
	"github.com/protobridge/protobridge/internal/sink/tables/tablestest"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/testenv"
)

func newStore(u *url.URL, opts tables.Options) (sink.LetterStore, error) { return New(u, opts) }

func newDatabase(tb testing.TB) *tablestest.Database {
	u, err := url.Parse(testenv.Need(tb, "TEST_CLICKHOUSE_URL"))
	if err != nil {
		tb.Fatal(err)
	}
	server, name := describe(tb, *u), "test_"+strings.ToLower(rand.Text())
	server.Query("CREATE DATABASE " + name)
	tb.Cleanup(func() { server.Query("DROP DATABASE " + name) })
	u.Path = "/" + name
	return describe(tb, *u)
}

func describe(tb testing.TB, u url.URL) *tablestest.Database {
	db := &tablestest.Database{TB: tb, URL: &u, New: newStore, Hex: "lower(hex(%s))", Engine: " ENGINE = Log", Narrow: true}
	c, err := newClient(&u)
	db.Must(err)
	tb.Cleanup(c.http.CloseIdleConnections)
	db.Query = func(sql string) (rows [][]string) {
		tb.Helper()
		if !slices.Contains([]string{"SELECT", "BACKUP", "RESTORE"}, strings.Fields(sql)[0]) {
			db.Must(c.define(context.Background(), sql))
			return nil
		}
		reply, err := c.post(context.Background(), nil, []byte(sql+" FORMAT JSONCompactStringsEachRow"))
		db.Must(err)
		defer reply.Close()
		for decoder := json.NewDecoder(reply); decoder.More(); {
			var row []string
			db.Must(decoder.Decode(&row))
			for i := range row {
				row[i] = strings.ReplaceAll(row[i], "ᴺᵁᴸᴸ", tablestest.Null)
			}
			rows = append(rows, row)
		}
		return rows
	}
	db.Columns = func(view string) []string {
		return db.Lines("SELECT name FROM system.columns WHERE database = currentDatabase() AND table = '" + view + "' ORDER BY position")
	}
	db.Names = func() []string {
		return db.Lines("SELECT name FROM system.tables WHERE database = currentDatabase() ORDER BY name")
	}
	db.DeleteRows = func(topic string) { db.Query("DELETE FROM " + formatStorageName(topic) + " WHERE 1") }
	db.DropTopic = func(topic string) { db.Query("DROP TABLE " + formatStorageName(topic)) }
	db.Backup = func() func() { return backUpObject(db, "DATABASE "+u.Path[1:]) }
	return db
}

func formatStorageName(topic string) string { return new(database).storage(source.Topic{Name: topic}) }

// backUpObject saves "DATABASE name" or "TABLE database.name", and returns a function that replaces it with the backup.
func backUpObject(db *tablestest.Database, object string) (restore func()) {
	backup := "Memory('" + rand.Text() + "')"
	if db.Lines("SELECT version()")[0] < "25.8" {
		db.Skip("the server may lack the backup engine Memory")
	}
	db.Query("BACKUP " + object + " TO " + backup)
	return func() {
		server := describe(db.TB, *db.URL.JoinPath("../default"))
		server.Query("DROP " + object)
		server.Query("RESTORE " + object + " FROM " + backup)
	}
}

func TestConformance(t *testing.T) { tablestest.Run(t, newDatabase) }
