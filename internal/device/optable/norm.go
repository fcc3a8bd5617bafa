package optable

import (
	"fmt"
	"math"

	"goyolox/internal/device"
	"goyolox/internal/device/optable/internal/rig"
)

func normCases() []Case {
	var cases []Case
	for _, shape := range []struct {
		size     Size
		channels int
		windowed bool
	}{
		{Size{2, 5, 7}, 16, false},
		{Size{3, 3, 5}, 56, true},
		{Size{2, 23, 25}, 8, true},
		{Size{1, 1, 1}, 24, true},
		{Size{1, 2, 3}, 520, false},
	} {
		s, c, windowed := shape.size, shape.channels, shape.windowed
		name := fmt.Sprintf("%d channels on %v%s", c, s, note(windowed, "windows"))
		cases = append(cases,
			Case{Op: "Norm", Shape: name, single: true, build: func(r *rig.Rig) {
				r.Do(norm(r, r.Tensor(s.N, s.H, s.W, c, r.Normal(1, 2)), windowed))
			}},
			Case{Op: "Activate", Shape: name, build: func(r *rig.Rig) {
				r.Do(activate(r, r.Tensor(s.N, s.H, s.W, c, r.Normal(0, 3)), windowed))
			}},
			Case{Op: "NormBackward", Shape: name, single: true, build: func(r *rig.Rig) {
				op := normBackward(r, s, c, windowed)
				r.Output("X", op.X, c)
				r.Do(op)
			}})
	}
	return append(cases,
		Case{Op: "Norm", Shape: "a mean of 40 deviations", single: true, build: func(r *rig.Rig) {
			r.Do(norm(r, r.Tensor(2, 9, 11, 8, r.Normal(200, 5)), false))
		}},
		Case{Op: "Norm", Shape: "a constant input", single: true, build: func(r *rig.Rig) {
			r.Do(norm(r, r.Tensor(2, 4, 4, 8, r.Normal(2, 0)), false))
		}},
		Case{Op: "Norm", Shape: "NaN in", single: true, broken: true, build: func(r *rig.Rig) {
			r.Do(norm(r, r.Tensor(1, 3, 3, 8, spoil(r.Normal(0, 1), 20, math.NaN())), false))
		}},
		Case{Op: "Activate", Shape: "inputs in the hundreds", build: func(r *rig.Rig) {
			r.Do(activate(r, r.Tensor(1, 3, 3, 16, r.Normal(0, 200)), false))
		}},
		Case{Op: "NormBackward", Shape: "an infinite gradient", single: true, broken: true, build: func(r *rig.Rig) {
			op := normBackward(r, Size{1, 3, 3}, 8, false)
			r.Set(op.Grads[0].Tensor, 8, spoil(r.Normal(0, 1), 20, math.Inf(1)))
			r.Output("X", op.X, 8)
			r.Do(op)
		}})
}

// windows returns one packed window, or else up to four of all kinds, which overlap.
func windows(r *rig.Rig, s Size, channels int, many bool) []device.Window {
	if !many {
		return []device.Window{{Tensor: r.Blank(s.N, s.H, s.W, channels)}}
	}
	all := []device.Window{{Tensor: slice(r, s, channels)}}
	if half := channels / 16 * 8; half > 0 {
		all = append(all,
			device.Window{Tensor: r.Blank(s.N, s.H, s.W, half)},
			device.Window{Tensor: slice(r, s, channels-half), First: half},
			device.Window{Tensor: slice(r, s, 8), First: channels - 8})
	}
	return all
}

// outs gives the windowed kind a residual too.
func outs(r *rig.Rig, x device.Tensor, windowed bool) (all []device.Window, residual device.Tensor) {
	all = windows(r, sizeOf(x), x.C, windowed)
	for i, w := range all {
		r.Output(fmt.Sprint("Outs ", i), w.Tensor, w.C)
	}
	if windowed {
		residual = r.Set(slice(r, sizeOf(x), x.C), x.C, r.Normal(0, 1))
	}
	return all, residual
}

// pair returns float32 [2][count].
func pair(r *rig.Rig, count int, first, second rig.Fill) device.Ptr {
	p := r.Floats(2*count, first)
	r.SetFloats(p.Add(4*count), count, second)
	return p
}

// outputPair returns room for float32 [2][count], whose halves are compared each on its own scale.
func outputPair(r *rig.Rig, name string, count int) device.Ptr {
	p := r.OutputWords(name+" 0", r.Floats(2*count, nil), count, 1, false)
	r.OutputWords(name+" 1", p.Add(4*count), count, 1, false)
	return p
}

func affine(r *rig.Rig, channels int) device.Ptr {
	return pair(r, channels, r.Normal(1, 0.3), r.Normal(0, 0.5))
}

func norm(r *rig.Rig, x device.Tensor, windowed bool) device.Norm {
	op := device.Norm{X: x, Affine: affine(r, x.C), Saved: outputPair(r, "Saved", x.C), Stats: outputPair(r, "Stats", x.C)}
	op.Outs, op.Residual = outs(r, x, windowed)
	return op
}

func activate(r *rig.Rig, x device.Tensor, windowed bool) device.Activate {
	op := device.Activate{X: x, Bias: r.Floats(x.C, r.Normal(0, 1))}
	op.Outs, op.Residual = outs(r, x, windowed)
	return op
}

// normBackward draws Saved near the statistics of X. The op's formula holds for any values.
func normBackward(r *rig.Rig, s Size, channels int, windowed bool) device.NormBackward {
	op := device.NormBackward{
		X: r.Tensor(s.N, s.H, s.W, channels, r.Normal(1, 2)), Affine: affine(r, channels),
		Saved: pair(r, channels, r.Normal(1, 0.2), r.Uniform(0.4, 0.6)),
		Grads: windows(r, s, channels, windowed), DAffine: outputPair(r, "DAffine", channels),
	}
	for _, w := range op.Grads {
		r.Set(w.Tensor, w.C, r.Normal(0.1, 1))
	}
	if s.W%2 == 1 { // so that some shapes have a spare window, and some of those for only some channels
		spare := &op.Grads[len(op.Grads)/2]
		spare.Spare = true
		r.Scratch(spare.Tensor)
	}
	return op
}
