package cli

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"goyolox/augment"
	"goyolox/internal/checkpoint"
	"goyolox/internal/schedule"
	"goyolox/internal/usage"
	"goyolox/models"
)

// trainFlags are the flags of train, which bench and demo also take.
// resolve fills in the defaults that depend on others, so that the flag set then holds every setting.
type trainFlags struct {
	set *pflag.FlagSet
	dataFlags
	modelFlags
	detectFlags
	hardwareFlags

	multiscale                        multiscaleValue
	batch                             batchValue
	accumulate                        int
	epochs, warmupEpochs, noAugEpochs int
	lr, lrPerImage, weightDecay, ema  float64
	seed                              uint64
	freeze, augment, cache, logger    string
	recipe                            augment.Recipe
	numClasses                        int

	out, experiment, config       string
	resume                        bool
	maxSteps, logEvery, evalEvery int
	saveEvery                     time.Duration
	maxBadShare                   float64
	maxSkips                      int
	notes                         []string // on flags that were not needed
	synthetic                     bool     // the data is generated, and meant to be learnt from scratch
}

func (f *trainFlags) add(flags *pflag.FlagSet) {
	f.set, flags.SortFlags = flags, false
	f.dataFlags.add(flags)
	f.addVal(flags)
	f.modelFlags.add(flags)
	flags.StringVar(&f.out, "out", "", "the run's folder (default runs/MODEL)")
	flags.BoolVar(&f.resume, "resume", false, "continue the run in --out, with its saved settings")
	flags.StringVar(&f.config, "config", "", "a YAML file whose keys are these long flags; flags win")

	f.batch = 64
	flags.VarP(&f.batch, "batch", "b", "images in a step, over all ranks; auto picks what fits")
	flags.IntVar(&f.accumulate, "accumulate", 1, "passes in a step, for a batch that does not fit at once")
	flags.IntVar(&f.epochs, "epochs", 300, "length of the run")
	flags.IntVar(&f.warmupEpochs, "warmup-epochs", 0, "epochs of rising rate (default: a tenth, up to 5)")
	flags.IntVar(&f.noAugEpochs, "no-aug-epochs", 0, "last epochs, with no mosaic and with the L1 loss (default: a fifth, up to 15)")
	flags.Float64Var(&f.lr, "lr", 0, "peak learning rate (default 0.01 x batch/64)")
	flags.Float64Var(&f.weightDecay, "weight-decay", 5e-4, "on the convolutions' weights")
	flags.Float64Var(&f.ema, "ema", 0.9998, "decay of the weights' moving average; 0 turns it off")
	flags.Var(choice(&f.freeze, "none", "backbone"), "freeze", "the part that keeps its weights and statistics")
	flags.Uint64Var(&f.seed, "seed", 0, "decides the first weights, the order and the augmentation")

	flags.Var(&f.multiscale, "multiscale", "steps of 32 pixels by which the size varies; 0 is off (default: the model's range)")
	f.addRecipe(flags)
	flags.Var(choice(&f.cache, "off", "ram"), "cache", "keep decoded images in memory")
	flags.Lookup("cache").NoOptDefVal = "ram"

	flags.IntVar(&f.maxSteps, "max-steps", 0, "save and exit after this step, without changing the schedule")
	flags.IntVar(&f.logEvery, "log-every", 10, "steps between log lines")
	flags.IntVar(&f.evalEvery, "eval-every", 10, "epochs between evaluations; the last is always evaluated")
	flags.DurationVar(&f.saveEvery, "save-every", 10*time.Minute, "time between checkpoints")
	flags.Float64Var(&f.maxBadShare, "max-bad-share", 0.1, "stop when more than this share of the images is unreadable")
	flags.IntVar(&f.maxSkips, "max-skips", 50, "stop after this many non-finite steps in a row")
	f.detectFlags.add(flags, 0.001)
	f.hardwareFlags.add(flags)
	f.addTraining(flags)
	f.rankFlags.add(flags)

	addUpstreamFlags(flags, upstreamTrain)
	flags.StringVar(&f.experiment, "experiment-name", "", "")
	flags.Float64Var(&f.lrPerImage, "lr-per-image", 0.01/64, "")
	flags.IntVar(&f.numClasses, "num-classes", 0, "")
	flags.VarP(choice(&f.logger, "tensorboard"), "logger", "l", "")
	for _, name := range []string{"experiment-name", "lr-per-image", "num-classes", "logger"} {
		flags.Lookup(name).Hidden = true
	}
}

// recipeFlag is a flag for one number of an augment.Recipe.
type recipeFlag struct {
	name, help string
	value      *float64
}

func recipeFlags(r *augment.Recipe) []recipeFlag {
	return []recipeFlag{
		{"mosaic", "probability of a mosaic of four images (default 1; nano 0.5)", &r.Mosaic},
		{"mixup", "probability of blending a mosaic with a fifth (default 1; nano and tiny 0)", &r.Mixup},
		{"hsv", "probability of a colour shift (default 1)", &r.HSV},
		{"flip", "probability of a mirror image (default 0.5)", &r.Flip},
		{"dropout", "probability of coarse dropout", &r.Dropout},
		{"blur", "probability of a blur", &r.Blur},
		{"contrast", "probability of a change of contrast", &r.Contrast},
		{"gamma", "probability of a change of gamma", &r.Gamma},
		{"degrees", "a mosaic's rotation either way (default 10)", &r.Degrees},
		{"shear", "a mosaic's shear either way, in degrees (default 2)", &r.Shear},
		{"translate", "a mosaic's shift either way, as a share of its side (default 0.1)", &r.Translate},
	}
}

