package optable

import (
	"fmt"
	"math"

	"goyolox/internal/device"
	"goyolox/internal/device/optable/internal/rig"
)

// Layer is a filter and the size of its input.
type Layer struct {
	device.Filter
	Input Size
}

func (l Layer) String() string {
	kind := "dense"
	if l.Depthwise {
		kind = "depthwise"
	}
	return fmt.Sprintf("%s %dx%d stride %d, %d to %d channels on %v", kind, l.Size, l.Size, l.Stride, l.In, l.Out, l.Input)
}

// Dense returns a dense layer.
func Dense(size, stride, in, out int, input Size) Layer {
	return Layer{device.Filter{In: in, Out: out, Size: size, Stride: stride}, input}
}

// Depthwise returns a depthwise layer.
func Depthwise(stride, channels int, input Size) Layer {
	return Layer{device.Filter{In: channels, Out: channels, Size: 3, Stride: stride, Depthwise: true}, input}
}

func convCases() []Case {
	var cases []Case
	for _, l := range []Layer{
		Dense(3, 1, 12, 16, Size{2, 9, 13}), // the stem
		Dense(1, 1, 24, 40, Size{3, 5, 7}),
		Dense(3, 1, 32, 40, Size{2, 6, 9}),
		Dense(3, 2, 8, 24, Size{2, 10, 14}),
		Depthwise(1, 24, Size{2, 7, 9}),
		Depthwise(2, 16, Size{2, 6, 10}),
	} {
		cases = append(cases, l.Cases()...)
	}
	for _, l := range []Layer{
		Dense(1, 1, 32, device.BoxChannels, Size{2, 3, 5}),
		Dense(1, 1, 16, 1, Size{1, 4, 3}),
		Dense(1, 1, 8, 1200, Size{1, 2, 3}),
		Dense(1, 1, 304, 8, Size{1, 1, 1}),
		Dense(3, 1, 8, 8, Size{1, 1, 1}),
		Dense(3, 2, 40, 8, Size{1, 2, 2}),
		Depthwise(1, 8, Size{1, 1, 1}),
		Depthwise(1, 8, Size{1, 29, 31}),
		Depthwise(2, 72, Size{1, 2, 2}),
	} {
		cases = append(cases, l.forward(), l.backward(false))
	}
	cases = append(cases, Dense(1, 1, 24, 19, Size{2, 29, 31}).sparseBackward(false), Dense(1, 1, 64, 1, Size{1, 4, 3}).sparseBackward(true))
	cases = append(cases, Dense(1, 1, 40, 24, Size{2, 6, 10}).afterUpsampling(16), Dense(1, 1, 48, 72, Size{1, 14, 18}).afterUpsampling(24))
	return append(cases, Dense(3, 1, 8, 16, Size{1, 5, 5}).brokenForward(), Depthwise(1, 8, Size{1, 4, 4}).brokenForward())
}

// Cases returns the layer's forward and backward passes, alone and in each pair that a device may fuse.
// Out must be a multiple of 8.
func (l Layer) Cases() []Case {
	learning := l
	learning.Learns = true
	return []Case{
		l.forward(), l.backward(false), l.backward(true),
		{Op: "Conv+Norm", Shape: l.String(), build: func(r *rig.Rig) {
			conv := learning.conv(r, r.Normal(0.5, 1))
			r.Do(conv, norm(r, r.Output("Y", conv.Y, l.Out), true))
		}},
		{Op: "Conv+Activate", Shape: l.String(), build: func(r *rig.Rig) {
			conv := l.conv(r, r.Normal(0.5, 1))
			r.Do(conv, activate(r, r.Scratch(conv.Y), true))
		}},
		{Op: "NormBackward+ConvBackward", Shape: l.String(), build: func(r *rig.Rig) {
			first := normBackward(r, l.output(), l.Out, true)
			r.Do(first, learning.convBackward(r, r.Scratch(first.X), l.Stride == 2))
		}},
	}
}

func (l Layer) output() Size { return Size{l.Input.N, l.Input.H / l.Stride, l.Input.W / l.Stride} }

// weights are of a size that keeps the results near 1.
func (l Layer) weights(r *rig.Rig) device.Weights {
	w := r.Weights(l.Filter, r.Normal(0, math.Sqrt(float64(l.Out)/float64(l.Count()))))
	r.Do(device.Pack{Weights: []device.Weights{w}})
	return w
}

func (l Layer) input(r *rig.Rig, fill rig.Fill) device.Tensor {
	return r.Tensor(l.Input.N, l.Input.H, l.Input.W, l.In, fill)
}

func (l Layer) conv(r *rig.Rig, x rig.Fill) device.Conv {
	s := l.output()
	return device.Conv{Weights: l.weights(r), X: l.input(r, x), Y: r.Blank(s.N, s.H, s.W, l.Out)}
}

func (l Layer) forward() Case {
	return Case{Op: "Conv", Shape: l.String(), build: func(r *rig.Rig) {
		op := l.conv(r, r.Normal(0.5, 1))
		r.Output("Y", op.Y, l.Out)
		r.Do(op)
	}}
}

// brokenForward asks of a dense layer only what the finite check needs, which one bad value gives through
// BatchNorm's statistics. cuDNN does not promise which outputs a NaN reaches.
func (l Layer) brokenForward() Case {
	return Case{Op: "Conv", Shape: l.String() + ", NaN in", broken: true, noticed: !l.Depthwise, build: func(r *rig.Rig) {
		op := l.conv(r, spoil(r.Normal(0, 1), 3, math.NaN()))
		r.Output("Y", op.Y, l.Out)
		r.Do(op)
	}}
}

// convBackward has no DX for the stem, as in a model.
func (l Layer) convBackward(r *rig.Rig, dy device.Tensor, accumulate bool) device.ConvBackward {
	op := device.ConvBackward{
		Weights: l.weights(r), X: l.input(r, r.Normal(0.5, 1)), DY: dy, DWeights: r.OutputFloats("DWeights", l.Count()),
	}
	if l.In%8 != 0 {
		return op
	}
	op.DX, op.Accumulate = r.Output("DX", r.Blank(l.Input.N, l.Input.H, l.Input.W, l.In), l.In), accumulate
	if accumulate {
		r.Set(op.DX, l.In, r.Normal(0, 1))
	}
	return op
}

func (l Layer) backward(accumulate bool) Case {
	return Case{Op: "ConvBackward", Shape: l.String() + note(accumulate, "accumulating"), build: func(r *rig.Rig) {
		s := l.output()
		r.Do(l.convBackward(r, r.Tensor(s.N, s.H, s.W, l.Out, r.Normal(0, 1)), accumulate))
	}}
}

func note(wanted bool, text string) string {
	if !wanted {
		return ""
	}
	return ", " + text
}
