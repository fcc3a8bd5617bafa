package kernels

// #include "args.h"
import "C"

import (
	"slices"

	"goyolox/cuda/internal/cudnn"
	"goyolox/internal/device"
)

// filterCopy describes a filter's packed form: [Out][Size][Size][In] with both counts padded, as cuDNN takes it.
// A depthwise filter has the same layout with one output.
func filterCopy(f device.Filter, master, packed device.Ptr) C.struct_FilterCopy {
	c := C.struct_FilterCopy{
		master: address(master), packed: address(packed), taps: i32(f.Size * f.Size),
		in: i32(f.In), padded_in: i32(roundUp(f.In, group)), out: i32(f.Out), padded_out: i32(roundUp(f.Out, group)),
	}
	if f.Depthwise {
		c.out, c.padded_out = 1, 1
	}
	return c
}

func packedCount(c C.struct_FilterCopy) int { return int(c.padded_out * c.taps * c.padded_in) }

// PackedBytes is the size of a filter's packed form.
func PackedBytes(f device.Filter, t device.Type) int {
	return roundUp(packedCount(filterCopy(f, 0, 0))*t.Bytes(), device.Alignment)
}

// copyFilters casts many filters in each launch.
func (l *lowering) copyFilters(kernel string, filters []C.struct_FilterCopy) {
	for some := range slices.Chunk(filters, C.MAX_FILTERS) {
		var args C.struct_FiltersArgs
		largest, total := 0, 0
		for i, f := range some {
			args.at[i] = f
			largest, total = max(largest, packedCount(f)), total+packedCount(f)
		}
		s := l.flat(largest / group)
		s.grid[0], s.grid[1] = min(s.grid[0], l.SMs), len(some)
		launch(l, l.typed(kernel), s, total*(4+l.Type.Bytes()), args)
	}
}

func (l *lowering) pack(op device.Pack) {
	filters := make([]C.struct_FilterCopy, len(op.Weights))
	for i, w := range op.Weights {
		filters[i] = filterCopy(w.Filter, w.Master, w.Packed)
	}
	l.copyFilters("pack_filters", filters)
}

// unpackStaged widens the filter gradients so far into their float32 places. cuDNN can only write them in the
// activation type, and a launch for each would cost more than the copy.
func (l *lowering) unpackStaged() {
	l.copyFilters("unpack_filters", l.staged)
	l.staged = nil
}

func (l *lowering) conv(op device.Conv) {
	if op.Weights.Depthwise {
		s := l.tiled(op.Y.Pixels(), op.Y.C, 4, heavy)
		launch(l, l.typed("depthwise"), s, op.X.Bytes()+op.Y.Bytes(), l.depthwiseArgs(op.Weights, op.X, op.Y))
		return
	}
	l.dense(cudnn.Forward, op.Weights.Filter, op.X, op.Y, op.Weights.Packed, false)
}

func (l *lowering) convBackward(op device.ConvBackward) {
	if op.Weights.Depthwise {
		l.depthwiseBackward(op)
		return
	}
	f := op.Weights.Filter
	l.dense(cudnn.BackwardFilter, f, op.X, op.DY, l.staging, false)
	l.staged = append(l.staged, filterCopy(f, op.DWeights, l.staging))
	l.staging = l.staging.Add(PackedBytes(f, l.Type))
	if op.DX.Ptr != 0 { // last, so that the next op finds it in the L2 cache
		l.dense(cudnn.BackwardData, f, op.DX, op.DY, op.Weights.Packed, op.Accumulate)
	}
}

func (l *lowering) dense(pass cudnn.Pass, f device.Filter, x, y device.Tensor, w device.Ptr, accumulate bool) {
	if x.C != roundUp(f.In, group) || y.C != roundUp(f.Out, group) {
		l.fail("a filter from %d to %d channels is given tensors of %d and %d", f.In, f.Out, x.C, y.C)
	}
	p := cudnn.Problem{
		Pass: pass, Type: l.Type, N: x.N, H: x.H, W: x.W, In: x.C, Out: y.C, Size: f.Size, Stride: f.Stride, Accumulate: accumulate,
	}
	operands := cudnn.Operands{X: device.Ptr(l.packed(x)), W: w, Y: device.Ptr(l.packed(y)), Workspace: l.free}
	if pass == cudnn.BackwardData { // follows the filter gradient, whose scratch it reuses
		operands.Workspace = l.steps[len(l.steps)-1].Operands.Workspace
	}
	l.free = max(l.free, operands.Workspace.Add(roundUp(p.WorkspaceLimit(), device.Alignment)))
	l.steps = append(l.steps, Step{Op: l.op, Bytes: p.Bytes(), Problem: p, Operands: operands})
}

func (l *lowering) depthwiseArgs(w device.Weights, x, y device.Tensor) C.struct_DepthwiseArgs {
	return C.struct_DepthwiseArgs{
		x: l.packed(x), y: l.packed(y), weights: address(w.Packed), channels: i32(x.C), stride: i32(w.Stride),
		images: i32(x.N), height: i32(x.H), width: i32(x.W), out_height: i32(y.H), out_width: i32(y.W),
	}
}

func (l *lowering) depthwiseBackward(op device.ConvBackward) {
	bytes := op.X.Bytes() + op.DY.Bytes()
	args := l.depthwiseArgs(op.Weights, op.X, op.DY)
	s := l.tiled(op.DY.Pixels(), op.DY.C, 8, heavy)
	args.partials = l.scratch(4 * s.rows() * op.Weights.Count())
	launch(l, l.typed("depthwise_weight_sums"), s, bytes, args)
	l.sumRows(address(op.DWeights), args.partials, s.rows(), op.Weights.Count())
	if op.DX.Ptr == 0 {
		return
	}
	if op.Accumulate {
		bytes += op.DX.Bytes()
	}
	args.x, args.accumulate = l.packed(op.DX), flag(op.Accumulate)
	launch(l, l.typed("depthwise_backward"), l.tiled(op.DX.Pixels(), op.DX.C, 4, heavy), bytes, args)
}
