package cli

import (
	"context"
	"fmt"
	"math"

	"github.com/spf13/pflag"

	"goyolox/data"
	"goyolox/engine"
	"goyolox/internal/checkpoint"
	"goyolox/internal/download"
	"goyolox/internal/imagefile"
	"goyolox/internal/sample"
	"goyolox/internal/usage"
	"goyolox/models"
)

// gatherFlags applies what can set flags besides the command line: upstream's trailing pairs and flags, and then
// the file at config. It returns notes on flags that were not needed.
func gatherFlags(flags *pflag.FlagSet, overrides []string, config string, upstream []upstreamFlag) (notes []string, err error) {
	if err := applyOverrides(flags, overrides); err != nil {
		return nil, err
	}
	if notes, err = applyUpstreamFlags(flags, upstream); err != nil || config == "" {
		return notes, err
	}
	if err := applyConfigFile(flags, config); err != nil {
		return nil, err
	}
	return applyUpstreamFlags(flags, upstream) // the file may have some too
}

type dataFlags struct{ data, val, images string }

func (f *dataFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.data, "data", "", "the dataset: a folder, an annotation file, a data.yaml, or a shard pattern or URL")
	flags.StringVar(&f.images, "images", "", "the folder in which the images' file names resolve")
}

func (f *dataFlags) addVal(flags *pflag.FlagSet) {
	flags.StringVar(&f.val, "val", "", "validation data, or none (default: the dataset's own, else a tenth held out)")
}

func (a *app) openData(ctx context.Context, f *dataFlags) (_ *data.Dataset, err error) {
	if f.data == "" {
		if f.data, err = defaultData(); err != nil {
			return nil, err
		}
	}
	return data.Open(ctx, data.Config{Data: f.data, Val: f.val, Images: f.images, Log: a.sharedLog()})
}

func (a *app) noteSlowDecoder() {
	if !imagefile.Turbo() {
		a.warnf("%s", imagefile.SlowJPEGNotice)
	}
}

type modelFlags struct {
	model, weights string
	size           sizeValue
}

func (f *modelFlags) add(flags *pflag.FlagSet) {
	flags.StringVarP(&f.model, "model", "n", "", "nano, tiny, s, m, l or x (default: what -c holds, else s)")
	flags.StringVarP(&f.weights, "weights", "c", "", "a checkpoint, a .safetensors or .pth file, a URL, or coco for the official weights")
	flags.Var(&f.size, "size", "input size, in multiples of 32 (default: the checkpoint's, else the model's)")
}

// loadWeights reads -c, and checks it against -n.
func (a *app) loadWeights(ctx context.Context, f *modelFlags) (w *checkpoint.Weights, shape models.Config, err error) {
	if f.weights == "" {
		return nil, shape, usage.Errorf("give the weights with -c")
	}
	wanted := f.model
	if named, err := models.Named(f.model, 0); err == nil {
		wanted = named.Name()
	}
	path, err := download.Resolve(ctx, f.weights, wanted, a.console.Progress())
	if err != nil {
		return nil, shape, err
	}
	if w, err = checkpoint.ReadWeights(path); err != nil {
		return nil, shape, err
	}
	switch shape, err = models.Of(w.Tensors); {
	case err != nil:
		return nil, shape, fmt.Errorf("%s: %w", path, err)
	case wanted != "" && wanted != shape.Name():
		return nil, shape, usage.Errorf("-n is %s, but %s holds the model %s; leave -n out to use that", wanted, path, shape.Name())
	case w.Classes != nil && len(w.Classes) != shape.Classes:
		return nil, shape, usage.Errorf("%s names %d classes but predicts %d", path, len(w.Classes), shape.Classes)
	}
	return w, shape, nil
}

// inputSize is --size, else the size that the weights were trained at, else the model's. w may be nil.
func (f *modelFlags) inputSize(w *checkpoint.Weights, shape models.Config) sample.Size {
	switch {
	case f.size.Height > 0:
		return f.size.Size
	case w != nil && w.Size.Height > 0:
		return w.Size
	}
	side := recipeOf(shape).side
	return sample.Size{Height: side, Width: side}
}

type detectFlags struct {
	conf, nms float64
	maxDets   int
}

func (f *detectFlags) add(flags *pflag.FlagSet, conf float64) {
	flags.Float64Var(&f.conf, "conf", conf, "the lowest score of a detection")
	flags.Float64Var(&f.nms, "nms", 0.65, "the IoU above which a box of the same class is a duplicate")
	flags.IntVar(&f.maxDets, "max-dets", 100, "the most detections of a class in an image")
}

func (f *detectFlags) validate() error {
	return checkBounds(
		bound{"conf", f.conf, 0, 1},
		bound{"nms", f.nms, 0, 1},
		bound{"max-dets", float64(f.maxDets), 1, unbounded},
	)
}

// detectConfig takes a batch of 0 for the device's own, which never depends on the number of ranks.
func (a *app) detectConfig(f *detectFlags, h *hardware, size sample.Size, batch, images int) engine.DetectConfig {
	if batch == 0 {
		if batch = 4; h.gpu() {
			batch = 32
		}
	}
	return engine.DetectConfig{
		Size: size, Batch: max(1, min(batch, images)), Confidence: f.conf, NMS: f.nms, MaxDets: f.maxDets,
		Workers: h.plan.Workers, Log: a.log,
	}
}

const unbounded = math.MaxInt32

// bound is a flag's value and its inclusive limits.
type bound struct {
	flag             string
	value, low, high float64
}

func checkBounds(bounds ...bound) error {
	for _, b := range bounds {
		switch {
		case b.value >= b.low && b.value <= b.high:
		case b.high == unbounded && b.value < b.low:
			return usage.Errorf("--%s must be at least %g, not %g", b.flag, b.low, b.value)
		default:
			return usage.Errorf("--%s must be from %g to %.10g, not %g", b.flag, b.low, b.high, b.value)
		}
	}
	return nil
}
