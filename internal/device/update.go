package device

// The constants of the optimiser.
const (
	Momentum     = 0.9  // of Nesterov SGD
	NormMomentum = 0.03 // a batch's share in the running statistics
	EMARamp      = 2000 // updates over which the EMA's decay rises

	LossScaleGrowthInterval = 2000 // good steps in a row after which a dynamic loss scale doubles
	MaxLossScale            = 1 << 24
)

// StepSettings is what the host chooses for each step.
type StepSettings struct {
	Rate float32
	L1   int32 // 1 adds the L1 loss
}

// Counters is the state that Commit keeps.
type Counters struct {
	Updates      int32 // steps committed
	Skipped      int32 // steps skipped
	SkippedInRow int32
	GoodInRow    int32 // steps committed since a dynamic LossScale last changed; else 0
	LossScale    float32
}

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

// Commit ends a step. If any of the first Checked values of Grads is not finite, it only counts a skipped step
// and halves a dynamic loss scale, down to 1. Otherwise, with u the new count of updates:
//
//	i < Params:          g = Grads[i] Scale / LossScale, plus WeightDecay State[i] if i < Decayed
//	                     Velocity[i] = Momentum Velocity[i] + g;  State[i] -= Rate (g + Momentum Velocity[i])
//	the next Stats:      State[i] += NormMomentum (Grads[i] Scale - State[i])
//	both:                EMA[i] += (1-d) (State[i] - EMA[i]), where d = EMADecay (1 - exp(-u/EMARamp))
//
// 1-d is computed in float64. With EMADecay 0, EMA is an exact copy. Grads is left as it was.
type Commit struct {
	State, EMA, Velocity, Grads Ptr // each aligned to Alignment

	Decayed, Params, Stats int
	Checked                int // at least Params + Stats

	Scale        float32 // 1 / (ranks x passes)
	WeightDecay  float32
	EMADecay     float64
	DynamicScale bool

	Settings Ptr // StepSettings
	Counters Ptr // Counters
}

func (Copy) isOp()   {}
func (Add) isOp()    {}
func (Commit) isOp() {}
