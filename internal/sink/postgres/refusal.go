package postgres

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/tables"
)

// The valid JSON that jsonb refuses. Naming all such rows at once keeps a flood
// of them from costing a transaction each.
var (
	errNUL       = errors.New(`text holds NUL (\u0000), which PostgreSQL's jsonb cannot store`)
	errSurrogate = errors.New(`text holds half of a UTF-16 surrogate pair, which PostgreSQL's jsonb cannot store`)
	errNumber    = errors.New("a number has more than 131072 digits before its point or 16383 after it, which PostgreSQL's jsonb cannot store")
)

// refuse returns a sink.RefusedError for the rows in whose JSON check finds a fault.
func refuse(load *tables.Load, check func(json []byte) error) error {
	parts := [...]string{"value", "key", "headers", "cloudevent", "metadata"}
	refused := sink.RefusedError{Rows: map[int]error{}}
	for i, row := range load.Rows() {
		for part, json := range [...][]byte{row.Value, row.Key, row.Headers, row.CloudEvent, row.Metadata} {
			if err := check(json); err != nil {
				refused.Err = fmt.Errorf("%s: %w", parts[part], err)
				refused.Rows[i] = refused.Err
				break
			}
		}
	}
	if refused.Err == nil {
		return nil
	}
	return &refused
}

// explain names the rows behind the server's refusal, where it can.
func explain(load *tables.Load, refused *sink.RefusedError) error {
	if hasState(refused, numberOutOfRange) {
		if named := refuse(load, badNumber); named != nil {
			return named
		}
	}
	return refused
}

// badEscape runs on every row, and costs one search for a backslash in most.
func badEscape(json []byte) error {
	for {
		at := bytes.IndexByte(json, '\\')
		if at < 0 {
			return nil
		}
		r, length := unicodeEscape(json[at:]), 2
		switch {
		case r == 0:
			return errNUL
		case utf16.IsSurrogate(r):
			if length = 12; utf16.DecodeRune(r, unicodeEscape(json[at+6:])) == '\uFFFD' {
				return errSurrogate
			}
		}
		json = json[min(at+length, len(json)):]
	}
}

// unicodeEscape returns the code of the \uXXXX that starts json, or -1.
func unicodeEscape(json []byte) rune {
	if len(json) >= 6 && json[0] == '\\' && json[1] == 'u' {
		if code, err := strconv.ParseUint(string(json[2:6]), 16, 16); err == nil {
			return rune(code)
		}
	}
	return -1
}

var stringOrNumber = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|([0-9]+)(?:\.([0-9]+))?(?:[eE]([+-]?[0-9]+))?`)

// badNumber is slow, and runs only once the server has refused a number.
func badNumber(json []byte) error {
	const maxWhole, maxScale = 131072, 16383
	for {
		match := stringOrNumber.FindSubmatch(json)
		if match == nil {
			return nil
		}
		json = json[bytes.Index(json, match[0])+len(match[0]):]
		whole, fraction := match[1], match[2]
		exponent, _ := strconv.ParseInt(string(match[3]), 10, 32) // 0 if absent, and clamped if huge
		significant := len(bytes.TrimLeft(append(bytes.Clone(whole), fraction...), "0"))
		scale := int64(len(fraction)) - exponent
		if scale > maxScale || significant > 0 && int64(significant)-scale > maxWhole {
			return errNumber
		}
	}
}

// redactValues cuts a data exception's message at its first quotation mark, in
// any locale, since what the server quotes there is payload.
func redactValues(err error) error {
	server, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || !hasState(err, "22") {
		return err
	}
	redacted := &pgconn.PgError{Severity: server.Severity, Code: server.Code, Message: server.Message}
	if start := strings.IndexAny(server.Message, `"«»“”„`); start >= 0 {
		redacted.Message = server.Message[:start] + "…"
	}
	return redacted
}
