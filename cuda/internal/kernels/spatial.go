package kernels

// #include "args.h"
import "C"

import "goyolox/internal/device"

func (l *lowering) focus(op device.Focus) {
	in, y := op.Images, op.Y
	launch(l, l.typed("focus"), l.flat(y.Pixels()), in.Bytes()+y.Bytes(), C.struct_FocusArgs{
		images: address(in.Ptr), y: l.packed(y), pixels: i32(y.Pixels()), height: i32(y.H), width: i32(y.W),
		in_height: i32(in.H), in_width: i32(in.W),
		scale_y: C.float(in.H) / C.float(2*y.H), scale_x: C.float(in.W) / C.float(2*y.W),
	})
}

func groups(t device.Tensor) int { return t.Pixels() * t.C / group }

func (l *lowering) upsample(kernel string, small, large device.Tensor) {
	launch(l, l.typed(kernel), l.flat(groups(small)), small.Bytes()+large.Bytes(), C.struct_UpsampleArgs{
		small: l.window(small, 0), large: l.window(large, 0), pixels: i32(small.Pixels()), width: i32(small.W),
	})
}

func (l *lowering) poolArgs(x, y, argmax device.Tensor, betweenBytes int) C.struct_PoolArgs {
	args := C.struct_PoolArgs{
		x: l.window(x, 0), y: l.window(y, 0), between: l.scratch(betweenBytes), argmax: address(argmax.Ptr),
		pixels: i32(x.Pixels()), height: i32(x.H), width: i32(x.W),
	}
	for i, size := range device.PoolSizes {
		args.radius[i] = i32(size / 2)
	}
	return args
}

func (l *lowering) pool(op device.Pool) {
	args, s := l.poolArgs(op.X, op.Y, op.Argmax, op.Y.Bytes()), l.flat(groups(op.Y))
	launch(l, l.typed("pool_rows"), s, op.X.Bytes()+op.Y.Bytes()+op.Argmax.Bytes(), args)
	launch(l, l.typed("pool_columns"), s, 2*(op.Y.Bytes()+op.Argmax.Bytes()), args)
}

func (l *lowering) poolBackward(op device.PoolBackward) {
	between := 4 * op.DY.Pixels() * op.DY.C
	args := l.poolArgs(op.DX, op.DY, op.Argmax, between)
	launch(l, l.typed("pool_columns_backward"), l.flat(groups(op.DY)), op.DY.Bytes()+op.Argmax.Bytes()+between, args)
	launch(l, l.typed("pool_rows_backward"), l.flat(groups(op.DX)), between+op.Argmax.Bytes()+op.DX.Bytes(), args)
}
