package engine

import (
	"cmp"
	"fmt"
	"hash/crc32"

	"goyolox/allreduce"
	"goyolox/augment"
	"goyolox/internal/device"
	"goyolox/internal/graph"
	"goyolox/internal/sample"
	"goyolox/internal/step"
)

// prefetch is how many batches the loader may have ready, beyond those that the device is using.
const prefetch = 2

// open takes all the memory that the run will ever use.
func (t *trainer) open() (err error) {
	if t.model, err = t.Model.Build(t.FreezeBackbone); err != nil {
		return err
	}
	state, err := t.firstState()
	if err != nil {
		return err
	}
	t.counters = state.Counters
	if err := allreduce.Agree(t.Group, map[string]string{
		"starting weights": fmt.Sprintf("checksum %08x", crc32.ChecksumIEEE(device.AsBytes(state.Live))),
		"device":           t.Device.Traits().Kind + " in " + t.Device.Traits().Activations.String(),
	}); err != nil {
		return err
	}

	t.feed = &feed{
		group: t.Group, schedule: t.Schedule, buffers: device.Owner{Device: t.Device},
		depth: step.Depth(t.Device), notes: make([]float32, noteDataWaits+t.Group.Size()),
	}
	steps := t.stepConfig(t.model)
	if t.Val != nil {
		t.Detect.Size, t.Detect.Workers, t.Detect.Log = t.Schedule.Base, t.Workers, t.Log
		if t.detector, err = newDetector(t.Device, t.model, t.Detect); err != nil {
			return err
		}
		steps.SpareArena = t.detector.network.ArenaBytes()
	}
	if err := t.checkMemory(steps); err != nil {
		return err
	}
	if err := t.openLoader(); err != nil { // first, so that it works while the programs compile
		return err
	}
	if t.Reducer == nil && t.Group.Size() > 1 {
		if t.feed.ring, err = step.NewHostReducer(t.Device, t.Group.Sum); err != nil {
			return err
		}
		steps.Reducer = t.feed.ring
	}
	t.feed.reducer, steps.Sizes = steps.Reducer, t.Schedule.Sizes(t.done, t.end)
	if t.feed.runner, err = step.New(t.Device, steps, state); err != nil {
		return err
	}
	if t.detector != nil {
		return t.detector.network.Bind(t.feed.runner.Queue(), t.feed.runner.Arena())
	}
	return nil
}

// stepConfig describes a step at the largest size.
func (c *Config) stepConfig(model *graph.Model) step.Config {
	return step.Config{
		Model: model, Batch: c.lanes() / c.Passes, Passes: c.Passes, Ranks: c.Group.Size(),
		Base: c.Schedule.Base, Sizes: []sample.Size{c.Schedule.Scaled(c.Schedule.Greater)},
		MaxBoxes:    augment.MaxBoxes(c.Recipe, c.Train.MaxBoxes()),
		WeightDecay: c.WeightDecay, EMADecay: c.EMADecay,
		Notes: noteDataWaits + c.Group.Size(), Reducer: c.Reducer,
	}
}

// bufferBytes is the size of one of a rank's batches.
func (c *Config) bufferBytes(lanes int) int {
	return lanes * c.Schedule.Base.Height * c.Schedule.Base.Width * sample.PixelBytes
}

func (t *trainer) openLoader() (err error) {
	config := augment.Config{
		Source: t.Train, Recipe: t.Recipe, Size: t.Schedule.Base, Seed: t.Schedule.Seed,
		Batch: t.Batch, FirstLane: t.Group.Rank() * t.lanes(), Lanes: t.lanes(),
		FirstStep: t.done, PlainFrom: t.Schedule.PlainFrom(), Workers: t.Workers, Log: t.Log,
	}
	for range t.feed.depth + prefetch {
		config.Buffers = append(config.Buffers, t.feed.buffers.AllocHost(t.bufferBytes(t.lanes())))
	}
	if err := t.feed.buffers.Err(); err != nil {
		return err
	}
	if t.Cache {
		if config.CacheBytes, err = t.cacheBytes(); err != nil {
			return err
		}
	}
	t.feed.loader, err = augment.NewLoader(config)
	return err
}

func (t *trainer) close() (err error) {
	if t.detector != nil {
		err = t.detector.Close()
	}
	if t.feed != nil {
		err = cmp.Or(err, t.feed.close())
	}
	return err
}
