package reference

import (
	"math"

	"goyolox/internal/device"
)

// eachTap visits each pair of an input pixel and an output pixel that a filter joins.
func eachTap(f device.Filter, x, y array, visit func(tap int, in, out []float64, n, row, column int)) {
	y.eachPixel(func(n, row, column int) {
		for tap := range f.Size * f.Size {
			r, c := row*f.Stride+tap/f.Size-f.Size/2, column*f.Stride+tap%f.Size-f.Size/2
			if x.inside(r, c) {
				visit(tap, x.pixel(n, r, c)[:f.In], y.pixel(n, row, column)[:f.Out], n, r, c)
			}
		}
	})
}

// reach returns the input channels that feed an output channel, and the index of their first weight.
func reach(f device.Filter, tap, out int) (first, count, weight int) {
	if f.Depthwise {
		return out, 1, tap*f.Out + out
	}
	return 0, f.In, (out*f.Size*f.Size + tap) * f.In
}

func conv(f device.Filter, weights []float64, x array) array {
	y := newArray(x.n, x.h/f.Stride, x.w/f.Stride, f.Out)
	eachTap(f, x, y, func(tap int, in, out []float64, _, _, _ int) {
		for o := range out {
			first, count, w := reach(f, tap, o)
			sum := 0.0
			for i, v := range in[first : first+count] {
				sum += v * weights[w+i]
			}
			out[o] += sum
		}
	})
	return y
}

func convBackward(f device.Filter, weights []float64, x, dy array) (dx array, dWeights []float64) {
	dx, dWeights = newArray(x.n, x.h, x.w, x.c), make([]float64, len(weights))
	eachTap(f, x, dy, func(tap int, in, out []float64, n, row, column int) {
		dIn := dx.pixel(n, row, column)
		for o, g := range out {
			first, count, w := reach(f, tap, o)
			for i := range count {
				dIn[first+i] += g * weights[w+i]
				dWeights[w+i] += g * in[first+i]
			}
		}
	})
	return dx, dWeights
}

func (m *machine) convBackward(op device.ConvBackward) {
	w := op.Weights
	dx, dWeights := convBackward(w.Filter, m.floats(w.Packed, w.Count()), m.load(op.X), m.load(op.DY))
	if op.Accumulate {
		addTo(dx.values, m.load(op.DX).values)
	}
	m.store(op.DX, dx)
	m.setFloats(op.DWeights, dWeights)
}

func sigmoid(v float64) float64 { return 1 / (1 + math.Exp(-v)) }

func silu(v float64) float64 { return v * sigmoid(v) }

// channelMeans returns each channel's mean of f(i) over a's elements.
func channelMeans(a array, f func(i, channel int) float64) []float64 {
	means := make([]float64, a.c)
	for i := range a.values {
		means[i%a.c] += f(i, i%a.c) / float64(len(a.values)/a.c)
	}
	return means
}

func norm(x array, affine []float64) (y array, saved, stats []float64) {
	mean := channelMeans(x, func(i, _ int) float64 { return x.values[i] })
	variance := channelMeans(x, func(i, c int) float64 { return (x.values[i] - mean[c]) * (x.values[i] - mean[c]) })
	saved, stats = append(saved, mean...), append(stats, mean...)
	count := float64(len(x.values) / x.c)
	for _, v := range variance {
		saved, stats = append(saved, 1/math.Sqrt(v+device.NormEpsilon)), append(stats, v*count/max(count-1, 1))
	}
	return x.mapped(func(v float64, c int) float64 { return silu((v-mean[c])*saved[x.c+c]*affine[c] + affine[x.c+c]) }), saved, stats
}

func (m *machine) norm(op device.Norm) {
	y, saved, stats := norm(m.load(op.X), m.floats(op.Affine, 2*op.X.C))
	m.storeWindows(op.Outs, op.Residual, y)
	m.setFloats(op.Saved, saved)
	m.setFloats(op.Stats, stats)
}

