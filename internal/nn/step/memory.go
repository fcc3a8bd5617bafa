// Package step runs training steps on a device.
//
// A step is a transaction. Its passes change no lasting state: they leave gradients, batch statistics and
// losses in one buffer, which is summed over passes and ranks. One update then applies all of it, or,
// if the loss scaler finds that any of it is not finite, none. So all ranks hold the same state with no word
// from the host.
package step

import (
	"goyolox/internal/device"
	"goyolox/internal/nn/graph"
	"goyolox/internal/vision/sample"
)

// Config is the shape of a run's steps.
type Config struct {
	Model    *graph.Model
	Batch    int // images in a pass
	Passes   int
	Ranks    int
	Base     sample.Size   // of the images that Submit takes
	Sizes    []sample.Size // that they may be resized to
	MaxBoxes int           // in one image

	// GlobalBatch is the images in a step over all ranks, whose shares may be unequal. 0 means that every rank has the same.
	GlobalBatch int

	// PictureBytes, unless it is 0, makes the device render the images, and is the size of its cache of pictures.
	PictureBytes int

	Optimizer    device.Optimizer
	EMADecay     float64
	EMARamp      int     // as in device.Update
	NormMomentum float64 // the same

	Notes      int            // values that the host adds to each step, to be summed over ranks
	Reducer    device.Reducer // nil for one rank
	SpareArena int            // bytes that another user of the arena needs

	Eager bool // compile every size before step 1, as a benchmark must
	Apart bool // allocate each temporary by itself, where a checker of memory can guard it
}

const floatBytes = 4

// The gradient buffer ends in a tail that is summed with it: device.Losses, a veto, and the notes.
var (
	lossFloats = device.SizeOf[device.Losses]() / floatBytes
	vetoIndex  = lossFloats
	notesIndex = vetoIndex + 1
)

// passFloats is the length of what each pass writes.
func (c *Config) passFloats() int { return c.Model.Layout.Changing() + lossFloats }

// weight is this rank's share of the batch over the mean share. With it, the mean over ranks is the mean over images.
func (c *Config) weight() float32 {
	if c.GlobalBatch == 0 {
		return 1
	}
	return float32(c.Batch*c.Passes*c.Ranks) / float32(c.GlobalBatch)
}

func (c *Config) tailFloats() int { return notesIndex + c.Notes }

func (c *Config) pixelBytes() int { return c.Batch * c.Base.Height * c.Base.Width * sample.PixelBytes }

// A pass's header is its device.StepSettings, the start of each image's labels, and the labels.
func (c *Config) startsOffset() int  { return device.SizeOf[device.StepSettings]() }
func (c *Config) labelsOffset() int  { return c.startsOffset() + (c.Batch+1)*device.SizeOf[int32]() }
func (c *Config) labelCapacity() int { return max(1, c.Batch*c.MaxBoxes) }
func (c *Config) headerBytes() int {
	return c.labelsOffset() + c.labelCapacity()*device.SizeOf[device.Label]()
}

// Depth is how many steps may be under way at once on a device.
func Depth(d device.Device) int {
	if d.Traits().Asynchronous {
		return 2
	}
	return 1
}

// memory is a run's device memory, but for the arena.
type memory struct {
	weights                   graph.Weights
	ema, grads                device.Ptr
	optimizer                 []device.Ptr // one for each of its buffers
	earlier                   device.Ptr   // the sum of a step's earlier passes
	counters, verdict, header device.Ptr
	stagedImages, stagedHead  []device.Ptr // one upload can arrive while another is in use
	pictures, rendered        device.Ptr   // if the device renders, from the scenes in stagedImages
}

func (c *Config) allocate(d device.Device, alloc func(bytes int) device.Ptr) memory {
	layout := c.Model.Layout
	m := memory{
		weights:  graph.Weights{State: alloc(layout.Total * floatBytes), Packed: alloc(c.Model.PackedBytes(d, true)), Training: true},
		ema:      alloc(layout.Changing() * floatBytes),
		grads:    alloc((layout.Changing() + c.tailFloats()) * floatBytes),
		counters: alloc(device.SizeOf[device.Counters]()),
		verdict:  alloc(device.SizeOf[device.Verdict]()),
		header:   alloc(c.headerBytes()),
	}
	for range c.Optimizer.Buffers() {
		m.optimizer = append(m.optimizer, alloc(layout.Params*floatBytes))
	}
	if c.Passes > 1 {
		m.earlier = alloc(c.passFloats() * floatBytes)
	}
	if c.renders() {
		m.pictures = alloc(c.PictureBytes)
		m.rendered = alloc(c.pixelBytes())
	}
	for range Depth(d) {
		m.stagedImages = append(m.stagedImages, alloc(c.stagedBytes()))
		m.stagedHead = append(m.stagedHead, alloc(c.headerBytes()))
	}
	return m
}

func (c *Config) tail(m *memory) device.Ptr {
	return m.grads.Add(c.Model.Layout.Changing() * floatBytes)
}

// lower returns one pass at a size, and the bytes of arena that it needs with its workspace.
func (c *Config) lower(d device.Device, m *memory, size sample.Size) (*graph.Program, int, error) {
	program, err := c.Model.Train(d, c.Batch, size.Height, size.Width, graph.Training{
		Weights: m.weights, Grads: m.grads, Settings: m.header, Counters: m.counters, Losses: c.tail(m),
		Labels: device.Labels{
			Starts: m.header.Add(c.startsOffset()), Boxes: m.header.Add(c.labelsOffset()), Capacity: c.labelCapacity(),
		},
	})
	if err != nil {
		return nil, 0, err
	}
	workspace := max(d.Workspace(program.Ops), d.Workspace(c.ingestOps(m, 0, program)))
	// These run between passes, so their workspace can lie where the activations were.
	between := max(d.Workspace(c.updateOps(d, m)), d.Workspace([]device.Op{c.Model.Pack(d, m.weights, true)}))
	return program, max(program.ArenaBytes+workspace, between, c.SpareArena), nil
}

// Measure returns the device memory that a Runner would take, without taking any.
func Measure(d device.Device, c Config) (bytes int, err error) {
	m := c.allocate(d, func(n int) device.Ptr {
		bytes += n
		return device.Ptr(bytes)
	})
	largest := c.Sizes[0]
	for _, size := range c.Sizes {
		if size.Height*size.Width > largest.Height*largest.Width {
			largest = size
		}
	}
	_, arena, err := c.lower(d, &m, largest)
	return bytes + arena, err
}
