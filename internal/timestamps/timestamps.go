// Package timestamps writes instants in the chosen mode, for every format.
package timestamps

import (
	"errors"

	"github.com/protobridge/protobridge/internal/jsonout"
)

// Mode is a way to write an instant in JSON.
type Mode uint8

// The modes, each with 2020-09-20T23:50:54.322Z as its example.
const (
	Google        Mode = iota // "2020-09-20T23:50:54.322Z"
	Unix                      // 1600645854
	PreserveProto             // {"seconds":1600645854,"nanos":322000000}
	UnixMillis                // 1600645854322
	UnixMicros                // 1600645854322000
)

// Names are the modes as the setting spells them, indexed by Mode.
var Names = [...]string{"GOOGLE", "UNIX", "PRESERVE_PROTO", "UNIX_MILLIS", "UNIX_MICROS"}

func (m Mode) String() string { return Names[m] }

// ErrRange is the error of an instant that a Protobuf Timestamp cannot hold.
var ErrRange = errors.New("time is out of range (years 1 to 9999, nanos 0 to 999999999)")

// Append appends the instant as a JSON value. On error it returns dst unchanged.
func (m Mode) Append(dst []byte, seconds int64, nanos int32) ([]byte, error) {
	if !InRange(seconds) || nanos < 0 || nanos > 999999999 {
		return dst, ErrRange
	}
	switch m {
	case Unix:
		return jsonout.Int(dst, seconds), nil
	case UnixMillis:
		return jsonout.Int(dst, seconds*1e3+int64(nanos)/1e6), nil
	case UnixMicros:
		return jsonout.Int(dst, seconds*1e6+int64(nanos)/1e3), nil
	case PreserveProto:
		dst = jsonout.Int(append(dst, `{"seconds":`...), seconds)
		return append(jsonout.Uint(append(dst, `,"nanos":`...), uint64(nanos)), '}'), nil
	}
	dst = AppendDate(append(dst, '"'), seconds)
	return append(AppendClock(append(dst, 'T'), seconds, nanos), 'Z', '"'), nil
}

// Split turns a count of units since 1970 into seconds and nanos, rounding
// towards the past. perSecond is 1e3, 1e6 or 1e9.
func Split(count, perSecond int64) (seconds int64, nanos int32) {
	seconds, rest := count/perSecond, count%perSecond
	if rest < 0 {
		seconds, rest = seconds-1, rest+perSecond
	}
	return seconds, int32(rest * (1e9 / perSecond))
}

// The first and the last second of the years 1 to 9999.
const (
	minSeconds = -62135596800
	maxSeconds = 253402300799
)

// InRange reports whether seconds since 1970 fall in the years 1 to 9999.
func InRange(seconds int64) bool { return seconds >= minSeconds && seconds <= maxSeconds }
