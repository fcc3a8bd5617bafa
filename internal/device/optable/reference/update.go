package reference

import (
	"math"
	"slices"

	"goyolox/internal/device"
)

func (m *machine) checkGradients(op device.CheckGradients) {
	counters, verdict := &view[device.Counters](m, op.Counters, 1)[0], &view[device.Verdict](m, op.Verdict, 1)[0]
	*verdict = device.Verdict{Updates: counters.Updates, LossScale: counters.LossScale}
	if slices.ContainsFunc(m.floats(op.Grads, op.Count), func(g float64) bool { return math.IsNaN(g) || math.IsInf(g, 0) }) {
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
	verdict.Apply, verdict.Updates = 1, counters.Updates
	if op.DynamicScale {
		counters.GoodInRow++
	}
	if counters.GoodInRow == device.LossScaleGrowthInterval {
		counters.GoodInRow, counters.LossScale = 0, min(2*counters.LossScale, device.MaxLossScale)
	}
}

func (m *machine) update(op device.Update) {
	verdict := view[device.Verdict](m, op.Verdict, 1)[0]
	if verdict.Apply == 0 {
		return
	}
	count := op.Params + op.Stats
	state, ema, grads := m.floats(op.State, count), m.floats(op.EMA, count), m.floats(op.Grads, count)
	for i := range op.Params {
		grads[i] *= float64(op.Scale) / float64(verdict.LossScale)
	}
	switch o := op.Optimizer.(type) {
	case device.SGD:
		m.sgd(op, o, state[:op.Params], grads)
	case device.AdamW:
		m.adamW(op, o, float64(verdict.Updates), state[:op.Params], grads)
	case device.Muon:
		m.muon(op, o, float64(verdict.Updates), state[:op.Params], grads)
	}
	for i := op.Params; i < count; i++ {
		state[i] += op.Momentum() * (grads[i]*float64(op.Scale) - state[i])
	}
	decay := op.EMADecay * (1 - math.Exp(-float64(verdict.Updates)/op.Ramp()))
	for i := range ema {
		ema[i] = decay*ema[i] + (1-decay)*state[i]
	}
	m.setFloats(op.State, state)
	m.setFloats(op.EMA, ema)
}

func (m *machine) sgd(op device.Update, o device.SGD, weights, grads []float64) {
	rate, momentum := float64(view[device.StepSettings](m, op.Settings, 1)[0].Rate), m.floats(op.Buffers[0], op.Params)
	for i, g := range grads[:op.Params] {
		if i < op.Decayed {
			g += float64(o.WeightDecay) * weights[i]
		}
		momentum[i] = device.SGDMomentum*momentum[i] + g
		weights[i] -= rate * (g + device.SGDMomentum*momentum[i])
	}
	m.setFloats(op.Buffers[0], momentum)
}

func (m *machine) adamW(op device.Update, o device.AdamW, updates float64, weights, grads []float64) {
	rate := float64(view[device.StepSettings](m, op.Settings, 1)[0].Rate)
	mean, square := m.floats(op.Buffers[0], op.Params), m.floats(op.Buffers[1], op.Params)
	meanBias, squareBias := 1-math.Pow(device.AdamBeta1, updates), 1-math.Pow(device.AdamBeta2, updates)
	for i, g := range grads[:op.Params] {
		if i < op.Decayed {
			weights[i] *= 1 - rate*float64(o.WeightDecay)
		}
		mean[i] = device.AdamBeta1*mean[i] + (1-device.AdamBeta1)*g
		square[i] = device.AdamBeta2*square[i] + (1-device.AdamBeta2)*g*g
		weights[i] -= rate * mean[i] / meanBias / (math.Sqrt(square[i]/squareBias) + device.AdamEpsilon)
	}
	m.setFloats(op.Buffers[0], mean)
	m.setFloats(op.Buffers[1], square)
}
