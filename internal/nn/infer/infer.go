// Package infer runs a model's forward pass on a device, with BatchNorm folded into the weights.
package infer

import (
	"goyolox/internal/device"
	"goyolox/internal/nn/graph"
	"goyolox/internal/vision/sample"
)

// Network is a model at one batch and input size. It has two slots of host memory,
// so that the host can fill or read one while the device works on the other.
type Network struct {
	model   *graph.Model
	owner   device.Owner
	weights graph.Weights
	images  device.Tensor
	out     device.Ptr
	program *graph.Program

	queue     device.Queue
	run, pack device.Executable
	slots     [2]slot
}

type slot struct {
	pixels, candidates []byte
	finished           device.Event
}

// New takes a network's own memory. It needs an arena from Bind before it runs.
func New(d device.Device, model *graph.Model, batch int, size sample.Size) (*Network, error) {
	n := &Network{model: model, owner: device.Owner{Device: d}}
	n.weights = graph.Weights{
		State:  n.owner.Alloc(model.Layout.Total * device.F32.Bytes()),
		Packed: n.owner.Alloc(model.PackedBytes(d, false)),
	}
	return n.build(batch, size)
}

// Resized is New for another input size, with the weights that n has loaded. It must be closed before n.
func (n *Network) Resized(size sample.Size) (*Network, error) {
	if err := n.queue.Sync(); err != nil { // the other may run on another queue
		return nil, err
	}
	other := &Network{model: n.model, owner: device.Owner{Device: n.owner.Device}, weights: n.weights}
	return other.build(n.images.N, size)
}

func (n *Network) build(batch int, size sample.Size) (*Network, error) {
	o := &n.owner
	outBytes := batch * graph.Anchors(size.Height, size.Width) * device.SizeOf[device.Candidate]()
	n.images = device.Tensor{Type: device.U8, N: batch, H: size.Height, W: size.Width, C: sample.PixelBytes, Stride: sample.PixelBytes}
	n.images.Ptr, n.out = o.Alloc(n.images.Bytes()), o.Alloc(outBytes)
	for i := range n.slots {
		n.slots[i] = slot{o.AllocHost(n.images.Bytes()), o.AllocHost(outBytes), o.NewEvent()}
	}
	err := o.Err()
	if err == nil {
		n.program, err = n.model.Infer(o.Device, batch, size.Height, size.Width, n.weights, n.out)
	}
	if err != nil {
		_ = o.Close()
		return nil, err
	}
	return n, nil
}

// Ops returns the ops of one batch.
func (n *Network) Ops() []device.Op {
	return append([]device.Op{device.Focus{Images: n.images, Y: n.program.Input}}, n.program.Ops...)
}

// Layers names the layer of each of Ops, where it has one.
func (n *Network) Layers() []string { return append([]string{""}, n.program.Names...) }

// Executable returns Ops as Bind compiled them.
func (n *Network) Executable() device.Executable { return n.run }

// Queue returns the queue that the network runs on.
func (n *Network) Queue() device.Queue { return n.queue }

// Head says where the raw predictions of the last batch are.
func (n *Network) Head() device.Head { return n.program.Head }

// ArenaBytes is the size of the arena that Bind needs.
func (n *Network) ArenaBytes() int {
	d := n.owner.Device
	return n.program.ArenaBytes + max(d.Workspace(n.Ops()), d.Workspace([]device.Op{n.model.Pack(d, n.weights, true)}))
}

// Bind compiles the network for a queue and an arena that it shares with training.
// With neither, it takes its own.
func (n *Network) Bind(queue device.Queue, arena device.Ptr) error {
	if queue == nil {
		queue, arena = n.owner.NewQueue(), n.owner.Alloc(n.ArenaBytes())
	}
	n.queue, n.program = queue, n.program.At(arena)
	workspace := arena.Add(n.program.ArenaBytes)
	n.run = n.owner.Compile(workspace, n.Ops()...)
	n.pack = n.owner.Compile(workspace, n.model.Pack(n.owner.Device, n.weights, true))
	return n.owner.Err()
}

// Load sets the weights, from values in the model's layout.
func (n *Network) Load(values []float32) error {
	if err := device.Write(n.owner.Device, n.queue, n.weights.State, n.model.Layout.Folded(values)); err != nil {
		return err
	}
	return n.queue.Run(n.pack)
}

// Pixels returns the memory for the images of a batch. Batches take turns, so the batch
// two before it must have been collected.
func (n *Network) Pixels(batch int) []byte { return n.slot(batch).pixels }

// Submit queues a batch.
func (n *Network) Submit(batch int) error {
	s := n.slot(batch)
	var chain device.Chain
	chain.Upload(n.queue, n.images.Ptr, s.pixels)
	chain.Run(n.queue, n.run)
	chain.Download(n.queue, s.candidates, n.out)
	chain.Signal(n.queue, s.finished)
	return chain.Err
}

// Collect waits for a batch and returns its candidates, [images][anchors].
func (n *Network) Collect(batch int) ([]device.Candidate, error) {
	s := n.slot(batch)
	return device.View[device.Candidate](s.candidates), s.finished.Wait()
}

func (n *Network) slot(batch int) *slot { return &n.slots[batch%len(n.slots)] }

// Close waits for the device and releases the network's memory.
func (n *Network) Close() error {
	if n.queue != nil {
		if err := n.queue.Sync(); err != nil {
			return err
		}
	}
	return n.owner.Close()
}
