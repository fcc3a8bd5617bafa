package kernels

// #include "args.h"
import "C"

import "goyolox/internal/device"

// words launches a kernel that touches each of count words in that many passes.
func (l *lowering) words(kernel string, dst, src device.Ptr, count, passes int) {
	quads := 0
	if (dst|src)%16 == 0 {
		quads = count / 4
	}
	launch(l, kernel, l.flat(count-3*quads), 4*count*passes,
		C.struct_WordsArgs{dst: address(dst), src: address(src), count: i32(count), quads: i32(quads)})
}

func (l *lowering) commit(op device.Commit) {
	check := l.flat(op.Checked / group)
	args := C.struct_CommitArgs{
		state: address(op.State), ema: address(op.EMA), velocity: address(op.Velocity), grads: address(op.Grads),
		settings: address(op.Settings), counters: address(op.Counters),
		spoiled: l.scratch(4 * check.grid[0]), flags: i32(check.grid[0]), decision: l.scratch(C.sizeof_struct_Decision),
		decayed: i32(op.Decayed), params: i32(op.Params), stats: i32(op.Stats), checked: i32(op.Checked),
		scale: C.float(op.Scale), weight_decay: C.float(op.WeightDecay),
		momentum: device.Momentum, norm_momentum: device.NormMomentum,
		ema_decay: C.double(op.EMADecay), ema_ramp: device.EMARamp,
		dynamic_scale: flag(op.DynamicScale), growth_interval: device.LossScaleGrowthInterval, max_loss_scale: device.MaxLossScale,
	}
	launch(l, "commit_check_any", check, 4*op.Checked, args)
	launch(l, "commit_decide_any", l.flat(1), 0, args)
	launch(l, "commit_update_any", l.flat(max(op.Params/group, op.Stats)), 4*(7*op.Params+5*op.Stats), args)
}
