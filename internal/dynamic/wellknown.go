package dynamic

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/protobridge/protobridge/internal/jsonout"
	"github.com/protobridge/protobridge/internal/timestamps"
)

// The tags of the fields of the types in this file. Any other is a stray.
const (
	secondsTag   = 1<<3 | uint64(protowire.VarintType)
	nanosTag     = 2<<3 | uint64(protowire.VarintType)
	pathTag      = 1<<3 | uint64(protowire.BytesType)
	unscaledTag  = 1<<3 | uint64(protowire.BytesType)
	precisionTag = 2<<3 | uint64(protowire.VarintType)
	scaleTag     = 3<<3 | uint64(protowire.VarintType)
)

// readTime reads a Timestamp or a Duration.
func (w *walker) readTime(wire []byte) (seconds int64, nanos int32, err error) {
	for at := 0; at < len(wire); {
		tag, number, _, end := readCommon(wire, at)
		if end == 0 {
			if tag, number, _, end, err = w.readAny(wire, at); err != nil {
				return 0, 0, err
			}
		}
		switch at = end; tag {
		case secondsTag:
			seconds = int64(number)
		case nanosTag:
			nanos = int32(number)
		default:
			return 0, 0, errStray
		}
	}
	return seconds, nanos, nil
}

func (w *walker) timestamp(dst []byte, p *Plan, wire []byte) ([]byte, error) {
	seconds, nanos, err := w.readTime(wire)
	if err != nil {
		return dst, err
	}
	if dst, err = p.compiler.opts.Timestamps.Append(dst, seconds, nanos); err != nil {
		return dst, errTime
	}
	return dst, nil
}

const maxDurationSeconds = 315576000000 // 10,000 years

func (w *walker) duration(dst, wire []byte) ([]byte, error) {
	seconds, nanos, err := w.readTime(wire)
	if err != nil {
		return dst, err
	}
	if dst = append(dst, '"'); seconds < 0 || nanos < 0 {
		dst, seconds, nanos = append(dst, '-'), -seconds, -nanos
	}
	if seconds < 0 || seconds > maxDurationSeconds || nanos < 0 || nanos >= 1e9 {
		return dst, errDuration
	}
	return append(timestamps.AppendFraction(jsonout.Int(dst, seconds), nanos), 's', '"'), nil
}

func (w *walker) decimal(dst, wire []byte) ([]byte, error) {
	var unscaled []byte
	var scale int32
	for len(wire) > 0 {
		tag, number, data, size, err := w.next(wire)
		switch {
		case err != nil:
			return dst, err
		case tag == unscaledTag:
			unscaled = data
		case tag == scaleTag:
			scale = int32(number)
		case tag != precisionTag:
			return dst, errStray
		}
		wire = wire[size:]
	}
	return jsonout.Decimal(dst, unscaled, int(scale))
}

func (w *walker) fieldMask(dst, wire []byte) ([]byte, error) {
	dst = append(dst, '"')
	for start := len(dst); len(wire) > 0; {
		tag, _, path, size, err := w.next(wire)
		if err != nil {
			return dst, err
		}
		if wire = wire[size:]; tag != pathTag {
			return dst, errStray
		}
		if !isSnakeCasePath(path) {
			return dst, errMaskPath
		}
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst = appendCamelCase(dst, path)
	}
	return append(dst, '"'), nil
}

// isSnakeCasePath reports whether path is names joined by dots, and could be
// told from its camel case again.
func isSnakeCasePath(path []byte) bool {
	previous := byte('.')
	for _, c := range path {
		switch {
		case isLower(c):
		case previous == '_':
			return false
		case c == '_':
		case previous == '.' || c != '.' && (c < '0' || c > '9'):
			return false
		}
		previous = c
	}
	return previous != '.' && previous != '_'
}