func (f *trainFlags) addRecipe(flags *pflag.FlagSet) {
	flags.Var(choice(&f.augment, "default", "none"), "augment", "none starts from letterbox only, to which the flags below can add")
	for _, r := range recipeFlags(&f.recipe) {
		flags.Float64Var(r.value, r.name, 0, r.help)
	}
	flags.Var(scaleValue{&f.recipe.ScaleMin, &f.recipe.ScaleMax}, "scale", "a mosaic's zoom (default 0.1,2; nano and tiny 0.5,1.5)")
}

func (f *trainFlags) gather(overrides []string) (err error) {
	if f.notes, err = gatherFlags(f.set, overrides, f.config, upstreamTrain); err != nil {
		return err
	}
	return f.validate()
}

func (f *trainFlags) validate() error {
	const mostEpochs, highestRate = 1e6, 1e38
	return cmp.Or(f.detectFlags.validate(), checkBounds(
		bound{"accumulate", float64(f.accumulate), 1, unbounded},
		bound{"epochs", float64(f.epochs), 1, mostEpochs},
		bound{"warmup-epochs", float64(f.warmupEpochs), 0, float64(f.epochs)},
		bound{"no-aug-epochs", float64(f.noAugEpochs), 0, float64(f.epochs)},
		bound{"lr", f.lr, 0, highestRate},
		bound{"lr-per-image", f.lrPerImage, 0, 1},
		bound{"weight-decay", f.weightDecay, 0, unbounded},
		bound{"ema", f.ema, 0, 1},
		bound{"max-steps", float64(f.maxSteps), 0, unbounded},
		bound{"log-every", float64(f.logEvery), 1, unbounded},
		bound{"eval-every", float64(f.evalEvery), 0, unbounded},
		bound{"save-every", f.saveEvery.Seconds(), 0, unbounded},
		bound{"max-bad-share", f.maxBadShare, 0, 1},
		bound{"max-skips", float64(f.maxSkips), 1, unbounded},
	))
}

func orDefault[T any](flags *pflag.FlagSet, name string, value *T, fallback T) {
	if !flags.Changed(name) {
		*value = fallback
	}
}

// resolve fills in the defaults that depend on the model. start may be nil.
func (f *trainFlags) resolve(shape models.Config, start *checkpoint.Weights) error {
	defaults := recipeOf(shape)
	f.model, f.size.Size = shape.Name(), f.inputSize(start, shape)
	orDefault(f.set, "multiscale", &f.multiscale, defaults.multiscale(f.size.Size))
	orDefault(f.set, "warmup-epochs", &f.warmupEpochs, min(5, f.epochs/10))
	orDefault(f.set, "no-aug-epochs", &f.noAugEpochs, min(15, f.epochs/5))

	wanted := defaults.augment
	if f.augment == "none" {
		wanted.Mosaic, wanted.Mixup, wanted.HSV, wanted.Flip = 0, 0, 0, 0
	}
	fallbacks := recipeFlags(&wanted)
	for i, r := range recipeFlags(&f.recipe) {
		orDefault(f.set, r.name, r.value, *fallbacks[i].value)
	}
	orDefault(f.set, "scale", &f.recipe.ScaleMin, wanted.ScaleMin)
	orDefault(f.set, "scale", &f.recipe.ScaleMax, wanted.ScaleMax)

	s := f.schedule(0)
	smallest, largest := s.Scaled(-s.Smaller), s.Scaled(s.Greater)
	if min(smallest.Height, smallest.Width) < 1 || max(largest.Height, largest.Width) > 2*largestSide {
		return usage.Errorf("--multiscale %s would take --size %s from %dx%d to %dx%d; lower it",
			&f.multiscale, &f.size, smallest.Height, smallest.Width, largest.Height, largest.Width)
	}
	return f.recipe.Validate()
}

// resolveBatch checks the batch, once it is known, and fills in the rate.
func (f *trainFlags) resolveBatch(ranks int) error {
	batch, shares := int(f.batch), ranks*f.accumulate
	if batch%shares != 0 {
		nearest := fmt.Sprint((batch/shares + 1) * shares)
		if batch > shares {
			nearest = fmt.Sprint(batch/shares*shares, " or ", nearest)
		}
		return usage.Errorf("-b %d does not divide by %d, which is ranks (%d) x --accumulate (%d); use -b %s", batch, shares, ranks, f.accumulate, nearest)
	}
	orDefault(f.set, "lr", &f.lr, f.lrPerImage*float64(batch))
	return nil
}

func (f *trainFlags) schedule(images int) schedule.Schedule {
	batch := max(1, int(f.batch))
	return schedule.Schedule{
		StepsPerEpoch: (images + batch - 1) / batch,
		Epochs:        f.epochs, WarmupEpochs: f.warmupEpochs, PlainEpochs: f.noAugEpochs, PeakRate: f.lr,
		Seed: f.seed, Base: f.size.Size, Smaller: f.multiscale.smaller, Greater: f.multiscale.greater,
	}
}

// hideAllBut keeps a command's help short. The other flags still work.
func (f *trainFlags) hideAllBut(names ...string) {
	f.set.VisitAll(func(flag *pflag.Flag) { flag.Hidden = !slices.Contains(names, flag.Name) })
}
