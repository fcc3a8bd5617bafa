package cpu

import (
	"math"
	"testing"

	"goyolox/internal/device"
	"goyolox/internal/device/optable"
	"goyolox/internal/device/optable/reference"
)

// Fixed point shares one unit among a pixel's channels, and among a filter's. Real ones differ widely in size.
func TestWinogradInFixedPointRoundsLessThanBF16(t *testing.T) {
	skipIfShort(t)
	const limit = 2.3e-3 // what rounding a weight and then the result to bf16 costs a direct convolution
	eachLevel(t, []device.Type{device.BF16}, func(t *testing.T, precision device.Type) {
		for _, l := range []optable.Layer{
			optable.Dense(3, 1, 128, 32, optable.Size{N: 1, H: 12, W: 12}),
			optable.Dense(3, 2, 128, 32, optable.Size{N: 1, H: 16, W: 16}),
		} {
			for _, size := range []float64{1, 1e-10, 1e10} {
				c := l.UnevenCase(size)
				got, want := results(t, openIn(t, precision, 2), c), results(t, reference.New(precision, 4), c)
				for name := range want {
					relative := relativeError(got[name], want[name])
					t.Logf("%v: %s is off by %.2g", c, name, relative)
					if !(relative < limit) {
						t.Errorf("the limit is %g", limit)
					}
				}
			}
		}
	})
}

// A value that is alone in its line is as large as fixed point allows, and the inner product adds two of those.
func TestWinogradInFixedPointDoesNotOverflow(t *testing.T) {
	eachLevel(t, []device.Type{device.BF16}, func(t *testing.T, precision device.Type) {
		c := optable.Dense(3, 1, 32, 8, optable.Size{N: 1, H: 8, W: 8}).LoneValuesCase()
		checkAll(t, openIn(t, precision, 1), reference.New(device.F32, 4), []optable.Case{c})
	})
}

// The levels with AVX-512 look SiLU up in tables. With a scale of 1 and no shift, BatchNorm's gradients show its slope.
func TestSiLUAndItsSlopeAreRightOnEveryPiece(t *testing.T) {
	const channels = 4096
	eachLevel(t, []device.Type{device.BF16}, func(t *testing.T, precision device.Type) {
		d := openIn(t, precision, 1)
		shift := func(c int) float64 { return float64(c-channels/2) / 100 }
		filled := func(count int, value func(int) float64) (device.Ptr, []float32) {
			p, values := floats(d, count)
			for i := range values {
				values[i] = float32(value(i))
			}
			return p, values
		}
		pixel := func(bits uint16) (device.Tensor, []uint16) {
			p, values := floats(d, channels/2)
			halves := device.View[uint16](device.AsBytes(values))
			for i := range halves {
				halves[i] = bits
			}
			return device.Tensor{Ptr: p, Type: precision, N: 1, H: 1, W: 1, C: channels, Stride: channels}, halves
		}
		const one = 0x3f80
		x, _ := pixel(0)
		y, silu := pixel(0)
		dy, _ := pixel(one)
		affine, _ := filled(2*channels, func(i int) float64 { return shift(i % channels) })
		saved, _ := filled(2*channels, func(i int) float64 { return float64(i / channels) })
		dAffine, sums := floats(d, 2*channels)
		run(t, d, compile(d, device.Activate{X: x, Bias: affine, Outs: []device.Window{{Tensor: y}}}))
		run(t, d, compile(d, device.NormBackward{X: x, Affine: affine, Saved: saved, Grads: []device.Window{{Tensor: dy}}, DAffine: dAffine}))

		for c := range channels {
			z := shift(c)
			gate := 1 / (1 + math.Exp(-z))
			got := float64(math.Float32frombits(uint32(silu[c]) << 16))
			if math.Abs(got-z*gate) > math.Abs(z)*(gate/256+2.2e-4) {
				t.Fatalf("SiLU of %g is %g, not %g", z, got, z*gate)
			}
			if slope := gate * (1 + z*(1-gate)); math.Abs(float64(sums[channels+c])-slope) > 2e-5 {
				t.Fatalf("the slope at %g is %g, not %g", z, sums[channels+c], slope)
			}
		}
	})
}
