package engine

import (
	"cmp"
	"context"
	"math"
	"path/filepath"
	"strconv"

	"goyolox/augment"
	"goyolox/engine/input"
	"goyolox/internal/format/checkpoint"
	"goyolox/internal/nn/graph"
	"goyolox/internal/nn/schedule"
	"goyolox/internal/run/setting"
	"goyolox/internal/vision/sample"
	"goyolox/models"
)

// This file has the defaults that depend on other settings. The rest are in the tags of Settings.

// recipe is how upstream trains a model.
type recipe struct {
	side, smallest, largest int // of the input, and of its multi-scale range
	augment                 augment.Recipe
}

var largeModelRecipe = recipe{640, 480, 800, augment.Recipe{
	Mosaic: 1, Mixup: 1, HSV: 1, Flip: 0.5, Degrees: 10, Shear: 2, Translate: 0.1, ScaleMin: 0.1, ScaleMax: 2,
}}

// recipeOf also serves unpublished widths, with that of the nearest published model.
func recipeOf(shape models.Config) recipe {
	r := largeModelRecipe
	if input.IsSmall(shape) { // small models underfit, so they get gentler augmentation
		r.side, r.smallest, r.largest = 416, 320, 640
		r.augment.Mixup, r.augment.ScaleMin, r.augment.ScaleMax = 0, 0.5, 1.5
		if shape.Depthwise {
			r.augment.Mosaic = 0.5
		}
	}
	return r
}

// multiscale scales the recipe's range to a base size, short of sizes at which a side would vanish.
func (r recipe) multiscale(base input.Size) input.Multiscale {
	cells := base.Height / graph.SizeMultiple
	scaled := func(side int) int { return int(math.Round(float64(cells*side) / float64(r.side))) }
	fewest := (base.Height + base.Width - 1) / base.Width
	return input.Multiscale{Down: cells - max(fewest, scaled(r.smallest)), Up: scaled(r.largest) - cells}
}

func defaultFolder(shape models.Config) string { return filepath.Join("runs", shape.Name()) }

// WithDefaults returns the settings as a new run would complete them, but for those that depend on the dataset
// or the device. It reads Weights, if they are set, for their model and size.
func (s Settings) WithDefaults(ctx context.Context) (Settings, error) {
	if err := s.Validate(); err != nil {
		return s, err
	}
	r := newRun(s)
	if err := r.chooseModel(ctx); err != nil {
		return s, err
	}
	err := s.setDefaults(r.Shape, r.Start)
	return s, err
}

// setDefaults leaves only what depends on AutoBatch. start may be nil.
func (s *Settings) setDefaults(shape models.Config, start *checkpoint.Weights) error {
	s.Tiling = input.TilingOrDefault(s.Tiling, start)
	givenPerImage, givenEvalEvery := s.LRPerImage, s.EvalEvery
	givenEMA, givenEMARamp := s.EMA, s.EMARamp
	if !s.usesSGD() {
		orDefault(&s.WeightDecay, 0.05)
	}
	if s.Optimizer == "muon" {
		s.setMuonDefaults()
	}
	setting.SetDefaults(s)
	if !s.usesSGD() {
		s.LRPerImage = givenPerImage // its default is SGD's
	}
	if s.Optimizer == "muon" {
		s.EMA, s.EMARamp = givenEMA, givenEMARamp // setMuonEMA chooses them, once the dataset is known
	}
	upstream := recipeOf(shape)
	s.Model = shape.Name()
	s.Out = cmp.Or(s.Out, defaultFolder(shape))
	s.Size = cmp.Or(s.Size.Fixed(), input.DefaultSize(start, shape))
	s.RawRange = cmp.Or(s.RawRange, input.RawRangeOf(start))
	orDefault(&s.Multiscale, upstream.multiscale(s.Size))
	orDefault(&s.WarmupEpochs, min(5, s.Epochs/10))
	orDefault(&s.NoAugEpochs, min(15, s.Epochs/5))
	if givenEvalEvery == nil && *s.Patience > 0 && !s.patienceCanRunOut() {
		s.EvalEvery = new(1)
	}
	s.Augmentation.setDefaults(upstream)
	if s.Batch != AutoBatch {
		s.setBatch(s.Batch)
	}

	sizes := s.scheduleFor(0)
	smallest, largest := sizes.Scaled(-sizes.Smaller), sizes.Scaled(sizes.Greater)
	if min(smallest.Height, smallest.Width) < 1 || max(largest.Height, largest.Width) > 2*input.LargestSide {
		return setting.Errorf("{Multiscale} %s would take {Size} %s from %dx%d to %dx%d; lower it",
			s.Multiscale, s.Size, smallest.Height, smallest.Width, largest.Height, largest.Width)
	}
	return s.Recipe().Validate()
}

// patienceCanRunOut reports whether the run has enough evaluations before its no-aug phase for Patience to run out.
func (s *Settings) patienceCanRunOut() bool {
	return *s.EvalEvery > 0 && *s.Patience**s.EvalEvery < s.Epochs-*s.NoAugEpochs
}

func (s *Settings) setBatch(batch int) {
	s.Batch = batch
	if s.LRPerImage != nil {
		orDefault(&s.LR, *s.LRPerImage*float64(batch))
	}
	orDefault(&s.LR, s.adaptiveRate(batch))
}

// twoDigits rounds a value that people will read, and that must be the same on every processor.
func twoDigits(x float64) float64 {
	x, _ = strconv.ParseFloat(strconv.FormatFloat(x, 'e', 1, 64), 64)
	return x
}

func (a *Augmentation) setDefaults(upstream recipe) {
	r := upstream.augment
	if a.Augment == "none" {
		r.Mosaic, r.Mixup, r.HSV, r.Flip = 0, 0, 0, 0
	}
	for field, value := range map[**float64]float64{
		&a.Mosaic: r.Mosaic, &a.Mixup: r.Mixup, &a.HSV: r.HSV, &a.Flip: r.Flip,
		&a.Dropout: r.Dropout, &a.Blur: r.Blur, &a.Contrast: r.Contrast, &a.Gamma: r.Gamma,
		&a.Degrees: r.Degrees, &a.Shear: r.Shear, &a.Translate: r.Translate, &a.Jitter: r.Jitter,
	} {
		orDefault(field, value)
	}
	orDefault(&a.Scale, input.Range{Min: r.ScaleMin, Max: r.ScaleMax})
}

func orDefault[T any](field **T, value T) { *field = cmp.Or(*field, &value) }

// scheduleFor returns the schedule for an epoch of that many images.
func (s *Settings) scheduleFor(images int) schedule.Schedule {
	return schedule.Schedule{
		StepsPerEpoch: cmp.Or(s.StepsPerEpoch, ceilDiv(images, max(1, s.Batch))), EarlyStop: s.CloseAfter,
		Epochs: s.Epochs, WarmupEpochs: *s.WarmupEpochs, WarmupSteps: *s.WarmupSteps, NoAugEpochs: *s.NoAugEpochs,
		PeakRate: valueOf(s.LR), Linear: s.Schedule == "linear",
		Seed: *s.Seed, Base: sample.Size(s.Size), Smaller: s.Multiscale.Down, Greater: s.Multiscale.Up,
	}
}
