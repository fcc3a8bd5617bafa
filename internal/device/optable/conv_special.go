package optable

import (
	"fmt"

	"goyolox/internal/device"
	"goyolox/internal/device/optable/internal/rig"
)

// This file has the convolutions on inputs that a device may treat in a way of their own.

// afterUpsampling has that many of its input's channels upsampled by the op before, as in the neck.
func (l Layer) afterUpsampling(channels int) Case {
	return Case{Op: "Upsample+Conv", Shape: l.String(), build: func(r *rig.Rig) {
		op := l.conv(r, r.Normal(0.5, 1))
		small := r.Tensor(l.Input.N, l.Input.H/2, l.Input.W/2, channels, r.Normal(0, 1))
		r.Output("Y", op.Y, l.Out)
		r.Do(device.Upsample{X: small, Y: r.Scratch(op.X.Slice(0, channels))}, op)
	}}
}

// UnevenCase is both passes on values of about that size, where every eighth channel of x and of dy is 100 times the others.
// Those channels' weights are as much smaller, so each channel matters alike.
func (l Layer) UnevenCase(size float64) Case {
	gain := func(i int) float64 {
		if i%8 == 0 {
			return 100
		}
		return 1
	}
	return Case{Op: "Conv+ConvBackward", Shape: fmt.Sprintf("%v, uneven, of size %g", l, size), build: func(r *rig.Rig) {
		s, weight, value := l.output(), r.Normal(0, 0.03), r.Normal(0.5*size, size)
		w := r.Weights(l.Filter, func(i int) float64 { return weight(i) / gain(i) / gain(i/(l.Count()/l.Out)) })
		uneven := func(i int) float64 { return value(i) * gain(i) }
		x := l.input(r, uneven)
		r.Do(device.Pack{Weights: []device.Weights{w}},
			device.Conv{Weights: w, X: x, Y: r.Output("Y", r.Blank(s.N, s.H, s.W, l.Out), l.Out)},
			device.ConvBackward{
				Weights: w, X: x, DY: r.Tensor(s.N, s.H, s.W, l.Out, uneven), DWeights: r.OutputFloats("DWeights", l.Count()),
				DX: r.Output("DX", r.Blank(l.Input.N, l.Input.H, l.Input.W, l.In), l.In),
			})
	}}
}

// LoneValuesCase is a forward pass where x has only its first channel, and each filter only the channel of its own number.
func (l Layer) LoneValuesCase() Case {
	return Case{Op: "Conv", Shape: l.String() + ", lone values", build: func(r *rig.Rig) {
		s, value := l.output(), r.Normal(1, 1)
		only := func(channel func(i int) int) rig.Fill {
			return func(i int) float64 {
				if i%l.In != channel(i) {
					return 0
				}
				return value(i)
			}
		}
		w := r.Weights(l.Filter, only(func(i int) int { return i / (l.Count() / l.Out) }))
		x := l.input(r, only(func(int) int { return 0 }))
		r.Do(device.Pack{Weights: []device.Weights{w}},
			device.Conv{Weights: w, X: x, Y: r.Output("Y", r.Blank(s.N, s.H, s.W, l.Out), l.Out)})
	}}
}

// sparseBackward has a gradient in one channel of every few pixels.
func (l Layer) sparseBackward(accumulate bool) Case {
	return Case{Op: "ConvBackward", Shape: l.String() + ", sparse" + note(accumulate, "accumulating"), build: func(r *rig.Rig) {
		s, normal := l.output(), r.Normal(0, 1)
		dy := r.Tensor(s.N, s.H, s.W, l.Out, func(i int) float64 {
			if i%(3*l.Out+1) != 0 {
				return 0
			}
			return normal(i)
		})
		op := l.convBackward(r, dy, accumulate)
		op.Sparse = true
		r.Do(op)
	}}
}
