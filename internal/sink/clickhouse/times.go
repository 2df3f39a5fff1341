package clickhouse

import (
	"context"
	"fmt"
	"time"

	"github.com/protobridge/protobridge/internal/sink/tables"
)

// A yearRange includes both years.
type yearRange struct{ first, last int }

var (
	allYears = yearRange{1, 9999}
	// classicYears is the range of Date32 and DateTime64 in release 25.8 and before.
	classicYears = yearRange{1900, 2299}
)

func (r yearRange) firstMicro() int64 {
	return time.Date(r.first, time.January, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
}

func (r yearRange) lastMicro() int64 {
	return time.Date(r.last+1, time.January, 1, 0, 0, 0, 0, time.UTC).UnixMicro() - 1
}

// timeRanges holds the years that the server's Date32 and DateTime64 can show.
type timeRanges struct{ dates, instants yearRange }

func (r timeRanges) String() string {
	return fmt.Sprintf("%d-%d,%d-%d", r.dates.first, r.dates.last, r.instants.first, r.instants.last)
}

// probeTimeRanges tries the bounds, since the two types grew in releases of their own.
func (db *database) probeTimeRanges(ctx context.Context) (timeRanges, error) {
	ranges := timeRanges{dates: classicYears, instants: classicYears}
	found, err := query[struct{ Dates, Instants int }](ctx, db.client, fmt.Sprintf(
		`SELECT arrayAll(d -> ifNull(toString(toDate32OrNull(d)), '') = d, ['0001-01-01', '9999-12-31']) AS dates,
		arrayMap(n -> left(toString(fromUnixTimestamp64Micro(n, 'UTC')), 4), [toInt64(%d), toInt64(%d)]) = ['0001', '9999'] AS instants`,
		allYears.firstMicro(), allYears.lastMicro()))
	for _, wide := range found {
		if wide.Dates != 0 {
			ranges.dates = allYears
		}
		if wide.Instants != 0 {
			ranges.instants = allYears
		}
	}
	return ranges, err
}

// buildDate returns the Date32 nearest to text, which is a valid date or empty.
func (r timeRanges) buildDate(text string) string {
	return fmt.Sprintf("toDate32OrNull(if(%[1]s >= '0001', least(greatest(%[1]s, '%04[2]d-01-01'), '%04[3]d-12-31'), NULL))", text, r.dates.first, r.dates.last)
}

// buildInstant returns the DateTime64 nearest to micros since 1970. It is NULL
// outside the years 1 to 9999, as for a count in another unit.
func (r timeRanges) buildInstant(micros string) string {
	return fmt.Sprintf("if(%s BETWEEN %d AND %d, %s, NULL)", micros, allYears.firstMicro(), allYears.lastMicro(), r.clampInstant(micros))
}

// parseInstant returns the DateTime64 nearest to text, which is a valid time or empty.
// A lambda names text once, since the server analyses every copy at every insert.
func (r timeRanges) parseInstant(text string) string {
	const parameter = tables.HiddenPrefix + "text"
	return fmt.Sprintf("arrayMap(%[1]s -> if(%[1]s >= '0001', %[2]s, NULL), [%[3]s])[1]", parameter, r.clampInstant(parseMicros(parameter)), text)
}

func (r timeRanges) clampInstant(micros string) string {
	return fmt.Sprintf("fromUnixTimestamp64Micro(least(greatest(toInt64(%s), %d), %d), 'UTC')", micros, r.instants.firstMicro(), r.instants.lastMicro())
}

// parseMicros returns the microseconds since 1970 of text, which is a valid time
// with or without a zone, or empty. The server's parsers know only the years of its types.
func parseMicros(text string) string {
	const julianDayOf1970 = 40587
	parseSeconds := func(hoursAndMinutes string) string {
		return fmt.Sprintf("toInt64OrZero(left(%[1]s, 2)) * 3600 + toInt64OrZero(right(%[1]s, 2)) * 60", hoursAndMinutes)
	}
	return fmt.Sprintf(`((toInt64(toModifiedJulianDayOrNull(left(%[1]s, 10))) - %[2]d) * 86400 + %[3]s + toInt64OrZero(substring(%[1]s, 18, 2))`+
		` + (%[4]s) * transform(substring(%[1]s, -6, 1), ['+', '-'], [-1, 1], 0)) * 1000000 + toInt64OrZero(rightPad(extract(%[1]s, '[.]([0-9]{1,6})'), 6, '0'))`,
		text, julianDayOf1970, parseSeconds("substring("+text+", 12, 5)"), parseSeconds("right("+text+", 5)"))
}
