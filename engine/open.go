package engine

import (
	"fmt"
	"hash/crc32"

	"goyolox/allreduce"
	"goyolox/augment"
	"goyolox/engine/detect"
	"goyolox/internal/device"
	"goyolox/internal/nn/graph"
	"goyolox/internal/nn/step"
	"goyolox/internal/run/setting"
	"goyolox/internal/vision/sample"
)

// prefetch is how many batches the loader may have ready, beyond those that the device is using.
const prefetch = 2

// open takes all the memory that the run will ever use.
func (t *trainer) open() (err error) {
	d := t.Machine.Device
	if t.model, err = t.buildModel(); err != nil {
		return err
	}
	t.steps = pipeline{
		group: t.Group, schedule: &t.schedule, maxSkips: t.MaxSkips, maxBad: int(*t.MaxBadShare * float64(t.TrainSet.Len())),
		buffers: device.Owner{Device: d}, depth: step.Depth(d), notes: make([]float32, noteDataWaits+t.Group.Size()),
		alwaysL1: t.L1 == "always",
	}
	if t.dir != nil {
		t.steps.toReadBack = reportSamples
	}
	state, err := t.firstState()
	if err != nil {
		return err
	}
	t.steps.counters = state.Counters
	checksum := fmt.Sprintf("checksum %08x", crc32.ChecksumIEEE(device.AsBytes(state.Live)))
	if err := allreduce.Agree(t.Group, map[string]string{"starting weights": checksum}); err != nil {
		return err
	}

	config := t.stepConfig(t.model)
	config.Eager = t.atEnd != nil
	lendsArena, err := t.openDetector()
	if err != nil {
		return err
	}
	if lendsArena {
		config.SpareArena = t.detector.ArenaBytes()
	}
	if err := t.checkMemory(config); err != nil {
		return err
	}
	pictures, err := t.chooseRenderer(config)
	if err != nil {
		return err
	}
	config.PictureBytes = pictures.Bytes()
	if err := t.openLoader(pictures); err != nil { // first, so that it works while the programs compile
		return err
	}
	if config.Reducer == nil && t.Group.Size() > 1 {
		if t.steps.ring, err = step.NewHostReducer(d, t.Group.Sum); err != nil {
			return err
		}
		config.Reducer = t.steps.ring
	}
	t.steps.reducer = config.Reducer
	config.Sizes = t.schedule.Sizes(t.steps.done, t.end())
	if t.steps.runner, err = step.New(d, config, state); err != nil {
		return err
	}
	if lendsArena {
		return t.detector.Bind(t.steps.runner.Queue(), t.steps.runner.Arena())
	}
	return nil
}

// openDetector compiles the network for evaluation, if there is any. On the device that trains, it is to share the steps' memory.
func (t *trainer) openDetector() (needsArena bool, err error) {
	if t.ValSet == nil {
		return false, nil
	}
	d, err := t.Machine.ScoringDevice()
	if err != nil {
		return false, err
	}
	if t.detector, err = detect.Compile(d, t.model, t.DetectConfig(t.ValSet)); err != nil {
		return false, err
	}
	if d == t.Machine.Device {
		return true, nil
	}
	return false, t.detector.Bind(nil, 0)
}

func (r *Run) buildModel() (*graph.Model, error) { return r.Shape.Build(r.Freeze == "backbone") }

// stepConfig describes a step at the largest size.
func (r *Run) stepConfig(model *graph.Model) step.Config {
	sizes := r.StepSchedule()
	return step.Config{
		Model: model, Batch: r.passImages(), Passes: r.passes(), Ranks: r.Group.Size(), GlobalBatch: r.Batch,
		Base: sizes.Base, Sizes: []sample.Size{sizes.Scaled(sizes.Greater)},
		MaxBoxes:  augment.MaxBoxes(r.Recipe(), r.TrainSet.MaxBoxes()),
		Optimizer: r.optimizer(), EMADecay: *r.EMA, EMARamp: r.EMARamp, NormMomentum: r.BNMomentum,
		Notes: noteDataWaits + r.Group.Size(), Reducer: r.Machine.Reducer,
	}
}

// DetectConfig says how the run finds objects in images to be scored. images may be nil.
func (r *Run) DetectConfig(images sample.Source) detect.Config {
	count := setting.Unbounded
	if images != nil {
		count = images.Len()
	}
	config := detect.Config{Size: sample.Size(r.Size), Tiling: r.Tiles.Tiling, Conf: *r.Conf, NMS: *r.NMS, MaxDets: r.MaxDets, Log: r.Log}
	return config.On(r.Machine, count)
}

// LoaderConfig describes this rank's samples from the first step on, without their buffers or a cache.
func (r *Run) LoaderConfig() augment.Config {
	return augment.Config{
		Source: r.TrainSet, Tiles: r.Tiles, Recipe: r.Recipe(), Size: sample.Size(r.Size), Seed: *r.Seed,
		Batch: r.Batch, FirstLane: r.firstLane(), Lanes: r.lanes(),
		Workers: r.Machine.CPUs.Workers, Log: r.Log,
	}
}

// bufferBytes is the size of a batch of that many images.
func (r *Run) bufferBytes(images int) int {
	return images * r.Size.Height * r.Size.Width * sample.PixelBytes
}

func (t *trainer) openLoader(pictures augment.DeviceCache) (err error) {
	config := t.LoaderConfig()
	config.FirstStep, config.NoAugFrom = t.steps.done, t.schedule.NoAugFrom()
	config.DeviceCache = pictures
	buffers := t.steps.depth
	if pictures.Slots == 0 { // scenes are prefetched without a buffer
		buffers += prefetch
	}
	for range buffers {
		config.Buffers = append(config.Buffers, t.steps.buffers.AllocHost(config.BufferBytes()))
	}
	if err := t.steps.buffers.Err(); err != nil {
		return err
	}
	if t.Cache == "ram" {
		if config.CacheBytes, err = t.cacheBytes(); err != nil {
			return err
		}
	}
	t.loading = config
	t.steps.loader, err = augment.NewLoader(config)
	return err
}

// release frees what open took.
func (t *trainer) release() error {
	var detectorErr error
	if t.detector != nil {
		detectorErr = t.detector.Close()
	}
	return firstError(detectorErr, t.steps.close())
}
