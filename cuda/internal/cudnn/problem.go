package cudnn

// #include "api.h"
import "C"

import (
	"fmt"

	"goyolox/internal/device"
)

// Pass says which of a convolution's three tensors is computed from the other two.
type Pass uint8

// The passes.
const (
	Forward Pass = iota
	BackwardData
	BackwardFilter
)

func (p Pass) String() string { return [...]string{"forward", "data gradient", "filter gradient"}[p] }

// Problem is one pass of a convolution over packed NHWC tensors, with a [Out][Size][Size][In] filter.
type Problem struct {
	Pass         Pass
	Type         device.Type
	N, H, W      int // of the input
	In, Out      int // multiples of 8
	Size, Stride int
	Accumulate   bool // add to the result instead of replacing it
}

func (p Problem) String() string {
	text := fmt.Sprintf("%s %s of a %dx%d/%d convolution from %dx%dx%dx%d to %d channels",
		p.Type, p.Pass, p.Size, p.Size, p.Stride, p.N, p.H, p.W, p.In, p.Out)
	if p.Accumulate {
		text += ", accumulating"
	}
	return text
}

func (p Problem) outputSide(side int) int { return (side + p.Stride - 1) / p.Stride }
func (p Problem) outputPixels() int       { return p.N * p.outputSide(p.H) * p.outputSide(p.W) }
func (p Problem) weights() int            { return p.Out * p.Size * p.Size * p.In }

// FLOPs counts a multiply-add as two.
func (p Problem) FLOPs() int { return 2 * p.outputPixels() * p.weights() }

// Bytes is the least memory traffic: each tensor once, and an accumulated one twice.
func (p Problem) Bytes() int {
	x := p.N * p.H * p.W * p.In
	if p.Accumulate {
		x *= 2
	}
	return (x + p.outputPixels()*p.Out + p.weights()) * p.Type.Bytes()
}

// WorkspaceLimit is the scratch memory that an engine may ask for. It depends on the problem alone,
// so the same engine is chosen whatever else a program holds.
func (p Problem) WorkspaceLimit() int {
	const MiB = 1 << 20
	limit := MiB + min(p.Bytes(), 32*MiB) + min(16*4*p.weights(), 128*MiB) // for partial sums of the filter gradient
	if p.Type == device.F32 {
		limit += p.Bytes() // the engines without tensor cores work on NCHW copies
	}
	return limit
}

// Operands are the addresses of a Problem's tensors, or of their gradients.
type Operands struct {
	X, W, Y, Workspace device.Ptr
}

// LayOut places the operands one after another from base, the workspace last, and returns their total size.
func (p Problem) LayOut(base device.Ptr) (o Operands, bytes int) {
	take := func(size int) device.Ptr {
		start := bytes
		bytes += (size + device.Alignment - 1) / device.Alignment * device.Alignment
		return base.Add(start)
	}
	o.X = take(p.N * p.H * p.W * p.In * p.Type.Bytes())
	o.W = take(p.weights() * p.Type.Bytes())
	o.Y = take(p.outputPixels() * p.Out * p.Type.Bytes())
	o.Workspace = take(p.WorkspaceLimit())
	return o, bytes
}

const (
	alignment = 16

	idX, idW, idY int64 = 'x', 'w', 'y'
)

// operations names the descriptor of each pass, and its attributes.
var operations = [...]struct{ kind, alpha, beta, convolution, x, w, y C.int }{
	Forward: {
		C.BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
		C.ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, C.ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
		C.ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, C.ATTR_OPERATION_CONVOLUTION_FORWARD_X,
		C.ATTR_OPERATION_CONVOLUTION_FORWARD_W, C.ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
	},
	BackwardData: {
		C.BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
		C.ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, C.ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
		C.ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, C.ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
		C.ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, C.ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
	},
	BackwardFilter: {
		C.BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
		C.ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, C.ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
		C.ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, C.ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
		C.ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, C.ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
	},
}

var dataTypes = [...]C.int{device.F32: C.DATA_FLOAT, device.BF16: C.DATA_BFLOAT16, device.F16: C.DATA_HALF}

// operation describes the problem to cuDNN.
func (p Problem) operation(b *builder) descriptor {
	// Dimensions are always in the order N, C, H, W. The strides make the layout NHWC.
	tensor := func(id int64, n, c, h, w int) descriptor {
		return b.build(C.BACKEND_TENSOR_DESCRIPTOR,
			attr(C.ATTR_TENSOR_DATA_TYPE, C.TYPE_DATA_TYPE, dataTypes[p.Type]),
			integers(C.ATTR_TENSOR_DIMENSIONS, int64(n), int64(c), int64(h), int64(w)),
			integers(C.ATTR_TENSOR_STRIDES, int64(h*w*c), 1, int64(w*c), int64(c)),
			integers(C.ATTR_TENSOR_UNIQUE_ID, id),
			integers(C.ATTR_TENSOR_BYTE_ALIGNMENT, alignment))
	}
	padding, stride := int64(p.Size/2), int64(p.Stride)
	convolution := b.build(C.BACKEND_CONVOLUTION_DESCRIPTOR,
		attr[C.int](C.ATTR_CONVOLUTION_COMP_TYPE, C.TYPE_DATA_TYPE, C.DATA_FLOAT),
		attr[C.int](C.ATTR_CONVOLUTION_CONV_MODE, C.TYPE_CONVOLUTION_MODE, C.CROSS_CORRELATION),
		integers(C.ATTR_CONVOLUTION_SPATIAL_DIMS, 2),
		integers(C.ATTR_CONVOLUTION_PRE_PADDINGS, padding, padding),
		integers(C.ATTR_CONVOLUTION_POST_PADDINGS, padding, padding),
		integers(C.ATTR_CONVOLUTION_DILATIONS, 1, 1),
		integers(C.ATTR_CONVOLUTION_FILTER_STRIDES, stride, stride))
	var beta float32
	if p.Accumulate {
		beta = 1
	}
	names := operations[p.Pass]
	return b.build(names.kind,
		link(names.x, tensor(idX, p.N, p.In, p.H, p.W)),
		link(names.w, tensor(idW, p.Out, p.In, p.Size, p.Size)),
		link(names.y, tensor(idY, p.N, p.Out, p.outputSide(p.H), p.outputSide(p.W))),
		link(names.convolution, convolution),
		attr[float32](names.alpha, C.TYPE_FLOAT, 1),
		attr(names.beta, C.TYPE_FLOAT, beta))
}
