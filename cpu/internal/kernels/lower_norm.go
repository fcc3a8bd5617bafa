package kernels

/*
#define GO_SIDE
#include "args.h"
*/
import "C"

import (
	"slices"

	"goyolox/internal/device"
)

// normArgs describes x in chunks of pixels, and cuts its channels at the edges of the windows.
func normArgs(x, residual device.Tensor, windows []device.Window) C.norm_args {
	chunk := evenPart(x.Pixels(), max(taskFloats/x.C, parts(x.Pixels(), maxChunks)), 4)
	args := C.norm_args{x: tensor(x), residual: tensor(residual), chunk_pixels: C.int(chunk), chunks: C.int(parts(x.Pixels(), chunk))}
	var edges []int
	for _, w := range windows {
		edges = append(edges, w.First, w.First+w.C)
	}
	slices.Sort(edges)
	edges = slices.Compact(edges)
	for i := 1; i < len(edges); i++ {
		s := C.segment{first: C.int(edges[i-1]), end: C.int(edges[i]), spare: C.NO_WINDOW}
		for _, w := range windows {
			if w.First < edges[i] && edges[i] <= w.First+w.C {
				s.at[s.windows], s.stride[s.windows] = address(w.Ptr.Add(-w.Type.Bytes()*w.First)), C.ptrdiff_t(w.Stride)
				if w.Spare {
					s.spare = s.windows
				}
				s.windows++
			}
		}
		if s.windows > 0 {
			args.segments[args.segment_count] = s
			args.segment_count++
		}
	}
	return args
}

func activateArgs(op device.Activate) C.norm_args {
	args := normArgs(op.X, op.Residual, op.Outs)
	args.bias = address(op.Bias)
	return args
}

func trainingArgs(op device.Norm) C.norm_args {
	args := normArgs(op.X, op.Residual, op.Outs)
	args.affine, args.saved, args.stats = address(op.Affine), address(op.Saved), address(op.Stats)
	return args
}

// reserveSums makes room for the sums of that many chunks.
func (p *programBuilder) reserveSums(args *C.norm_args, chunks int) {
	args.chunks, args.sums = C.int(chunks), p.shared(8*chunks*2*int(args.x.c))
}

func (p *programBuilder) norm(op device.Norm) {
	args := trainingArgs(op)
	p.reserveSums(&args, int(args.chunks))
	emit(p, C.KERNEL_norm_measure, int(args.chunks), args)
	p.normalise(op, args)
}

// normalise is the rest of Norm, once the chunks' sums are known.
func (p *programBuilder) normalise(op device.Norm, args C.norm_args) {
	emit(p, C.KERNEL_norm_statistics, parts(op.X.C, C.SUM_GROUP), args)
	emitDownward(p, C.KERNEL_norm_apply, parts(op.X.Pixels(), int(args.chunk_pixels)), args)
}

func (p *programBuilder) normBackward(op device.NormBackward, partner device.Op) {
	args := normArgs(op.X, device.Tensor{}, op.Grads)
	args.affine, args.saved, args.affine_gradient = address(op.Affine), address(op.Saved), address(op.DAffine)
	p.reserveSums(&args, int(args.chunks))
	emitDownward(p, C.KERNEL_norm_reduce, int(args.chunks), args)
	emit(p, C.KERNEL_norm_affine_gradient, parts(op.X.C, C.SUM_GROUP), args)
	pending := C.fusion{fuse: C.FUSE_GRADIENT, norm: args}
	if conv, ok := partner.(device.ConvBackward); ok {
		p.convBackward(conv, pending)
	} else {
		p.unfuse(&pending)
	}
}

// unfuse emits NormBackward's second pass as a step of its own, if it was still waiting to be fused into a convolution.
func (p *programBuilder) unfuse(f *C.fusion) {
	if f.fuse == C.FUSE_GRADIENT {
		emit(p, C.KERNEL_norm_backward, int(f.norm.chunks), f.norm)
		*f = C.fusion{}
	}
}
