package engine

import (
	"cmp"
	"math"

	"goyolox/internal/device"
)

const (
	muonRateFromScratch = 0.01

	// From weights, the convolutions gain from longer steps than BatchNorm, depthwise layers and predictors bear.
	muonRateShare       = 0.45 // of AdamW's
	muonStepFromWeights = 1.15
)

func (s *Settings) optimizer() device.Optimizer {
	decay := float32(*s.WeightDecay)
	switch s.Optimizer {
	case "adamw":
		return device.AdamW{WeightDecay: decay}
	case "muon":
		return device.Muon{WeightDecay: decay, StepSize: s.MuonStep}
	}
	return device.SGD{WeightDecay: decay}
}

// usesSGD tells SGD, whose step grows with the gradient, from AdamW and Muon, whose steps have a size of their own.
func (s *Settings) usesSGD() bool { return cmp.Or(s.Optimizer, "sgd") == "sgd" }

// adaptiveRate is the default learning rate of AdamW and Muon.
func (s *Settings) adaptiveRate(batch int) float64 {
	switch {
	case s.Optimizer != "muon":
		return adamWRate(batch)
	case s.Weights == "":
		return muonRateFromScratch
	}
	return twoDigits(muonRateShare * adamWRate(batch))
}

// setMuonDefaults sets those that do not depend on the dataset.
func (s *Settings) setMuonDefaults() {
	// Upstream's cosine spends the no-aug phase, where a short run learns the most, at 5% of the rate.
	s.Schedule = cmp.Or(s.Schedule, "linear")
	if s.Weights != "" {
		s.MuonStep = cmp.Or(s.MuonStep, muonStepFromWeights)
	}
}

// setMuonEMA fits the EMA to the run's length. Muon's steps do not shrink with the gradient, so its last weights are
// noisy, and upstream's EMA averages over next to nothing in the first few thousand steps.
func (r *Run) setMuonEMA() {
	if r.Optimizer == "muon" {
		r.setEMAForLength(float64(r.scheduleFor(r.EpochSamples()).Steps()))
	}
}

// adamWRate grows with the root of the batch, as a gradient's noise falls, up to the rate of MMYOLO's recipe for COCO.
func adamWRate(batch int) float64 { return min(0.004, twoDigits(0.001*math.Sqrt(float64(batch)/8))) }
