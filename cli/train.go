package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"goyolox/allreduce"
	"goyolox/cli/internal/rundir"
	"goyolox/engine"
	"goyolox/internal/checkpoint"
	"goyolox/internal/sample"
	"goyolox/internal/usage"
	"goyolox/models"
)

func (a *app) trainCommand() *cobra.Command {
	f := &trainFlags{}
	cmd := &cobra.Command{
		Use:     "train --data PATH [flags] [KEY VALUE]...",
		Short:   "Train a detector, from scratch or from given weights",
		Example: "  goyolox train --data my-dataset -n nano -c coco -b 16 --epochs 30\n  goyolox train --out runs/nano --resume",
		RunE: action(func(ctx context.Context, overrides []string) error {
			if err := f.gather(overrides); err != nil {
				return err
			}
			return a.withRanks(ctx, &f.hardwareFlags, func(ctx context.Context, group allreduce.Group) error {
				return a.train(ctx, f, group)
			})
		}),
	}
	f.add(cmd.Flags())
	return cmd
}

// job is a training run as it is put together.
type job struct {
	*app
	flags *trainFlags
	group allreduce.Group

	shape   models.Config
	start   *checkpoint.Weights
	resumed *rundir.Found
	dir     *rundir.Dir // on rank 0

	train, val sample.Source
	classes    []string
	heldOut    []string
	hardware   *hardware
}

func (a *app) train(ctx context.Context, f *trainFlags, group allreduce.Group) error {
	j := &job{app: a, flags: f, group: group}
	defer j.close()
	if err := j.openFolder(ctx); err != nil {
		return err
	}
	if err := j.chooseModel(ctx); err != nil {
		return err
	}
	if err := j.openTrainingData(ctx); err != nil {
		return err
	}
	config, err := j.configure()
	if err != nil {
		return err
	}
	j.describe(config)
	return j.run(ctx, config)
}

func (j *job) close() {
	if j.hardware != nil {
		j.closeHardware(j.hardware)
	}
	if j.dir != nil {
		j.dir.Close()
	}
}

// chooseModel finds the model's shape, but for its classes, and any weights to start from.
func (j *job) chooseModel(ctx context.Context) (err error) {
	f := j.flags
	switch {
	case j.shape.Width > 0:
	case j.resumed != nil:
		if named, err := models.Named(f.model, 0); err == nil {
			j.shape = named // if that is not the saved one, checkUnchanged says so
			return nil
		}
		if j.shape, err = models.Of(j.resumed.Tensors); err == nil && f.model != j.shape.Name() {
			_, err = models.Named(f.model, 0)
		}
	case f.weights != "":
		j.start, j.shape, err = j.loadWeights(ctx, &f.modelFlags)
	default:
		j.shape, err = models.Named(cmp.Or(f.model, "s"), 0)
	}
	return err
}

func (j *job) openTrainingData(ctx context.Context) error {
	dataset, err := j.openData(ctx, &j.flags.dataFlags)
	if err != nil && j.flags.resume && j.flags.lacksSecrets() {
		return fmt.Errorf("%w. A run does not save a URL's password or query: if the URL needs one, give it again in full", err)
	} else if err != nil {
		return err
	}
	j.noteSlowDecoder()
	j.classes = dataset.Classes()
	j.train, j.val, j.heldOut, err = dataset.ForTraining(ctx)
	return err
}

// configure settles every setting, opens the device, and checks the ranks against each other.
func (j *job) configure() (c engine.Config, err error) {
	f := j.flags
	j.shape.Classes = len(j.classes)
	if f.numClasses != 0 && f.numClasses != len(j.classes) {
		return c, usage.Errorf("num_classes is %d, but the dataset has %d; leave it out", f.numClasses, len(j.classes))
	}
	if f.freeze != "none" && j.start == nil && j.resumed == nil {
		return c, usage.Errorf("--freeze %s would keep random weights; give trained ones with -c", f.freeze)
	}
	if err := f.resolve(j.shape, j.start); err != nil {
		return c, err
	}
	if j.hardware, err = j.openHardware(&f.hardwareFlags, j.group); err != nil {
		return c, err
	}
	if f.batch == 0 {
		if err := j.chooseBatch(); err != nil {
			return c, err
		}
	}
	if err := f.resolveBatch(j.group.Size()); err != nil {
		return c, err
	}
	if c = j.engineConfig(); c.Schedule.Steps() > unbounded {
		return c, usage.Errorf("--epochs %d at -b %d is more than %d steps", f.epochs, f.batch, unbounded)
	}
	if j.resumed != nil {
		c.Resume = j.resumed.Checkpoint
		if err := f.checkUnchanged(c.Resume, c.Datasets, j.group.Size()); err != nil {
			return c, err
		}
		if !slices.Equal(c.Resume.Classes, j.classes) {
			return c, usage.Errorf("cannot resume %s with a changed dataset: its classes were %q and are now %q", c.Resume.Path, c.Resume.Classes, j.classes)
		}
	}
	if err := allreduce.Agree(j.group, j.facts(c)); err != nil {
		return c, err
	}
	err = j.prepareGPU(&f.hardwareFlags, j.hardware, j.group)
	c.Reducer = j.hardware.reducer
	return c, err
}

