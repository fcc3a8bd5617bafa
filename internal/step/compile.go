package step

import (
	"goyolox/internal/device"
	"goyolox/internal/graph"
	"goyolox/internal/sample"
)

// bucket is a range of the gradient buffer that is sent to the other ranks as soon as it is final.
type bucket struct {
	first, count int
	merge        device.Executable // adds the earlier passes' share
}

// pass is one pass at one size.
type pass struct {
	program  *graph.Program
	ingest   []device.Executable // for each staging slot
	segments []device.Executable // each finishes a bucket
}

// buckets cuts the gradients at layers' ends. The cuts depend only on the model, so all ranks agree.
// A handful is enough to hide the transfers, and keeps each of them large enough to be efficient.
func (c *Config) buckets() []bucket {
	const wanted, leastFloats = 6, 1 << 16
	layout := c.Model.Layout
	var buckets []bucket
	first := 0
	for i := len(layout.Layers) - 1; i >= 0 && c.Reducer != nil; i-- {
		layer := layout.Layers[i]
		end := layer.Weights + layer.Filter.Count()
		if end < layout.Decayed && end-first >= max(layout.Decayed/wanted, leastFloats) {
			buckets = append(buckets, bucket{first: first, count: end - first})
			first = end
		}
	}
	return append(buckets, bucket{first: first, count: layout.Changing() + c.tailFloats() - first})
}

func (c *Config) ingestOps(m *memory, slot int, program *graph.Program) []device.Op {
	images := device.Tensor{
		Ptr: m.stagedPixels[slot], Type: device.U8,
		N: c.Batch, H: c.Base.Height, W: c.Base.Width, C: sample.PixelBytes, Stride: sample.PixelBytes,
	}
	return []device.Op{
		device.Copy{Dst: m.header, Src: m.stagedHead[slot], Bytes: c.headerBytes()},
		device.Focus{Images: images, Y: program.Input},
	}
}

func (c *Config) commitOps(d device.Device, m *memory) []device.Op {
	layout := c.Model.Layout
	return []device.Op{
		device.Commit{
			State: m.weights.State, EMA: m.ema, Velocity: m.velocity, Grads: m.grads,
			Decayed: layout.Decayed, Params: layout.Params, Stats: layout.Stats, Checked: layout.Changing() + notesIndex,
			Scale: 1 / float32(c.Ranks*c.Passes), WeightDecay: float32(c.WeightDecay), EMADecay: c.EMADecay,
			DynamicScale: d.Traits().Activations == device.F16,
			Settings:     m.header, Counters: m.counters,
		},
		c.Model.Pack(d, m.weights, false),
	}
}

// compile sizes the arena for the largest program and prepares them all, so that nothing grows mid-run.
func (r *Runner) compile() error {
	c, d, m := &r.config, r.owner.Device, &r.memory
	r.passes = map[sample.Size]*pass{}
	arenaBytes := 0
	for _, size := range c.Sizes {
		program, bytes, err := c.lower(d, m, size)
		if err != nil {
			return err
		}
		r.passes[size], arenaBytes = &pass{program: program}, max(arenaBytes, bytes)
	}
	r.arena = r.owner.Alloc(arenaBytes)
	r.buckets = c.buckets()
	for _, size := range c.Sizes {
		r.compilePass(r.passes[size])
	}
	r.commit = r.owner.Compile(r.arena, c.commitOps(d, m)...)
	r.packAll = r.owner.Compile(r.arena, c.Model.Pack(d, m.weights, true))
	if c.Passes > 1 {
		r.keepFirst = r.owner.Compile(r.arena, device.Copy{Dst: m.earlier, Src: m.grads, Bytes: c.passFloats() * floatBytes})
		r.keepNext = r.owner.Compile(r.arena, device.Add{Dst: m.earlier, Src: m.grads, Count: c.passFloats()})
		for i, b := range r.buckets {
			r.buckets[i].merge = r.owner.Compile(r.arena, device.Add{
				Dst: m.grads.Add(b.first * floatBytes), Src: m.earlier.Add(b.first * floatBytes),
				Count: min(b.count, c.passFloats()-b.first),
			})
		}
	}
	return r.owner.Err()
}

func (r *Runner) compilePass(p *pass) {
	p.program = p.program.At(r.arena)
	workspace := r.arena.Add(p.program.ArenaBytes)
	for slot := range r.slots {
		p.ingest = append(p.ingest, r.owner.Compile(workspace, r.config.ingestOps(&r.memory, slot, p.program)...))
	}
	start := 0
	for i, b := range r.buckets {
		end := len(p.program.Ops)
		if i < len(r.buckets)-1 {
			for end = start + 1; p.program.Finished[end-1] < b.first+b.count; {
				end++
			}
		}
		p.segments = append(p.segments, r.owner.Compile(workspace, p.program.Ops[start:end]...))
		start = end
	}
}
