package tables

import (
	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/timestamps"
)

// An Encoding says how a field is written in JSON. Its values are stored.
type Encoding string

// The encodings. They are decode's kinds, with the timestamp mode resolved.
const (
	JSON         Encoding = "json"
	Bool         Encoding = "bool"
	Int32        Encoding = "int32"
	Int64        Encoding = "int64"
	Uint64       Encoding = "uint64"
	Decimal      Encoding = "decimal"
	Float32      Encoding = "float32"
	Float64      Encoding = "float64"
	Text         Encoding = "text"
	Bytes        Encoding = "bytes"
	Date         Encoding = "date"
	Time         Encoding = "time"
	DateTime     Encoding = "datetime"
	RFC3339      Encoding = "rfc3339"
	UnixSeconds  Encoding = "unix"
	UnixMillis   Encoding = "unix_millis"
	UnixMicros   Encoding = "unix_micros"
	SecondsNanos Encoding = "seconds_nanos"
)

// The encodings by which integers are read. No layout holds them.
const (
	Integer Encoding = "integer" // signed or unsigned, of up to 38 digits
	Number  Encoding = "number"  // an integer or a float
	// IntegerAsFloat reads an integer into a float column, and gives NULL if a double would round it.
	IntegerAsFloat Encoding = "integer_as_float"
)

var (
	kindEncodings = [...]Encoding{
		decode.JSON: JSON, decode.Bool: Bool, decode.Int32: Int32, decode.Int64: Int64, decode.Uint64: Uint64,
		decode.Float32: Float32, decode.Float64: Float64, decode.Decimal: Decimal, decode.Text: Text, decode.Bytes: Bytes,
		decode.TimestampText: RFC3339, decode.LocalTimestamp: DateTime, decode.Date: Date, decode.TimeOfDay: Time,
	}
	modeEncodings = [...]Encoding{
		timestamps.Google: RFC3339, timestamps.Unix: UnixSeconds, timestamps.PreserveProto: SecondsNanos,
		timestamps.UnixMillis: UnixMillis, timestamps.UnixMicros: UnixMicros,
	}
)

func encodingOf(kind decode.Kind, mode timestamps.Mode) Encoding {
	if kind == decode.Timestamp {
		return modeEncodings[mode]
	}
	return kindEncodings[kind]
}

// columnType names the type of the column that holds the encoding.
func (e Encoding) columnType() string {
	switch e {
	case RFC3339, UnixSeconds, UnixMillis, UnixMicros, SecondsNanos:
		return "timestamp"
	}
	return string(e)
}

// widen returns the widest encoding of a numeric encoding's family, and "" for any other encoding.
func (e Encoding) widen() Encoding {
	switch e {
	case Int32, Int64, Uint64:
		return Integer
	case Float32, Float64:
		return Float64
	case Decimal:
		return Decimal
	}
	return ""
}

// includes reports whether every value of other is a value of e.
func (e Encoding) includes(other Encoding) bool {
	switch e {
	case Int64:
		return other == Int32 || other == Int64
	case Integer:
		return other.widen() == Integer
	case Float64, Number:
		return other.widen() == Integer || other.widen() == Float64
	}
	return e == other
}

// PerSecond returns the units in a second of the three Unix encodings.
func (e Encoding) PerSecond() int64 {
	return map[Encoding]int64{UnixSeconds: 1, UnixMillis: 1e3, UnixMicros: 1e6}[e]
}

const (
	// Year 0 is left to the sinks, whose ranges differ.
	day = `(?:[0-9]{4}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)` +
		`|(?:[0-9]{2}(?:0[48]|[2468][048]|[13579][26])|(?:[02468][048]|[13579][26])00)-02-29)`
	clock = `(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:[.][0-9]+)?`
	zone  = `(?:[Zz]|[+-](?:0[0-9]|1[0-5]):[0-5][0-9])`
)

// Pattern returns the regular expression that a value's text must match before
// it is cast, in syntax that both warehouses read. A cast that failed would
// fail a whole query, or an insert.
func (e Encoding) Pattern() string {
	return "^" + map[Encoding]string{
		Integer:  `-?[0-9]{1,38}(?:[.]0{1,99})?`,
		Decimal:  `-?[0-9]+(?:[.][0-9]+)?`,
		Bytes:    `[A-Za-z0-9+/]*={0,2}`,
		Date:     day,
		Time:     clock,
		DateTime: day + `[Tt ]` + clock,
		RFC3339:  day + `[Tt ]` + clock + zone,
	}[e] + "$"
}
