package jsonout

import (
	"encoding/binary"
	"math/bits"
)

// zeros is "00000000" as a word.
const zeros = '0' * eachByte

// Int appends n as a JSON number.
func Int(dst []byte, n int64) []byte {
	// The sign is written and then kept or not, since a branch on it is hard to predict.
	negative := uint64(n >> 63)
	dst = append(dst, '-')[:len(dst)+int(negative&1)]
	return Uint(dst, uint64(n)^negative-negative)
}

// Uint appends n as a JSON number.
func Uint(dst []byte, n uint64) []byte {
	if n >= 1e8 {
		return binary.LittleEndian.AppendUint64(Uint(dst, n/1e8), eightDigits(n%1e8)|zeros)
	}
	return appendUnpadded(dst, eightDigits(n))
}

// eightDigits spreads n, which is below 1e8, over the bytes of a word, with the first digit lowest.
func eightDigits(n uint64) uint64 {
	high := uint32(n) / 1e4
	return uint64(fourDigits[high]) | uint64(fourDigits[uint32(n)-high*1e4])<<32
}

var fourDigits = func() (table [1e4]uint32) {
	for n := range uint32(len(table)) {
		table[n] = n/1000 | n/100%10<<8 | n/10%10<<16 | n%10<<24
	}
	return table
}()

// appendUnpadded appends eight digits without the zeros that lead them.
func appendUnpadded(dst []byte, digits uint64) []byte {
	padding := bits.TrailingZeros64(digits|1<<56) & 56
	return binary.LittleEndian.AppendUint64(dst, (digits|zeros)>>padding)[:len(dst)+8-padding>>3]
}
