package jsonout

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
)

// Float64 appends the shortest number that reads back as f, or "NaN", "Infinity" or "-Infinity".
func Float64(dst []byte, f float64) []byte {
	if abs := math.Abs(f); abs >= 1e-6 && abs < 1<<52 {
		b := math.Float64bits(f)
		// Measurements and prices have few places. A double tells all numbers of
		// 15 digits apart, so if one of them reads back as f, it is the shortest.
		if scaled := int64(abs*1e8 + 0.5); abs < 1e7 && float64(scaled)/1e8 == abs {
			return appendEightPlaces(appendWhole(dst, b>>63, uint64(scaled)/1e8), uint64(scaled)%1e8)
		}
		return appendShortest(dst, b>>63, b&(1<<52-1)|1<<52, 1075-b>>52&0x7ff)
	}
	return appendRare(dst, f, 64)
}

// Float32 is Float64 for single precision.
func Float32(dst []byte, f float32) []byte {
	b := uint64(math.Float32bits(f))
	// 2^-12 lies midway between two shortest numbers, and strconv has its own way with that tie.
	if abs := math.Float32frombits(uint32(b) &^ (1 << 31)); abs >= 1e-6 && abs < 1<<23 && abs != 0x1p-12 {
		return appendShortest(dst, b>>31, b&(1<<23-1)|1<<23, 150-b>>23&0xff)
	}
	return appendRare(dst, float64(f), 32)
}

// appendRare leaves the very small and the very large to strconv.
func appendRare(dst []byte, f float64, size int) []byte {
	abs := math.Abs(f)
	switch {
	case math.Float64bits(f) == 0:
		return append(dst, '0')
	case math.IsNaN(f):
		return append(dst, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	case f == 0 || abs >= 1e-6 && abs < 1e21:
		return strconv.AppendFloat(dst, f, 'f', -1, size)
	}
	dst = strconv.AppendFloat(dst, f, 'e', -1, size)
	if n := len(dst); string(dst[n-4:n-1]) == "e-0" { // 1e-07 is 1e-7 in ProtoJSON
		dst = append(dst[:n-2], dst[n-1])
	}
	return dst
}

// appendShortest appends mantissa ÷ 2^shift, for a shift of 1 to 72. In that
// range the product with a power of ten fits in 128 bits, so every step is exact.
func appendShortest(dst []byte, sign, mantissa, shift uint64) []byte {
	whole := mantissa >> shift
	dst = appendWhole(dst, sign, whole)
	fraction := mantissa - whole<<shift
	if fraction == 0 {
		return dst
	}

	// With this many places, neighbouring floats are 1 to 10 last digits
	// apart. In units of 2^-point of a last digit, they are gap apart.
	places := shift*78913>>18 + 1 // 78913 ÷ 2^18 is log10(2)
	gap, point := powersOf5[places], (shift-places)&63
	high, low := bits.Mul64(fraction, gap)
	digits, rest := high<<1<<(63-point)|low>>point, low&(1<<point-1)

	// What lies within half a gap reads back as this float: at most one number
	// that ends in 0, which is then the shortest, and always the nearest.
	// Powers of two have a narrower gap below, but none here falls into it.
	tens := (digits + (rest+gap>>1)>>point) / 10 * 10
	nearest := digits + (2*rest+digits&1+1<<point-1)>>1>>point // a tie goes to the even digit
	if int64((digits-tens)<<point+rest) <= int64(gap>>1) {
		nearest = tens
	}
	if places <= 8 {
		return appendEightPlaces(dst, nearest*powersOf5[8-places]<<(8-places))
	}
	return appendFraction(dst, nearest, places)
}

func appendWhole(dst []byte, sign, whole uint64) []byte {
	dst = append(dst, '-')[:len(dst)+int(sign)]
	if whole >= 1e4 {
		return Uint(dst, whole)
	}
	return appendUnpadded(dst, uint64(fourDigits[whole])<<32)
}

// appendEightPlaces is appendFraction for digits ÷ 10^8, and appends nothing for 0.
func appendEightPlaces(dst []byte, digits uint64) []byte {
	if digits == 0 {
		return dst
	}
	return appendTrimmed(append(dst, '.'), eightDigits(digits))
}

// appendTrimmed appends eight digits without the zeros that end them.
func appendTrimmed(dst []byte, digits uint64) []byte {
	return binary.LittleEndian.AppendUint64(dst, digits|zeros)[:len(dst)+8-bits.LeadingZeros64(digits)>>3]
}

// appendFraction appends digits ÷ 10^places, which is between 0 and 1, from
// the point to the last digit that is not 0.
func appendFraction(dst []byte, digits, places uint64) []byte {
	dst = append(dst, '.')
	if places > 16 {
		lead := (eightDigits(digits/1e16) | zeros) >> (8 * (24 - places))
		dst = binary.LittleEndian.AppendUint64(dst, lead)[:len(dst)+int(places-16)]
		if digits, places = digits%1e16, 16; digits == 0 {
			return dst
		}
	}
	digits *= powersOf5[16-places] << ((16 - places) & 63)
	last := eightDigits(digits / 1e8)
	if digits%1e8 != 0 {
		dst = binary.LittleEndian.AppendUint64(dst, last|zeros)
		last = eightDigits(digits % 1e8)
	}
	return appendTrimmed(dst, last)
}

var powersOf5 = func() (powers [23]uint64) {
	powers[0] = 1
	for i := 1; i < len(powers); i++ {
		powers[i] = 5 * powers[i-1]
	}
	return powers
}()
