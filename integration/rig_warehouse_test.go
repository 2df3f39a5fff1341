package integration

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/klauspost/compress/gzip"

	"github.com/protobridge/protobridge/internal/testenv"
)

// A warehouse is an exactly-once sink, read as its users read it.
type warehouse interface {
	rowStore
	// deadLetters counts the dead letters that are stored.
	deadLetters() int
}

// inEachWarehouse runs a story with files as the sink, and again with PostgreSQL.
func inEachWarehouse(t *testing.T, newRig func(*testing.T) *rig, story func(*rig, warehouse)) {
	t.Run("files", func(t *testing.T) {
		t.Parallel()
		r := newRig(t)
		story(r, r.useFiles())
	})
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		server := testenv.Need(t, "TEST_POSTGRES_URL")
		r := newRig(t)
		story(r, r.usePostgres(server))
	})
}

type files struct {
	t   *testing.T
	dir string
	// read holds the files seen so far, which never change.
	read map[string][]row
}

// useFiles makes a new folder the sink.
func (r *rig) useFiles() *files {
	f := &files{t: r.t, dir: r.t.TempDir(), read: map[string][]row{}}
	r.set("SINK=file://"+f.dir, "FLUSH_INTERVAL=300ms")
	return f
}

func (f *files) rows() []row      { return f.under(f.dir) }
func (f *files) deadLetters() int { return len(f.under(filepath.Join(f.dir, "_dead_letters"))) }

// under reads every file but those with a path part that loaders hide.
func (f *files) under(root string) (rows []row) {
	noError(f.t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case path != root && strings.ContainsAny(entry.Name()[:1], "_."):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case !entry.IsDir():
			if f.read[path] == nil {
				f.read[path] = parseRows(f.t, unzip(f.t, path))
			}
			rows = append(rows, f.read[path]...)
		}
		return nil
	}))
	return rows
}

func unzip(t *testing.T, path string) string {
	file, err := os.Open(path)
	noError(t, err)
	defer file.Close()
	reader, err := gzip.NewReader(file)
	noError(t, err)
	text, err := io.ReadAll(reader)
	noError(t, err)
	return string(text)
}

type postgres struct {
	t   *testing.T
	url string
}

// usePostgres makes a new database on the server the sink.
func (r *rig) usePostgres(server string) *postgres {
	admin := &postgres{t: r.t, url: server}
	admin.query("CREATE DATABASE " + r.name)
	r.t.Cleanup(func() { admin.query("DROP DATABASE " + r.name + " WITH (FORCE)") })
	u, err := url.Parse(server)
	noError(r.t, err)
	if password, _ := u.User.Password(); len(password) > len("postgres") { // A short one may occur by chance.
		r.secrets = append(r.secrets, password)
	}
	u.Path = r.name
	r.set("SINK="+u.String(), "FLUSH_INTERVAL=300ms")
	return &postgres{t: r.t, url: u.String()}
}

// query returns a column of text. It connects anew, as the server may have restarted.
func (p *postgres) query(sql string) []string {
	p.t.Helper()
	ctx := context.Background()
	connection, err := pgx.Connect(ctx, p.url)
	noError(p.t, err)
	defer connection.Close(ctx)
	result, _ := connection.Query(ctx, sql) // CollectRows returns the error.
	column, err := pgx.CollectRows(result, pgx.RowTo[string])
	noError(p.t, err)
	return column
}

func (p *postgres) tablesWith(column string) []string {
	return p.query(`SELECT attrelid::regclass::text FROM pg_attribute JOIN pg_class ON attrelid = pg_class.oid
		WHERE relkind = 'r' AND relpersistence = 'p' AND attname = '` + column + `'`)
}

func (p *postgres) rows() (rows []row) {
	for _, table := range p.tablesWith("_value") {
		lines := p.query(`SELECT json_build_object('topic_id', _topic_id, 'partition', _partition, 'offset', _offset,
			'key', _key, 'type', _type, 'value', _value)::text || chr(10) FROM ` + table)
		rows = append(rows, parseRows(p.t, strings.Join(lines, ""))...)
	}
	return rows
}

func (p *postgres) deadLetters() int { return len(p.query("SELECT '' FROM protobridge_dead_letters")) }
