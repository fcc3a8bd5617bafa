package device

import (
	"cmp"
	"math"
)

// The constants of Muon.
const (
	MuonMomentum = 0.9
	MuonEpsilon  = 1e-7
	// MuonStepSize is about the root mean square of a matrix's step, in units of the rate. AdamW's is usually half of it.
	MuonStepSize = 0.4

	NewtonSchulzSteps = 5
	NewtonSchulzA     = 3.4445
	NewtonSchulzB     = -4.7750
	NewtonSchulzC     = 2.0315
)

// Muon moves each of Update.Matrices along its orthogonalized Nesterov momentum, and all other weights as AdamW does.
// For a matrix W with the gradient G:
//
//	exp_avg += (1 - MuonMomentum) (G - exp_avg)
//	X = G + MuonMomentum (exp_avg - G), transposed if it is wider than tall
//	X /= max(its Frobenius norm, MuonEpsilon)
//	NewtonSchulzSteps times: S = XᵀX, and X = X (A I + B S + C S S)
//	W -= Rate (WeightDecay W + StepScale X), with X transposed back
//
// A matrix leaves its part of exp_avg_sq alone. This is torch.optim.Muon with adjust_lr_fn="match_rms_adamw" and, by default,
// twice the step. PyTorch iterates in bfloat16; here it is float32, summed in an order that depends on the shapes alone,
// so that ranks on different processors keep the same weights.
type Muon struct {
	WeightDecay float32
	StepSize    float64 // 0 is the constant MuonStepSize
}

// Buffers implements Optimizer.
func (Muon) Buffers() []string { return AdamW{}.Buffers() }

// Matrix is a run of weights, [Rows][Columns], that starts at the index First. All three are multiples of 8.
type Matrix struct {
	First, Rows, Columns int
}

// Count is the number of weights.
func (m Matrix) Count() int { return m.Rows * m.Columns }

// Sides returns the shape of Muon's X, which is at least as long as it is wide.
func (m Matrix) Sides() (length, width int) { return max(m.Rows, m.Columns), min(m.Rows, m.Columns) }

// StepScale gives an orthogonal matrix of that shape the root mean square StepSize.
func (o Muon) StepScale(m Matrix) float64 {
	length, _ := m.Sides()
	return cmp.Or(o.StepSize, MuonStepSize) * math.Sqrt(float64(length))
}

// Remainder returns the updates that do all of u's work outside its Matrices. They have 32-byte alignment.
func (o Muon) Remainder(u Update) []Update {
	var updates []Update
	add := func(first, end, stats int) {
		if end == first && stats == 0 {
			return
		}
		offset := first * F32.Bytes()
		part := u
		part.Optimizer, part.Matrices, part.Buffers = AdamW{WeightDecay: o.WeightDecay}, nil, nil
		part.State, part.EMA, part.Grads = u.State.Add(offset), u.EMA.Add(offset), u.Grads.Add(offset)
		for _, buffer := range u.Buffers {
			part.Buffers = append(part.Buffers, buffer.Add(offset))
		}
		part.Params, part.Decayed, part.Stats = end-first, min(u.Decayed, end)-first, stats
		updates = append(updates, part)
	}
	next := 0
	for _, m := range u.Matrices {
		add(next, m.First, 0)
		next = m.First + m.Count()
	}
	add(next, u.Params, u.Stats)
	return updates
}
