package checkup

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"goyolox/internal/device"
	"goyolox/internal/graph"
	"goyolox/internal/params"
	"goyolox/internal/sample"
	"goyolox/internal/shapes"
	"goyolox/internal/step"
	"goyolox/models"
)

const (
	stepBatch = 2
	stepBoxes = 4
)

var stepSize = sample.Size{Height: 128, Width: 160}

// stepLimits bound the relative error of the gradients of a layer's weights. In 16 bits, rounding changes which
// pixels win the pools and so spoils the layers near them: there the limit is for the median layer, not the worst.
var stepLimits = map[device.Type]float64{device.F32: 2e-3, device.F16: 0.04, device.BF16: 0.25}

// checkStep compares a training step of a small model on a deterministic device with the CPU's, whose close calls it is given.
func checkStep(name string, d, host device.Device) Check {
	check, depthwise := Check{Name: name}, name == depthwiseStepCheck
	differences, replay, err := compareSteps(d, host, models.Config{Width: 8, Depth: 1, Depthwise: depthwise, Classes: len(shapes.Classes)})
	if err != nil {
		check.Detail = err.Error()
		return check
	}
	limit, layer, difference := stepLimits[d.Traits().Activations], "worst", slices.Max(differences)
	if d.Traits().Activations != device.F32 && !math.IsNaN(difference) {
		layer, difference = "median", slices.Sorted(slices.Values(differences))[len(differences)/2]
	}
	check.OK = difference <= limit && replay == 0
	check.Detail = fmt.Sprintf("the %s layer's gradients are %.1e from the CPU's, with a limit of %g", layer, difference, limit)
	if replay != 0 {
		check.Detail += fmt.Sprintf("; a replay, which must be exact, is %.1e away", replay)
	}
	return check
}

func compareSteps(d, host device.Device, shape models.Config) (differences []float64, replay float64, err error) {
	model, err := shape.Build(false)
	if err != nil {
		return nil, 0, err
	}
	var calls closeCalls
	want, err := runStep(host, model, calls.record)
	if err != nil {
		return nil, 0, fmt.Errorf("on the CPU: %w", err)
	}
	got, err := runStep(d, model, calls.impose)
	if err != nil {
		return nil, 0, err
	}
	for _, layer := range model.Layout.Layers {
		first, end := layer.Weights, layer.Weights+layer.Filter.Count()
		differences = append(differences, distance(got.traced[first:end], want.traced[first:end]))
	}
	return differences, distance(got.replayed, got.first), nil
}

// gradients are those of one batch, three times over. A GPU replays a CUDA graph the second time.
type gradients struct{ first, replayed, traced []float32 }

func runStep(d device.Device, model *graph.Model, afterOp func(tracing, device.Op) error) (g gradients, err error) {
	state := step.NewState(model.Layout, calmWeights(model.Layout))
	state.Counters.LossScale = 128 // for fp16: low enough that no step is skipped
	runner, err := step.New(d, step.Config{
		Model: model, Batch: stepBatch, Passes: 1, Ranks: 1, Base: stepSize, Sizes: []sample.Size{stepSize}, MaxBoxes: stepBoxes,
	}, state)
	if err != nil {
		return g, err
	}
	owner := device.Owner{Device: d}
	defer func() { err = cmp.Or(err, runner.Close(), owner.Close()) }()
	in := step.Input{Size: stepSize, L1: true, Pixels: owner.AllocHost(stepBatch * stepSize.Height * stepSize.Width * sample.PixelBytes)}
	if owner.Err() != nil {
		return g, owner.Err()
	}
	in.Boxes = drawBatch(in.Pixels)

	var chain device.Chain
	var result step.Result
	read := func(into *[]float32) {
		chain.Do(func() error {
			values, err := runner.Gradients()
			*into = values[:model.Layout.Params]
			for i := range *into {
				values[i] /= result.Counters.LossScale
			}
			return err
		})
	}
	for _, into := range []*[]float32{&g.first, &g.replayed} { // at a rate of 0, the weights stay
		chain.Do(func() error { return runner.Submit(in) })
		chain.Do(func() (err error) { result, err = runner.Collect(); return err })
		read(into)
	}
	chain.Do(func() error {
		on := tracing{d, runner.Queue(), float64(result.Counters.LossScale)}
		return runner.Trace(stepSize, func(op device.Op) error { return afterOp(on, op) })
	})
	read(&g.traced)
	return g, chain.Err
}

// calmWeights keeps SiLU's inputs where it is nearly straight. A fresh network is chaotic: it magnifies
// rounding a thousandfold, so that even a correct bf16 step shares nothing with the CPU's.
func calmWeights(layout *params.Layout) []float32 {
	const beta = 2
	values := layout.Fresh(1)
	for _, layer := range layout.Layers {
		for c := 0; c < layer.Filter.Out && !layer.Predictor; c++ {
			values[layer.Bias()+c] = beta
		}
	}
	return values
}

func drawBatch(pixels []byte) [][]sample.Box {
	random := rand.New(rand.NewPCG(1, 1))
	boxes := make([][]sample.Box, stepBatch)
	for i := range boxes {
		picture, objects := shapes.Picture(random, stepSize.Width, stepSize.Height, stepBoxes)
		copy(pixels[i*len(picture.Pix):], picture.Pix)
		for _, o := range objects {
			b := o.Bounds
			boxes[i] = append(boxes[i], sample.Box{
				X0: float32(b.Min.X), Y0: float32(b.Min.Y), X1: float32(b.Max.X), Y1: float32(b.Max.Y), Class: int32(o.Class),
			})
		}
	}
	for i := range pixels { // flat areas would leave the pools with ties, for rounding to break
		pixels[i] = pixels[i]/2 + byte(random.UintN(128))
	}
	return boxes
}

// distance is the length of got - want as a share of the length of want. It is NaN if any value is.
func distance(got, want []float32) float64 {
	var apart, length float64
	for i, w := range want {
		difference := float64(got[i]) - float64(w)
		apart, length = apart+difference*difference, length+float64(w)*float64(w)
	}
	if apart == 0 { // a level with no positives has no class gradient at all
		return 0
	}
	return math.Sqrt(apart / length)
}
