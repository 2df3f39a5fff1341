package jsonout

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/protobridge/protobridge/internal/fault"
)

func newRandom() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

func TestIntegersMatchStrconv(t *testing.T) {
	numbers := []uint64{math.MaxUint64, 1 << 63, 1<<63 - 1}
	for power, i := uint64(1), 0; i < 20; power, i = power*10, i+1 {
		numbers = append(numbers, power-1, power, power+1, -power)
	}
	random := newRandom()
	for range 50000 {
		numbers = append(numbers, random.Uint64()>>random.IntN(64))
	}
	for _, n := range numbers {
		if got, want := string(Uint([]byte("x"), n)), "x"+strconv.FormatUint(n, 10); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
		if got, want := string(Int([]byte("x"), -int64(n))), "x"+strconv.FormatInt(-int64(n), 10); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}

// checkFloat compares with encoding/json, which formats floats as ProtoJSON does.
func checkFloat[F float32 | float64](t *testing.T, write func([]byte, F) []byte, f F) {
	want, err := json.Marshal(f)
	if err != nil {
		return // NaN or an infinity
	}
	if got := write([]byte("x"), f); string(got) != "x"+string(want) {
		t.Fatalf("%T %b: got %s, want x%s", f, f, got, want)
	}
}

func checkFloatAndNeighbours(t *testing.T, f float64) {
	for _, toward := range []float64{f, math.Inf(1), math.Inf(-1)} {
		checkFloat(t, Float64, math.Nextafter(f, toward))
		checkFloat(t, Float32, math.Nextafter32(float32(f), float32(toward)))
	}
}

func TestFloatsMatchStrconv(t *testing.T) {
	checkFloatAndNeighbours(t, math.Copysign(0, -1))
	for exponent := -1075; exponent <= 1023; exponent++ {
		checkFloatAndNeighbours(t, math.Ldexp(1, exponent))
		checkFloatAndNeighbours(t, -math.Pow10(exponent/3))
	}
	rounds := 10000
	if os.Getenv("TEST_LONG") == "true" {
		rounds = 5000000
	}
	random := newRandom()
	for range rounds {
		fewDigits := float64(random.Int64N(1e17)>>random.IntN(57)) / math.Pow10(random.IntN(23))
		fewBits := math.Ldexp(float64(random.Uint64()>>random.IntN(64)), -random.IntN(80)) // these make ties
		eightPlaces := float64(random.Int64N(2e15)>>random.IntN(51)) / 1e8
		for _, f := range []float64{fewDigits, -fewBits, eightPlaces, math.Float64frombits(random.Uint64())} {
			checkFloatAndNeighbours(t, f)
		}
	}
}

func TestEveryFloat32OfTheFastRange(t *testing.T) {
	step := uint32(4099)
	if os.Getenv("TEST_LONG") == "true" {
		step = 1
	}
	var got, want []byte
	for b := math.Float32bits(1e-6); b <= math.Float32bits(1<<23); b += step {
		f := math.Float32frombits(b)
		got, want = Float32(got[:0], f), strconv.AppendFloat(want[:0], float64(f), 'f', -1, 32)
		if !bytes.Equal(got, want) {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}

func TestFloatsThatAreNotNumbers(t *testing.T) {
	for want, f := range map[string]float64{`"NaN"`: math.NaN(), `"Infinity"`: math.Inf(1), `"-Infinity"`: math.Inf(-1)} {
		if wide, single := string(Float64(nil, f)), string(Float32(nil, float32(f))); wide != want || single != want {
			t.Errorf("got %s and %s, want %s", wide, single, want)
		}
	}
}

func checkText(t *testing.T, text []byte) {
	got, ok := String([]byte("x"), text)
	roomy, _ := String(append(make([]byte, 0, len(text)+3), 'x'), text)
	var back string
	switch {
	case !bytes.Equal(got, roomy):
		t.Fatalf("String(%q) = %q, but %q where dst has room", text, got, roomy)
	case ok != utf8.Valid(text), !ok && string(got) != "x":
		t.Fatalf("String(%q) = %q, %t", text, got, ok)
	case ok && (json.Unmarshal(got[1:], &back) != nil || back != string(text)):
		t.Fatalf("String(%q) = %s", text, got)
	case ok && (!StringFits(text, len(got)-1) || StringFits(text, len(got)-2)):
		t.Fatalf("StringFits(%q) does not turn at %d", text, len(got)-1)
	}
	if err := json.Unmarshal(Quote(nil, string(text)), &back); err != nil || back != strings.ToValidUTF8(string(text), "\uFFFD") {
		t.Fatalf("Quote(%q) reads back as %q, %v", text, back, err)
	}
	want := string(got)
	if !ok || bytes.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\n\r", r) }) {
		want = `x{"base64":"` + base64.StdEncoding.EncodeToString(text) + `"}`
	}
	if plain := Plain([]byte("x"), append([]byte{}, text...)); string(plain) != want {
		t.Fatalf("Plain(%q) = %s, want %s", text, plain, want)
	}
}

func TestEveryByteAtEveryPlace(t *testing.T) {
	for length := range 19 {
		for place := range length {
			for c := range 256 {
				text := bytes.Repeat([]byte("a"), length)
				text[place] = byte(c)
				checkText(t, text)
			}
		}
	}
}

func TestMixedText(t *testing.T) {
	parts := []string{"a", "plain text", `"`, `\`, "\n", "\x00", " ", "!", "#", "]", "é", "\u0085", "\u00a0", "東京", "😀", "\u2028"}
	random := newRandom()
	for range 10000 {
		var text []byte
		for range random.IntN(12) {
			text = append(text, parts[random.IntN(len(parts))]...)
		}
		checkText(t, text[:max(0, len(text)-random.IntN(2))])
	}
}

// The validator works on blocks of 32 bytes, so each fault is tried across their edges.
func TestEverySequenceAtEveryPlace(t *testing.T) {
	sequences := []string{
		"é", "東", "😀", "\uffff", "\U0010ffff", "\ud7ff", "\ue000",
		"\x80", "\xc3", "\xe6\x9d", "\xf0\x9f\x98", "\xc3\xa9\xa9", // cut short or too long
		"\xc0\xaf", "\xc1\xbf", "\xe0\x9f\xbf", "\xf0\x8f\xbf\xbf", // overlong
		"\xed\xa0\x80", "\xed\xbf\xbf", "\xf4\x90\x80\x80", "\xf5\x80\x80\x80", "\xff",
	}
	for _, sequence := range sequences {
		for before := range 70 {
			for _, after := range []int{0, 1, 2, 3, 15, 16, 31, 32, 33} {
				checkText(t, []byte("é"+strings.Repeat("a", before)+sequence+strings.Repeat("a", after)))
			}
		}
	}
}

func TestBase64OfEveryLength(t *testing.T) {
	random := newRandom()
	var data []byte
	for range 400 {
		if got, want := string(Base64([]byte("x"), data)), `x"`+base64.StdEncoding.EncodeToString(data)+`"`; got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
		data = append(data, byte(random.Uint32()))
	}
}

func FuzzText(f *testing.F) {
	f.Add([]byte("a \"quoted\" line\nin Zürich"))
	f.Fuzz(checkText)
}

func TestPlainKeepsNull(t *testing.T) {
	if got := string(Plain(nil, nil)); got != "null" {
		t.Errorf("got %s", got)
	}
}

func TestDecimalsMatchBigRat(t *testing.T) {
	random := newRandom()
	for range 20000 {
		unscaled := make([]byte, random.IntN(20))
		for i := range unscaled {
			unscaled[i] = []byte{0, 0, 0xff, 0x80, byte(random.Uint32())}[random.IntN(5)]
		}
		if random.IntN(8) == 0 {
			unscaled = new(big.Int).Exp(big.NewInt(10), big.NewInt(random.Int64N(40)), nil).Bytes()
		}
		scale := random.IntN(60) - 10
		n := new(big.Int).SetBytes(unscaled)
		if len(unscaled) > 0 && unscaled[0] >= 0x80 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
		}
		exact, _ := new(big.Rat).SetString(n.String() + "e" + strconv.Itoa(-scale))
		want := `x"` + exact.FloatString(max(scale, 0)) + `"`
		if got, err := Decimal([]byte("x"), unscaled, scale); err != nil || string(got) != want {
			t.Fatalf("%x at scale %d: got %s, %v, want %s", unscaled, scale, got, err, want)
		}
	}
}

func TestDecimalLimits(t *testing.T) {
	for _, c := range []struct {
		size, scale int
		want        error
	}{
		{MaxDecimalBytes, MaxDecimalScale, nil},
		{1, -MaxDecimalScale, nil},
		{1, MaxDecimalScale + 1, ErrDecimalScale},
		{1, -MaxDecimalScale - 1, ErrDecimalScale},
		{MaxDecimalBytes + 1, 0, ErrDecimalSize},
	} {
		got, err := Decimal(nil, bytes.Repeat([]byte{1}, c.size), c.scale)
		cause, _ := fault.CauseOf(err)
		if !errors.Is(err, c.want) || err != nil && (cause != fault.Limit || len(got) > 0) {
			t.Errorf("%d bytes at scale %d: got %v, want %v", c.size, c.scale, err, c.want)
		}
	}
}

func TestNothingAllocates(t *testing.T) {
	dst, text := make([]byte, 0, 1024), []byte("a \"line\" of text that is long, from Zürich")
	name := string(text)
	if n := testing.AllocsPerRun(10, func() {
		out, _ := Decimal(Plain(Quote(Base64(dst, text), name), text), text[:16], 4)
		Float32(Float64(Int(out, math.MinInt64), 1e-300), 0.1)
	}); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkFloat64(b *testing.B) {
	for name, shape := range map[string]func(float64) float64{
		"few_digits": func(f float64) float64 { return math.Round(f*1e6) / 1e6 },
		"all_digits": func(f float64) float64 { return f },
	} {
		var floats [4096]float64
		random := newRandom()
		for i := range floats {
			floats[i] = shape(random.Float64()*180 - 90)
		}
		dst := make([]byte, 0, 64)
		b.Run(name+"/jsonout", func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				Float64(dst, floats[i%len(floats)])
			}
		})
		b.Run(name+"/strconv", func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				strconv.AppendFloat(dst, floats[i%len(floats)], 'f', -1, 64)
			}
		})
	}
}

func BenchmarkString(b *testing.B) {
	for name, text := range map[string]string{
		"word":     "north",
		"uuid":     "0b9f6c1e-52d7-4a3b-9c55-7e1d2f3a4b5c",
		"prose":    strings.Repeat("the parcel left the warehouse ", 30),
		"japanese": strings.Repeat("荷物は倉庫を出ました", 30),
		"escapes":  strings.Repeat(`{"a":"b"}`, 100),
	} {
		b.Run(name, func(b *testing.B) {
			dst, text := make([]byte, 0, 4096), []byte(text)
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				String(dst, text)
			}
		})
	}
}
