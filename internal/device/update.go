package device

import (
	"cmp"
	"fmt"
)

// The constants of CheckGradients and Update.
const (
	NormMomentum = 0.03 // a batch's share in BatchNorm's running statistics, unless an Update has its own
	EMARamp      = 2000 // updates over which the EMA's decay rises, unless an Update has its own

	LossScaleGrowthInterval = 2000 // good steps in a row after which a dynamic loss scale doubles
	MaxLossScale            = 1 << 24
)

// StepSettings is what the host chooses for each step.
type StepSettings struct {
	Rate float32
	L1   int32 // 1 adds the L1 loss
}

// Counters is the state of the loss scaler, which CheckGradients keeps.
type Counters struct {
	Updates      int32 // steps applied
	Skipped      int32 // steps skipped
	SkippedInRow int32
	GoodInRow    int32 // steps applied since a dynamic LossScale last changed; else 0
	LossScale    float32
}

// Verdict is what CheckGradients tells Update. It stays on the device, so that a step never waits for the host.
type Verdict struct {
	Apply     int32   // 1 applies the step, and 0 skips it
	Updates   int32   // steps applied, this one included
	LossScale float32 // that the gradients carry; Counters has the next step's
}

// CheckGradients is the loss scaler. It skips the step if any of Grads is not finite, and counts it either way.
// A dynamic loss scale halves on a skipped step, down to 1, and doubles after LossScaleGrowthInterval good ones.
type CheckGradients struct {
	Grads        Ptr // aligned to Alignment
	Count        int
	DynamicScale bool

	Counters Ptr // Counters
	Verdict  Ptr // out, Verdict
}

// Update applies a step, or does nothing if the verdict is to skip it.
//
//	the weights, i < Params:     Optimizer moves State[i] by the gradient Grads[i] Scale / LossScale
//	the next Stats, BatchNorm's: State[i] += Momentum() (Grads[i] Scale - State[i])
//	the EMA of both:             EMA[i] += (1-d) (State[i] - EMA[i]), where d = EMADecay (1 - exp(-Updates/Ramp()))
//
// 1-d is computed in float64. With EMADecay 0, EMA is an exact copy. Grads is left as it was.
type Update struct {
	Optimizer Optimizer
	Buffers   []Ptr // Params values for each of Optimizer.Buffers, aligned to Alignment

	State, EMA, Grads Ptr // each aligned to Alignment
	Params, Stats     int
	Decayed           int      // the leading weights, which alone have weight decay
	Matrices          []Matrix // among those, by offset: what Muon orthogonalizes. Other optimizers ignore them.

	Scale        float32 // 1 / (ranks x passes)
	EMADecay     float64
	EMARamp      int     // 0 is the constant EMARamp
	NormMomentum float64 // 0 is the constant NormMomentum

	Settings Ptr // StepSettings
	Verdict  Ptr // Verdict
}

// Check reports whether a device can run the update without leaving its operands.
func (u Update) Check() error {
	if u.Optimizer == nil || len(u.Buffers) != len(u.Optimizer.Buffers()) {
		return fmt.Errorf("%d buffers do not suit the optimizer %T", len(u.Buffers), u.Optimizer)
	}
	next := 0
	for _, m := range u.Matrices {
		if (m.First|m.Rows|m.Columns)%8 != 0 || min(m.Rows, m.Columns) < 1 {
			return fmt.Errorf("the matrix %+v is not made of groups of 8", m)
		}
		if m.First < next || m.First+m.Count() > u.Decayed {
			return fmt.Errorf("the matrix %+v is not within the weights %d to %d", m, next, u.Decayed)
		}
		next = m.First + m.Count()
	}
	return nil
}

// Ramp is the number of updates over which the EMA's decay rises.
func (u Update) Ramp() float64 { return float64(cmp.Or(u.EMARamp, EMARamp)) }

// Copy copies bytes, a multiple of 4.
type Copy struct {
	Dst, Src Ptr
	Bytes    int
}

// Add is Dst += Src over Count float32 values.
type Add struct {
	Dst, Src Ptr
	Count    int
}

// Scale is Dst *= Factor over Count float32 values.
type Scale struct {
	Dst    Ptr
	Count  int
	Factor float32
}

func (CheckGradients) isOp() {}
func (Update) isOp()         {}
func (Copy) isOp()           {}
func (Add) isOp()            {}
func (Scale) isOp()          {}

// Momentum is a batch's share in BatchNorm's running statistics.
func (u Update) Momentum() float64 { return cmp.Or(u.NormMomentum, NormMomentum) }
