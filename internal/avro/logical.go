package avro

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"math"

	"github.com/protobridge/protobridge/internal/jsonout"
	"github.com/protobridge/protobridge/internal/timestamps"
)

// logical is a logical type that changes how a value is written. Its zero
// value is none.
type logical struct {
	name             string
	op               op
	perSecond        int64 // the unit of a time
	precision, scale int   // of a decimal
}

const (
	secondsPerDay = 24 * 60 * 60
	uuidSize      = 16
	durationSize  = 12
)

var logicalTypes = map[string]struct {
	base      kind
	size      int
	op        op
	perSecond int64
}{
	"big-decimal":            {base: kindBytes, op: opBigDecimal},
	"uuid":                   {base: kindFixed, size: uuidSize, op: opUUID},
	"duration":               {base: kindFixed, size: durationSize, op: opDuration},
	"date":                   {base: kindInt, op: opDate},
	"time-millis":            {base: kindInt, op: opTime, perSecond: 1e3},
	"time-micros":            {base: kindLong, op: opTime, perSecond: 1e6},
	"timestamp-millis":       {base: kindLong, op: opTimestamp, perSecond: 1e3},
	"timestamp-micros":       {base: kindLong, op: opTimestamp, perSecond: 1e6},
	"timestamp-nanos":        {base: kindLong, op: opTimestamp, perSecond: 1e9},
	"local-timestamp-millis": {base: kindLong, op: opLocalTimestamp, perSecond: 1e3},
	"local-timestamp-micros": {base: kindLong, op: opLocalTimestamp, perSecond: 1e6},
	"local-timestamp-nanos":  {base: kindLong, op: opLocalTimestamp, perSecond: 1e9},
}

// parseLogical ignores an unknown or invalid logical type, as the specification asks.
func parseLogical(s *Schema, o jsonObject) logical {
	name, _ := o["logicalType"].(string)
	if t, ok := logicalTypes[name]; ok && t.base == s.kind && t.size == s.size {
		return logical{name: name, op: t.op, perSecond: t.perSecond}
	}
	if s.kind != kindBytes && s.kind != kindFixed {
		return logical{}
	}
	precision, hasPrecision := natural(o["precision"])
	if scale, ok := parseConnectScale(o); ok {
		return logical{name: "decimal", op: opDecimal, precision: precision, scale: scale}
	}
	scale, hasScale := natural(o["scale"])
	if name != "decimal" || !hasPrecision || precision == 0 || !hasScale && o["scale"] != nil || scale > precision ||
		s.kind == kindFixed && float64(precision) > math.Log10(2)*(8*float64(s.size)-1) {
		return logical{}
	}
	return logical{name: name, op: opDecimal, precision: precision, scale: scale}
}

// parseConnectScale returns the scale of a decimal from Kafka Connect, which
// may be negative or above the precision. A converter with connect.meta.data
// off writes no connect.name, but still its default precision.
func parseConnectScale(o jsonObject) (int, bool) {
	const connectDecimal, connectPrecision = "org.apache.kafka.connect.data.Decimal", 64
	scale, hasScale := parseInt32(o["scale"])
	if o["connect.name"] != connectDecimal {
		precision, _ := natural(o["precision"])
		return scale, hasScale && o["logicalType"] == "decimal" && (scale < 0 || precision == connectPrecision && o["type"] == "bytes")
	}
	if hasScale {
		return scale, true
	}
	parameters, _ := o["connect.parameters"].(jsonObject)
	text, _ := parameters["scale"].(string)
	return parseInt32(json.Number(text))
}

var (
	errTimeOfDay  = errors.New("time of day is out of range")
	errBigDecimal = errors.New("invalid big-decimal")
)

// appendCalendar appends a date, a time of day or a local timestamp.
func appendCalendar(dst []byte, s *step, n int64) ([]byte, error) {
	seconds, nanos := n*secondsPerDay, int32(0)
	if s.op != opDate {
		seconds, nanos = timestamps.Split(n, s.perSecond)
	}
	dst = append(dst, '"')
	switch {
	case s.op == opTime && (seconds < 0 || seconds >= secondsPerDay):
		return dst, errTimeOfDay
	case !timestamps.InRange(seconds):
		return dst, timestamps.ErrRange
	case s.op == opTime:
		dst = timestamps.AppendClock(dst, seconds, nanos)
	case s.op == opDate:
		dst = timestamps.AppendDate(dst, seconds)
	default:
		dst = timestamps.AppendClock(append(timestamps.AppendDate(dst, seconds), 'T'), seconds, nanos)
	}
	return append(dst, '"'), nil
}

// appendBinary appends the contents of a bytes or a fixed.
func appendBinary(dst []byte, s *step, data []byte) ([]byte, error) {
	switch s.op {
	case opDecimal:
		return jsonout.Decimal(dst, data, s.scale)
	case opBigDecimal:
		inner := walk{src: data}
		unscaled, at := inner.bytes(0)
		if at == failed {
			return dst, errBigDecimal
		}
		scale, at := inner.int(at)
		if at != len(data) {
			return dst, errBigDecimal
		}
		return jsonout.Decimal(dst, unscaled, int(scale))
	case opUUID:
		dst = hex.AppendEncode(append(dst, '"'), data[:4])
		for _, group := range [...][]byte{data[4:6], data[6:8], data[8:10], data[10:]} {
			dst = hex.AppendEncode(append(dst, '-'), group)
		}
		return append(dst, '"'), nil
	case opDuration:
		for i, key := range [...]string{`{"months":`, `,"days":`, `,"milliseconds":`} {
			dst = jsonout.Uint(append(dst, key...), uint64(binary.LittleEndian.Uint32(data[4*i:])))
		}
		return append(dst, '}'), nil
	}
	return jsonout.Base64(dst, data), nil
}
