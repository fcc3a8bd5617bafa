package optable

import (
	"fmt"
	"math"

	"goyolox/internal/device"
	"goyolox/internal/optable/internal/rig"
)

func updateCases() []Case {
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
			}})
	}

	plain := device.Commit{Decayed: 701, Params: 950, Stats: 83, Checked: 1042, Scale: 0.5, WeightDecay: 0.1, EMADecay: 0.9998}
	dynamic, copying := plain, plain
	dynamic.DynamicScale, copying.EMADecay = true, 0
	const none, due = -1, device.LossScaleGrowthInterval - 1
	return append(cases,
		commit("the first step", plain, device.Counters{LossScale: 1}, none, 0),
		commit("after skipped steps", plain, device.Counters{Updates: 4000, Skipped: 5, SkippedInRow: 2, LossScale: 1}, none, 0),
		commit("without EMA", copying, device.Counters{Updates: 7, LossScale: 1}, none, 0),
		commit("NaN in the first value", plain, device.Counters{Updates: 7, LossScale: 1}, 0, math.NaN()),
		commit("infinity in the last value checked", plain, device.Counters{Skipped: 1, SkippedInRow: 1, LossScale: 1}, plain.Checked-1, math.Inf(-1)),
		commit("a scaled loss", dynamic, device.Counters{Updates: 900, GoodInRow: 10, LossScale: 4096}, none, 0),
		commit("a scale that doubles", dynamic, device.Counters{Updates: 3000, GoodInRow: due, LossScale: 8}, none, 0),
		commit("a scale at its most", dynamic, device.Counters{Updates: 3000, GoodInRow: due, LossScale: device.MaxLossScale}, none, 0),
		commit("a scale that halves", dynamic, device.Counters{Updates: 30, GoodInRow: 30, LossScale: 8}, 960, math.Inf(1)),
		commit("a scale at its least", dynamic, device.Counters{SkippedInRow: 3, LossScale: 1}, 500, math.NaN()))
}

// commit puts the value bad at that index of the gradients.
func commit(shape string, op device.Commit, counters device.Counters, index int, bad float64) Case {
	return Case{Op: "Commit", Shape: shape, single: true, build: func(r *rig.Rig) {
		values := r.Normal(0, 1)
		grads := func(i int) float64 {
			if i < op.Params {
				return values(i) * float64(counters.LossScale)
			}
			return values(i)
		}
		r.Do(r.Step(r.Commit(op, counters, values, values, values), 0.05, spoil(grads, index, bad)))
	}}
}
