package kernels

// #include "args.h"
import "C"

import "goyolox/internal/device"

// normPixels is how many pixels a thread of these kernels loads at once.
const normPixels = 4

func (l *lowering) norm(op device.Norm) {
	x := op.X
	s := l.tiled(x.Pixels(), x.C, normPixels, light)
	// The middle of an image is a typical value. A corner, which sees the convolution's padding, is not.
	pivot := x.Ptr.Add((x.H/2*x.W + x.W/2) * x.C * x.Type.Bytes())
	moments := C.struct_MomentsArgs{
		x: l.packed(x), pivot: address(pivot), partials: l.scratch(4 * s.rows() * 2 * x.C),
		saved: address(op.Saved), stats: address(op.Stats),
		pixels: i32(x.Pixels()), channels: i32(x.C), rows: i32(s.rows()), epsilon: device.NormEpsilon,
	}
	launch(l, l.typed("norm_moments"), s, x.Bytes(), moments)
	launch(l, l.typed("norm_statistics"), columnSums(x.C), 0, moments)
	l.activate(x, op.Residual, op.Outs,
		C.struct_ActivateArgs{saved: address(op.Saved), gamma: address(op.Affine), beta: address(op.Affine.Add(4 * x.C))})
}

func (l *lowering) activate(x, residual device.Tensor, outs []device.Window, args C.struct_ActivateArgs) {
	var written int
	args.outs, written = l.windows(outs)
	args.x, args.residual = l.packed(x), l.window(residual, 0)
	args.pixels, args.channels = i32(x.Pixels()), i32(x.C)
	launch(l, l.typed("activate"), l.tiled(x.Pixels(), x.C, normPixels, heavy), x.Bytes()+residual.Bytes()+written, args)
}

func (l *lowering) normBackward(op device.NormBackward) {
	x := op.X
	s := l.tiled(x.Pixels(), x.C, normPixels, heavy)
	grads, read := l.windows(op.Grads)
	args := C.struct_NormBackwardArgs{
		x: l.packed(x), affine: address(op.Affine), saved: address(op.Saved), d_affine: address(op.DAffine),
		partials: l.scratch(4 * s.rows() * 2 * x.C), grads: grads, pixels: i32(x.Pixels()), channels: i32(x.C),
	}
	launch(l, l.typed("norm_backward_sums"), s, x.Bytes()+read, args)
	l.sumRows(args.d_affine, args.partials, s.rows(), 2*x.C)
	launch(l, l.typed("norm_backward"), s, 2*x.Bytes()+read, args)
}
