package postgres

import (
	"fmt"

	"github.com/protobridge/protobridge/internal/sink/tables"
)

// The first and last second of the years 1 to 9999.
const firstSecond, lastSecond = -62135596800, 253402300799

// read returns the typed value of a member of _value. Every cast stands inside
// a CASE, the only construct whose order of evaluation PostgreSQL promises.
func read(m tables.Member) string {
	json, text := "(_value -> "+literal(m.Key)+")", "(_value ->> "+literal(m.Key)+")"
	if m.Whole {
		json, text = "_value", "(_value #>> '{}')"
	}
	switch e := m.Encoding; e {
	case tables.Bool:
		return when("jsonb_typeof("+json+") = 'boolean'", json+"::boolean")
	case tables.Integer:
		return when(matches(text, e), "trunc("+text+"::numeric)")
	case tables.Number:
		return when(fmt.Sprintf("jsonb_typeof(%s) = 'number' OR %s", json, isQuotedNumber(text)), text+"::numeric")
	case tables.Int32: // this, Int64, Uint64 and Float32 serve the columns of format 1 that cannot be widened yet
		return integer(text, "-2147483648", "2147483647", "integer")
	case tables.Int64:
		return integer(text, "-9223372036854775808", "9223372036854775807", "bigint")
	case tables.Uint64:
		return integer(text, "0", "18446744073709551615", "numeric(20)")
	case tables.Decimal:
		return when(fmt.Sprintf("jsonb_typeof(%s) = 'number' OR length(%s) <= 16385 AND %s", json, text, matches(text, e)), text+"::numeric")
	case tables.Float32:
		return float(json, text, "1e-45", "3.4028235e38", "real")
	case tables.Float64:
		return float(json, text, "4.9e-324", "1.7976931348623157e308", "double precision")
	case tables.Text:
		return when("jsonb_typeof("+json+") IN ('string', 'number')", text)
	case tables.Bytes:
		return when(fmt.Sprintf("jsonb_typeof(%s) = 'string' AND length(%s) %% 4 = 0 AND %s", json, text, matches(text, e)), "decode("+text+", 'base64')")
	case tables.Date, tables.Time, tables.DateTime, tables.RFC3339:
		// Digits past the microsecond are cut: rounding could reach the next day, or the year 10000.
		cut := fmt.Sprintf("regexp_replace(%s, '([.][0-9]{6})[0-9]+', %s)", text, literal(`\1`))
		sqlType := map[tables.Encoding]string{tables.Date: "date", tables.Time: "time", tables.DateTime: "timestamp", tables.RFC3339: "timestamptz"}[e]
		return when(matches(text, e)+" AND "+text+" NOT LIKE '0000%'", cut+"::"+sqlType)
	case tables.UnixSeconds, tables.UnixMillis, tables.UnixMicros:
		per := e.PerSecond()
		count := integer(text, fmt.Sprint(firstSecond*per), fmt.Sprint((lastSecond+1)*per-1), "bigint")
		return instant(fmt.Sprintf("%s / %d", count, per), fmt.Sprintf("%s %% %d * %d", count, per, 1e6/per))
	case tables.SecondsNanos:
		return instant(integer("("+json+" ->> 'seconds')", fmt.Sprint(firstSecond), fmt.Sprint(lastSecond), "bigint"),
			integer("("+json+" ->> 'nanos')", "0", "999999999", "integer")+" / 1000")
	}
	return "nullif(" + json + ", 'null')"
}

func when(condition, value string) string {
	return "CASE WHEN " + condition + " THEN " + value + " END"
}

// matches names a collation because the database's may be one that regular expressions refuse.
func matches(text string, e tables.Encoding) string {
	return text + ` COLLATE "C" ~ ` + literal(e.Pattern())
}

func integer(text, least, greatest, sqlType string) string {
	number := text + "::numeric"
	return when(matches(text, tables.Integer), when(number+" BETWEEN "+least+" AND "+greatest, number+"::"+sqlType))
}

func float(json, text, least, greatest, sqlType string) string {
	number, value := json+"::numeric", text+"::"+sqlType
	return fmt.Sprintf("CASE WHEN jsonb_typeof(%s) = 'number' THEN %s WHEN %s THEN %s END",
		json, when(fmt.Sprintf("%s = 0 OR abs(%[1]s) BETWEEN %s AND %s", number, least, greatest), value), isQuotedNumber(text), value)
}

// isQuotedNumber matches the numbers that JSON holds as strings: 64-bit integers, NaN and the infinities.
func isQuotedNumber(text string) string {
	return text + " IN ('NaN', 'Infinity', '-Infinity') OR " + matches(text, tables.Integer)
}

// instant keeps seconds and their fraction apart, since a double cannot hold the sum exactly.
func instant(seconds, micros string) string {
	return "to_timestamp(" + seconds + ") + (" + micros + ") * interval '1 microsecond'"
}
