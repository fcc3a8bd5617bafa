package kernels

/*
#define GO_SIDE
#include "args.h"
*/
import "C"

import "goyolox/internal/device"

func (p *plan) flat(kernel int, to, from device.Ptr, count int) {
	emit(p, kernel, parts(count, taskFloats), C.flat_args{to: address(to), from: address(from), count: C.ptrdiff_t(count), chunk: taskFloats})
}

func (p *plan) commit(op device.Commit) {
	checks := parts(op.Checked, taskFloats)
	args := C.commit_args{
		state: address(op.State), ema: address(op.EMA), velocity: address(op.Velocity), grads: address(op.Grads),
		decayed: C.ptrdiff_t(op.Decayed), params: C.ptrdiff_t(op.Params), stats: C.ptrdiff_t(op.Stats), checked: C.ptrdiff_t(op.Checked),
		chunk: taskFloats, scale: C.float(op.Scale), weight_decay: C.float(op.WeightDecay),
		momentum: device.Momentum, norm_momentum: device.NormMomentum, ema_decay: C.double(op.EMADecay), ema_ramp: device.EMARamp,
		dynamic_scale: C.bool(op.DynamicScale), growth_interval: device.LossScaleGrowthInterval, max_loss_scale: device.MaxLossScale,
		settings: address(op.Settings), counters: address(op.Counters),
		finite: p.shared(checks), verdict: p.shared(C.sizeof_commit_verdict),
	}
	emit(p, C.KERNEL_commit_check, checks, args)
	emit(p, C.KERNEL_commit_decide, 1, args)
	emitDownward(p, C.KERNEL_commit_update, parts(op.Params+op.Stats, taskFloats), args)
}
