package main

import (
	"math"
	"slices"

	"github.com/protobridge/protobridge/bench/rig"
)

// A contender does its work once.
type contender func() (rig.Usage, error)

// runs holds a contender's usage in each round.
type runs []rig.Usage

// race runs each contender once in each round. They take turns to go first.
func race(rounds int, contenders ...contender) ([]runs, error) {
	results := make([]runs, len(contenders))
	for round := range rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			usage, err := contenders[i]()
			if err != nil {
				return nil, err
			}
			results[i] = append(results[i], usage)
		}
	}
	return results, nil
}

// A rate is a speed in a Usage.
type rate func(rig.Usage) float64

var (
	perCPUSecond rate = rig.Usage.PerCPUSecond
	perSecond    rate = rig.Usage.PerSecond
)

func (r runs) median(of rate) float64 {
	values := make([]float64, len(r))
	for i := range r {
		values[i] = of(r[i])
	}
	return quantile(values, 0.5)
}

// over returns the median of the rounds' ratios, in which the machine's drift cancels.
func (r runs) over(other runs, of rate) float64 {
	ratios := make([]float64, len(r))
	for i := range r {
		ratios[i] = of(r[i]) / of(other[i])
	}
	return quantile(ratios, 0.5)
}

func (r runs) peakMemory() (peak uint64) {
	for _, usage := range r {
		peak = max(peak, usage.PeakMemory)
	}
	return peak
}

// quantile returns the least value that a share of the values do not exceed.
func quantile[T ~float64 | ~int64](values []T, share float64) T {
	return slices.Sorted(slices.Values(values))[int(math.Ceil(share*float64(len(values))))-1]
}
