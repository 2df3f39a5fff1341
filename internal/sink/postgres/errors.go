package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/sink/tables"
	"github.com/protobridge/protobridge/internal/source"
)

// The SQLSTATE codes that are handled one by one.
const (
	notSupported       = "0A000"
	numberOutOfRange   = "22003"
	notNullViolation   = "23502"
	uniqueViolation    = "23505"
	checkViolation     = "23514"
	noPrivilege        = "42501"
	undefinedColumn    = "42703"
	undefinedTable     = "42P01"
	lockNotAvailable   = "55P03"
	queryCanceled      = "57014" // also by statement_timeout
	transactionTimeout = "25P04"
)

// hasState reports whether the server answered with one of the codes or classes.
func hasState(err error, prefixes ...string) bool {
	server, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(server.Code, prefix) })
}

// An unfitError is a server or a role that cannot serve as it is set up.
type unfitError struct{ error }

func unfit(format string, args ...any) error { return unfitError{fmt.Errorf(format, args...)} }

// A tableError is a state of one table that only its user can repair.
type tableError struct{ error }

// outage makes an outage of any error but a wrong set-up.
func outage(err error) error {
	if err == nil || fault.IsSetup(err) {
		return err
	}
	return fault.Outage("postgres: %w", err)
}

// classify tells a fault of one table from one of the server.
func classify(table string, err error) error {
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	serverWide := connecting || !hasState(err, "") || hasState(err, "08", "25", "28", "3D", "3F", "40", "53", "57", "58")
	if _, ofTable := errors.AsType[tableError](err); ofTable || !serverWide || !connecting && isTimeout(err) {
		return fault.Topic("postgres: table %s: %w", table, err)
	}
	return outage(err)
}

// classifyWrite is classify for a step of a write, which tables.Writer repeats if a table has changed.
func classifyWrite(table string, err error) error {
	switch {
	case errors.Is(err, tables.ErrTableChanged), errors.Is(err, source.ErrReplay):
		return err
	case hasState(err, undefinedTable):
		return fmt.Errorf("%w: %w", tables.ErrTableChanged, err)
	}
	return classify(table, err)
}

// isTimeout reports whether the server canceled a statement or a transaction for its duration.
func isTimeout(err error) bool { return hasState(err, queryCanceled, transactionTimeout) }

// blamesRow reports whether an error in loading rows is due to what one of them holds.
func blamesRow(err error) bool {
	switch server, ok := errors.AsType[*pgconn.PgError](err); {
	case ok && server.Code == notNullViolation:
		// A column that a user added would refuse every row.
		return slices.Contains(tables.RowColumns, server.ColumnName)
	case ok && server.Code == checkViolation && server.Routine == "ExecFindPartition":
		return false // the row is valid, and the table lacks a partition
	}
	return hasState(err, "22", "23", "54000", "54001")
}
