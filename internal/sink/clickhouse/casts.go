package clickhouse

import (
	"fmt"
	"slices"

	"github.com/protobridge/protobridge/internal/sink/tables"
)

// ClickHouse's parser gives up on a whole value that has a number past 64 bits
// or half a surrogate pair, and rounds a long integer that has a fraction. For
// such rows alone, mendedColumn holds the value with those numbers as strings
// and without those halves.
const (
	mendedColumn = tables.HiddenPrefix + "mended"
	longNumber   = `-?(?:[0-9]{16,}(?:[.][0-9]+)?(?:[eE][+-]?[0-9]+)?|[0-9]+(?:[.][0-9]+)?[eE][+]?0*[1-9][0-9]{2,})`
	// The first group keeps strings and short numbers whole. The second is set between control characters, which JSON lacks.
	tokens        = `("(?:[^"\\]|\\.)*")|(` + longNumber + `)|([0-9.eE+-]+)`
	loneSurrogate = `(\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\[^u])|\\u[dD][89a-fA-F]..`
)

var mendedDDL = fmt.Sprintf(`%s Nullable(String) MATERIALIZED if(isValidJSON(ifNull(_value, '0')) AND NOT match(ifNull(_value, ''), '[0-9]{16}[.]0'), NULL,
	replaceRegexpAll(replaceAll(replaceRegexpAll(replaceRegexpAll(_value, %s, '\\1'), %s, '\\1\x01\\2\x02\\3'), '\x01\x02', ''), '[\x01\x02]', '"'))`,
	mendedColumn, literal(loneSurrogate), literal(tokens))

// topLevel is the value as the parser takes it. All of a table's columns share
// this expression, so an insert parses a row once for them.
const topLevel = "coalesce(" + mendedColumn + ", _value, '')"

// read returns a column type, and the expression for a member of _value. Its
// functions never throw, as that would fail the insert.
func (r timeRanges) read(m tables.Member) (sqlType, value string) {
	json := "CAST(JSONExtractKeysAndValuesRaw(" + topLevel + "), 'Map(String, String)')[" + literal(m.Key) + "]"
	if m.Whole {
		json = "JSONExtractRaw(" + topLevel + ")"
	}
	if m.Encoding == tables.JSON {
		json = readVerbatim(m, json)
	}
	sqlType, value = r.cast(json, m.Encoding)
	return "Nullable(" + sqlType + ")", value
}

func (r timeRanges) cast(json string, e tables.Encoding) (sqlType, value string) {
	text := "JSONExtractString(" + json + ")"
	switch e {
	case tables.Bool:
		return "Bool", "if(" + json + " IN ('true', 'false'), " + json + " = 'true', NULL)"
	case tables.Integer:
		return "Int128", integer(json, 38)
	case tables.Decimal:
		return "Decimal(76, 38)", fmt.Sprintf(`toDecimal256OrNull(if(match(%[1]s, '^"?-?[0-9]{1,38}(?:[.][0-9]+)?"?$'), extract(%[1]s, '-?[0-9]+(?:[.][0-9]{1,38})?'), NULL), 38)`, json)
	case tables.Float64:
		return "Float64", float(json)
	case tables.IntegerAsFloat:
		return "Float64", fmt.Sprintf("if(toInt128(toFloat64(%[1]s)) = %[1]s, toFloat64(%[1]s), NULL)", integer(json, 38))
	case tables.Text:
		return "String", fmt.Sprintf(`multiIf(startsWith(%[1]s, '"'), %[2]s, match(%[1]s, '^[0-9-]'), %[1]s, NULL)`, json, text)
	case tables.Bytes:
		return "String", fmt.Sprintf(`if(startsWith(%s, '"') AND length(%[2]s) %% 4 = 0 AND match(%[2]s, %[3]s), tryBase64Decode(%[2]s), NULL)`, json, text, literal(e.Pattern()))
	case tables.Time:
		return "String", "nullIf(" + matching(text, e) + ", '')"
	case tables.Date:
		return "Date32", r.buildDate(matching(text, e))
	case tables.DateTime, tables.RFC3339:
		return instantType, r.parseInstant(matching(text, e))
	case tables.UnixSeconds, tables.UnixMillis, tables.UnixMicros:
		return instantType, r.buildInstant(fmt.Sprintf("%s * %d", integer(json, 20), 1e6/e.PerSecond()))
	case tables.SecondsNanos:
		seconds, nanos := integer("JSONExtractRaw("+json+", 'seconds')", 20), "toInt64OrNull(extract(JSONExtractRaw("+json+", 'nanos'), '^[0-9]{1,9}$'))"
		return instantType, r.buildInstant(seconds + " * 1000000 + intDiv(" + nanos + ", 1000)")
	}
	return "String", "nullIf(nullIf(" + json + ", ''), 'null')"
}

