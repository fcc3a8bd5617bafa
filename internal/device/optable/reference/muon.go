package reference

import (
	"math"
	"slices"

	"cmp"
	"goyolox/internal/device"
)

func (m *machine) muon(op device.Update, o device.Muon, updates float64, weights, grads []float64) {
	rate := float64(view[device.StepSettings](m, op.Settings, 1)[0].Rate)
	oldWeights := slices.Clone(weights)
	oldMean, oldSquare := m.floats(op.Buffers[0], op.Params), m.floats(op.Buffers[1], op.Params)

	// AdamW moves everything, and then each matrix's values are replaced.
	m.adamW(op, device.AdamW{WeightDecay: o.WeightDecay}, updates, weights, grads)
	for _, matrix := range op.Matrices {
		first, end := matrix.First, matrix.First+matrix.Count()
		mean := oldMean[first:end]
		direction := newGrid(matrix.Rows, matrix.Columns)
		for i, g := range grads[first:end] {
			mean[i] = device.MuonMomentum*mean[i] + (1-device.MuonMomentum)*g
			direction.values[i] = device.MuonMomentum*mean[i] + (1-device.MuonMomentum)*g
		}
		stepScale := cmp.Or(o.StepSize, device.MuonStepSize) * math.Sqrt(float64(max(matrix.Rows, matrix.Columns)))
		for i, v := range orthogonalize(direction).values {
			weights[first+i] = oldWeights[first+i]*(1-rate*float64(o.WeightDecay)) - rate*stepScale*v
		}
		m.setFloats(op.Buffers[0].Add(4*first), mean)
		m.setFloats(op.Buffers[1].Add(4*first), oldSquare[first:end])
	}
}

// orthogonalize is the Newton-Schulz iteration.
func orthogonalize(x grid) grid {
	if x.rows > x.columns {
		return orthogonalize(x.transposed()).transposed()
	}
	squares := 0.0
	for _, v := range x.values {
		squares += v * v
	}
	for i := range x.values {
		x.values[i] /= max(math.Sqrt(squares), device.MuonEpsilon)
	}
	for range device.NewtonSchulzSteps {
		gram := x.times(x.transposed())
		polynomial := gram.times(gram)
		for i, v := range gram.values {
			polynomial.values[i] = device.NewtonSchulzB*v + device.NewtonSchulzC*polynomial.values[i]
		}
		for i, v := range polynomial.times(x).values {
			x.values[i] = device.NewtonSchulzA*x.values[i] + v
		}
	}
	return x
}

// grid is a matrix, row by row.
type grid struct {
	rows, columns int
	values        []float64
}

func newGrid(rows, columns int) grid { return grid{rows, columns, make([]float64, rows*columns)} }

func (g grid) row(i int) []float64 { return g.values[i*g.columns:][:g.columns] }

func (g grid) transposed() grid {
	t := newGrid(g.columns, g.rows)
	for i := range g.rows {
		for j, v := range g.row(i) {
			t.row(j)[i] = v
		}
	}
	return t
}

func (g grid) times(right grid) grid {
	product := newGrid(g.rows, right.columns)
	for i := range g.rows {
		sums := product.row(i)
		for k, factor := range g.row(i) {
			for j, v := range right.row(k) {
				sums[j] += factor * v
			}
		}
	}
	return product
}
