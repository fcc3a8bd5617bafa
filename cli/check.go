package cli

import (
	"cmp"
	"context"
	"fmt"
	"image"
	"math"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"goyolox/augment"
	"goyolox/data"
	"goyolox/engine"
	"goyolox/internal/sys/escape"
	"goyolox/internal/sys/usage"
	"goyolox/internal/vision/draw"
	"goyolox/internal/vision/sample"
	"goyolox/yolox"
)

type checkFlags struct {
	dataFlags // whose settings also decide what a sample looks like
	preview   string
	recipe    string
}

func (a *app) checkCommand() *cobra.Command {
	var f checkFlags
	cmd := &cobra.Command{
		Use:     "check --data PATH",
		Short:   "Count a dataset's boxes and list its problems",
		Example: "  goyolox check --data pets --preview samples.png",
		Args:    cobra.NoArgs,
		RunE:    action(func(ctx context.Context, _ []string) error { return a.check(ctx, &f) }),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	v := viewOf(flags, &f.reading)
	f.add(flags)
	f.addVal(flags)
	v.add("raw-range", "").Usage = autoRawRangeHelp + " (default auto)"
	flags.StringVar(&f.recipe, "recipe", "finetune", "the `command` whose choices for this dataset apply: finetune or train")
	flags.StringVarP(&f.reading.Model, "model", "n", "s", "the model whose input size and augmentation apply")
	v.add("size", "").Usage = "input size at which boxes are measured and drawn (default: the recipe's)"
	v.add("tile", "").Usage = tileHelp + " (default: the recipe's)"
	flags.StringVar(&f.preview, "preview", "", "draw training samples with their boxes into this .png or .jpg file")
	v.add("seed", "decides the samples of the preview")
	v.defaults = engine.FinetuneDefaults()
	v.addAugmentation()
	return cmd
}

func (a *app) check(ctx context.Context, f *checkFlags) error {
	if f.recipe != "finetune" && f.recipe != "train" {
		return usage.Errorf("--recipe is %q; give finetune or train", f.recipe)
	}
	usual, err := f.reading.WithDefaults(ctx)
	if err != nil {
		return err
	}
	if err := checkPreviewPath(f.preview); err != nil {
		return err
	}
	a.warnOfRepeatedData()
	f.reading.RawRange = cmp.Or(f.reading.RawRange, yolox.AutoRawRange)
	config, err := f.locate(a.log)
	if err != nil {
		return err
	}
	report, err := data.Check(ctx, config, sample.Size(usual.Size))
	if report == nil {
		return err
	}
	if err == nil {
		err = a.checkAsRun(ctx, f, report)
	}
	result := struct {
		*data.Report
		Error string `json:"error,omitempty"`
	}{Report: report}
	if err != nil {
		result.Error = err.Error()
	}
	if printErr := a.print(result, checkText(report, err == nil)); printErr != nil {
		return printErr
	}
	return err
}

// checkAsRun measures the boxes, and draws any preview, with the choices that a run on the dataset would make.
func (a *app) checkAsRun(ctx context.Context, f *checkFlags, report *data.Report) error {
	settings := f.reading
	settings.RawRange = yolox.RawRange{} // the dataset has it by now
	run, err := engine.Plan(ctx, settings, report.Dataset, f.recipe == "finetune")
	if err != nil {
		return err
	}
	report.MeasureBoxes(sample.Size(run.Size), run.Tiles.Side)
	if f.preview == "" {
		return nil
	}
	if err := drawPreview(ctx, run, f.preview); err != nil {
		return err
	}
	a.infof("Drew %s, as %s would show the images.", f.preview, f.recipe)
	return nil
}

// checkPreviewPath fails before the images are decoded, which may take long.
func checkPreviewPath(path string) error {
	if path == "" {
		return nil
	}
	if err := draw.CheckName(path); err != nil {
		return fmt.Errorf("--preview: %w", err)
	}
	return pictureOutput.Prepare("--preview", path)
}

func drawPreview(ctx context.Context, run *engine.Run, path string) error {
	const samples, columns, longSide = 12, 4, 640
	size := previewSize(run.Size)
	tiles := run.Tiles
	if tiles.On() {
		tiles.Counts = slices.Repeat([]int{1}, run.TrainSet.Len()) // one from each image, for variety
	}
	loader, err := augment.NewLoader(augment.Config{
		Source: run.TrainSet, Tiles: tiles, Recipe: run.Recipe(), Size: size, Seed: *run.Seed,
		Batch: 1, Lanes: 1, NoAugFrom: math.MaxInt,
		Buffers: [][]byte{make([]byte, size.Height*size.Width*sample.PixelBytes)},
	})
	if err != nil {
		return err
	}
	defer loader.Close()
	pictures := make([]image.Image, samples)
	for i := range pictures {
		batch, err := loader.Next(ctx)
		if err != nil {
			return err
		}
		pixels := sample.Image{Pix: batch.Pixels, Width: size.Width, Height: size.Height}
		pictures[i] = draw.Labelled(pixels, draw.FromSample(batch.Boxes[0], run.ClassNames), longSide)
		loader.Release(batch)
	}
	return draw.Save(path, draw.Sheet(pictures, columns))
}

// previewSize caps the size at which samples are made. They are shown smaller still.
func previewSize(s yolox.Size) sample.Size {
	const largestSide = 2048
	long := max(s.Height, s.Width, largestSide)
	return sample.Size{Height: max(1, s.Height*largestSide/long), Width: max(1, s.Width*largestSide/long)}
}

func checkText(r *data.Report, usable bool) string {
	var text strings.Builder
	size := yolox.Size{Height: r.Size[0], Width: r.Size[1]}.String()
	fmt.Fprintf(&text, "Format: %s\nClasses: %d\n\n", r.Format, len(r.Classes))
	measuredAt := size
	if r.Tile > 0 {
		measuredAt += fmt.Sprintf(" --tile %d", r.Tile)
	}
	writeCounts(&text, r, measuredAt)
	suggested := yolox.Size{Height: r.SuggestedSize[0], Width: r.SuggestedSize[1]}.String()
	if suggested != size && r.Tile == 0 {
		fmt.Fprintf(&text, "\n--size %s suits the images' shape better than %s.\n", suggested, size)
	}
	advice := smallBoxAdvice(r, measuredAt)
	text.WriteString(advice)
	writeDivision(&text, r)
	writeAccount(&text, r)
	switch {
	case len(r.Problems) > 0:
		writeProblems(&text, r)
	case advice != "":
		text.WriteString("\nThe small boxes are the only problem.\n")
	case usable && r.Division.LeakedVal+len(r.Division.UnscoredClasses) == 0:
		text.WriteString("\nNo problems.\n")
	}
	return text.String()
}

// smallBoxAdvice is "" if the boxes are large enough.
func smallBoxAdvice(r *data.Report, measuredAt string) string {
	remedy := "raise --size, or give a smaller --tile"
	if r.Tile == 0 && r.SuggestedTile > 0 {
		remedy = fmt.Sprintf("train with --tile auto, which chooses tiles of %d pixels", r.SuggestedTile)
	} else if r.Tile == 0 {
		remedy = "raise it, or train on tiles with --tile N"
	}
	for _, name := range splitsOf(r) {
		if s := r.Splits[name]; s.TinyBoxes*20 > s.Boxes {
			return fmt.Sprintf("\n%d%% of the %s boxes are too small to learn at --size %s: %s.\n",
				100*s.TinyBoxes/s.Boxes, name, measuredAt, remedy)
		}
	}
	if r.Tile == 0 && r.SuggestedTile > 0 {
		return fmt.Sprintf("\nMost boxes are small at --size %s, and hard to learn: %s.\n", measuredAt, remedy)
	}
	return ""
}

func splitsOf(r *data.Report) []string {
	return slices.DeleteFunc([]string{"train", "val", "test"}, func(name string) bool { return r.Splits[name] == nil })
}

// writeCounts puts the labels last, where names of any length or script cannot upset the columns.
func writeCounts(text *strings.Builder, r *data.Report, size string) {
	table := tabwriter.NewWriter(text, 8, 0, 2, ' ', tabwriter.AlignRight)
	row := func(label string, cell func(split string) any) {
		for _, split := range splitsOf(r) {
			fmt.Fprintf(table, "%v\t", cell(split))
		}
		fmt.Fprintln(table, strings.TrimRight("  "+label, " "))
	}
	gap := func() { row("", func(string) any { return "" }) }
	row("", func(split string) any { return split })
	row("images", func(s string) any { return r.Splits[s].Images })
	row("images without boxes", func(s string) any { return r.Splits[s].EmptyImages })
	row("bad images", func(s string) any { return r.Splits[s].BadImages })
	row("boxes", func(s string) any { return r.Splits[s].Boxes })
	row("dropped boxes", func(s string) any { return r.Splits[s].Dropped })
	row("crowd boxes", func(s string) any { return r.Splits[s].Crowd })
	gap()
	heading := "box side in pixels at --size " + size
	row(heading+": 10th percentile", func(s string) any { return math.Round(r.Splits[s].BoxSide.P10) })
	row("median", func(s string) any { return math.Round(r.Splits[s].BoxSide.Median) })
	row("90th percentile", func(s string) any { return math.Round(r.Splits[s].BoxSide.P90) })
	row("boxes with a side under 4 pixels", func(s string) any { return r.Splits[s].TinyBoxes })
	gap()
	for _, class := range r.Classes {
		row(escape.Line(class), func(s string) any { return r.Splits[s].PerClass[class] })
	}
	_ = table.Flush() // a strings.Builder cannot fail
}

// writeDivision says where a run would not use the splits as they are given, and what would flatter its scores.
func writeDivision(text *strings.Builder, r *data.Report) {
	var lines []string
	if n := r.Division.HeldOut; n > 0 {
		lines = append(lines, fmt.Sprintf("It holds out %s to validate on.", english.Plural(n, "training image", "")))
	}
	if n := r.Division.Copies; n > 0 {
		lines = append(lines, fmt.Sprintf("It leaves out %s with a copy in val or test.", english.Plural(n, "training image", "")))
	}
	lines = append(lines, r.Division.Notes...)
	if len(lines) > 0 {
		writeList(text, "In a run", lines, len(lines))
	}
}

func writeAccount(text *strings.Builder, r *data.Report) {
	const shown = 30
	for _, part := range []struct {
		heading string
		used    bool
	}{{"Used", true}, {"Not used", false}} {
		var lines []string
		for _, e := range r.Account {
			if e.Used == part.used {
				lines = append(lines, e.String())
			}
		}
		if len(lines) > 0 {
			writeList(text, part.heading, lines, shown)
		}
	}
}

func writeList(text *strings.Builder, heading string, lines []string, shown int) {
	fmt.Fprintf(text, "\n%s\n", heading)
	for _, line := range lines[:min(len(lines), shown)] {
		fmt.Fprintf(text, "  %s\n", escape.Line(line))
	}
	if len(lines) > shown {
		fmt.Fprintf(text, "  and %d more: --json lists them all\n", len(lines)-shown)
	}
}

func writeProblems(text *strings.Builder, r *data.Report) {
	const shown = 20
	var kinds []string
	lines := map[string][]string{}
	for _, p := range r.Problems {
		if lines[p.Kind] == nil {
			kinds = append(kinds, p.Kind)
		}
		lines[p.Kind] = append(lines[p.Kind], p.String())
	}
	for _, kind := range kinds {
		writeList(text, fmt.Sprintf("%s (%d)", kind, len(lines[kind])), lines[kind], shown)
	}
}
