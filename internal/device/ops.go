package device

// Op is one of the structs in this file and in detection.go and update.go.
//
// Tensors have the device's activation type unless stated, and arithmetic between loads and stores is float32.
// A bare Ptr is to float32 unless stated. Outputs overlap no other operand unless stated. An op writes every
// element of its outputs, padding channels as zeros. Non-finite values spread: they never crash or hang an op.
type Op interface{ isOp() }

// Fusable reports whether a device may run two consecutive ops as one. The operands of such a pair are as distinct
// as those of one op. Nothing else reads the tensor between them, unless the second is a Norm.
func Fusable(first, second Op) bool {
	switch second := second.(type) {
	case Norm:
		conv, ok := first.(Conv)
		return ok && conv.Y == second.X
	case Activate:
		conv, ok := first.(Conv)
		return ok && conv.Y == second.X
	case ConvBackward:
		norm, ok := first.(NormBackward)
		return ok && norm.X == second.DY
	}
	return false
}

// Focus resizes a batch of images to twice Y's height and width, and moves each 2x2 block into channels.
// The resize is bilinear, with source = max(0, (dst+0.5) in/out - 0.5), no antialiasing and no rounding.
// Channel 3q+c of Y is colour c at the offset (dy, dx) = (q%2, q/2).
type Focus struct {
	Images Tensor // U8, packed, 4 channels: blue, green, red, unused
	Y      Tensor // packed, 12 channels and padding
}

// Pack refreshes the device's copy of each filter.
type Pack struct {
	Weights []Weights
}

// Conv is Y = conv(X). Both are packed.
type Conv struct {
	Weights Weights
	X, Y    Tensor
}

// ConvBackward is Conv's gradients. X, DY and DX are packed.
type ConvBackward struct {
	Weights    Weights
	X, DY      Tensor
	DWeights   Ptr    // laid out as Weights.Master
	DX         Tensor // may be absent
	Accumulate bool   // add to DX instead of replacing it
	Sparse     bool   // DY is zero at most pixels, which a device may skip
}

// NormEpsilon is added to a variance before its root is taken.
const NormEpsilon = 1e-3

// Norm is training's silu(batchnorm(X)) + Residual, written to each of Outs.
type Norm struct {
	X        Tensor // packed
	Affine   Ptr    // [2][C]: gamma, beta
	Residual Tensor // may be absent
	Outs     []Window
	Saved    Ptr // out, [2][C]: mean, 1/sqrt(biased variance + NormEpsilon)
	Stats    Ptr // out, [2][C]: mean, unbiased variance (0 for a single pixel)
}

// NormBackward replaces X with its gradient. The gradient of Norm's result is the sum of Grads,
// which cover every channel at least once.
type NormBackward struct {
	X       Tensor // packed
	Affine  Ptr
	Saved   Ptr
	Grads   []Window
	DAffine Ptr // out, [2][C]
}

// Activate is inference's silu(X + Bias) + Residual, written to each of Outs. BatchNorm is already folded in.
type Activate struct {
	X        Tensor // packed
	Bias     Ptr    // [C]
	Residual Tensor // may be absent
	Outs     []Window
}

// PoolSizes are the sides of Pool's windows.
var PoolSizes = [3]int{5, 9, 13}

// Pool is SPP's pooling: the stride-1 maximum of X over each of PoolSizes, side by side. Padding never wins, and of
// equal values the first in row-major order does. X and Y may be disjoint slices of one tensor.
type Pool struct {
	X      Tensor
	Y      Tensor // 3 X.C channels
	Argmax Tensor // U8, packed, shaped as Y, in the device's own code; absent in inference
}

// PoolBackward is Pool's gradient.
type PoolBackward struct {
	DY, Argmax Tensor
	DX         Tensor // packed
}

// Upsample repeats each pixel of X in a 2x2 block of Y.
type Upsample struct {
	X, Y Tensor
}

// UpsampleBackward is Upsample's gradient.
type UpsampleBackward struct {
	DY Tensor
	DX Tensor // packed
}

func (Focus) isOp()            {}
func (Pack) isOp()             {}
func (Conv) isOp()             {}
func (ConvBackward) isOp()     {}
func (Norm) isOp()             {}
func (NormBackward) isOp()     {}
func (Activate) isOp()         {}
func (Pool) isOp()             {}
func (PoolBackward) isOp()     {}
func (Upsample) isOp()         {}
func (UpsampleBackward) isOp() {}