func normBackward(x, dy array, affine, saved []float64) (dx array, dAffine []float64) {
	unit := x.mapped(func(v float64, c int) float64 { return (v - saved[c]) * saved[x.c+c] })
	dz := unit.mapped(func(v float64, c int) float64 {
		z := v*affine[c] + affine[x.c+c]
		return sigmoid(z) + z*sigmoid(z)*sigmoid(-z)
	})
	for i, g := range dy.values {
		dz.values[i] *= g
	}
	along := channelMeans(x, func(i, _ int) float64 { return dz.values[i] * unit.values[i] })
	mean := channelMeans(x, func(i, _ int) float64 { return dz.values[i] })
	dx = newArray(x.n, x.h, x.w, x.c)
	for i := range dx.values {
		c := i % x.c
		dx.values[i] = affine[c] * saved[x.c+c] * (dz.values[i] - mean[c] - unit.values[i]*along[c])
	}
	for _, v := range append(along, mean...) {
		dAffine = append(dAffine, v*float64(len(x.values)/x.c))
	}
	return dx, dAffine
}

func (m *machine) normBackward(op device.NormBackward) {
	x := m.load(op.X)
	dy := newArray(x.n, x.h, x.w, x.c)
	for _, w := range op.Grads {
		part := m.load(w.Tensor)
		dy.eachPixel(func(n, y, x int) { addTo(dy.pixel(n, y, x)[w.First:], part.pixel(n, y, x)) })
	}
	dx, dAffine := normBackward(x, dy, m.floats(op.Affine, 2*x.c), m.floats(op.Saved, 2*x.c))
	m.store(op.X, dx)
	m.setFloats(op.DAffine, dAffine)
	for _, w := range op.Grads {
		if w.Spare { // overwritten, so that an op that still reads it goes wrong
			m.store(w.Tensor, newArray(w.N, w.H, w.W, w.C))
		}
	}
}

func focus(images array, h, w int) array {
	// The weight of a source pixel falls linearly with its distance from the sampled place.
	taps := func(index, from, to int) ([2]int, [2]float64) {
		at := max(0, (float64(index)+0.5)*float64(from)/float64(to)-0.5)
		return [2]int{int(at), min(int(at)+1, from-1)}, [2]float64{1 - (at - math.Floor(at)), at - math.Floor(at)}
	}
	y := newArray(images.n, h, w, 12)
	y.eachPixel(func(n, row, column int) {
		for channel := range y.c {
			q := channel / 3
			rows, rowShares := taps(2*row+q%2, images.h, 2*h)
			columns, columnShares := taps(2*column+q/2, images.w, 2*w)
			for i := range 4 {
				y.pixel(n, row, column)[channel] += rowShares[i/2] * columnShares[i%2] * images.pixel(n, rows[i/2], columns[i%2])[channel%3]
			}
		}
	})
	return y
}

// pool codes a maximum's place as its index in the window.
func pool(x array) (y, argmax array) {
	y, argmax = newArray(x.n, x.h, x.w, 3*x.c), newArray(x.n, x.h, x.w, 3*x.c)
	x.eachPixel(func(n, row, column int) {
		for channel := range y.c {
			side, found := device.PoolSizes[channel/x.c], false
			best := &y.pixel(n, row, column)[channel]
			for i := range side * side {
				r, c := row+i/side-side/2, column+i%side-side/2
				if !x.inside(r, c) {
					continue
				}
				if v := x.pixel(n, r, c)[channel%x.c]; !found || v > *best || math.IsNaN(v) {
					*best, argmax.pixel(n, row, column)[channel], found = v, float64(i), true
				}
			}
		}
	})
	return y, argmax
}

func poolBackward(dy, argmax array) array {
	dx := newArray(dy.n, dy.h, dy.w, dy.c/3)
	dy.eachPixel(func(n, row, column int) {
		for channel, g := range dy.pixel(n, row, column) {
			side, i := device.PoolSizes[channel/dx.c], int(argmax.pixel(n, row, column)[channel])
			dx.pixel(n, row+i/side-side/2, column+i%side-side/2)[channel%dx.c] += g
		}
	})
	return dx
}

func upsample(x array) array {
	y := newArray(x.n, 2*x.h, 2*x.w, x.c)
	y.eachPixel(func(n, row, column int) { copy(y.pixel(n, row, column), x.pixel(n, row/2, column/2)) })
	return y
}

func upsampleBackward(dy array) array {
	dx := newArray(dy.n, dy.h/2, dy.w/2, dy.c)
	dy.eachPixel(func(n, row, column int) { addTo(dx.pixel(n, row/2, column/2), dy.pixel(n, row, column)) })
	return dx
}