const instantType = "DateTime64(6, 'UTC')"

// matching gives the text if it fits the encoding, and is empty otherwise.
func matching(text string, e tables.Encoding) string {
	return "extract(" + text + ", " + literal(e.Pattern()) + ")"
}

// integer reads an Int128 of at most maxDigits digits, because parsing wraps around silently.
func integer(json string, maxDigits int) string {
	return fmt.Sprintf(`toInt128OrNull(extract(%s, '^"?(-?[0-9]{1,%d})(?:[.]0{1,99})?"?$'))`, json, maxDigits)
}

// float reads numbers with the JSON parser, which rounds exactly where toFloat64 does not.
func float(json string) string {
	number := fmt.Sprintf(`JSONExtract(if(match(%[1]s, %[2]s), concat(trim(BOTH '"' FROM %[1]s), if(match(%[1]s, '[.eE]'), '', '.0')), if(startsWith(%[1]s, '"') OR %[1]s IN ('true', 'false'), '', %[1]s)), 'Nullable(Float64)')`,
		json, literal(`^"(?:-?[0-9]+|`+longNumber+`)"$`))
	return fmt.Sprintf(`if(%[1]s IN ('"NaN"', '"Infinity"', '"-Infinity"'), toFloat64OrNull(JSONExtractString(%[1]s)), nullIf(nullIf(%[2]s, inf), -inf))`, json, number)
}

// readVerbatim returns a member's JSON with the digits that _value has. The
// parser writes numbers again through a double, so reparsed, its output, serves
// only if it writes the whole value unchanged. Otherwise numbers pass through
// it as strings, and escapes as plain text, both marked with a tilde.
func readVerbatim(m tables.Member, reparsed string) string {
	const unchanged = "JSONExtractRaw(" + topLevel + ") = ifNull(_value, '')"
	json := replaceAll("if("+unchanged+", '', ifNull(_value, ''))", `~`, `~t`, `\\`, `~b~b`, `\"`, `~b~q`, `\`, `~b`)
	json = replaceAll(`replaceRegexpAll(`+json+`, '("[^"]*")|(-?[0-9][0-9.eE+-]*)', '\\1"~<\\2~>"')`, `"~<~>"`, ``)
	if m.Whole {
		json = "JSONExtractRaw(" + json + ")"
	} else { // by position, since the key may be written with escapes
		keys := "tupleElement(JSONExtractKeysAndValuesRaw(" + topLevel + "), 1)"
		json = fmt.Sprintf("tupleElement(JSONExtractKeysAndValuesRaw(%s), 2)[indexOf(%s, %s)]", json, keys, literal(m.Key))
	}
	return "if(" + unchanged + ", " + reparsed + ", " + replaceAll(json, `"~<`, ``, `~>"`, ``, `~q`, `"`, `~b`, `\`, `~t`, `~`) + ")"
}

// replaceAll applies pairs of a substring and its replacement to the expression text, in order.
func replaceAll(text string, pairs ...string) string {
	for pair := range slices.Chunk(pairs, 2) {
		text = "replaceAll(" + text + ", " + literal(pair[0]) + ", " + literal(pair[1]) + ")"
	}
	return text
}
