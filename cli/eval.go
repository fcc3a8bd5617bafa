package cli

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"goyolox/allreduce"
	"goyolox/engine"
	"goyolox/internal/atomicfile"
	"goyolox/internal/checkpoint"
	"goyolox/internal/cocoeval"
	"goyolox/internal/sample"
	"goyolox/internal/usage"
)

type evalFlags struct {
	dataFlags
	modelFlags
	detectFlags
	hardwareFlags
	split, detections, saveDetections, config string
	batch                                     batchValue
}

func (a *app) evalCommand() *cobra.Command {
	f := &evalFlags{}
	cmd := &cobra.Command{
		Use:     "eval --data PATH (-c WEIGHTS | --detections RESULTS.json) [flags]",
		Short:   "Score weights, or saved detections, by the COCO metric",
		Example: "  goyolox eval --data my-dataset -c runs/nano/best.safetensors",
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	f.dataFlags.add(flags)
	f.addVal(flags)
	flags.StringVar(&f.split, "split", "val", "the split to read: train, val or test")
	f.modelFlags.add(flags)
	flags.StringVar(&f.detections, "detections", "", "score this COCO results file, and open no images")
	flags.StringVar(&f.saveDetections, "save-detections", "", "write the detections as a COCO results file")
	flags.StringVar(&f.config, "config", "", "a YAML file whose keys are these long flags; flags win")
	flags.VarP(&f.batch, "batch", "b", "images in one forward pass")
	f.detectFlags.add(flags, 0.001)
	f.hardwareFlags.add(flags)
	f.rankFlags.add(flags)
	addUpstreamFlags(flags, upstreamEval)

	cmd.RunE = action(func(ctx context.Context, overrides []string) error {
		notes, err := f.gather(flags, overrides)
		if err != nil {
			return err
		}
		if f.detections != "" {
			return a.scoreFile(ctx, f)
		}
		return a.withRanks(ctx, &f.hardwareFlags, func(ctx context.Context, group allreduce.Group) error {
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
	if (f.weights == "") == (f.detections == "") {
		return nil, usage.Errorf("give either weights with -c or a results file with --detections")
	}
	if sameFile(f.saveDetections, f.detections) {
		return nil, usage.Errorf("--save-detections would replace the input %s; give another name", f.detections)
	}
	if err := f.validate(); err != nil {
		return nil, err
	}
	return notes, detectionsOutput.prepare("--save-detections", f.saveDetections)
}

func (a *app) scoreFile(ctx context.Context, f *evalFlags) error {
	dataset, err := a.openData(ctx, &f.dataFlags)
	if err != nil {
		return err
	}
	source, err := dataset.Split(f.split)
	if err != nil {
		return err
	}
	e := &engine.Evaluation{}
	if e.Truth, err = source.Truth(ctx); err != nil {
		return err
	}
	if e.Detections, err = cocoeval.ReadDetections(f.detections, e.Truth); err != nil {
		return err
	}
	e.Result = cocoeval.Evaluate(e.Truth, e.Detections, cocoeval.Options{MaxDets: f.maxDets, Threads: f.workers})
	return a.printEvaluation(f, e, cocoeval.Clues{})
}

func (a *app) scoreWeights(ctx context.Context, f *evalFlags, group allreduce.Group) error {
	w, shape, err := a.loadWeights(ctx, &f.modelFlags)
	if err != nil {
		return err
	}
	dataset, err := a.openData(ctx, &f.dataFlags)
	if err != nil {
		return err
	}
	if classes := len(dataset.Classes()); w.Classes == nil && classes != shape.Classes {
		return usage.Errorf("%s predicts %d classes and has no names for them, but the dataset has %d; fine-tune it with `goyolox train -c`, or score it on its own dataset",
			w.Path, shape.Classes, classes)
	}
	source, err := dataset.ForEvaluation(ctx, f.split, w.Classes)
	if err != nil {
		return err
	}
	a.noteSlowDecoder()
	h, err := a.openHardware(&f.hardwareFlags, group)
	if err != nil {
		return err
	}
	defer a.closeHardware(h)
	config := a.detectConfig(&f.detectFlags, h, f.inputSize(w, shape), int(f.batch), source.Len())
	if err := agreeOnEvaluation(group, w, source, config); err != nil {
		return err
	}
	detector, err := engine.NewDetector(h.device, w, config)
	if err != nil {
		return err
	}
	defer func() { _ = detector.Close() }()
	e, err := detector.Evaluate(ctx, group, source)
	if err == nil && e.Unreadable == source.Len() && e.Unreadable > 0 {
		err = usage.Errorf("none of the %d images could be read, such as %s; say where they are with --images", source.Len(), source.Name(0))
	}
	if err != nil || group.Rank() > 0 {
		return err
	}
	a.infof("Evaluated %d images at size %s in %.1fs.", source.Len(), formatSize(config.Size), e.Time.Seconds())
	return a.printEvaluation(f, e, cocoeval.Clues{Scale: inputScale(examples(ctx, source), config.Size)})
}

func agreeOnEvaluation(group allreduce.Group, w *checkpoint.Weights, source sample.Source, c engine.DetectConfig) error {
	if group.Size() == 1 {
		return nil
	}
	sum := crc32.NewIEEE()
	for _, name := range slices.Sorted(maps.Keys(w.Tensors)) {
		sum.Write(w.Tensors[name].Bytes())
	}
	return allreduce.Agree(group, map[string]string{
		"version": version().label(), "weights": fmt.Sprintf("checksum %08x", sum.Sum32()), "dataset": describeSource(source),
		"--size": formatSize(c.Size), "--batch": fmt.Sprint(c.Batch),
		"--conf": fmt.Sprint(c.Confidence), "--nms": fmt.Sprint(c.NMS), "--max-dets": fmt.Sprint(c.MaxDets),
	})
}

// adviseOn logs and returns what may be wrong with a score.
func (a *app) adviseOn(e *engine.Evaluation, clues cocoeval.Clues) []string {
	advice := e.Result.Warnings()
	if e.Unreadable > 0 {
		advice = append(advice, fmt.Sprintf("%d of the %d images could not be read, and their objects count as missed.", e.Unreadable, e.Result.Images))
	}
	if cause := cocoeval.Diagnose(e.Truth, e.Detections, e.Result, clues); cause != "" {
		advice = append(advice, cause)
	}
	for _, sentence := range advice {
		a.warnf("%s", sentence)
	}
	return advice
}

type evalResult struct {
	Images        int                   `json:"images"`
	Detections    int                   `json:"detections"`
	SkippedImages int                   `json:"skipped_images"`
	Stats         cocoeval.Stats        `json:"stats"`
	Overall       classScore            `json:"overall"`
	PerClass      map[string]classScore `json:"per_class"`
}

// classScore's last four are at IoU 0.5 and the confidence with the best F1.
type classScore struct {
	Objects    int     `json:"objects"`
	AP         float64 `json:"ap"`
	AP50       float64 `json:"ap50"`
	Precision  float64 `json:"precision"`
	Recall     float64 `json:"recall"`
	F1         float64 `json:"f1"`
	Confidence float64 `json:"confidence"`
}

func scoreOf(c cocoeval.ClassResult) classScore {
	return classScore{c.Objects, c.AP, c.AP50, c.Precision, c.Recall, c.F1, c.Confidence}
}

func (a *app) printEvaluation(f *evalFlags, e *engine.Evaluation, clues cocoeval.Clues) (err error) {
	a.adviseOn(e, clues)
	if f.saveDetections != "" {
		err = atomicfile.Write(f.saveDetections, func(w io.Writer) error { return cocoeval.WriteDetections(w, e.Truth, e.Detections) })
	}
	if err != nil && a.json {
		return err
	}
	result := evalResult{
		Images: e.Result.Images, Detections: e.Result.Detections, SkippedImages: e.Unreadable,
		Stats: e.Result.Stats, Overall: scoreOf(e.Result.Overall()), PerClass: map[string]classScore{},
	}
	for _, class := range e.Result.Classes {
		result.PerClass[class.Name] = scoreOf(class)
	}
	return cmp.Or(err, a.print(result, e.Result.Summary()+"\n"+e.Result.ClassTable()))
}
