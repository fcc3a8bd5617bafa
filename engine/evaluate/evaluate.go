// Package evaluate scores a model, or a file of detections, by the COCO metric, and says what is wrong with the result.
package evaluate

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"maps"
	"slices"

	"goyolox/allreduce"
	"goyolox/data"
	"goyolox/engine/detect"
	"goyolox/engine/hardware"
	"goyolox/engine/input"
	"goyolox/engine/internal/job"
	"goyolox/internal/format/checkpoint"
	"goyolox/internal/run/setting"
	"goyolox/internal/sys/build"
	"goyolox/internal/sys/usage"
	"goyolox/internal/vision/cocoeval"
	"goyolox/internal/vision/imagefile"
	"goyolox/internal/vision/sample"
	"goyolox/internal/vision/tiling"
)

// Options say how to score.
type Options struct {
	// Split is train, val or test.
	Split string `default:"val"`
	// Conf is the lowest score of a detection.
	Conf *float64 `default:"0.001" range:"0,1"`
	// NMS is the IoU above which a box of the same class is a duplicate.
	NMS *float64 `default:"0.65" range:"0,1"`
	// AgnosticNMS lets boxes suppress each other whatever their classes.
	AgnosticNMS bool
	// MaxDets is the most detections of a class in an image. The default is COCO's 100, unless an image has more objects of one class.
	MaxDets int `setting:"auto" default:"auto" range:"1,"`
	// Batch is the number of images in one forward pass.
	Batch int `setting:"auto" default:"auto" range:"1,1048576"`
	// AtConf is the confidence from which Mistakes counts detections. The default is that of the best overall F1.
	AtConf *float64 `range:"0,1"`
	// MaxBadShare is the share of the images that may be unreadable. Their objects count as missed.
	MaxBadShare *float64 `default:"0.1" range:"0,1"`

	hardware.Hardware
	// Group is the job of which this process is a rank, or nil. All its ranks call Evaluate, and share the images.
	// An error on one aborts the group.
	Group allreduce.Group `setting:"-"`
	// Log may be nil.
	Log *slog.Logger `setting:"-"`
}

func (o *Options) complete(dataset *data.Dataset) error {
	if dataset == nil {
		return errors.New("yolox: there is no dataset; open one with data.Open")
	}
	setting.SetDefaults(o)
	return setting.Validate(o)
}

// Model scores a model on a split. See yolox.Model.Evaluate.
func Model(ctx context.Context, m *detect.Model, dataset *data.Dataset, o Options) (*Evaluation, error) {
	rank := job.NewRank(o.Group, o.Log)
	e, err := scoreModel(ctx, rank, m, dataset, o)
	return e, rank.Abort(ctx, err)
}

func scoreModel(ctx context.Context, rank job.Rank, m *detect.Model, dataset *data.Dataset, o Options) (*Evaluation, error) {
	if err := o.complete(dataset); err != nil {
		return nil, err
	}
	trainedOn := DatasetsOf(&m.Weights)
	if o.Split == "train" {
		trainedOn = nil // one who asks for the training split gets it as it is given
	}
	dataset, err := AsTrainedOn(ctx, dataset, trainedOn, nil)
	if err != nil {
		return nil, err
	}
	source, err := imagesToScore(ctx, m, dataset, o.Split)
	if err != nil {
		return nil, err
	}
	tiles, err := tilingToScore(ctx, rank, m, source)
	if err != nil {
		return nil, err
	}
	rank.WarnOfSlowDecoder()
	machine, err := hardware.Open(rank, o.Hardware)
	if err != nil {
		return nil, err
	}
	defer machine.Release()

	config := detect.Config{
		Size: m.Weights.Size, Tiling: tiles, Batch: o.Batch,
		Conf: *o.Conf, NMS: *o.NMS, AgnosticNMS: o.AgnosticNMS, MaxDets: o.MaxDets, Log: rank.Log,
	}.On(machine, source.Len())
	if err := agree(rank.Group, m, source, config); err != nil {
		return nil, err
	}
	network, err := detect.NewNetwork(machine.Device, &m.Weights, config)
	if err != nil {
		return nil, err
	}
	defer func() { _ = network.Close() }()
	e, err := Source(ctx, network, rank.Group, source)
	if err != nil {
		return nil, err
	}
	if err := checkReadable(e.SkippedImages, source, *o.MaxBadShare); err != nil {
		return nil, err
	}
	if rank.Group.Rank() > 0 {
		return e, nil
	}

	inTiles := ""
	if tiles.On() {
		inTiles = fmt.Sprintf(", in tiles of %d pixels,", tiles.Side)
	}
	rank.Infof("Evaluated %d images at size %s%s in %.1fs.", source.Len(), input.Size(config.Size), inTiles, e.Time.Seconds())
	e.keepClasses(rank, dataset.Classes(), config)
	MeasureLeak(e, dataset.Leaked(o.Split))
	e.SameFootage = checkpoint.SameFootage(dataset.SameFootage(source))
	Explain(e, o.AtConf, cocoeval.Clues{Scale: InputScale(ctx, source, config)})
	e.adviseConfidence(m.Weights.Confidence, o.Split)
	e.logAdvice(rank)
	return e, nil
}

