package kernels

/*
#define GO_SIDE
#include <stdlib.h>
#include "pool.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"sync"
	"time"
	"unsafe"

	"goyolox/internal/device"
)

// Pool is the threads that run programs, one program at a time.
type Pool struct {
	Level
	threads int

	mu       sync.Mutex
	c        *C.pool
	programs map[*Program]struct{}
}

// NewPool starts the threads.
func NewPool(level Level, threads int) (*Pool, error) {
	c, err := C.pool_open(C.int(threads))
	if c == nil {
		return nil, fmt.Errorf("start %d compute threads: %w", threads, err)
	}
	return &Pool{Level: level, threads: threads, c: c, programs: map[*Program]struct{}{}}, nil
}

// Close waits for the running program, frees all programs and ends the threads.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for program := range p.programs {
		program.free()
	}
	if p.c != nil {
		C.pool_close(p.c)
		p.c = nil
	}
}

// Program is a list of steps in C's memory.
type Program struct {
	pool   *Pool
	ops    int
	memory unsafe.Pointer // the steps' arguments, then the steps
	c      C.program
}

// Workspace is the scratch memory in bytes that the ops, or any consecutive run of them, need.
func (p *Pool) Workspace(ops []device.Op) int {
	b := p.newBuilder(0)
	b.sizing = true
	for i := range ops {
		// A run may end between two ops that fuse, so each op is sized both fused and alone, after the same previous op.
		previous := b.previous
		if i+1 < len(ops) && device.Fusable(ops[i], ops[i+1]) {
			b.addOps(ops[i : i+2])
		}
		b.previous = previous
		b.addOps(ops[i : i+1])
	}
	return b.workspaceBytes()
}

// Compile lowers a program.
func (p *Pool) Compile(source device.Program) (*Program, error) {
	b := p.newBuilder(source.Workspace)
	b.addOps(source.Ops)
	if b.err != nil {
		return nil, b.err
	}
	if need := b.workspaceBytes(); need > source.WorkspaceBytes {
		return nil, fmt.Errorf("the program needs a workspace of %d bytes, and has %d", need, source.WorkspaceBytes)
	}
	return p.load(b, len(source.Ops))
}

func (p *Pool) load(b *programBuilder, ops int) (*Program, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.c == nil {
		return nil, errors.New("the CPU device is closed")
	}
	size := len(b.args) + len(b.steps)*C.sizeof_step
	program := &Program{pool: p, ops: ops, memory: C.malloc(C.size_t(size))}
	base := C.uint64_t(uintptr(program.memory))
	for i := range b.steps {
		b.steps[i].args += base
	}
	memory := unsafe.Slice((*byte)(program.memory), size)
	copy(memory[copy(memory, b.args):], device.AsBytes(b.steps))
	program.c = C.program{
		steps: base + C.uint64_t(len(b.args)), count: C.int(len(b.steps)),
		scratch: address(b.workspace.Add(b.sharedBytes)), scratch_stride: C.ptrdiff_t(b.scratchFloats),
	}
	p.programs[program] = struct{}{}
	return program, nil
}

// Run runs a program of this pool to its end.
func (p *Pool) Run(e device.Executable) error {
	_, err := p.run(e, false)
	return err
}

// Profile is Run, and returns the time of each op.
func (p *Pool) Profile(e device.Executable) ([]time.Duration, error) { return p.run(e, true) }

func (p *Pool) run(e device.Executable, timed bool) (times []time.Duration, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	program, _ := e.(*Program)
	if _, ok := p.programs[program]; !ok {
		return nil, errors.New("the executable is closed, or belongs to another device")
	}
	if timed {
		times = make([]time.Duration, program.ops)
	}
	C.pool_run(p.c, program.c, (*C.int64_t)(unsafe.SliceData(times)))
	return times, nil
}

// Close frees the program.
func (p *Program) Close() error {
	p.pool.mu.Lock()
	defer p.pool.mu.Unlock()
	p.free()
	return nil
}

func (p *Program) free() {
	C.free(p.memory)
	p.memory = nil
	delete(p.pool.programs, p)
}

// PeakFLOPS measures the float32 operations a second that all threads reach with nothing but multiply-adds.
// It is the best of a few runs, and takes about a tenth of a second.
func (p *Pool) PeakFLOPS() (float64, error) {
	const runs, tasksPerThread = 8, 96
	tasks, perRound := tasksPerThread*p.threads, 2*int(p.Level.c.tile_rows*p.Level.c.lanes)
	b := p.newBuilder(0)
	b.needScratch(perRound)
	emit(b, C.KERNEL_fma_peak, tasks, C.float(0.5))
	workspace := C.malloc(C.size_t(b.workspaceBytes()))
	defer C.free(workspace)
	b.workspace = device.Ptr(uintptr(workspace))
	program, err := p.load(b, 1)
	if err != nil {
		return 0, err
	}
	defer program.Close()
	best := 0.0
	for range runs {
		times, err := p.Profile(program)
		if err != nil {
			return 0, err
		}
		best = max(best, 2*float64(tasks*perRound)*C.PEAK_ROUNDS/times[0].Seconds())
	}
	return best, nil
}
