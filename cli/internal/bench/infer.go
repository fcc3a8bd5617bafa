package bench

import (
	"context"
	"time"

	"goyolox/allreduce"
	"goyolox/augment"
	"goyolox/engine/detect"
	"goyolox/internal/device"
	"goyolox/internal/format/checkpoint"
	"goyolox/internal/nn/graph"
	"goyolox/internal/nn/infer"
	"goyolox/internal/vision/sample"
	"goyolox/models"
)

// Inference is a detector to time.
type Inference struct {
	Device  device.Device
	Group   allreduce.Group
	Model   models.Config
	Weights *checkpoint.Weights // nil for fresh ones
	Source  sample.Source
	Detect  detect.Config // of one rank
}

// Infer times detection as eval does it, from the image's file to its boxes, and then the network alone.
func Infer(ctx context.Context, c Inference, o Options) (Row, error) {
	row := newRow(KindInfer, c.Device, c.Group, c.Detect.Batch*c.Group.Size(), c.Detect.Size)
	model, err := c.Model.Build(false)
	if err != nil {
		return row, err
	}
	if c.Weights == nil {
		c.Weights = &checkpoint.Weights{Tensors: model.Layout.StateDict(model.Layout.Fresh(0))}
	}
	n := o.lengths(c.Device)
	var own share
	times, err := c.detect(ctx, n, &own)
	if err != nil {
		return row, err
	}
	row.setSteps(n.warmup, times)
	own.Step = row.StepTime.Mean

	network, err := infer.New(c.Device, model, c.Detect.Batch, c.Detect.Size)
	if err != nil {
		return row, err
	}
	defer func() { _ = network.Close() }()
	if own.Compute, err = c.compute(network, model, n); err != nil {
		return row, err
	}
	if o.Profile {
		run := func() ([]time.Duration, error) { return network.Queue().Profile(network.Executable()) }
		if row.Profile, err = profile(network.Ops(), network.Layers(), run); err != nil {
			return row, err
		}
	}
	slowest, err := row.gather(c.Group, own)
	if err != nil {
		return row, err
	}
	row.setRates(slowest.Step, slowest.Compute)
	row.DataTime = max(0, slowest.Step-slowest.Compute)
	return row, row.setFLOPS(c.Device, float64(device.CostOf(network.Ops()...).FLOPs))
}

// detect returns the times of the batches after the warm-up.
func (c *Inference) detect(ctx context.Context, n lengths, own *share) (times []time.Duration, err error) {
	detector, err := detect.NewNetwork(c.Device, c.Weights, c.Detect)
	if err != nil {
		return nil, err
	}
	defer func() { _ = detector.Close() }()
	if err := c.Group.Barrier(); err != nil {
		return nil, err
	}
	// A batch is reported once the next has been loaded, so the last one only drains the queue.
	batch := c.Detect.Batch
	count := (n.warmup + n.timed + 1) * batch
	load := func(i int) (sample.Image, error) {
		s, err := c.Source.Load(ctx, (c.Group.Rank()*count+i)%c.Source.Len(), sample.Request{})
		return s.Image, err
	}
	var clock time.Time
	err = detector.Detect(ctx, count, load, func(f detect.Found) error {
		if (f.Index+1)%batch != 0 || len(times) == n.timed {
			return nil
		}
		now := time.Now()
		if f.Index/batch >= n.warmup {
			times = append(times, now.Sub(clock))
		}
		clock = now
		if len(times) == n.timed {
			own.readGPU(c.Device)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return times, own.readMemory(c.Device)
}

// compute returns the seconds of a batch that is already letterboxed, with its copies to and from the device.
func (c *Inference) compute(network *infer.Network, model *graph.Model, n lengths) (float64, error) {
	const lanes = 2
	values := make([]float32, model.Layout.Total)
	model.Layout.Load(values, c.Weights.Tensors, "") // the detector has checked them
	picture := Generated(1)[0].Image
	for lane := range lanes {
		pixels := network.Pixels(lane)
		for i := range c.Detect.Batch {
			augment.Letterbox(pixels[i*len(pixels)/c.Detect.Batch:][:len(pixels)/c.Detect.Batch], c.Detect.Size, picture)
		}
	}
	collect := func(batch int) error { _, err := network.Collect(batch); return err }
	var chain device.Chain
	chain.Do(func() error { return network.Bind(nil, 0) })
	chain.Do(func() error { return network.Load(values) })
	chain.Do(func() error { _, err := saturate(n.warmup, lanes, network.Submit, collect); return err })
	chain.Do(c.Group.Barrier)
	if chain.Err != nil {
		return 0, chain.Err
	}
	if c.Device.Traits().Asynchronous {
		return saturate(n.timed, lanes, network.Submit, collect)
	}
	// Each batch ends before the next begins, so the result can be their median, as a peer's is.
	times := make([]time.Duration, n.timed)
	for i := range times {
		seconds, err := saturate(1, 1, network.Submit, collect)
		if err != nil {
			return 0, err
		}
		times[i] = time.Duration(seconds * float64(time.Second))
	}
	return spreadOf(times).Median, nil
}
