package timestamps

import "encoding/binary"

const (
	secondsPerDay   = 24 * 60 * 60
	daysPer400Years = 146097
	daysPer4Years   = 1461
)

// AppendDate appends the UTC day of an instant that is InRange, as 2024-02-29.
func AppendDate(dst []byte, seconds int64) []byte {
	// Days count from 1 March of the year 0, so a leap day is the last of its
	// year, and counting in quarter days makes centuries and years even.
	days := uint32(uint64(seconds-minSeconds)/secondsPerDay) + 306
	quarters := 4*days + 3
	century := quarters / daysPer400Years
	quarters = quarters%daysPer400Years | 3
	year := quarters / daysPer4Years
	date := monthDays[quarters%daysPer4Years/4]
	if year += uint32(date.nextYear); year == 100 {
		century, year = century+1, 0
	}
	dst = binary.LittleEndian.AppendUint64(dst, pair(century)|pair(year)<<16|'-'<<32|uint64(date.month)<<40|'-'<<56)
	return binary.LittleEndian.AppendUint16(dst, date.day)
}

// monthDays holds the text of each day of a year that starts on 1 March.
var monthDays = func() (table [366]struct{ month, day, nextYear uint16 }) {
	for i := range uint32(len(table)) {
		month := (5*i + 2) / 153 // from March on, every five months have 153 days
		table[i].month = uint16(pair((month+2)%12 + 1))
		table[i].day = uint16(pair(i - (153*month+2)/5 + 1))
		table[i].nextYear = uint16(month / 10)
	}
	return table
}()

// AppendClock appends the UTC time of day, as 09:47:25 with a fraction of 0, 3, 6 or 9 digits.
func AppendClock(dst []byte, seconds int64, nanos int32) []byte {
	second := uint32(uint64(seconds-minSeconds) % secondsPerDay)
	minute, hour := second/60, second/3600
	text := pair(hour) | ':'<<16 | pair(minute-60*hour)<<24 | ':'<<40 | pair(second-60*minute)<<48
	return AppendFraction(binary.LittleEndian.AppendUint64(dst, text), nanos)
}

// AppendFraction appends 0 to 999999999 nanoseconds as a point and 3, 6 or 9
// digits, or nothing for 0.
func AppendFraction(dst []byte, nanos int32) []byte {
	if nanos == 0 {
		return dst
	}
	dst = append(dst, '.')
	for rest := uint32(nanos); rest != 0; rest = rest % 1e6 * 1e3 {
		three := rest / 1e6
		dst = binary.LittleEndian.AppendUint16(append(dst, '0'+byte(three/100)), uint16(pair(three%100)))
	}
	return dst
}

// pair returns the two digits of a number below 100, the first in the low byte.
func pair(n uint32) uint64 { return uint64(pairs[n&127]) }

var pairs = func() (table [128]uint16) {
	for n := range uint16(100) {
		table[n] = '0' + n/10 | ('0'+n%10)<<8
	}
	return table
}()
