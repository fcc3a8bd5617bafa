package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"goyolox/internal/atomicfile"
	"goyolox/internal/checkpoint"
	"goyolox/internal/download"
	"goyolox/internal/onnx"
	"goyolox/internal/usage"
	"goyolox/models"
)

var exportFormats = []string{"onnx", "pth", "safetensors"}

var upstreamExport = []upstreamFlag{
	{name: "decode-in-inference", becomes: [2]string{"decode", "true"}},
	{name: "no-onnxsim", note: "the graph is written in its simple form"},
	{name: "exp-file", short: "f", valued: true, refusal: "the model's shape is read from its weights; give the input size with --size"},
}

type exportFlags struct {
	namedModelFlags
	format, out string
	onnx        onnx.Options
	dynamic     bool
	onnxOnly    *pflag.FlagSet
}

func (a *app) exportCommand() *cobra.Command {
	f := &exportFlags{onnxOnly: pflag.NewFlagSet("onnx", pflag.ContinueOnError)}
	cmd := &cobra.Command{
		Use:     "export -c WEIGHTS --out FILE [flags]",
		Short:   "Write a model as ONNX, or as weights that upstream YOLOX loads",
		Example: "  goyolox export -c runs/nano/best.safetensors --out model.onnx\n  goyolox export -c runs/nano/best.safetensors --out model.pth",
		Args:    cobra.NoArgs,
	}
	flags := cmd.Flags()
	cmd.RunE = action(func(ctx context.Context, _ []string) error {
		notes, err := applyUpstreamFlags(flags, upstreamExport)
		if err != nil {
			return err
		}
		for _, note := range notes {
			a.infof("%s", note)
		}
		return a.export(ctx, f)
	})
	addUpstreamFlags(flags, upstreamExport)
	f.add(flags)
	flags.Var(choiceValue{&f.format, exportFormats}, "format", "the kind of file (default: by the extension of --out)")
	flags.StringVar(&f.out, "out", "", "the file to write")
	f.onnxOnly.IntVarP(&f.onnx.Batch, "batch", "b", 1, "ONNX: the batch size")
	f.onnxOnly.BoolVar(&f.dynamic, "dynamic", false, "ONNX: accept any batch size")
	f.onnxOnly.BoolVar(&f.onnx.Decode, "decode", false, "ONNX: output boxes in pixels")
	f.onnxOnly.IntVarP(&f.onnx.Opset, "opset", "o", onnx.OldestOpset, "ONNX: the operator set")
	f.onnxOnly.StringVar(&f.onnx.Input, "input", "images", "ONNX: the name of the input tensor")
	f.onnxOnly.StringVar(&f.onnx.Output, "output", "output", "ONNX: the name of the output tensor")
	flags.AddFlagSet(f.onnxOnly)
	return cmd
}

func (f *exportFlags) validate() (err error) {
	if f.out == "" {
		return usage.Errorf("give the file to write with --out")
	}
	if info, err := os.Stat(f.out); err == nil && !info.Mode().IsRegular() || strings.HasSuffix(f.out, "/") {
		return usage.Errorf("--out %s is not a file; give a name such as model.onnx", f.out)
	}
	f.format = cmp.Or(f.format, strings.ToLower(strings.TrimPrefix(filepath.Ext(f.out), ".")))
	if !slices.Contains(exportFormats, f.format) {
		return usage.Errorf("the name %s does not tell the format; give --format %s", f.out, strings.Join(exportFormats, "|"))
	}
	f.onnxOnly.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && f.format != "onnx" {
			err = usage.Errorf("--%s only applies to --format onnx", flag.Name)
		}
	})
	if f.dynamic && f.onnxOnly.Changed("batch") {
		return usage.Errorf("--dynamic accepts any batch size; leave --batch out")
	}
	return cmp.Or(err, checkBounds(
		bound{"batch", float64(f.onnx.Batch), 1, unbounded},
		bound{"opset", float64(f.onnx.Opset), onnx.OldestOpset, onnx.NewestOpset},
	))
}

