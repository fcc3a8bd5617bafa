package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"goyolox/allreduce"
	"goyolox/augment"
	"goyolox/cli/internal/bench"
	"goyolox/engine"
	"goyolox/internal/device"
	"goyolox/internal/usage"
)

const mostBenchSteps = 1e6

// benchKind is a subcommand of bench.
type benchKind struct {
	name, short string
	shown       []string // the flags in its help, besides those of all kinds
	run         func(*benchJob, context.Context) ([]bench.Row, error)
}

func benchKinds() []benchKind {
	images := []string{"data", "images", "size", "batch", "workers"}
	network := slices.Concat(images, []string{"weights", "device", "precision", "threads", "profile"})
	return []benchKind{
		{bench.KindTrain, "Time training steps, with the loader and without",
			slices.Concat(network, []string{"accumulate", "cache", "augment", "multiscale", "freeze", "epochs", "tune"}), (*benchJob).timeTraining},
		{bench.KindInfer, "Time detection, from an image's file to its boxes", slices.Concat(network, []string{"conf", "nms"}), (*benchJob).timeInference},
		{bench.KindLoader, "Time reading, decoding and augmentation alone", slices.Concat(images, []string{"cache", "augment"}), (*benchJob).timeLoader},
		{bench.KindAllReduce, "Time the sum of gradients over ranks", []string{"device", "bytes"}, (*benchJob).timeAllReduce},
	}
}

// benchFlags are those of every kind, so that one plan can set them for all.
type benchFlags struct {
	trainFlags
	bench.Options
	bytes []int
}

func (f *benchFlags) add(flags *pflag.FlagSet) {
	f.synthetic = true
	flags.IntVar(&f.Steps, "steps", 0, "steps to time, after the warm-up (default: enough for the device)")
	flags.BoolVar(&f.Profile, "profile", false, "also give the time, FLOPs and bytes of each op and layer")
	flags.IntSliceVar(&f.bytes, "bytes", nil, "sizes of the buffer to sum (default: the model's gradients)")
	f.trainFlags.add(flags)
	flags.Lookup("data").Usage += " (default: generated images of 80 classes)"
}

func (f *benchFlags) validate() error {
	var bounds []bound
	if f.set.Changed("steps") {
		bounds = append(bounds, bound{"steps", float64(f.Steps), 1, mostBenchSteps})
	}
	for _, bytes := range f.bytes {
		bounds = append(bounds, bound{"bytes", float64(bytes), float64(device.F32.Bytes()), unbounded})
	}
	return checkBounds(bounds...)
}

func (a *app) benchCommand() *cobra.Command {
	cmd := a.planCommand()
	for _, kind := range benchKinds() {
		f := &benchFlags{}
		sub := &cobra.Command{
			Use: kind.name + " [flags]", Short: kind.short,
			Long: kind.short + ".\n\nIt takes all the flags of train, and writes no run folder.",
			RunE: action(func(ctx context.Context, overrides []string) error {
				if err := cmp.Or(f.gather(overrides), f.validate()); err != nil {
					return err
				}
				if f.Profile && !slices.Contains(kind.shown, "profile") {
					return usage.Errorf("--profile times a network's ops, so it is for bench train and bench infer")
				}
				return a.withRanks(ctx, &f.hardwareFlags, func(ctx context.Context, group allreduce.Group) error {
					return a.bench(ctx, kind, f, group)
				})
			}),
		}
		f.add(sub.Flags())
		f.hideAllBut(append([]string{"steps", "model", "devices"}, kind.shown...)...)
		cmd.AddCommand(sub)
	}
	return cmd
}

// benchJob is a case as it is put together.
type benchJob struct {
	job
	*benchFlags
	source string
}

func (a *app) bench(ctx context.Context, kind benchKind, f *benchFlags, group allreduce.Group) error {
	j := &benchJob{job: job{app: a, flags: &f.trainFlags, group: group}, benchFlags: f}
	defer j.close()
	if err := j.chooseModel(ctx); err != nil {
		return err
	}
	facts := f.values("steps", "bytes")
	facts["bench"] = kind.name
	if err := allreduce.Agree(group, facts); err != nil {
		return err
	}
	rows, err := kind.run(j, ctx)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	var text []string
	for i := range rows {
		rows[i].Model, rows[i].Source = j.shape.Name(), cmp.Or(rows[i].Source, j.source)
		text = append(text, rows[i].Text())
	}
	return a.print(bench.Results{Results: rows}, strings.Join(text, "\n"))
}

