package kernels

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"goyolox/internal/device"
)

const focusChannels = 12

func firstError(errs ...error) error { return cmp.Or(errs...) }

// check refuses the shapes that would take a kernel outside its operands.
func check(op device.Op) error {
	switch op := op.(type) {
	case device.Focus:
		return firstError(checkShape(op.Y, op.Images.N, op.Y.H, op.Y.W, focusChannels), checkPacked(op.Y, op.Images))
	case device.Pack:
		for _, w := range op.Weights {
			if err := checkFilter(w.Filter); err != nil {
				return err
			}
		}
	case device.Conv:
		return checkConv(op.Weights.Filter, op.X, op.Y)
	case device.ConvBackward:
		if op.DX.Ptr != 0 {
			if err := checkConv(op.Weights.Filter, op.DX, op.DY); err != nil {
				return err
			}
		}
		return checkConv(op.Weights.Filter, op.X, op.DY)
	case device.Norm:
		return checkWindows(op.X, op.Outs)
	case device.NormBackward:
		return checkWindows(op.X, op.Grads)
	case device.Activate:
		return checkWindows(op.X, op.Outs)
	case device.Pool:
		return checkShape(op.Y, op.X.N, op.X.H, op.X.W, 3*op.X.C)
	case device.PoolBackward:
		return firstError(checkShape(op.DY, op.DX.N, op.DX.H, op.DX.W, 3*op.DX.C), checkPacked(op.DX, op.Argmax))
	case device.Upsample:
		return checkShape(op.Y, op.X.N, 2*op.X.H, 2*op.X.W, op.X.C)
	case device.UpsampleBackward:
		return checkShape(op.DY, op.DX.N, 2*op.DX.H, 2*op.DX.W, op.DX.C)
	}
	return nil
}

func checkShape(t device.Tensor, n, h, w, c int) error {
	if t.Type != device.F32 || t.N != n || t.H != h || t.W != w || t.C != c || min(n, h, w, c) < 1 {
		return fmt.Errorf("a tensor is %v %dx%dx%dx%d, where a non-empty fp32 %dx%dx%dx%d belongs", t.Type, t.N, t.H, t.W, t.C, n, h, w, c)
	}
	if t.Pixels() > math.MaxInt32/2 { // the kernels count them in an int
		return fmt.Errorf("a tensor of %dx%dx%dx%d is too large; use a smaller batch", n, h, w, c)
	}
	return nil
}

func checkPacked(tensors ...device.Tensor) error {
	for _, t := range tensors {
		if t.Stride != t.C {
			return errors.New("a tensor that must be packed is a slice")
		}
	}
	return nil
}

func checkFilter(f device.Filter) error {
	plain := f.Size == 1 && f.Stride == 1 && !f.Depthwise
	spatial := f.Size == 3 && (f.Stride == 1 || f.Stride == 2) && f.Out%8 == 0 && (!f.Depthwise || f.In == f.Out)
	stem := f.In == focusChannels && f.Stride == 1
	if !plain && !spatial || f.In%8 != 0 && !stem || min(f.In, f.Out) < 1 {
		return fmt.Errorf("there is no kernel for the filter %+v", f)
	}
	return nil
}

func checkConv(f device.Filter, x, y device.Tensor) error {
	return firstError(checkFilter(f), checkPacked(x, y),
		checkShape(x, y.N, y.H*f.Stride, y.W*f.Stride, f.In), checkShape(y, y.N, y.H, y.W, roundUp(f.Out, ChannelMultiple)))
}

func checkWindows(x device.Tensor, windows []device.Window) error {
	if len(windows) > device.MaxWindows {
		return fmt.Errorf("%d windows are too many", len(windows))
	}
	for _, w := range windows {
		if w.First < 0 || w.First%8 != 0 || w.First+w.C > x.C {
			return fmt.Errorf("a window of %d channels at %d does not fit %d channels", w.C, w.First, x.C)
		}
		if err := checkShape(w.Tensor, x.N, x.H, x.W, roundUp(w.C, 8)); err != nil {
			return err
		}
	}
	return firstError(checkPacked(x), checkShape(x, x.N, x.H, x.W, roundUp(x.C, 8)))
}
