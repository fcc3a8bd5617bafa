package step

import "goyolox/internal/device"

// updateOps end a step: the loss scaler's check, the update that it gates, and the device's copy of the new weights.
func (c *Config) updateOps(d device.Device, m *memory) []device.Op {
	layout := c.Model.Layout
	return []device.Op{
		device.CheckGradients{
			Grads: m.grads, Count: layout.Changing() + notesIndex, // with the losses and the veto
			DynamicScale: d.Traits().Activations == device.F16, Counters: m.counters, Verdict: m.verdict,
		},
		device.Update{
			Optimizer: c.Optimizer, Buffers: m.optimizer, State: m.weights.State, EMA: m.ema, Grads: m.grads,
			Decayed: layout.Decayed, Params: layout.Params, Stats: layout.Stats, Matrices: layout.Matrices(),
			Scale: 1 / float32(c.Ranks*c.Passes), EMADecay: c.EMADecay, EMARamp: c.EMARamp, NormMomentum: c.NormMomentum,
			Settings: m.header, Verdict: m.verdict,
		},
		c.Model.Pack(d, m.weights, false),
	}
}
