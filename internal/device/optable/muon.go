package optable

import (
	"fmt"
	"math"
	"slices"

	"goyolox/internal/device"
	"goyolox/internal/device/optable/internal/rig"
)

// muonCases have the shapes and gradients that only Muon cares about.
func muonCases() []Case {
	small := [][2]int{{8, 24}, {16, 8}}
	return []Case{
		muonCase("several tiles", [][2]int{{72, 152}, {136, 72}, {40, 40}}, 1),
		muonCase("70 matrices", slices.Repeat([][2]int{{8, 8}}, 70), 1),
		muonCase("gradients of zero", small, 0),
		muonCase("gradients below epsilon", small, 1e-10),
		muonCase("gradients whose squares overflow", small, 1e21),
		illConditionedMuonCase(),
	}
}

// MuonCase is Muon's first step on one matrix.
func MuonCase(rows, columns int) Case {
	return muonCase(fmt.Sprintf("%dx%d", rows, columns), [][2]int{{rows, columns}}, 1)
}

// illConditionedMuonCase has singular values that fall to nothing, as real gradients do. The iteration magnifies the
// smallest ones, and so the rounding, 485 times.
func illConditionedMuonCase() Case {
	const rows, columns = 40, 96
	c := muonCaseOn("an ill-conditioned gradient", [][2]int{{rows, columns}}, func(r *rig.Rig) rig.Fill {
		grads := make([]float64, rows*columns)
		for rank := range rows / 2 {
			across := make([]float64, columns)
			for j := range across {
				across[j] = math.Ldexp(r.NormFloat64(), -rank)
			}
			for i := range rows {
				down := r.NormFloat64()
				for j, v := range across {
					grads[i*columns+j] += down * v
				}
			}
		}
		return func(i int) float64 { return grads[i] }
	})
	c.Tolerance = 2e-4
	return c
}

func muonCase(name string, shapes [][2]int, gradientSize float64) Case {
	return muonCaseOn(name, shapes, func(r *rig.Rig) rig.Fill { return r.Normal(0, gradientSize) })
}

// muonCaseOn is a first step on adjacent matrices, each given as its rows and columns.
func muonCaseOn(name string, shapes [][2]int, grads func(*rig.Rig) rig.Fill) Case {
	op := device.Update{Optimizer: device.Muon{WeightDecay: 0.1, StepSize: 1.15}, Scale: 1, EMADecay: 0.9998}
	for _, shape := range shapes {
		m := device.Matrix{First: op.Params, Rows: shape[0], Columns: shape[1]}
		op.Matrices = append(op.Matrices, m)
		op.Params += m.Count()
	}
	op.Decayed = op.Params
	return Case{Op: "Update", Shape: "Muon, " + name, single: true, build: func(r *rig.Rig) {
		weights, verdict := r.Normal(0, 0.1), device.Verdict{Apply: 1, Updates: 1, LossScale: 1}
		r.Do(r.Step(r.Update(op, weights, weights, r.Normal(0, 0)), verdict, 0.05, grads(r)))
	}}
}
