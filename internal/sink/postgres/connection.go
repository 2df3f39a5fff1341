package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/sink/tables"
)

func poolConfig(u *url.URL) (*pgxpool.Config, error) {
	if err := tables.CheckURL(u); err != nil {
		return nil, err
	}
	// Without a host, String would leave out the slashes that mark a URL.
	address := *u
	address.Path, address.OmitHost = cmp.Or(u.Path, "/"), false
	config, err := pgxpool.ParseConfig(address.String())
	if err != nil {
		// The library's text quotes the URL, so only what follows that is shown.
		text := err.Error()
		if end := strings.LastIndex(text, "`: "); end >= 0 {
			text = text[end+len("`: "):]
		}
		return nil, fault.Setup("SINK", "not a valid PostgreSQL URL: %s", text)
	}
	conn := config.ConnConfig
	if !hasSSLMode(u) {
		requireVerifiedTLS(&conn.Config)
	}
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, 10*time.Second)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "protobridge")
	conn.RuntimeParams["client_encoding"] = "UTF8"
	// No statement outlives its transaction, which suits poolers and keeps plans fresh as tables grow.
	conn.DefaultQueryExecMode = pgx.QueryExecModeExec
	return config, nil
}

// takeSearchPath removes search_path from the startup parameters, which poolers
// reject or ignore. It returns SQL that sets it for one transaction, to be
// appended to settingsSQL: a session's setting would leak to the pooler's other clients.
func takeSearchPath(config *pgxpool.Config) (sql string) {
	for name, value := range config.ConnConfig.RuntimeParams {
		if strings.EqualFold(name, "search_path") {
			delete(config.ConnConfig.RuntimeParams, name)
			sql = ", set_config('search_path', " + literal(value) + ", true)"
		}
	}
	return sql
}

// turnedAway reports a refusal of the credentials, the database, a parameter or a right.
func turnedAway(err error) bool {
	return hasState(err, "22", "28", "3D", "3F", "42") || isPoolerRejection(err) || isUntrusted(err) || lacksTLS(err)
}

// poolerRejection matches PgBouncer's messages for errors that a retry cannot
// fix, and the server's that it relays. It sends those and its retryable errors,
// such as query_wait_timeout, with the same SQLSTATE.
var poolerRejection = regexp.MustCompile(`authentication failed|no such (database|user)|does not exist|unsupported startup parameter|` +
	`(SSL|certificate|connection) required|login rejected|not allowed|not permitted|permission denied|pg_hba\.conf|wrong password type|bouncer config error`)

func isPoolerRejection(err error) bool {
	const protocolViolation = "08P01"
	server, ok := errors.AsType[*pgconn.PgError](err)
	return ok && server.Code == protocolViolation && poolerRejection.MatchString(server.Message)
}

// explainRejection adds the parameter to change to an error for which turnedAway is true.
func explainRejection(err error) error {
	switch {
	case lacksTLS(err):
		return fmt.Errorf("%w; enable TLS on the server, or set sslmode=disable in the URL to send the password and rows unencrypted", err)
	case isUntrusted(err):
		return fmt.Errorf("%w; set sslrootcert=FILE in the URL for a private CA, or sslmode=require to encrypt without verifying the server", err)
	case isPoolerRejection(err) && strings.Contains(err.Error(), "startup parameter"):
		return fmt.Errorf("%w; remove it from the URL and the PG* variables, and set it with ALTER ROLE", err)
	}
	return err
}
