package cpu

import (
	"goyolox/cpu/internal/kernels"
	"goyolox/internal/device"
)

// queue does its work before each call returns, so there is never anything to wait for.
type queue struct{ *kernels.Pool }

func (queue) Upload(dst device.Ptr, src []byte) error {
	copy(bytesAt(dst, len(src)), src)
	return nil
}

func (queue) Download(dst []byte, src device.Ptr) error {
	copy(dst, bytesAt(src, len(dst)))
	return nil
}

func (queue) Signal(device.Event) error { return nil }
func (queue) Await(device.Event) error  { return nil }
func (queue) Sync() error               { return nil }

type event struct{}

func (event) Wait() error { return nil }
