package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"goyolox/engine/detect"
	"goyolox/engine/predict"
	"goyolox/internal/sys/stop"
	"goyolox/internal/sys/usage"
	"goyolox/yolox"
)

type predictFlags struct {
	modelFlags
	options predict.Options

	runFolder string
	jsonl     bool
}

func (a *app) predictCommand() *cobra.Command {
	f := &predictFlags{}
	cmd := &cobra.Command{
		Use:   "predict -c WEIGHTS IMAGE|DIR|VIDEO|STREAM|-... [flags]",
		Short: "Find objects in images and videos, and draw, track, count or save them as labels",
		Example: "  goyolox predict --run runs/nano photos --out drawn\n" +
			"  goyolox predict --run runs/nano photos --save-labels labelled\n" +
			"  goyolox predict -n nano -c coco street.mp4 --keep-classes car,bus --line 640,0,640,720 --out drawn",
	}
	flags := cmd.Flags()
	cmd.RunE = action(func(ctx context.Context, paths []string) error {
		switch {
		case len(paths) == 0:
			return usage.Errorf("give the images, folders or videos to predict on, or - to read their paths from standard input")
		case len(paths) > 1 && slices.Contains(paths, standardInput):
			return usage.Errorf("- reads the paths from standard input, and takes no others beside it")
		case a.json && f.jsonl:
			return usage.Errorf("give either --json or --jsonl")
		case f.runFolder != "" && f.weights != "":
			return usage.Errorf("give either --run or -c")
		case flags.Changed("label-format") && f.options.SaveLabels == "":
			return usage.Errorf("--label-format needs --save-labels, with the folder to write to")
		}
		if err := checkGiven(flags); err != nil {
			return err
		}
		return a.predict(ctx, f, paths)
	})
	v := viewOf(flags, &f.options)
	f.add(flags)
	flags.StringVar(&f.runFolder, "run", "", "a run's folder, to use its best weights")
	f.addClasses(flags)
	v.add("keep-classes", "report only these classes")
	v.addThresholds()
	v.add("max-dets", maxDetsHelp)
	v.addAgnostic()
	v.add("every", "of a video, take only the frames 0, N, 2N and so on")
	v.add("track", "in a video, give each object a number that stays with it")
	flags.Var(linesValue{&f.options.Line}, "line",
		"count the tracks that cross this segment, in pixels; for one drawn downwards, forward is to the right; repeatable")
	addHardware(flags, &f.options.Hardware)
	v.addShort("batch", "b", "images at a time (default: by the device)")
	v.add("out", "a folder for copies of the images and videos with their boxes drawn")
	v.add("save-labels", "a folder for the detections as labels, to correct and train on; a video's frames are saved too")
	v.add("label-format", "the format of the saved labels")
	flags.BoolVar(&f.jsonl, "jsonl", false, "print one line of JSON for each image or frame, as soon as it is known")
	return cmd
}

func (a *app) predict(ctx context.Context, f *predictFlags, paths []string) error {
	job, err := a.planPrediction(f, paths)
	if err != nil {
		return err
	}
	model, err := a.loadPredictionModel(ctx, f)
	if err != nil {
		return err
	}

	results := a.newResultWriter(f, job)
	ctx = stop.OnSignal(ctx)
	context.AfterFunc(ctx, func() { // a reader that has stalled must not make the process deaf to a later signal
		time.AfterFunc(time.Second, func() { signal.Reset(stop.Signals()...) })
	})
	if job.Inputs() == 0 {
		err = answer(ctx, job, model, os.Stdin, results.add)
	} else {
		err = job.Run(ctx, model, results.add)
	}
	if errors.Is(err, errOutputClosed) {
		return nil
	}
	if err := results.close(orCause(ctx, err)); err != nil {
		return err
	}
	if f.options.Out != "" {
		a.infof("The pictures are in %s.", f.options.Out)
	}
	return nil
}

// planPrediction returns a job with no inputs if they are to be answered as they come.
func (a *app) planPrediction(f *predictFlags, paths []string) (job *predict.Job, err error) {
	switch {
	case paths[0] != standardInput:
	case f.options.SaveLabels == "":
		paths = nil
	default: // labels are checked against all the names, before any is written
		if paths, err = allPaths(os.Stdin); err != nil {
			return nil, err
		}
	}
	f.options.Log = a.log
	return predict.Plan(paths, f.options)
}

func (a *app) loadPredictionModel(ctx context.Context, f *predictFlags) (*detect.Model, error) {
	if f.runFolder != "" {
		run, err := yolox.OpenRun(f.runFolder)
		if err != nil {
			return nil, err
		}
		if f.weights, err = run.BestWeights(); err != nil {
			return nil, err
		}
	}
	f.load.Log = a.log
	return detect.Load(ctx, f.weights, f.load)
}

// linesValue is --line, which adds a line each time.
type linesValue struct{ lines *[]detect.Line }

func (v linesValue) Type() string { return "X1,Y1,X2,Y2" }

func (v linesValue) String() string {
	var texts []string
	for _, line := range *v.lines {
		texts = append(texts, lineText(line))
	}
	return strings.Join(texts, " ")
}

func lineText(l detect.Line) string { return fmt.Sprintf("%g,%g,%g,%g", l.X1, l.Y1, l.X2, l.Y2) }

func (v linesValue) Set(text string) (err error) {
	wrong := errors.New("give two points in pixels, as in 640,0,640,720")
	var numbers [4]float64
	fields := strings.Split(text, ",")
	if len(fields) != len(numbers) {
		return wrong
	}
	for i, field := range fields {
		if numbers[i], err = strconv.ParseFloat(strings.TrimSpace(field), 64); err != nil {
			return wrong
		}
	}
	*v.lines = append(*v.lines, detect.Line{X1: numbers[0], Y1: numbers[1], X2: numbers[2], Y2: numbers[3]})
	return nil
}
