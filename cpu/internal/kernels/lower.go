package kernels

/*
#define GO_SIDE
#include "pool.h"
*/
import "C"

import (
	"fmt"

	"goyolox/internal/device"
)

const (
	taskFloats = 1 << 15 // values in a task that only streams through memory
	maxChunks  = 512     // of one sum: enough for many cores, and quick to total
)

// programBuilder lowers ops to steps. The workspace holds what one op's steps share, then each thread's scratch.
type programBuilder struct {
	level     Level
	threads   int
	workspace device.Ptr
	sizing    bool // only the workspace's size is wanted

	steps []C.step // their args are offsets into args
	args  []byte
	err   error

	previous                   device.Op // the op before the current one
	op, sharedUsed             int
	sharedBytes, scratchFloats int
}

func (p *Pool) newBuilder(workspace device.Ptr) *programBuilder {
	return &programBuilder{level: p.Level, threads: p.threads, workspace: workspace}
}

func (p *programBuilder) workspaceBytes() int { return p.sharedBytes + 4*p.threads*p.scratchFloats }

// shared reserves memory that lasts to the end of the current op.
func (p *programBuilder) shared(bytes int) C.uint64_t {
	at := p.workspace.Add(p.sharedUsed)
	p.sharedUsed += roundUp(bytes, device.Alignment)
	p.sharedBytes = max(p.sharedBytes, p.sharedUsed)
	return address(at)
}

func (p *programBuilder) needScratch(floats int) {
	p.scratchFloats = max(p.scratchFloats, roundUp(floats, device.Alignment/4))
}

// emit adds a step, unless it has no tasks.
func emit[T any](p *programBuilder, kernel, tasks int, args ...T) {
	if tasks == 0 || p.sizing {
		return
	}
	p.steps = append(p.steps, C.step{run: p.level.c.kernels[kernel], args: C.uint64_t(len(p.args)), tasks: C.int(tasks), op: C.int(p.op)})
	p.args = append(p.args, device.AsBytes(args)...)
	p.args = append(p.args, make([]byte, -len(p.args)&7)...)
}

// emitDownward is emit for a step whose tasks run last to first, so that it starts on the data that is still in cache.
func emitDownward[T any](p *programBuilder, kernel, tasks int, args T) {
	before := len(p.steps)
	emit(p, kernel, tasks, args)
	if len(p.steps) > before {
		p.steps[before].downward = true
	}
}

func (p *programBuilder) addOps(ops []device.Op) {
	for i := 0; i < len(ops); i++ {
		p.op, p.sharedUsed = i, 0
		op, partner := ops[i], device.Op(nil)
		if i+1 < len(ops) && device.Fusable(op, ops[i+1]) {
			i++
			partner = ops[i]
		}
		if err := firstError(p.level.check(op), p.level.check(partner)); err != nil {
			p.err = firstError(p.err, fmt.Errorf("op %d, %T: %w", p.op, op, err))
			continue
		}
		p.addOp(op, partner)
		p.previous = ops[i]
	}
}

// addOp lowers an op. partner is the next op if the two are fused, and else nil.
func (p *programBuilder) addOp(op, partner device.Op) {
	switch op := op.(type) {
	case device.Focus:
		p.focus(op)
	case device.Pack:
		p.pack(op)
	case device.Conv:
		p.conv(op, partner)
	case device.ConvBackward:
		p.convBackward(op, C.fusion{})
	case device.Norm:
		p.norm(op)
	case device.NormBackward:
		p.normBackward(op, partner)
	case device.Activate:
		args := activateArgs(op)
		emit(p, C.KERNEL_norm_apply, int(args.chunks), args)
	case device.Pool:
		p.pool(op)
	case device.PoolBackward:
		p.poolBackward(op)
	case device.Upsample:
		p.resample(C.KERNEL_upsample_forward, op.X, op.Y, op.X)
	case device.UpsampleBackward:
		p.resample(C.KERNEL_upsample_backward, op.DY, op.DX, op.DX)
	case device.Assign:
		p.assign(op)
	case device.Loss:
		p.loss(op)
	case device.Decode:
		args := C.decode_args{head: headArgs(op.Head, device.Labels{}, device.Assignment{}), out: address(op.Out)}
		emit(p, C.KERNEL_decode, headTasks(args.head), args)
	case device.Copy:
		p.flat(C.KERNEL_copy, op.Dst, op.Src, op.Bytes/4)
	case device.Add:
		p.flat(C.KERNEL_add, op.Dst, op.Src, op.Count)
	case device.Scale:
		args := C.scale_args{values: address(op.Dst), count: C.ptrdiff_t(op.Count), chunk: taskFloats, factor: C.float(op.Factor)}
		emit(p, C.KERNEL_scale, parts(op.Count, taskFloats), args)
	case device.CheckGradients:
		p.checkGradients(op)
	case device.Update:
		p.update(op)
	default:
		p.err = firstError(p.err, fmt.Errorf("op %d: the CPU device does not know %T", p.op, op))
	}
}

func address(p device.Ptr) C.uint64_t { return C.uint64_t(p) }

func tensor(t device.Tensor) C.tensor {
	return C.tensor{at: address(t.Ptr), n: C.int(t.N), h: C.int(t.H), w: C.int(t.W), c: C.int(t.C), stride: C.ptrdiff_t(t.Stride)}
}
