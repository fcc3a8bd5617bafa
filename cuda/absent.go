//go:build !gpu

package cuda

import (
	"goyolox/internal/device"
	"goyolox/internal/usage"
)

var errNotBuilt = usage.Errorf("this binary was built without CUDA; " +
	"run make again with CUDA_HOME set to a CUDA 12 or 13 toolkit, or with micromamba, mamba or conda on PATH")

// Built reports whether this binary can use a GPU.
func Built() bool { return false }

// Count returns the number of visible GPUs, which is at least 1, or a usage error that names what is missing.
func Count() (int, error) { return 0, errNotBuilt }

// Open returns a GPU as a device. A missing driver, library or GPU is a usage error that names it.
func Open(Config) (device.Device, error) { return nil, errNotBuilt }

// Survey lists the visible GPUs and the libraries that drive them.
func Survey() ([]GPU, []Library) { return nil, nil }

// Installed names the machine's NVIDIA GPUs, whether or not they can be used.
func Installed() []string { return kernelModuleGPUs() }

// Read returns the present state of a device from Open. It reports false for any other, and without NVML.
func Read(device.Device) (Reading, bool) { return Reading{}, false }
