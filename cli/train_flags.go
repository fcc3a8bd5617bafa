package cli

import (
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"goyolox/engine"
	"goyolox/yolox"
)

// trainFlags are the flags of train, which bench and demo also take. Most are a view of the settings.
type trainFlags struct {
	set      *pflag.FlagSet
	settings yolox.Settings
	ranks    rankFlags
	finetune bool

	experiment, config, logger string
	notes                      []string // on flags that were not needed
}

func (f *trainFlags) add(flags *pflag.FlagSet) {
	f.set, flags.SortFlags = flags, false
	v := viewOf(flags, &f.settings)
	if f.finetune {
		v.defaults = engine.FinetuneDefaults()
	}
	v.add("data", dataHelp)
	v.add("images", imagesHelp)
	v.add("val", valHelp)
	v.addReading()
	v.add("raw-range", autoRawRangeHelp)
	v.addShort("model", "n", modelHelp)
	v.addShort("weights", "c", weightsHelp)
	v.add("classes", "the names of the classes of -c in order, or coco; those that the dataset also has keep what they have learnt")
	v.add("size", autoSizeHelp)
	v.addTiling()
	v.add("out", "the run's folder")
	v.add("resume", "continue the run in --out, with its saved settings")
	flags.StringVar(&f.config, "config", "", configHelp)

	v.addShort("batch", "b", "images in a step, over all ranks; auto picks what fits")
	v.add("accumulate", "gradient accumulation: passes in a step, for a batch that does not fit at once")
	v.add("epochs", "length of the run")
	v.add("time", "choose the length, and finetune's size, so that the run ends within this time, such as 30m; --epochs is then the most")
	v.add("patience", "early stopping: after this many evaluations with no better AP, go to the no-aug epochs and end; 0 is off")
	v.add("close-after", "go to the no-aug epochs after this epoch, and then end")
	v.add("steps-per-epoch", "length of an epoch")
	v.add("warmup-epochs", "epochs of rising rate")
	v.add("warmup-steps", "steps of rising rate, on top of --warmup-epochs")
	v.add("no-aug-epochs", "last epochs, with no mosaic or jitter and with the L1 loss")
	v.add("l1", "when the L1 loss is added: in those epochs, or always")
	v.add("schedule", "how the rate rises and falls: as upstream's does, or in straight lines to 0; with muon, linear unless given")
	v.add("optimizer", "the rule that moves the weights")
	v.add("lr", "peak learning rate")
	v.add("weight-decay", "on the convolutions' weights; with adamw or muon, 0.05 unless given")
	v.add("muon-step", "with muon, the size of a convolution's step in units of --lr; 1.15 from weights")
	v.add("ema", "decay of the weights' moving average; 0 turns it off")
	v.add("ema-ramp", "steps over which that decay rises from 0")
	v.add("bn-momentum", "a batch's share in BatchNorm's running statistics")
	v.add("freeze", "the part that keeps its weights and statistics")
	v.add("seed", "decides the first weights, the order and the augmentation")

	v.add("multiscale", "steps of 32 pixels by which the size varies; 0 is off")
	v.addAugmentation()
	v.add("cache", "keep decoded images in memory")
	v.add("render", "where samples get their pixels, which are the same; auto is a GPU that has room for the pictures, unless --blur is on")

	v.add("max-steps", "save and exit after this step, without changing the schedule")
	v.add("progress", "log upstream's line every --log-every steps and each evaluation in full, or a line an epoch")
	v.add("log-every", "steps between log lines")
	v.add("eval-every", "epochs between evaluations; the last is always evaluated")
	v.add("best", "which weights become best.safetensors: the later, unless earlier ones lead by more than the noise; or the highest AP")
	v.add("score-start", "score the weights of -c first, if they know the classes, and keep them as the best until they are beaten")
	v.add("score-test", "at the end, score the best weights on the test split, if there is one")
	v.add("save-every", "time between checkpoints")
	v.add("max-bad-share", "stop when more than this share of the images is unreadable")
	v.add("max-skips", "stop after this many non-finite steps in a row")
	v.addThresholds()
	v.add("max-dets", autoMaxDetsHelp)
	f.ranks.device = addHardware(flags, &f.settings.Hardware)
	v.add("collective", "how GPUs sum gradients; auto is NCCL where it can be used")
	v.add("skip-doctor", "do not check the ops on a GPU, driver and cuDNN that are new to this machine")
	f.ranks.add(flags)

	addUpstreamFlags(flags, upstreamTrain)
	flags.StringVar(&f.experiment, "experiment-name", "", "")
	v.add("lr-per-image", "")
	v.add("num-classes", "")
	flags.VarP(choice(&f.logger, "tensorboard"), "logger", "l", "")
	for _, name := range []string{"experiment-name", "lr-per-image", "num-classes", "logger"} {
		flags.Lookup(name).Hidden = true
	}
}

// gather completes the settings from the whole command line, and refuses bad ones before any rank is started.
func (f *trainFlags) gather(overrides []string) (err error) {
	if f.notes, err = gatherFlags(f.set, overrides, f.config, upstreamTrain); err != nil {
		return err
	}
	f.settings.Timeout = f.ranks.timeout
	return f.settings.Validate()
}

// experimentFolder is where upstream's -expn puts a run, or "".
func (f *trainFlags) experimentFolder() string {
	if f.experiment == "" {
		return ""
	}
	return filepath.Join("runs", f.experiment)
}

// hideAllBut keeps a command's help short. The other flags still work.
func (f *trainFlags) hideAllBut(names ...string) {
	f.set.VisitAll(func(flag *pflag.Flag) { flag.Hidden = !slices.Contains(names, flag.Name) })
}
