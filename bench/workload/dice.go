package workload

import (
	"math"
	"math/rand/v2"
	"strings"
	"time"
)

var (
	plainWords = strings.Fields(`amber basket copper drum eastern ferry garden harbour island juniper kettle
		lantern meadow north orchard pottery quay river station timber upper valley window yard`)
	worldWords = strings.Fields(`Größe café naïve señal посылка доставка δέμα γρήγορα 荷物 配達済み 包裹 已送达 소포 طرد पार्सल 📦 👍`)
)

// dice make up values.
type dice struct{ *rand.Rand }

func (d dice) between(low, high int) int { return low + d.IntN(high-low+1) }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) pick(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d dice) words(n int, from []string) string {
	return strings.Join(listOf(n, func() string { return d.pick(from...) }), " ")
}

func (d dice) code(prefix string, digits int) string {
	return prefix + string(listOf(digits, func() byte { return "0123456789abcdef"[d.IntN(16)] }))
}

// decimal returns a number from 0 to limit with few digits, as people and most sensors give.
func (d dice) decimal(limit float64, places int) float64 {
	scale := math.Pow10(places)
	return math.Round(d.Float64()*limit*scale) / scale
}

// instant returns a time as ProtoJSON writes it, with milliseconds unless they are zero.
func (d dice) instant() string {
	t := time.UnixMilli(1_750_000_000_000 + d.Int64N(30*86_400_000)).UTC()
	return strings.Replace(t.Format("2006-01-02T15:04:05.000Z"), ".000Z", "Z", 1)
}

func listOf[T any](n int, next func() T) []T {
	list := make([]T, n)
	for i := range list {
		list[i] = next()
	}
	return list
}
