package engine

import (
	"cmp"
	"math"

	"goyolox/augment"
	"goyolox/engine/input"
)

// This file is the recipe of Finetune. docs/performance.md has the accuracy that it reaches.

// workload is all that the recipe knows of a run besides its settings.
type workload struct {
	samples    int            // in an epoch
	valImages  int            // or their tiles
	ownWeights bool           // the starting weights were trained on these classes, and not just on COCO
	upstream   augment.Recipe // for the model
}

func (r *Run) workload() workload {
	w := workload{samples: r.EpochSamples(), ownWeights: r.startKnowsClasses() && !r.startIsCOCO(), upstream: recipeOf(r.Shape).augment}
	if r.ValSet != nil {
		w.valImages = r.ValSet.Len() * r.Tiles.ViewsPerImage()
	}
	return w
}

// batch is small, since a small dataset learns more from many steps than from exact ones: 8, and twice that for four times the samples.
func (w workload) batch() int {
	return 8 << max(0, int(math.Round(math.Log2(float64(w.samples)/256)/2)))
}

// epochs is 20 for 300 samples. More samples get fewer epochs, but still more steps.
func (w workload) epochs(stepsPerEpoch int) int {
	const leastEpochs, leastSteps = 10, 300
	return max(int(math.Round(20*math.Cbrt(300/float64(w.samples)))), leastEpochs, ceilDiv(leastSteps, stepsPerEpoch))
}

// setFinetuneDefaults fills in the settings in which Finetune differs from Train.
func (s *Settings) setFinetuneDefaults(w workload) {
	s.Optimizer = cmp.Or(s.Optimizer, "muon")
	s.Batch = cmp.Or(s.Batch, AutoBatch)
	batch := s.Batch
	if batch == AutoBatch {
		batch = w.batch() // until the device has been asked
	}
	stepsPerEpoch := cmp.Or(s.StepsPerEpoch, ceilDiv(w.samples, batch))
	s.Epochs = cmp.Or(s.Epochs, max(w.epochs(stepsPerEpoch), valueOf(s.WarmupEpochs)+valueOf(s.NoAugEpochs)))

	if w.ownWeights && s.LRPerImage == nil {
		orDefault(&s.LR, s.gentleRate(batch))
	}
	steps := float64(s.Epochs) * float64(stepsPerEpoch)
	s.setFinetuneSchedule(steps)
	if s.Optimizer == "muon" {
		orDefault(&s.WeightDecay, finetuneDecay(max(valueOf(s.LR), s.adaptiveRate(batch)), steps))
	}
	s.L1 = cmp.Or(s.L1, "always")
	s.setFinetuneAugmentation(steps*float64(batch)/float64(w.samples), w.upstream)

	// Scoring an image costs about a third of training on it. It gets a tenth of the time at most, and 30 scores draw a curve.
	orDefault(&s.EvalEvery, max(1, ceilDiv(10*w.valImages, 3*stepsPerEpoch*batch), s.Epochs/30))
	orDefault(&s.ScoreStart, true)
	orDefault(&s.ScoreTest, true)
	if s.LogEvery == 0 {
		s.Progress = cmp.Or(s.Progress, "epochs")
	}
}

// gentleRate is for weights that know the classes. The usual rate would first undo their last, finest steps.
func (s *Settings) gentleRate(batch int) float64 {
	if !s.usesSGD() {
		return twoDigits(s.adaptiveRate(batch) / 10)
	}
	return twoDigits(0.01 * float64(batch) / 64 / 20)
}

// setFinetuneSchedule spends few steps at a rate too low to learn:
// the warm-up only lets the optimizer see the gradients' sizes, and no phase is flat.
func (s *Settings) setFinetuneSchedule(steps float64) {
	s.Schedule = cmp.Or(s.Schedule, "linear")
	if s.WarmupEpochs == nil {
		s.WarmupEpochs = new(0)
		orDefault(&s.WarmupSteps, int(min(10+steps/50, steps/4, 1000)))
	}
	orDefault(&s.NoAugEpochs, min(15, (s.Epochs+2)/5))
	s.setEMAForLength(steps)
	s.BNMomentum = cmp.Or(s.BNMomentum, 0.1) // upstream's statistics would lag behind the weights of a short run
}

// finetuneDecay is the weight decay that shrinks the weights by about a sixth over a run, or MMYOLO's for a long one.
func finetuneDecay(rate, steps float64) float64 {
	const least, most = 0.05, 4
	return twoDigits(min(max(1/(3*rate*steps), least), most))
}

// setEMAForLength averages the weights over the last twelfth of a run, which lies within the no-aug phase.
func (s *Settings) setEMAForLength(steps float64) {
	span := min(max(steps/12, 2), 5000)
	orDefault(&s.EMA, math.Round(1e4*(1-1/span))/1e4)
	s.EMARamp = cmp.Or(s.EMARamp, int(span))
}

// setFinetuneAugmentation goes by how often the run shows each image.
// Augmentation slows learning, and pays only once the model would learn the images by heart.
func (s *Settings) setFinetuneAugmentation(showings float64, upstream augment.Recipe) {
	orDefault(&s.Multiscale, input.Multiscale{})
	orDefault(&s.Degrees, 0)
	orDefault(&s.Shear, 0)
	orDefault(&s.Scale, input.Range{Min: 0.5, Max: 1.5})
	if s.Augment == "none" {
		return
	}
	strength := min(max(math.Log2(showings/5)/3, 0), 1) // 0 up to 5 showings, and 1 from 40
	hundredths := func(x float64) float64 { return math.Round(100*x) / 100 }
	orDefault(&s.Jitter, hundredths(0.1+0.2*strength))
	orDefault(&s.Flip, hundredths(0.2+0.3*strength))
	orDefault(&s.Mosaic, hundredths(upstream.Mosaic*strength*strength))
	orDefault(&s.Mixup, hundredths(upstream.Mixup*strength*strength))
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
