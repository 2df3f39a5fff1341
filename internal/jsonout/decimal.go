package jsonout

import (
	"math/big"
	"math/bits"

	"github.com/protobridge/protobridge/internal/fault"
)

// The limits of a decimal. A few bytes could otherwise ask for gigabytes of
// zeros, and the time to find the digits grows faster than their number.
const (
	MaxDecimalScale = 16383   // either way; the most that PostgreSQL's numeric holds
	MaxDecimalBytes = 8 << 10 // of the unscaled value: over 19,000 digits
)

// The errors of a decimal past a limit.
var (
	ErrDecimalScale = fault.Record(fault.Limit, "decimal's scale is past the limit of ±%d", MaxDecimalScale)
	ErrDecimalSize  = fault.Record(fault.Limit, "decimal is larger than the limit of %d KiB", MaxDecimalBytes>>10)
)

// Decimal appends unscaled × 10^-scale as an exact JSON string. unscaled is
// big-endian two's complement; up to 16 bytes of it need no allocation.
// On error it returns dst at its original length.
func Decimal(dst, unscaled []byte, scale int) ([]byte, error) {
	switch {
	case scale < -MaxDecimalScale || scale > MaxDecimalScale:
		return dst, ErrDecimalScale
	case len(unscaled) > MaxDecimalBytes:
		return dst, ErrDecimalSize
	}
	dst = append(dst, '"')
	negative := len(unscaled) > 0 && unscaled[0] >= 0x80
	if negative {
		dst = append(dst, '-')
	}
	start := len(dst)
	dst = appendMagnitude(dst, unscaled, negative)

	switch digits := len(dst) - start; {
	case scale > 0:
		// Make room for the point, and for zeros if it falls before the digits.
		padding := max(0, scale+1-digits)
		dst = appendZeros(dst, padding+1)
		point := len(dst) - scale - 1
		moved := min(scale, digits)
		copy(dst[len(dst)-moved:], dst[start+digits-moved:start+digits])
		if padding > 0 {
			appendZeros(dst[:start], padding+1)
		}
		dst[point] = '.'
	case dst[start] != '0':
		dst = appendZeros(dst, -scale)
	}
	return append(dst, '"'), nil
}

func appendZeros(dst []byte, count int) []byte {
	for range count {
		dst = append(dst, '0')
	}
	return dst
}

// appendMagnitude appends the digits of a two's complement number, without its sign.
func appendMagnitude(dst, number []byte, negative bool) []byte {
	if len(number) > 16 {
		n := new(big.Int).SetBytes(number)
		if negative {
			n.Sub(new(big.Int).Lsh(big.NewInt(1), uint(8*len(number))), n)
		}
		return n.Append(dst, 10)
	}
	var high, low, flip, carry uint64
	if negative {
		flip = 0xff
	}
	for _, b := range number {
		high, low = high<<8|low>>56, low<<8|(uint64(b)^flip)
	}
	low, carry = bits.Add64(low, flip&1, 0)
	if high += carry; high == 0 {
		return Uint(dst, low)
	}
	high, low = bits.Div64(high, low, 1e19) // the quotient fits: the magnitude is at most 2^127
	dst = Uint(dst, high)
	for limit := uint64(1e18); limit > max(low, 1); limit /= 10 {
		dst = append(dst, '0')
	}
	return Uint(dst, low)
}
