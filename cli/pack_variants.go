package cli

import (
	"cmp"
	"context"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/pflag"

	"goyolox/cli/internal/variants"
	"goyolox/data"
	"goyolox/engine"
	"goyolox/internal/sys/budget"
	"goyolox/internal/sys/stop"
	"goyolox/internal/sys/usage"
	"goyolox/internal/vision/sample"
	"goyolox/yolox"
)

// variantFlags are --variants and those that mean nothing without it.
type variantFlags struct {
	count    int
	set      *pflag.FlagSet
	settings yolox.Settings
}

func (f *variantFlags) add(flags *pflag.FlagSet) {
	flags.IntVar(&f.count, "variants", 0, "write this many augmented variants in place of each training image")
	f.set = pflag.NewFlagSet("variants", pflag.ContinueOnError)
	f.set.SortFlags = false
	v := viewOf(f.set, &f.settings)
	f.set.StringVarP(&f.settings.Model, "model", "n", "s", "the model whose input size and augmentation the variants get")
	v.add("size", "").Usage = "the variants' size, in multiples of 32 (default: the model's)"
	v.add("raw-range", autoRawRangeHelp)
	v.add("seed", "decides the variants and their order")
	v.addAugmentation()
	v.add("workers", "goroutines that augment and encode (default: by the host's CPUs)")
	flags.AddFlagSet(f.set)
}

// refuseUnused is for a command line without --variants.
func (f *variantFlags) refuseUnused() (err error) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && err == nil {
			err = usage.Errorf("--%s applies only to augmented variants: add --variants N, or leave it out to pack the images as they are",
				flag.Name)
		}
	})
	return err
}

func (f *variantFlags) validate() error {
	const mostVariants = 1000
	if err := f.settings.Validate(); err != nil {
		return err
	}
	return checkBounds(bound{"variants", float64(f.count), 1, mostVariants})
}

func (a *app) packVariants(ctx context.Context, f *packFlags) (map[string]data.PackedSplit, error) {
	if err := f.variants.validate(); err != nil {
		return nil, err
	}
	f.reading.RawRange = cmp.Or(f.variants.settings.RawRange, yolox.AutoRawRange)
	dataset, err := a.openData(ctx, &f.dataFlags)
	if err != nil {
		return nil, err
	}
	f.variants.settings.Log = a.log
	s, err := engine.DefaultsFor(ctx, f.variants.settings, dataset.Classes())
	if err != nil {
		return nil, err
	}
	config := variants.Config{
		Recipe: s.Recipe(), Size: sample.Size(s.Size), Seed: *s.Seed, Workers: cmp.Or(s.Workers, budget.Usable().Count()),
	}
	a.noteSlowDecoder()
	ctx = stop.OnSignal(ctx)
	a.infof("Packing into %s, with %s of each training image at size %s.",
		f.out, english.Plural(f.variants.count, "variant", ""), s.Size)
	splits, err := dataset.PackVariants(ctx, f.out, f.shardImages, f.variants.count, config.Augment)
	if err != nil {
		return nil, orCause(ctx, err)
	}
	a.infof("train and finetune take these shards as they are. One epoch of them stands for %s of the dataset.",
		english.Plural(f.variants.count, "epoch", ""))
	return splits, nil
}
