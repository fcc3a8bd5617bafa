package reference

import (
	"math"
	"slices"

	"goyolox/internal/device"
)

func (m *machine) commit(op device.Commit) {
	counters, grads := &view[device.Counters](m, op.Counters, 1)[0], m.floats(op.Grads, op.Checked)
	if slices.ContainsFunc(grads, func(g float64) bool { return math.IsNaN(g) || math.IsInf(g, 0) }) {
		counters.Skipped++
		counters.SkippedInRow++
		counters.GoodInRow = 0
		if op.DynamicScale {
			counters.LossScale = max(1, counters.LossScale/2)
		}
		return
	}
	counters.Updates++
	counters.SkippedInRow = 0

	rate := float64(view[device.StepSettings](m, op.Settings, 1)[0].Rate)
	decay := op.EMADecay * (1 - math.Exp(-float64(counters.Updates)/device.EMARamp))
	state, ema, velocity := m.floats(op.State, op.Params+op.Stats), m.floats(op.EMA, op.Params+op.Stats), m.floats(op.Velocity, op.Params)
	for i := range state {
		g := grads[i] * float64(op.Scale)
		if i < op.Params {
			g /= float64(counters.LossScale)
			if i < op.Decayed {
				g += float64(op.WeightDecay) * state[i]
			}
			velocity[i] = device.Momentum*velocity[i] + g
			state[i] -= rate * (g + device.Momentum*velocity[i])
		} else {
			state[i] += device.NormMomentum * (g - state[i])
		}
		ema[i] = decay*ema[i] + (1-decay)*state[i]
	}
	m.setFloats(op.State, state)
	m.setFloats(op.EMA, ema)
	m.setFloats(op.Velocity, velocity)

	if op.DynamicScale {
		counters.GoodInRow++
	}
	if counters.GoodInRow == device.LossScaleGrowthInterval {
		counters.GoodInRow, counters.LossScale = 0, min(2*counters.LossScale, device.MaxLossScale)
	}
}
