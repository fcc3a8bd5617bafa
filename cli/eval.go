package cli

import (
	"context"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"errors"

	"goyolox/allreduce"
	"goyolox/data"
	"goyolox/internal/run/output"
	"goyolox/internal/sys/atomicfile"
	"goyolox/internal/sys/usage"
	"goyolox/yolox"
)

type evalFlags struct {
	dataFlags
	modelFlags
	options yolox.EvalOptions
	ranks   rankFlags

	detections, saveDetections, report, config string

	runFolder string
	run       *yolox.SavedRun // nil without --run
}

func (a *app) evalCommand() *cobra.Command {
	f := &evalFlags{}
	cmd := &cobra.Command{
		Use:     "eval (--run DIR | --data PATH (-c WEIGHTS | --detections RESULTS.json)) [flags]",
		Short:   "Score weights, or saved detections, by the COCO metric, and show what is wrong",
		Example: "  goyolox eval --run runs/nano\n  goyolox eval --data my-dataset -c runs/nano/best.safetensors",
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	v := viewOf(flags, &f.options)
	flags.StringVar(&f.runFolder, "run", "", "score the best weights in this run's `folder` on its validation images; flags win")
	f.dataFlags.add(flags)
	f.addVal(flags)
	v.add("split", "the split to read: train, val or test")
	f.modelFlags.add(flags)
	f.addClasses(flags)
	flags.StringVar(&f.detections, "detections", "", "score this COCO results file; only --report then opens images")
	flags.StringVar(&f.saveDetections, "save-detections", "", "write the detections as a COCO results file")
	flags.StringVar(&f.report, "report", "", "write an HTML `file` with pictures of the errors and the suspect labels")
	v.add("at-conf", "count errors among the detections from this confidence up (default: that of the best F1)")
	flags.StringVar(&f.config, "config", "", configHelp)
	v.addShort("batch", "b", "images in one forward pass")
	v.addThresholds()
	v.add("max-dets", autoMaxDetsHelp)
	v.addAgnostic()
	v.add("max-bad-share", "fail when more than this share of the images is unreadable")
	f.ranks.device = addHardware(flags, &f.options.Hardware)
	f.ranks.add(flags)
	addUpstreamFlags(flags, upstreamEval)

	cmd.RunE = action(func(ctx context.Context, overrides []string) error {
		notes, err := f.gather(flags, overrides)
		if err != nil {
			return err
		}
		f.options.Log = a.log
		if f.detections != "" {
			return a.scoreFile(ctx, f)
		}
		return a.withRanks(ctx, &f.ranks, func(ctx context.Context, group allreduce.Group) error {
			for _, note := range notes {
				a.infof("%s", note)
			}
			return a.scoreWeights(ctx, f, group)
		})
	})
	return cmd
}

func (f *evalFlags) gather(flags *pflag.FlagSet, overrides []string) (notes []string, err error) {
	if notes, err = gatherFlags(flags, overrides, f.config, upstreamEval); err != nil {
		return nil, err
	}
	if f.runFolder != "" {
		if err := f.takeFromRun(); err != nil {
			return nil, err
		}
	}
	if (f.weights == "") == (f.detections == "") {
		return nil, usage.Errorf("give either weights with -c or a results file with --detections, or a run's folder with --run")
	}
	if flags.Changed("split") && f.options.Split == "" { // which the library would take for val
		return nil, usage.Errorf("--split is empty; give train, val or test")
	}
	if output.SameFile(f.saveDetections, f.detections) {
		return nil, usage.Errorf("--save-detections would replace the input %s; give another name", f.detections)
	}
	if f.report != "" && filepath.Clean(f.report) == filepath.Clean(f.saveDetections) {
		return nil, usage.Errorf("--report and --save-detections are both %s; give two names", f.report)
	}
	if err := detectionsOutput.Prepare("--save-detections", f.saveDetections); err != nil {
		return nil, err
	}
	return notes, reportOutput.Prepare("--report", f.report)
}

// takeFromRun fills in what the flags leave open.
func (f *evalFlags) takeFromRun() (err error) {
	if f.run, err = yolox.OpenRun(f.runFolder); err != nil {
		return err
	}
	if f.weights == "" && f.detections == "" {
		if f.weights, err = f.run.BestWeights(); err != nil {
			return err
		}
	}
	return f.run.FillIn(&f.load, &f.options)
}

func (a *app) openEvalData(ctx context.Context, f *evalFlags) (*data.Dataset, error) {
	if f.run == nil {
		return a.openData(ctx, &f.dataFlags)
	}
	a.warnOfRepeatedData()
	f.reading.Log = a.sharedLog()
	return f.run.Dataset(ctx, f.reading, f.options.Split)
}

func (a *app) scoreFile(ctx context.Context, f *evalFlags) error {
	dataset, err := a.openEvalData(ctx, f)
	if err != nil {
		return err
	}
	e, err := yolox.EvaluateFile(ctx, f.detections, dataset, f.options)
	if err != nil {
		return err
	}
	return a.printEvaluation(ctx, f, e)
}

func (a *app) scoreWeights(ctx context.Context, f *evalFlags, group allreduce.Group) error {
	model, err := a.loadModel(ctx, &f.modelFlags)
	if err != nil {
		return err
	}
	dataset, err := a.openEvalData(ctx, f)
	if err != nil {
		return err
	}
	f.options.Group = group
	e, err := model.Evaluate(ctx, dataset, f.options)
	if err != nil || group.Rank() > 0 {
		return err
	}
	return a.printEvaluation(ctx, f, e)
}

func (a *app) printEvaluation(ctx context.Context, f *evalFlags, e *yolox.Evaluation) (err error) {
	if f.saveDetections != "" {
		err = atomicfile.Write(f.saveDetections, e.WriteDetections)
	}
	if f.report != "" {
		err = errors.Join(err, atomicfile.Write(f.report, func(w io.Writer) error { return e.WriteReport(ctx, w) }))
	}
	if err != nil && a.json {
		return err
	}
	return errors.Join(err, a.print(e, e.String()))
}