// openImages opens the training split of --data, or generates images.
func (j *benchJob) openImages(ctx context.Context) error {
	const generatedImages = 16
	f := j.flags
	if f.val = "none"; f.data == "" {
		j.train, j.classes, j.source = bench.Generated(generatedImages), make([]string, bench.GeneratedClasses), bench.SourceGenerated
		return nil
	}
	dataset, err := j.openData(ctx, &f.dataFlags)
	if err != nil {
		return err
	}
	j.noteSlowDecoder()
	j.classes, j.source = dataset.Classes(), bench.SourceKind(f.data, dataset.Format() == "webdataset", f.cache == "ram")
	j.train, _, _, err = dataset.ForTraining(ctx)
	return err
}

func (j *benchJob) timeTraining(ctx context.Context) ([]bench.Row, error) {
	f := j.flags
	if err := j.openImages(ctx); err != nil {
		return nil, err
	}
	// The timed steps keep to one size unless asked, but a full run does not.
	fullRange := f.multiscale
	if !f.set.Changed("multiscale") {
		fullRange = recipeOf(j.shape).multiscale(f.inputSize(j.start, j.shape))
		if err := f.set.Set("multiscale", "0"); err != nil {
			return nil, err
		}
	}
	c, err := j.configure()
	if err != nil {
		return nil, err
	}
	full := bench.FullRun{Images: j.train.Len()}
	if f.data == "" {
		full.Images = bench.COCOImages
	}
	full.Schedule = f.schedule(full.Images)
	full.Schedule.Smaller, full.Schedule.Greater = fullRange.smaller, fullRange.greater
	row, err := bench.Train(ctx, c, full, j.Options)
	return []bench.Row{row}, err
}

// openForRank readies a case that runs no training steps. Without -b, each rank takes a batch of its own choice.
func (j *benchJob) openForRank(ctx context.Context, ownBatch func() int) (err error) {
	f := j.flags
	if err := j.openImages(ctx); err != nil {
		return err
	}
	if err := f.resolve(j.shape, j.start); err != nil {
		return err
	}
	if j.hardware, err = j.openHardware(&f.hardwareFlags, j.group); err != nil {
		return err
	}
	if f.accumulate = 1; f.batch == 0 || !f.set.Changed("batch") {
		f.batch = batchValue(ownBatch() * j.group.Size())
	}
	return f.resolveBatch(j.group.Size())
}

func (j *benchJob) timeInference(ctx context.Context) ([]bench.Row, error) {
	f := j.flags
	f.cache = "off" // as in eval
	detect := func(batch int) engine.DetectConfig {
		return j.detectConfig(&f.detectFlags, j.hardware, f.size.Size, batch, unbounded)
	}
	if err := j.openForRank(ctx, func() int { return detect(0).Batch }); err != nil {
		return nil, err
	}
	if j.start == nil {
		j.shape.Classes = len(j.classes)
		j.infof("Untrained weights find nothing, so NMS has no work. Give trained ones with -c to include it.")
	}
	row, err := bench.Infer(ctx, bench.Inference{
		Device: j.hardware.device, Group: j.group, Model: j.shape, Weights: j.start, Source: j.train,
		Detect: detect(int(f.batch) / j.group.Size()),
	}, j.Options)
	return []bench.Row{row}, err
}

func (j *benchJob) timeLoader(ctx context.Context) ([]bench.Row, error) {
	const defaultLanes = 64
	f := j.flags
	f.device, f.precision = deviceValue{kind: "cpu"}, "auto" // only its memory is used
	if err := j.openForRank(ctx, func() int { return defaultLanes }); err != nil {
		return nil, err
	}
	if f.data == "" {
		j.infof("Generated images are in memory already, so this times augmentation alone. Give --data to include reading and decoding.")
	}
	row, err := bench.Loader(ctx, j.hardware.device, j.group, augment.Config{
		Source: j.train, Recipe: f.recipe, Size: f.size.Size, Seed: f.seed, Batch: int(f.batch), Workers: j.hardware.plan.Workers, Log: j.log,
	}, f.cache == "ram", j.Options)
	return []bench.Row{row}, err
}

func (j *benchJob) timeAllReduce(ctx context.Context) (rows []bench.Row, err error) {
	float := device.F32.Bytes()
	if j.bytes == nil {
		j.shape.Classes = cmp.Or(j.shape.Classes, bench.GeneratedClasses)
		model, err := j.shape.Build(j.freeze == "backbone")
		if err != nil {
			return nil, err
		}
		j.bytes = []int{model.Layout.Changing() * float}
	}
	if j.hardware, err = j.openHardware(&j.hardwareFlags, j.group); err != nil {
		return nil, err
	}
	if err := j.prepareGPU(&j.hardwareFlags, j.hardware, j.group); err != nil {
		return nil, err
	}
	for _, bytes := range j.bytes {
		row, err := bench.AllReduce(ctx, j.hardware.device, j.hardware.reducer, j.group, bytes/float, j.Options)
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}
