package demo

import (
	"math"
	"math/rand/v2"
	"time"
)

// A reading is one event. It holds one of the three kinds of sample.
type reading struct {
	Sequence   int64             `json:"sequence" avro:"sequence"`
	Station    string            `json:"station" avro:"station"`
	TakenAt    time.Time         `json:"taken_at" avro:"taken_at"`
	Place      place             `json:"place" avro:"place"`
	Celsius    *float64          `json:"celsius,omitempty" avro:"celsius"`
	RainMM     *int32            `json:"rain_mm,omitempty" avro:"rain_mm"`
	PH         *float64          `json:"ph,omitempty" avro:"ph"`
	Battery    string            `json:"battery" avro:"battery"`
	Calibrated []time.Time       `json:"calibrated" avro:"calibrated"`
	Labels     map[string]string `json:"labels" avro:"labels"`
}

type place struct {
	Latitude  float64 `json:"latitude" avro:"latitude"`
	Longitude float64 `json:"longitude" avro:"longitude"`
}

// readings returns the same events on every run.
func readings() []reading {
	stations := []struct {
		name string
		place
	}{
		{"tromsø", place{69.6496, 18.956}}, {"quito", place{-0.1807, -78.4678}}, {"札幌", place{43.0618, 141.3545}},
		{"hobart", place{-42.8821, 147.3272}}, {"dakar", place{14.7167, -17.4677}},
	}
	random := rand.New(rand.NewPCG(1, 2))
	tenths := func(from, to float64) *float64 { return new(math.Round((from+random.Float64()*(to-from))*10) / 10) }
	at := time.Date(2020, 9, 20, 23, 50, 54, 322e6, time.UTC)
	all := make([]reading, Events)
	for i := range all {
		station := stations[i%len(stations)]
		r := reading{
			Sequence: int64(i + 1), Station: station.name, TakenAt: at, Place: station.place,
			Battery: []string{"FULL", "HALF", "LOW"}[random.IntN(3)], Calibrated: []time.Time{}, Labels: map[string]string{},
		}
		switch i % 3 {
		case 0:
			r.Celsius = tenths(-15, 35)
		case 1:
			r.RainMM = new(random.Int32N(12))
		default:
			r.PH = tenths(4, 9)
		}
		for days := range i % 4 {
			r.Calibrated = append(r.Calibrated, at.Truncate(time.Hour).AddDate(0, 0, -30*(days+1)))
		}
		if i%7 == 6 {
			r.Labels["note"] = `mast "B" replaced`
		}
		all[i], at = r, at.Add(time.Duration(random.IntN(90_000))*time.Millisecond)
	}
	return all
}
