package optable

import (
	"fmt"
	"math"

	"goyolox/internal/device"
	"goyolox/internal/device/optable/internal/rig"
)

func flatCases() []Case {
	var cases []Case
	for _, count := range []int{1, 1003} {
		shape := fmt.Sprint(count, " values")
		cases = append(cases,
			Case{Op: "Copy", Shape: shape, single: true, build: func(r *rig.Rig) {
				r.Do(device.Copy{Dst: r.OutputFloats("Dst", count), Src: r.Floats(count, r.Normal(0, 1)), Bytes: 4 * count})
			}},
			Case{Op: "Add", Shape: shape, single: true, build: func(r *rig.Rig) {
				dst := r.SetFloats(r.OutputFloats("Dst", count), count, r.Normal(0, 1))
				r.Do(device.Add{Dst: dst, Src: r.Floats(count, r.Normal(0, 1)), Count: count})
			}},
			Case{Op: "Scale", Shape: shape, single: true, build: func(r *rig.Rig) {
				dst := r.SetFloats(r.OutputFloats("Dst", count), count, r.Normal(0, 1))
				r.Do(device.Scale{Dst: dst, Count: count, Factor: 0.9375})
			}})
	}
	return cases
}

func scalerCases() []Case {
	const count, none, due = 1042, -1, device.LossScaleGrowthInterval - 1
	// scaler puts the value bad at that index of the gradients.
	scaler := func(shape string, dynamic bool, counters device.Counters, index int, bad float64) Case {
		return Case{Op: "CheckGradients", Shape: shape, single: true, build: func(r *rig.Rig) {
			r.Do(r.CheckGradients(device.CheckGradients{Count: count, DynamicScale: dynamic}, counters, spoil(r.Normal(0, 1), index, bad)))
		}}
	}
	return []Case{
		scaler("the first step", false, device.Counters{LossScale: 1}, none, 0),
		scaler("after skipped steps", false, device.Counters{Updates: 4000, Skipped: 5, SkippedInRow: 2, LossScale: 1}, none, 0),
		scaler("NaN in the first value", false, device.Counters{Updates: 7, LossScale: 1}, 0, math.NaN()),
		scaler("infinity in the last value", false, device.Counters{Skipped: 1, SkippedInRow: 1, LossScale: 1}, count-1, math.Inf(-1)),
		scaler("a scaled loss", true, device.Counters{Updates: 900, GoodInRow: 10, LossScale: 4096}, none, 0),
		scaler("a scale that doubles", true, device.Counters{Updates: 3000, GoodInRow: due, LossScale: 8}, none, 0),
		scaler("a scale at its most", true, device.Counters{Updates: 3000, GoodInRow: due, LossScale: device.MaxLossScale}, none, 0),
		scaler("a scale that halves", true, device.Counters{Updates: 30, GoodInRow: 30, LossScale: 8}, 960, math.Inf(1)),
		scaler("a scale at its least", true, device.Counters{SkippedInRow: 3, LossScale: 1}, 500, math.NaN()),
	}
}

// updateCases are those that every optimizer must pass.
func updateCases(name string, optimizer device.Optimizer) []Case {
	update := func(shape string, emaDecay float64, emaRamp int, verdict device.Verdict) Case {
		op := device.Update{Optimizer: optimizer, Decayed: 701, Params: 950, Stats: 83, Scale: 0.5, EMADecay: emaDecay, EMARamp: emaRamp}
		if emaRamp != 0 { // a short run has its own of both
			op.NormMomentum = 0.1
		}
		op.Matrices = []device.Matrix{
			{First: 40, Rows: 8, Columns: 24}, {First: 232, Rows: 16, Columns: 8}, {First: 432, Rows: 16, Columns: 16},
		}
		return Case{Op: "Update", Shape: name + ", " + shape, single: true, build: func(r *rig.Rig) {
			values := r.Normal(0, 1)
			grads := func(i int) float64 {
				if i < op.Params {
					return values(i) * float64(verdict.LossScale)
				}
				return values(i)
			}
			r.Do(r.Step(r.Update(op, values, values, r.Uniform(0, 2)), verdict, 0.05, grads))
		}}
	}
	return []Case{
		update("the first step", 0.9998, 0, device.Verdict{Apply: 1, Updates: 1, LossScale: 1}),
		update("a late step", 0.9998, 0, device.Verdict{Apply: 1, Updates: 4001, LossScale: 1}),
		update("a short average", 0.98, 30, device.Verdict{Apply: 1, Updates: 20, LossScale: 1}),
		update("without EMA", 0, 0, device.Verdict{Apply: 1, Updates: 8, LossScale: 1}),
		update("a scaled loss", 0.9998, 0, device.Verdict{Apply: 1, Updates: 901, LossScale: 4096}),
		update("a skipped step", 0.9998, 0, device.Verdict{Updates: 7, LossScale: 1}),
	}
}
