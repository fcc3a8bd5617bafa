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

func (l *lowering) scale(op device.Scale) {
	args := C.struct_ScaleArgs{values: address(op.Dst), count: i32(op.Count), factor: C.float(op.Factor)}
	launch(l, "scale_floats_any", l.flat(op.Count), 4*op.Count*2, args)
}

func (l *lowering) checkGradients(op device.CheckGradients) {
	check := l.flat(op.Count / group)
	args := C.struct_ScalerArgs{
		grads: address(op.Grads), count: i32(op.Count), spoiled: l.scratch(4 * check.grid[0]), flags: i32(check.grid[0]),
		counters: address(op.Counters), verdict: address(op.Verdict),
		dynamic_scale: flag(op.DynamicScale), growth_interval: device.LossScaleGrowthInterval, max_loss_scale: device.MaxLossScale,
	}
	launch(l, "scaler_check_any", check, 4*op.Count, args)
	launch(l, "scaler_decide_any", l.flat(1), 0, args)
}

func updateArgs(op device.Update) C.struct_UpdateArgs {
	args := C.struct_UpdateArgs{
		state: address(op.State), ema: address(op.EMA), grads: address(op.Grads),
		settings: address(op.Settings), verdict: address(op.Verdict),
		decayed: i32(op.Decayed), params: i32(op.Params), stats: i32(op.Stats),
		scale: C.float(op.Scale), norm_momentum: C.float(op.Momentum()),
		ema_decay: C.double(op.EMADecay), ema_ramp: C.double(op.Ramp()),
	}
	for i, buffer := range op.Buffers {
		args.buffers[i] = address(buffer)
	}
	return args
}

func (l *lowering) update(op device.Update) {
	if err := op.Check(); err != nil {
		l.fail("%v", err)
		return
	}
	args := updateArgs(op)
	grid := l.flat(max(op.Params/group, op.Stats))
	bytes := int(device.CostOf(op).Bytes)
	switch o := op.Optimizer.(type) {
	case device.SGD:
		launch(l, "update_sgd_any", grid, bytes, C.struct_SGDArgs{
			update: args, momentum: device.SGDMomentum, weight_decay: C.float(o.WeightDecay),
		})
	case device.AdamW:
		grid.grid[0] = min(grid.grid[0], l.SMs*heavy)
		launch(l, "update_adamw_any", grid, bytes, C.struct_AdamWArgs{
			update: args, weight_decay: C.float(o.WeightDecay),
			mean_share: 1 - device.AdamBeta1, square_share: 1 - device.AdamBeta2, epsilon: device.AdamEpsilon,
		})
	case device.Muon:
		l.muon(op, o)
		for _, rest := range o.Remainder(op) {
			l.update(rest)
		}
	default:
		l.fail("the CUDA device has no optimizer %T", o)
	}
}
