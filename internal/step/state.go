package step

import (
	"slices"

	"goyolox/internal/device"
	"goyolox/internal/params"
)

// State is all that lasts from one step to the next, in the model's layout.
type State struct {
	Live, EMA []float32 // the whole layout
	Velocity  []float32 // its parameters
	Counters  device.Counters
}

// NewState returns the state before the first step.
func NewState(layout *params.Layout, live []float32) State {
	return State{Live: live, EMA: live, Velocity: make([]float32, layout.Params)}
}

// SetState replaces the device's state.
func (r *Runner) SetState(s State) error {
	d, layout := r.owner.Device, r.config.Model.Layout
	r.frozen = slices.Clone(s.Live[layout.Changing():])
	live := s.Live
	if len(r.frozen) > 0 {
		live = layout.FrozenFolded(live)
	}
	// Only fp16 needs its gradients scaled. A run may come from, or move to, another precision.
	const firstLossScale = 1 << 16
	if d.Traits().Activations != device.F16 {
		s.Counters.LossScale, s.Counters.GoodInRow = 1, 0
	} else if s.Counters.LossScale <= 1 && s.Counters.GoodInRow == 0 {
		s.Counters.LossScale = firstLossScale
	}
	var chain device.Chain
	write := func(dst device.Ptr, bytes []byte) {
		chain.Do(func() error { return device.Write(d, r.compute, dst, bytes) })
	}
	write(r.memory.weights.State, device.AsBytes(live))
	write(r.memory.ema, device.AsBytes(s.EMA[:layout.Changing()]))
	write(r.memory.velocity, device.AsBytes(s.Velocity))
	write(r.memory.counters, device.AsBytes([]device.Counters{s.Counters}))
	chain.Run(r.compute, r.packAll)
	chain.Do(r.compute.Sync)
	return chain.Err
}

// State waits for the device and returns its state.
func (r *Runner) State() (s State, err error) {
	d := r.owner.Device
	if s.Live, err = r.readWhole(r.memory.weights.State); err != nil {
		return s, err
	}
	if s.EMA, err = r.EMA(); err != nil {
		return s, err
	}
	if s.Velocity, err = device.Read[float32](d, r.compute, r.memory.velocity, r.config.Model.Layout.Params); err != nil {
		return s, err
	}
	counters, err := device.Read[device.Counters](d, r.compute, r.memory.counters, 1)
	s.Counters = counters[0]
	return s, err
}

// EMA waits for the device and returns the weights to evaluate.
func (r *Runner) EMA() ([]float32, error) { return r.readWhole(r.memory.ema) }

func (r *Runner) readWhole(src device.Ptr) ([]float32, error) {
	values, err := device.Read[float32](r.owner.Device, r.compute, src, r.config.Model.Layout.Changing())
	return append(values, r.frozen...), err
}
