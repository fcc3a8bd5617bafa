package cli

import (
	"context"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"maps"

	"goyolox/data"
	"goyolox/engine"
	"goyolox/internal/vision/imagefile"
	"goyolox/yolox"
)

// This file has the flags that several commands share.

// gatherFlags applies what can set flags besides the command line: upstream's trailing pairs and flags, and then
// the file at config. It returns notes on flags that were not needed.
func gatherFlags(flags *pflag.FlagSet, overrides []string, config string, upstream []upstreamFlag) (notes []string, err error) {
	if err := applyOverrides(flags, overrides); err != nil {
		return nil, err
	}
	notes, err = applyUpstreamFlags(flags, upstream)
	if err == nil && config != "" {
		if err := applyConfigFile(flags, config); err != nil {
			return nil, err
		}
		notes, err = applyUpstreamFlags(flags, upstream) // the file may have some too
	}
	if err != nil {
		return nil, err
	}
	return notes, checkGiven(flags)
}

const (
	dataHelp     = "the dataset: a folder, a zip, an annotation file, a data.yaml, or a shard pattern or URL"
	imagesHelp   = "the folder in which the images' file names resolve"
	valHelp      = "validation data, or none"
	modelHelp    = "nano, tiny, s, m, l or x"
	weightsHelp  = "a checkpoint, a .safetensors or .pth file, a URL, or coco for the official weights"
	sizeHelp     = "input size, in multiples of 32"
	tileHelp     = "show the model squares of this many of a large image's pixels; auto chooses from the boxes' sizes"
	rawRangeHelp = "the values of 16-bit images that become 0 and 255, such as 0,4095"
	maxDetsHelp  = "the most detections of a class in an image"
	configHelp   = "a YAML file whose keys are these long flags; flags win"

	// These are for the commands in which the flag also takes auto.
	autoSizeHelp     = sizeHelp + "; auto is the images' usual shape"
	autoRawRangeHelp = rawRangeHelp + "; auto measures the training images"
	autoMaxDetsHelp  = maxDetsHelp + "; auto is 100, unless an image has more objects of one class"
)

// dataFlags are for the commands that open a dataset themselves.
type dataFlags struct {
	reading yolox.Settings // those that describe the data
}

func (f *dataFlags) add(flags *pflag.FlagSet) {
	v := viewOf(flags, &f.reading)
	v.add("data", dataHelp)
	v.add("images", imagesHelp)
	v.addReading()
}

func (v view) addReading() {
	v.add("add-data", "one more dataset, whose splits and classes join by name; repeatable")
	v.add("merge-classes", "make the classes A and B one, called NEW; repeatable")
	v.add("keep-classes", "after merging, drop the boxes of all other classes; their images stay")
	v.add("unlabelled", "what images with no label file are; auto takes up to a third of a YOLO split for background, and skips others")
	v.add("encoding", "the encoding of label files that are not UTF-8 and do not say so, such as windows-1252")
}

// warnOfRepeatedData is for a command line that takes --data for a list.
func (a *app) warnOfRepeatedData() {
	given := slices.DeleteFunc(slices.Clone(a.args), func(arg string) bool { return arg != "--data" && !strings.HasPrefix(arg, "--data=") })
	if len(given) > 1 {
		a.warnf("--data is given %d times, and only the last is read. To join datasets, give the others with --add-data.", len(given))
	}
}

func (f *dataFlags) addVal(flags *pflag.FlagSet) *pflag.Flag {
	return viewOf(flags, &f.reading).add("val", valHelp)
}

func (f *dataFlags) locate(log *slog.Logger) (data.Config, error) {
	f.reading.Log = log
	config, err := engine.DataConfig(f.reading)
	config.AutoRawRange = f.reading.RawRange == yolox.AutoRawRange
	return config, err
}

func (a *app) openData(ctx context.Context, f *dataFlags) (*data.Dataset, error) {
	a.warnOfRepeatedData()
	config, err := f.locate(a.sharedLog())
	if err != nil {
		return nil, err
	}
	return data.Open(ctx, config)
}

func (a *app) noteSlowDecoder() {
	if !imagefile.Turbo() {
		a.warnf("%s", imagefile.SlowJPEGNotice)
	}
}

// modelFlags are for the commands that load a model.
type modelFlags struct {
	weights string
	load    yolox.LoadOptions
}

func (f *modelFlags) add(flags *pflag.FlagSet) {
	v := viewOf(flags, &f.load)
	v.addShort("model", "n", modelHelp)
	flags.StringVarP(&f.weights, "weights", "c", "", weightsHelp)
	v.add("size", sizeHelp)
	v.addTiling()
	v.add("raw-range", rawRangeHelp)
}

func (f *modelFlags) addClasses(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.load.Classes, "classes", nil,
		"class `names` in order, separated by commas, or coco for COCO's 80 (default: those in the weights)")
}

func (a *app) loadModel(ctx context.Context, f *modelFlags) (*yolox.Model, error) {
	f.load.Log = a.log
	return yolox.Load(ctx, f.weights, f.load)
}

func (v view) addTiling() {
	v.add("tile", tileHelp)
	v.add("tile-overlap", "the share by which neighbouring tiles overlap in evaluation and prediction")
}

func (v view) addThresholds() {
	v.add("conf", "the lowest score of a detection")
	v.add("nms", "the IoU above which a box of the same class is a duplicate")
}

func (v view) addAgnostic() {
	v.add("agnostic-nms", "let boxes suppress each other whatever their classes")
}

// addHardware adds the flags of one rank. Commands that can have several also add rankFlags.
func addHardware(flags *pflag.FlagSet, h *yolox.Hardware) *deviceValue {
	device, v := &deviceValue{into: &h.Device}, viewOf(flags, h)
	device.add(flags)
	v.add("precision", "of activations; auto is bf16 or fp16 on a GPU, and on the CPU fp32, or in finetune bf16 where that is faster")
	v.add("deterministic", "make a GPU repeat its results bit for bit, as the CPU does")
	v.add("tune", "time cuDNN's ten best guesses for each convolution, and remember the fastest")
	v.add("workers", "goroutines that decode and augment, on this host (default: by its CPUs)")
	v.add("threads", "compute threads of the CPU device, on this host (default: by its CPUs)")
	return device
}

func (v view) addAugmentation() {
	defaults := maps.Clone(engine.TrainDefaults())
	maps.Copy(defaults, v.defaults)
	v.defaults = defaults
	v.add("augment", "none starts from letterbox only, to which the flags below can add")
	v.add("mosaic", "probability of a mosaic of four images")
	v.add("mixup", "probability of blending a mosaic with a fifth")
	v.add("hsv", "probability of a colour shift")
	v.add("flip", "probability of a mirror image")
	v.add("dropout", "probability of coarse dropout")
	v.add("blur", "probability of a blur")
	v.add("contrast", "probability of a change of contrast")
	v.add("gamma", "probability of a change of gamma")
	v.add("degrees", "a mosaic's rotation either way")
	v.add("shear", "a mosaic's shear either way, in degrees")
	v.add("translate", "a mosaic's shift either way, as a share of its side")
	v.add("scale", "a mosaic's zoom")
	v.add("jitter", "zoom a sample that is no mosaic by up to this share either way, and move it")
}