// facts are what the ranks must have in common.
func (j *job) facts(c engine.Config) map[string]string {
	facts := map[string]string{"version": version().label(), "classes": strings.Join(j.classes, ", ")}
	for name, value := range j.flags.values(append([]string{"max-steps", "eval-every", "max-bad-share", "max-skips"}, fixedSettings...)...) {
		facts["--"+name] = value
	}
	for name, description := range c.Datasets {
		facts[name+" dataset"] = description
	}
	return facts
}

// chooseBatch is -b auto: as large as fits, short of what only leaves an epoch too few steps.
func (j *job) chooseBatch() error {
	const leastStepsPerEpoch = 16
	f, perPass := j.flags, 16 // a CPU gains nothing from more
	if j.hardware.gpu() {
		perPass = 64
	}
	limit := min(perPass*f.accumulate*j.group.Size(), max(8, j.train.Len()/leastStepsPerEpoch))
	batch, err := engine.LargestBatch(j.engineConfig(), limit)
	if f.batch = batchValue(batch); err == nil {
		j.infof("-b auto chose %d.", batch)
	}
	return err
}

func (j *job) engineConfig() engine.Config {
	f := j.flags
	c := engine.Config{
		Device: j.hardware.device, Group: j.group,
		Model: j.shape, FreezeBackbone: f.freeze == "backbone", Classes: j.classes, Start: j.start,
		Train: j.train, Val: j.val, Recipe: f.recipe, Workers: j.hardware.plan.Workers, Cache: f.cache == "ram", MaxBadShare: f.maxBadShare,
		Schedule: f.schedule(j.train.Len()), Batch: int(f.batch), Passes: f.accumulate,
		WeightDecay: f.weightDecay, EMADecay: f.ema, MaxSkips: f.maxSkips,
		EvalEvery: f.evalEvery, SaveEvery: f.saveEvery, MaxSteps: f.maxSteps,
		Settings: f.settings(), Datasets: map[string]string{"training": describeSource(j.train), "validation": describeSource(j.val)},
		Log: j.log,
	}
	if j.val != nil {
		c.Detect = j.detectConfig(&f.detectFlags, j.hardware, f.size.Size, 0, j.val.Len())
	}
	return c
}

// describe logs the plan, and what is likely to disappoint in it.
func (j *job) describe(c engine.Config) {
	const smallDataset, leastNormBatch = 5000, 4
	f, s := j.flags, c.Schedule
	for _, note := range f.notes {
		j.infof("%s", note)
	}
	j.infof("Training YOLOX-%s for %s: %s of %s, batch %d, size %s (%s to %s), peak rate %g.", f.model,
		english.Plural(len(j.classes), "class", ""), english.Plural(s.Epochs, "epoch", ""), english.Plural(s.StepsPerEpoch, "step", ""),
		c.Batch, &f.size, formatSize(s.Scaled(-s.Smaller)), formatSize(s.Scaled(s.Greater)), f.lr)
	if f.ema > 0 && f.ema < 1 {
		j.infof("The weights' average looks back up to %.0f steps, or %.0f images.", 1/(1-f.ema), float64(c.Batch)/(1-f.ema))
	}
	if j.resumed != nil {
		j.infof("Resuming after step %d of %d.", j.resumed.Run.Step, s.Steps())
	} else if j.start == nil && j.train.Len() < smallDataset && !f.synthetic {
		j.warnf("%d images are few to learn from scratch. Fine-tuning is far quicker and more accurate: add -c coco, or -c with your own weights.", j.train.Len())
	}
	if share := c.Batch / j.group.Size() / c.Passes; share < leastNormBatch {
		j.warnf("BatchNorm sees only %d images at a time, which makes its statistics noisy and costs accuracy. Raise -b to give each rank and pass %d or more.", share, leastNormBatch)
	}
}