func checkReadable(unreadable int, source sample.Source, maxShare float64) error {
	switch {
	case unreadable <= int(maxShare*float64(source.Len())):
		return nil
	case unreadable == source.Len():
		return setting.Errorf("none of the %d images could be read, such as %s; say where they are with {Images}", source.Len(), source.Name(0))
	}
	return setting.Errorf("%d of the %d images are missing or unreadable, which is more than {MaxBadShare} %g allows; "+
		"`goyolox check` lists them", unreadable, source.Len(), maxShare)
}

func imagesToScore(ctx context.Context, m *detect.Model, dataset *data.Dataset, split string) (sample.Source, error) {
	names, classes := m.Weights.Classes, len(dataset.Classes())
	if m.NamesAssumed && classes == len(names) { // copies of COCO spell its classes in several ways
		names = nil
	}
	if names == nil && classes != m.Shape.Classes {
		return nil, usage.Errorf("%s predicts %d classes and has no names for them, but the dataset has %d; "+
			"name them with %s, which takes coco for COCO's 80, fine-tune it with `goyolox finetune -c`, or score it on its own dataset",
			m.Weights.Path, m.Shape.Classes, classes, setting.Label("Classes"))
	}
	source, err := dataset.ForEvaluation(ctx, split, names)
	if err != nil {
		return nil, err
	}
	if raw := input.RawRangeOf(&m.Weights); raw != (input.RawRange{}) {
		return source.(imagefile.Ranged).WithRange(imagefile.Range(raw)), nil
	}
	return source, nil
}

// tilingToScore chooses for AutoTile from the boxes that are to be found.
func tilingToScore(ctx context.Context, rank job.Rank, m *detect.Model, source sample.Source) (tiling.Tiling, error) {
	t := m.Tiling
	if t.Tile == input.AutoTile {
		truth, err := source.Truth(ctx)
		if err != nil {
			return tiling.Tiling{}, err
		}
		t.Tile = input.ChooseTile(rank, truth.Images, m.Weights.Size)
	}
	return input.Geometry(t), nil
}

// agree checks that all ranks are to score the same weights in the same way.
func agree(group allreduce.Group, m *detect.Model, source sample.Source, c detect.Config) error {
	if group.Size() == 1 {
		return nil
	}
	sum := crc32.NewIEEE()
	for _, name := range slices.Sorted(maps.Keys(m.Weights.Tensors)) {
		sum.Write(m.Weights.Tensors[name].Bytes())
	}
	checksum := fmt.Sprintf("checksum %08x", sum.Sum32())
	facts := map[string]string{"version": build.Label(), "weights": checksum, "dataset": sample.Describe(source)}
	settings := map[string]any{
		"Size": input.Size(c.Size), "RawRange": input.RawRangeOf(&m.Weights), "Tile": c.Tiling, "Batch": c.Batch,
		"Conf": c.Conf, "NMS": c.NMS, "AgnosticNMS": c.AgnosticNMS, "MaxDets": c.MaxDets,
	}
	for field, value := range settings {
		facts[setting.Label(field)] = fmt.Sprint(value)
	}
	return allreduce.Agree(group, facts)
}

// File scores the detections in a COCO results file. See yolox.EvaluateFile.
func File(ctx context.Context, path string, dataset *data.Dataset, o Options) (*Evaluation, error) {
	if err := o.complete(dataset); err != nil {
		return nil, err
	}
	source, err := dataset.Split(o.Split)
	if err != nil {
		return nil, err
	}
	e := &Evaluation{source: source}
	if e.truth, err = source.Truth(ctx); err != nil {
		return nil, err
	}
	if e.detections, err = cocoeval.ReadDetections(path, e.truth); err != nil {
		return nil, err
	}
	e.score(cocoeval.Options{MaxDets: o.MaxDets, Threads: o.Workers})
	MeasureLeak(e, dataset.Leaked(o.Split))
	e.SameFootage = checkpoint.SameFootage(dataset.SameFootage(source))
	Explain(e, o.AtConf, cocoeval.Clues{})
	e.adviseConfidence(0, o.Split)
	e.logAdvice(job.NewRank(nil, o.Log))
	return e, nil
}

// InputScale is the mean number of input pixels for one of an image's, over a few images from all over a source.
// It skips those that it cannot read, which evaluation has reported, and is 0 if that leaves none.
func InputScale(ctx context.Context, source sample.Source, c detect.Config) float64 {
	if c.Tiling.On() {
		return c.Tiling.Scale(c.Size)
	}
	count, read, sum := min(6, source.Len()), 0, 0.0
	for i := range count {
		s, err := source.Load(ctx, i*source.Len()/count, sample.Request{AtLeast: sample.Size{Height: 32, Width: 32}})
		if err != nil {
			continue
		}
		read++
		sum += min(float64(c.Size.Height)/float64(s.FullHeight), float64(c.Size.Width)/float64(s.FullWidth))
	}
	return sum / float64(max(1, read))
}
