// Package device is the contract between the trainer and the hardware.
//
// A device allocates, copies, runs programs and signals events. The contract is asynchronous, though a
// device may finish each call at once. A step allocates nothing and reads nothing back: whatever changes
// from step to step lives in device memory.
package device

import "time"

// Ptr is an address in device memory. Zero means absent.
type Ptr uint64

// Add returns the address that many bytes further on.
func (p Ptr) Add(bytes int) Ptr { return p + Ptr(bytes) }

// Alignment is the alignment in bytes of allocations, packed tensors, packed weights and workspaces.
// A slice of a tensor starts at a multiple of 8 channels. Any other address may be only 4-byte aligned.
const Alignment = 256

// Traits is what a program must know of the device it is lowered for.
type Traits struct {
	Kind            string // "cpu" or "cuda"
	Name            string // for people: the model, and the SIMD level or compute capability
	Activations     Type   // of activations and their gradients
	ChannelMultiple int    // 4 or 8; tensors are padded with zero channels up to it
	Asynchronous    bool   // whether queued work may still be running when a call returns
	ComputeBound    bool   // whether a pass over a tensor costs little beside a dense 3x3 convolution of it
}

// Device is one CPU or GPU. Any goroutine may call it.
type Device interface {
	Traits() Traits
	// Memory returns the bytes that Alloc can still give, and the most that the process has used.
	Memory() (free, peak int64, err error)
	// Alloc returns memory of undefined content, which lasts until Free or Close.
	Alloc(bytes int) (Ptr, error)
	Free(Ptr) error
	// AllocHost returns host memory for Upload and Download, which lasts until FreeHost or Close.
	AllocHost(bytes int) ([]byte, error)
	FreeHost([]byte) error
	// PackedBytes is the size of the device's own copy of a filter's weights.
	PackedBytes(Filter) int
	// Workspace is the scratch memory that the ops need, in bytes. It is quick, and looks only at their
	// shapes and at which addresses are absent or equal. It also serves any consecutive run of those ops.
	Workspace(ops []Op) int
	// Compile prepares a program. It neither runs it nor touches the memory that it names.
	Compile(Program) (Executable, error)
	NewQueue() (Queue, error)
	NewEvent() (Event, error)
	// Close waits for all queues and releases everything.
	Close() error
}

// Unified is a Device whose memory the host can use in place, once the work that writes it is done.
type Unified interface {
	Bytes(p Ptr, n int) []byte
}

// Program is a list of ops to run in order.
type Program struct {
	Ops            []Op
	Workspace      Ptr // keeps nothing from one run to the next
	WorkspaceBytes int
}

// Executable is a compiled Program. All of a device's executables run on one queue.
type Executable interface {
	Close() error
}

// Queue does work in order. Two queues are ordered only by events.
// One goroutine at a time uses a queue. An error may belong to earlier work, and ends the queue's use.
type Queue interface {
	// Upload and Download take parts of AllocHost memory, which the host must leave alone until the copy is done.
	Upload(dst Ptr, src []byte) error
	Download(dst []byte, src Ptr) error
	Run(Executable) error
	// Profile runs an executable, waits for it and returns the time of each op. A fused pair counts as its first.
	Profile(Executable) ([]time.Duration, error)
	// Signal makes the event stand for all the work queued so far.
	Signal(Event) error
	// Await holds later work until the event's latest Signal, if it has one, is reached.
	Await(Event) error
	// Sync blocks until the queue is empty.
	Sync() error
}

// Event marks a point in a queue.
type Event interface {
	// Wait blocks until the latest Signal, if there is one, is reached.
	Wait() error
}

// Reducer sums float32 buffers over all ranks, beside the work of a queue.
type Reducer interface {
	// Start sums count values in place, after the work queued so far. It does not block.
	Start(q Queue, p Ptr, count int) error
	// Finish holds the queue's later work until all started sums are done. It may block.
	Finish(q Queue) error
	// Waited is the total time for which the device has stood idle in Finish, in the steps that are done.
	Waited() time.Duration
	Close() error
}