func (a *app) export(ctx context.Context, f *exportFlags) error {
	if err := f.validate(); err != nil {
		return err
	}
	w, shape, err := a.loadNamedWeights(ctx, &f.namedModelFlags)
	if err != nil {
		return err
	}
	if sameFile(f.out, w.Path) {
		return usage.Errorf("--out %s would replace the weights that it is made from; choose another name", f.out)
	}
	if holdsCheckpoint(f.out) {
		return usage.Errorf("--out %s would replace a run's checkpoint, which could then not be resumed; choose another name", f.out)
	}
	w.Size = f.inputSize(w, shape)
	write, err := f.writer(w, shape)
	if err != nil {
		return err
	}
	if err := modelOutput.prepare("--out", f.out); err != nil {
		return err
	}
	if err := atomicfile.Write(f.out, write); err != nil {
		return err
	}
	if w.Classes == nil {
		a.infof("%s has no class names. Give --classes to store some.", w.Path)
	}
	return a.print(map[string]any{
		"file": f.out, "format": f.format, "model": shape.Name(), "classes": shape.Classes, "size": [2]int{w.Size.Height, w.Size.Width},
	}, fmt.Sprintf("Wrote %s: YOLOX-%s, size %s, classes: %d.\n", f.out, shape.Name(), formatSize(w.Size), shape.Classes))
}

func holdsCheckpoint(path string) bool {
	content, err := os.ReadFile(path)
	if err == nil {
		_, err = checkpoint.Parse(path, content)
	}
	return err == nil
}

// writer returns what writes the chosen format, having checked that w is a whole model.
func (f *exportFlags) writer(w *checkpoint.Weights, shape models.Config) (func(io.Writer) error, error) {
	model, err := shape.Build(false)
	if err != nil {
		return nil, err
	}
	flat := make([]float32, model.Layout.Total)
	if missing := model.Layout.Load(flat, w.Tensors, ""); missing != nil {
		return nil, usage.Errorf("cannot export %s: its %s is missing or has another shape", w.Path, missing[0])
	}
	if slices.ContainsFunc(flat, func(v float32) bool { return math.IsNaN(float64(v - v)) }) {
		return nil, usage.Errorf("cannot export %s: it holds values that are not finite", w.Path)
	}
	if f.format == "onnx" {
		opt := f.onnx
		opt.Size, opt.Classes, opt.Model, opt.Version = w.Size, w.Classes, "yolox-"+shape.Name(), version().Version
		if f.dynamic {
			opt.Batch = 0
		}
		return func(out io.Writer) error { return onnx.Write(out, model, flat, opt) }, nil
	}

	file := w.File()
	file.Tensors = model.Layout.StateDict(flat) // exactly the keys that upstream's strict load wants
	for key, t := range file.Tensors {
		if counter := w.Tensors[key].Ints; t.Ints != nil && len(counter) == 1 {
			t.Ints[0] = counter[0]
		}
	}
	if f.format == "pth" {
		return file.WritePth, nil
	}
	return file.WriteSafetensors, nil
}

// namedModelFlags are for the commands that have no dataset to take class names from.
type namedModelFlags struct {
	modelFlags
	classes []string
}

func (f *namedModelFlags) add(flags *pflag.FlagSet) {
	f.modelFlags.add(flags)
	flags.StringSliceVar(&f.classes, "classes", nil, "class `names` in order, separated by commas, or coco for COCO's 80 (default: those in the weights)")
}

func (a *app) loadNamedWeights(ctx context.Context, f *namedModelFlags) (*checkpoint.Weights, models.Config, error) {
	w, shape, err := a.loadWeights(ctx, &f.modelFlags)
	if err != nil {
		return nil, shape, err
	}
	names, coco := f.classes, download.COCOClasses()
	official := names == nil && w.Classes == nil && f.weights == download.Pretrained && shape.Classes == len(coco)
	if official || slices.Equal(names, []string{download.Pretrained}) {
		names = coco
	}
	if names == nil {
		return w, shape, nil
	}
	if len(names) != shape.Classes {
		return nil, shape, usage.Errorf("%s predicts %d classes, and --classes names %d; name them all, in order", w.Path, shape.Classes, len(names))
	}
	w.Classes = nil
	for _, name := range names {
		w.Classes = append(w.Classes, strings.ToValidUTF8(strings.TrimSpace(name), "\uFFFD"))
	}
	return w, shape, nil
}
