package timestamps

import (
	"errors"
	"math"
	"testing"
	"time"
)

func TestModes(t *testing.T) {
	for _, c := range []struct {
		seconds int64
		nanos   int32
		want    [len(Names)]string
	}{
		{1600645854, 322000000, [...]string{`"2020-09-20T23:50:54.322Z"`, "1600645854", `{"seconds":1600645854,"nanos":322000000}`, "1600645854322", "1600645854322000"}},
		{0, 0, [...]string{`"1970-01-01T00:00:00Z"`, "0", `{"seconds":0,"nanos":0}`, "0", "0"}},
		{0, 1, [...]string{`"1970-01-01T00:00:00.000000001Z"`, "0", `{"seconds":0,"nanos":1}`, "0", "0"}},
		{-2, 500010000, [...]string{`"1969-12-31T23:59:58.500010Z"`, "-2", `{"seconds":-2,"nanos":500010000}`, "-1500", "-1499990"}},
		{minSeconds, 0, [...]string{`"0001-01-01T00:00:00Z"`, "-62135596800", `{"seconds":-62135596800,"nanos":0}`, "-62135596800000", "-62135596800000000"}},
		{maxSeconds, 999999999, [...]string{`"9999-12-31T23:59:59.999999999Z"`, "253402300799", `{"seconds":253402300799,"nanos":999999999}`, "253402300799999", "253402300799999999"}},
	} {
		for mode, want := range c.want {
			if got, err := Mode(mode).Append([]byte("x"), c.seconds, c.nanos); err != nil || string(got) != "x"+want {
				t.Errorf("%s: got %s, %v, want x%s", Mode(mode), got, err, want)
			}
		}
	}
}

func TestEveryModeRefusesTheSameInstants(t *testing.T) {
	for mode := range Mode(len(Names)) {
		for _, c := range [][2]int64{{minSeconds - 1, 0}, {maxSeconds + 1, 0}, {math.MinInt64, 0}, {0, -1}, {0, 1e9}} {
			if got, err := mode.Append([]byte("x"), c[0], int32(c[1])); !errors.Is(err, ErrRange) || string(got) != "x" {
				t.Errorf("%s, %v: got %s, %v", mode, c, got, err)
			}
		}
	}
}

func TestEveryDayMatchesTime(t *testing.T) {
	var got, want []byte
	// A step just short of a day also visits every second of the day.
	for seconds := int64(minSeconds); seconds <= maxSeconds; seconds += secondsPerDay - 1 {
		got = append(AppendClock(append(AppendDate(got[:0], seconds), 'T'), seconds, 0), 'Z')
		if want = time.Unix(seconds, 0).UTC().AppendFormat(want[:0], time.RFC3339); string(got) != string(want) {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}

func TestSplitRoundsTowardsThePast(t *testing.T) {
	for _, c := range [][4]int64{{1500, 1e3, 1, 5e8}, {-1, 1e3, -1, 999e6}, {-1e6, 1e6, -1, 0}, {-1, 1e9, -1, 999999999}} {
		if seconds, nanos := Split(c[0], c[1]); seconds != c[2] || int64(nanos) != c[3] {
			t.Errorf("Split(%d, %d) = %d, %d", c[0], c[1], seconds, nanos)
		}
	}
}

func BenchmarkAppend(b *testing.B) {
	for mode := range Mode(len(Names)) {
		b.Run(mode.String(), func(b *testing.B) {
			dst := make([]byte, 0, 64)
			for i := int64(0); b.Loop(); i++ {
				if _, err := mode.Append(dst, 1600645854+i%1e8, 322000000); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
