//go:build gpu

// Package driver loads the CUDA driver behind gorgonia.org/cu, and adds the calls that cu lacks:
// pinned memory, CUDA graphs, launches with a struct as the argument, and the text of errors.
package driver

/*
#cgo LDFLAGS: -L${SRCDIR}/stub
#include <cuda.h>

const char *goyolox_driver_function(int index, void ***slot);

static CUresult initialize(void *real_init) { return ((__typeof__(&cuInit))real_init)(0); }

static CUresult launch(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
		CUstream stream, void *argument, size_t size) {
	void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, argument, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
	return cuLaunchKernel(f, gx, gy, gz, bx, by, bz, 0, stream, 0, extra);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"reflect"
	"sync"
	"unsafe"

	"gorgonia.org/cu"

	"goyolox/cuda/internal/library"
)

// Info describes the loaded driver.
type Info struct {
	Path    string
	Version int // of CUDA that it supports: 12090 is 12.9
}

func (i Info) String() string { return fmt.Sprintf("%d.%d", i.Version/1000, i.Version%1000/10) }

// Load loads and starts the driver, once. Until it has succeeded, every call of cu fails.
var Load = sync.OnceValues(func() (Info, error) {
	lib, err := library.Open("libcuda.so.1")
	if err != nil {
		return Info{}, fmt.Errorf("the NVIDIA driver is not installed, or not passed to this container: %w", err)
	}
	for i := C.int(0); ; i++ {
		var slot *unsafe.Pointer
		name := C.GoString(C.goyolox_driver_function(i, &slot))
		if name == "" {
			break
		}
		function := lib.Symbol(name)
		if function == nil {
			return Info{}, fmt.Errorf("the NVIDIA driver %s has no %s; install one for CUDA 12 or later", lib.Path, name)
		}
		*slot = function
	}
	realInit := lib.Symbol("cuInit")
	if realInit == nil {
		return Info{}, fmt.Errorf("%s is no CUDA driver", lib.Path)
	}
	if err := check("cuInit", C.initialize(realInit)); err != nil {
		return Info{}, fmt.Errorf("the NVIDIA driver does not start: %w", err)
	}
	var version C.int
	if err := check("cuDriverGetVersion", C.cuDriverGetVersion(&version)); err != nil {
		return Info{}, err
	}
	info := Info{lib.Path, int(version)}
	if info.Version < 12000 {
		return Info{}, fmt.Errorf("the NVIDIA driver supports CUDA %s; install one for CUDA 12 or later", info)
	}
	return info, nil
})

type statusError struct {
	call   string
	status C.CUresult
}

func (e statusError) Error() string {
	var name, text *C.char
	if C.cuGetErrorName(e.status, &name) != C.CUDA_SUCCESS || C.cuGetErrorString(e.status, &text) != C.CUDA_SUCCESS {
		return fmt.Sprintf("%s: CUDA error %d", e.call, e.status)
	}
	return fmt.Sprintf("%s: %s (%s)", e.call, C.GoString(text), C.GoString(name))
}

// Is lets errors.Is match cu's constants, such as cu.OutOfMemory.
func (e statusError) Is(target error) bool {
	status, ok := statusOf(target)
	return ok && status == e.status
}

// statusOf digs the status out of one of cu's errors, whose type is not exported.
func statusOf(err error) (C.CUresult, bool) {
	if reflect.TypeOf(err) != reflect.TypeOf(cu.Success) {
		return 0, false
	}
	return C.CUresult(reflect.ValueOf(err).Int()), true
}

func check(call string, status C.CUresult) error {
	if status == C.CUDA_SUCCESS {
		return nil
	}
	return statusError{call, status}
}

// Check adds the call's name and the driver's own words to an error from cu.
func Check(call string, err error) error {
	if status, ok := statusOf(err); ok {
		return check(call, status)
	}
	return err
}

// handleOf returns the driver's handle, which is the only field of cu's wrapper.
func handleOf[T cu.Stream | cu.Function](wrapper T) unsafe.Pointer {
	return *(*unsafe.Pointer)(unsafe.Pointer(&wrapper))
}

// StreamHandle returns the stream as cuDNN and NCCL take it.
func StreamHandle(s cu.Stream) unsafe.Pointer { return handleOf(s) }

// AllocPinned returns page-locked host memory, to be freed by cu.MemFreeHost.
func AllocPinned(bytes int) ([]byte, error) {
	var p unsafe.Pointer
	if err := check("cuMemHostAlloc", C.cuMemHostAlloc(&p, C.size_t(bytes), 0)); err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(p), bytes), nil
}

// Launch queues a kernel that takes one struct. The driver checks its size and copies it.
func Launch(f cu.Function, grid, block [3]int, s cu.Stream, argument []byte) error {
	return check("cuLaunchKernel", C.launch(C.CUfunction(handleOf(f)),
		C.uint(grid[0]), C.uint(grid[1]), C.uint(grid[2]), C.uint(block[0]), C.uint(block[1]), C.uint(block[2]),
		C.CUstream(handleOf(s)), unsafe.Pointer(&argument[0]), C.size_t(len(argument))))
}

// Graph is an instantiated CUDA graph.
type Graph struct{ exec C.CUgraphExec }

// Capture records the work that queue puts on the stream, instead of running it.
// The goroutine must stay on its thread.
func Capture(s cu.Stream, queue func() error) (*Graph, error) {
	stream := C.CUstream(handleOf(s))
	if err := check("cuStreamBeginCapture", C.cuStreamBeginCapture(stream, C.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)); err != nil {
		return nil, err
	}
	err := queue()
	var graph C.CUgraph
	if endErr := check("cuStreamEndCapture", C.cuStreamEndCapture(stream, &graph)); endErr != nil {
		return nil, errors.Join(err, endErr)
	}
	var exec C.CUgraphExec
	if err == nil {
		err = check("cuGraphInstantiateWithFlags", C.cuGraphInstantiateWithFlags(&exec, graph, 0))
	}
	if err := errors.Join(err, check("cuGraphDestroy", C.cuGraphDestroy(graph))); err != nil {
		return nil, err
	}
	return &Graph{exec}, nil
}

// Launch queues the recorded work.
func (g *Graph) Launch(s cu.Stream) error {
	return check("cuGraphLaunch", C.cuGraphLaunch(g.exec, C.CUstream(handleOf(s))))
}

// Close frees the graph, once its launches are done.
func (g *Graph) Close() error { return check("cuGraphExecDestroy", C.cuGraphExecDestroy(g.exec)) }
