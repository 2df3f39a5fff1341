package rig

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"time"

	"github.com/jackc/pgx/v5"
)

// lineSQL gives a table's rows as lines, in PostgreSQL and in ClickHouse.
const lineSQL = `SELECT concat('{"partition":', _partition, ',"offset":', _offset, ',"key":', _key,
	',"headers":', _headers, ',"schema_id":', _schema_id, ',"value":', _value, '}') FROM `

// ToPostgres drains the topic into a new database. It also returns what a bare
// binary COPY of the same rows takes, into an empty table with the same key.
func (t *Topic) ToPostgres(ctx context.Context, server string) (usage, bare Usage, err error) {
	database, err := url.Parse(server)
	if err != nil {
		return usage, bare, errBadURL
	}
	admin, err := pgx.Connect(ctx, server)
	if err != nil {
		return usage, bare, err
	}
	defer admin.Close(ctx)
	name := freshName()
	if _, err := admin.Exec(ctx, "CREATE DATABASE "+name); err != nil {
		return usage, bare, err
	}
	defer cleanUp(&err, func(ctx context.Context) error {
		_, err := admin.Exec(ctx, "DROP DATABASE "+name+" WITH (FORCE)")
		return err
	})
	database.Path = "/" + name
	conn, err := pgx.Connect(ctx, database.String())
	if err != nil {
		return usage, bare, err
	}
	defer conn.Close(ctx)
	usage, err = t.drain(ctx, Product("SINK="+database.String()), func(l *ledger) error {
		var line []byte
		rows, _ := conn.Query(ctx, lineSQL+t.name) // ForEachRow reports its error
		_, err := pgx.ForEachRow(rows, []any{&line}, func() error { return l.enter(line) })
		return err
	})
	if err != nil {
		return usage, bare, err
	}
	bare, err = bareCopy(ctx, conn, t.name)
	return usage, bare, err
}

func bareCopy(ctx context.Context, conn *pgx.Conn, table string) (Usage, error) {
	var rows bytes.Buffer
	if _, err := conn.PgConn().CopyTo(ctx, &rows, "COPY "+table+" TO STDOUT BINARY"); err != nil {
		return Usage{}, err
	}
	if _, err := conn.Exec(ctx, fmt.Sprintf("CREATE TABLE bare (LIKE %s INCLUDING ALL)", table)); err != nil {
		return Usage{}, err
	}
	start := time.Now()
	tag, err := conn.PgConn().CopyFrom(ctx, &rows, "COPY bare FROM STDIN BINARY")
	return Usage{Records: int(tag.RowsAffected()), Wall: time.Since(start)}, err
}
