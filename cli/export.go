package cli

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"goyolox/internal/sys/escape"
	"goyolox/yolox"
)

var upstreamExport = []upstreamFlag{
	{name: "decode-in-inference", becomes: [2]string{"decode", "true"}},
	{name: "no-onnxsim", note: "the graph is written in its simple form"},
	{name: "exp-file", short: "f", valued: true, refusal: "the model's shape is read from its weights; give the input size with --size"},
}

type exportFlags struct {
	modelFlags
	options        yolox.ExportOptions
	out, runFolder string
}

func (a *app) exportCommand() *cobra.Command {
	f := &exportFlags{}
	cmd := &cobra.Command{
		Use:     "export (-c WEIGHTS | --run DIR) --out FILE [flags]",
		Short:   "Write a model as ONNX, or as weights that upstream YOLOX loads",
		Example: "  goyolox export --run runs/nano --out model.onnx\n  goyolox export -c runs/nano/best.safetensors --out model.pth",
		Args:    cobra.NoArgs,
	}
	flags := cmd.Flags()
	cmd.RunE = action(func(ctx context.Context, _ []string) error {
		notes, err := gatherFlags(flags, nil, "", upstreamExport)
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
	f.addClasses(flags)
	flags.StringVar(&f.out, "out", "", "the file to write")
	flags.StringVar(&f.runFolder, "run", "", "export the best weights in this run's `folder`; --int8 then calibrates on its data")
	v := viewOf(flags, &f.options)
	v.add("format", "the kind of file")
	v.addShort("batch", "b", "ONNX: the batch size")
	v.add("dynamic", "ONNX: accept any batch size")
	v.add("decode", "ONNX: output boxes in pixels")
	v.addShort("opset", "o", "ONNX: the operator set")
	v.add("input", "ONNX: the name of the input tensor")
	v.add("output", "ONNX: the name of the output tensor; with --with-nms it is detections")
	v.add("rgb", "ONNX: the input is RGB, not BGR")
	v.add("int8", "ONNX: 8-bit layers (QDQ), in under half the size, calibrated on --data")
	v.add("data", "for --int8: a dataset, or a folder of images with no labels")
	v.add("add-data", "for --int8: one more of those; repeatable")
	v.add("images", imagesHelp)
	v.add("half", "ONNX: float16 layers, in half the size")
	v.add("with-nms", "ONNX: output the final detections, as --conf, --nms, --max-dets and --agnostic-nms say")
	v.addThresholds()
	v.add("max-dets", maxDetsHelp)
	v.addAgnostic()
	return cmd
}

func (a *app) export(ctx context.Context, f *exportFlags) error {
	f.options.Log = a.log
	a.warnOfRepeatedData()
	if err := f.takeFromRun(); err != nil {
		return err
	}
	if err := f.options.Validate(f.out); err != nil { // before a download
		return err
	}
	model, err := a.loadModel(ctx, &f.modelFlags)
	if err != nil {
		return err
	}
	if err := model.Export(f.out, f.options); err != nil {
		return err
	}
	if model.Classes() == nil {
		a.infof("The weights have no class names. Give --classes to store some.")
	}
	return a.printExport(f, model)
}

// takeFromRun fills in what the flags leave open.
func (f *exportFlags) takeFromRun() error {
	if f.runFolder == "" {
		return nil
	}
	run, err := yolox.OpenRun(f.runFolder)
	if err != nil {
		return err
	}
	if f.weights == "" {
		f.weights, err = run.BestWeights()
		if err != nil {
			return err
		}
	}
	return run.FillInCalibration(&f.options)
}

func (a *app) printExport(f *exportFlags, model *yolox.Model) error {
	extension := strings.ToLower(strings.TrimPrefix(filepath.Ext(f.out), "."))
	format, size := cmp.Or(f.options.Format, extension), model.Size()
	result := map[string]any{
		"file": f.out, "format": format, "model": model.Name(), "classes": model.NumClasses(), "size": [2]int{size.Height, size.Width},
	}
	text := fmt.Sprintf("Wrote %s: YOLOX-%s, size %s, classes: %d.\n", escape.Line(f.out), model.Name(), size, model.NumClasses())
	if raw := model.RawRange(); raw != (yolox.RawRange{}) {
		result["raw_range"] = [2]int{raw.Min, raw.Max}
		text += fmt.Sprintf("Before the model sees a 16-bit image, its values from %d to %d must be scaled to 0 to 255.\n", raw.Min, raw.Max)
	}
	if t := model.Tiling(); t.Tile > 0 {
		result["tile"], result["tile_overlap"] = t.Tile, *t.TileOverlap
		text += fmt.Sprintf("The model expects tiles of %s pixels, scaled to its size. Your code must cut them, and merge their boxes.\n", t.Tile)
	}
	return a.print(result, text)
}
