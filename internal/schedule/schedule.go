// Package schedule says what each step of a run does. All of it is a pure function of the step, counted from 0.
package schedule

import (
	"math"
	"math/rand/v2"
	"slices"

	"goyolox/internal/graph"
	"goyolox/internal/sample"
)

const (
	floorShare   = 0.05 // of the peak rate, at which the cosine ends
	stepsPerSize = 10
)

// Schedule is the plan of a run.
type Schedule struct {
	StepsPerEpoch                     int
	Epochs, WarmupEpochs, PlainEpochs int // the last PlainEpochs have no mosaic and add the L1 loss
	PeakRate                          float64

	Seed             uint64
	Base             sample.Size
	Smaller, Greater int // how many steps of 32 pixels the height may be below and above the base's
}

// Steps is the length of the run.
func (s Schedule) Steps() int { return s.Epochs * s.StepsPerEpoch }

// PlainFrom is the first step of the last phase.
func (s Schedule) PlainFrom() int { return (s.Epochs - s.PlainEpochs) * s.StepsPerEpoch }

// Rate is the learning rate: a quadratic warm-up, half a cosine, and a flat end.
func (s Schedule) Rate(step int) float64 {
	t, warm, flat := float64(step), float64(s.WarmupEpochs*s.StepsPerEpoch), float64(s.PlainFrom())
	floor := floorShare * s.PeakRate
	switch {
	case step == 0 && warm == 0:
		return s.PeakRate
	case t <= warm:
		return s.PeakRate * (t / warm) * (t / warm)
	case t >= flat:
		return floor
	}
	return floor + (s.PeakRate-floor)*(1+math.Cos(math.Pi*(t-warm)/(flat-warm)))/2
}

// Size is the input size: the base for ten steps, and then a new one every ten.
func (s Schedule) Size(step int) sample.Size {
	if step < stepsPerSize {
		return s.Base
	}
	const stream = 0x73697a65 << 32 // keeps these draws apart from others of the same seed
	random := rand.New(rand.NewPCG(s.Seed, stream|uint64(step/stepsPerSize)))
	return s.Scaled(random.IntN(s.Smaller+s.Greater+1) - s.Smaller)
}

// Scaled is the base size with that many steps of 32 pixels added to its height, and the width to match.
func (s Schedule) Scaled(steps int) sample.Size {
	cells := s.Base.Height/graph.SizeMultiple + steps
	return sample.Size{Height: cells * graph.SizeMultiple, Width: cells * s.Base.Width / s.Base.Height * graph.SizeMultiple}
}

// Sizes lists the sizes of the steps from first up to end. It always has one at least.
func (s Schedule) Sizes(first, end int) []sample.Size {
	sizes := []sample.Size{s.Size(first)}
	for step := first - first%stepsPerSize; step < end && len(sizes) <= s.Smaller+s.Greater; step += stepsPerSize {
		if size := s.Size(step); !slices.Contains(sizes, size) {
			sizes = append(sizes, size)
		}
	}
	return sizes
}
