//go:build gpu

package cudasim_test

import (
	"math"
	"os"
	"syscall"
	"testing"

	"gorgonia.org/cu"

	"goyolox/cuda"
	"goyolox/internal/device"
)

// Each mistake here passes on a real GPU most of the time, and must never pass on the simulator.
func TestTheSimulatorIsHostile(t *testing.T) {
	needSimulator(t)
	d := must(cuda.Open(cuda.Config{}))(t)
	defer func() { check(t, d.Close()) }()
	owner := device.Owner{Device: d}
	first, second, uploaded := owner.NewQueue(), owner.NewQueue(), owner.NewEvent()
	p, pinned := owner.Alloc(4), owner.AllocHost(4)
	check(t, owner.Err())
	host, back := device.View[float32](pinned), must(d.AllocHost(4))(t)
	read := func(q device.Queue) float32 {
		check(t, q.Download(back, p))
		check(t, q.Sync())
		return device.View[float32](back)[0]
	}

	host[0] = 1
	check(t, first.Upload(p, pinned))
	check(t, first.Signal(uploaded))
	if got := read(second); !math.IsNaN(float64(got)) {
		t.Errorf("without a wait, another stream read %g, and not the NaN of new memory", got)
	}
	host[0] = 2
	check(t, second.Await(uploaded))
	if got := read(second); got != 2 {
		t.Errorf("a pinned buffer was reused early, and the copy still gave %g", got)
	}
	if first.Upload(p, make([]byte, 4)) == nil {
		t.Error("a copy from Go's memory was accepted")
	}
	if first.Upload(p.Add(1), pinned) == nil {
		t.Error("a copy past the end was accepted")
	}
	if _, err := cu.MemAlloc(4); err == nil {
		t.Error("a thread with no context could allocate")
	}
	if canRead(t, p) {
		t.Error("the host can read device memory")
	}
}

// canRead asks the kernel to read an address, which gives an error where a load would crash.
func canRead(t *testing.T, p device.Ptr) bool {
	r, w, err := os.Pipe()
	check(t, err)
	defer r.Close()
	defer w.Close()
	_, _, errno := syscall.Syscall(syscall.SYS_WRITE, w.Fd(), uintptr(p), 1)
	return errno != syscall.EFAULT
}
