package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// errBadURL stands for the parser's error, which would quote a password.
var errBadURL = errors.New("the server's URL does not parse")

// ToClickHouse drains the topic into a new database, on a server without TLS.
func (t *Topic) ToClickHouse(ctx context.Context, server string) (_ Usage, err error) {
	database, err := url.Parse(server)
	if err != nil {
		return Usage{}, errBadURL
	}
	name := freshName()
	database.Path = "/" + name
	if _, err := askClickHouse(ctx, database, "CREATE DATABASE "+name); err != nil {
		return Usage{}, err
	}
	defer cleanUp(&err, func(ctx context.Context) error {
		_, err := askClickHouse(ctx, database, "DROP DATABASE "+name+" SYNC")
		return err
	})
	return t.drain(ctx, Product("SINK="+database.String()), func(l *ledger) error {
		lines, err := askClickHouse(ctx, database, lineSQL+name+"."+t.name+" FORMAT TSVRaw")
		if err != nil {
			return err
		}
		return l.read(bytes.NewReader(lines))
	})
}

func askClickHouse(ctx context.Context, server *url.URL, query string) ([]byte, error) {
	address := url.URL{Scheme: "http", User: server.User, Host: server.Host}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), strings.NewReader(query))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("ClickHouse: %s: %.500s", response.Status, body)
	}
	return body, err
}
