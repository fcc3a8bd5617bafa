package kernels

/*
#define GO_SIDE
#include "args.h"
*/
import "C"

import (
	"fmt"

	"goyolox/internal/device"
)

func (p *programBuilder) flat(kernel int, to, from device.Ptr, count int) {
	args := C.flat_args{to: address(to), from: address(from), count: C.ptrdiff_t(count), chunk: taskFloats}
	emit(p, kernel, parts(count, taskFloats), args)
}

func (p *programBuilder) checkGradients(op device.CheckGradients) {
	tasks := parts(op.Count, taskFloats)
	args := C.scaler_args{
		grads: address(op.Grads), count: C.ptrdiff_t(op.Count), chunk: taskFloats, finite: p.shared(tasks),
		dynamic_scale: C.bool(op.DynamicScale), growth_interval: device.LossScaleGrowthInterval, max_loss_scale: device.MaxLossScale,
		counters: address(op.Counters), verdict: address(op.Verdict),
	}
	emit(p, C.KERNEL_scaler_check, tasks, args)
	emit(p, C.KERNEL_scaler_decide, 1, args)
}

func updateArgs(op device.Update) C.update_args {
	args := C.update_args{
		state: address(op.State), ema: address(op.EMA), grads: address(op.Grads),
		decayed: C.ptrdiff_t(op.Decayed), params: C.ptrdiff_t(op.Params), stats: C.ptrdiff_t(op.Stats), chunk: taskFloats,
		scale: C.float(op.Scale), norm_momentum: C.float(op.Momentum()),
		ema_decay: C.double(op.EMADecay), ema_ramp: C.double(op.Ramp()),
		settings: address(op.Settings), verdict: address(op.Verdict),
	}
	for i, buffer := range op.Buffers {
		args.buffers[i] = address(buffer)
	}
	return args
}

func (p *programBuilder) update(op device.Update) {
	args := updateArgs(op)
	tasks := parts(op.Params+op.Stats, taskFloats)
	switch o := op.Optimizer.(type) {
	case device.SGD:
		emitDownward(p, C.KERNEL_update_sgd, tasks, C.sgd_args{
			update: args, momentum: device.SGDMomentum, weight_decay: C.float(o.WeightDecay),
		})
	case device.AdamW:
		emitDownward(p, C.KERNEL_update_adamw, tasks, C.adamw_args{
			update: args, weight_decay: C.float(o.WeightDecay),
			beta1: device.AdamBeta1, beta2: device.AdamBeta2, epsilon: device.AdamEpsilon,
		})
	case device.Muon:
		p.muon(op, o)
		for _, rest := range o.Remainder(op) {
			p.update(rest)
		}
	default:
		p.err = firstError(p.err, fmt.Errorf("op %d: the CPU device does not know the optimizer %T", p.op, o))
	}
}
