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

	"github.com/spf13/cobra"

	"goyolox/augment"
	"goyolox/data"
	"goyolox/internal/draw"
	"goyolox/internal/sample"
	"goyolox/models"
)

func (a *app) checkCommand() *cobra.Command {
	var f trainFlags
	var preview string
	cmd := &cobra.Command{
		Use:     "check --data PATH",
		Short:   "Count a dataset's boxes and list its problems",
		Example: "  goyolox check --data pets --preview samples.png",
		Args:    cobra.NoArgs,
		RunE:    action(func(ctx context.Context, _ []string) error { return a.check(ctx, &f, preview) }),
	}
	f.set = cmd.Flags()
	f.set.SortFlags = false
	f.dataFlags.add(f.set)
	f.addVal(f.set)
	f.set.StringVarP(&f.model, "model", "n", "s", "the model whose input size and augmentation apply")
	f.set.Var(&f.size, "size", "input size at which boxes are measured and drawn (default: the model's)")
	f.set.StringVar(&preview, "preview", "", "draw augmented samples with their boxes into this .png or .jpg file")
	f.set.Uint64Var(&f.seed, "seed", 0, "decides the samples of the preview")
	f.addRecipe(f.set)
	return cmd
}

func (a *app) check(ctx context.Context, f *trainFlags, preview string) error {
	shape, err := models.Named(f.model, 0)
	if err != nil {
		return err
	}
	if err := cmp.Or(f.resolve(shape, nil), checkPreviewPath(preview)); err != nil {
		return err
	}
	if f.data == "" {
		if f.data, err = defaultData(); err != nil {
			return err
		}
	}
	config := data.Config{Data: f.data, Val: f.val, Images: f.images, Log: a.log}
	report, err := data.Check(ctx, config, f.size.Size)
	if report == nil {
		return err
	}
	if err == nil && preview != "" {
		config.Log = nil // the report has said it all
		if err = drawPreview(ctx, config, f, preview); err == nil {
			a.infof("Drew %s.", preview)
		}
	}
	result := struct {
		*data.Report
		Error string `json:"error,omitempty"`
	}{Report: report}
	if err != nil {
		result.Error = err.Error()
	}
	return cmp.Or(a.print(result, checkText(report)), err)
}

// checkPreviewPath fails before the images are decoded, which may take long.
func checkPreviewPath(path string) error {
	if path == "" {
		return nil
	}
	if err := draw.CheckName(path); err != nil {
		return fmt.Errorf("--preview: %w", err)
	}
	return pictureOutput.prepare("--preview", path)
}

func drawPreview(ctx context.Context, config data.Config, f *trainFlags, path string) error {
	const samples, columns, longSide = 12, 4, 640
	dataset, err := data.Open(ctx, config)
	if err != nil {
		return err
	}
	source, err := dataset.Split("train")
	if err != nil {
		return err
	}
	size := f.size.Size
	loader, err := augment.NewLoader(augment.Config{
		Source: source, Recipe: f.recipe, Size: size, Seed: f.seed, Batch: 1, Lanes: 1, PlainFrom: math.MaxInt,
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
		pictures[i] = draw.Labelled(pixels, draw.FromSample(batch.Boxes[0], dataset.Classes()), longSide)
		loader.Release(batch)
	}
	return draw.Save(path, draw.Sheet(pictures, columns))
}

func checkText(r *data.Report) string {
	var text strings.Builder
	size := formatSize(sample.Size{Height: r.Size[0], Width: r.Size[1]})
	fmt.Fprintf(&text, "Format: %s\nClasses: %d\n\n", r.Format, len(r.Classes))
	writeCounts(&text, r, size)
	if suggested := formatSize(sample.Size{Height: r.SuggestedSize[0], Width: r.SuggestedSize[1]}); suggested != size {
		fmt.Fprintf(&text, "\n--size %s suits the images' shape better than %s.\n", suggested, size)
	}
	for _, name := range splitsOf(r) {
		if s := r.Splits[name]; s.TinyBoxes*20 > s.Boxes {
			fmt.Fprintf(&text, "\n%d%% of the %s boxes are too small to learn at --size %s: raise it, or cut the images into tiles.\n",
				100*s.TinyBoxes/s.Boxes, name, size)
			break
		}
	}
	writeProblems(&text, r)
	return text.String()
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
	row("box side in pixels at --size "+size+": 10th percentile", func(s string) any { return math.Round(r.Splits[s].BoxSide.P10) })
	row("median", func(s string) any { return math.Round(r.Splits[s].BoxSide.Median) })
	row("90th percentile", func(s string) any { return math.Round(r.Splits[s].BoxSide.P90) })
	row("boxes with a side under 4 pixels", func(s string) any { return r.Splits[s].TinyBoxes })
	gap()
	for _, class := range r.Classes {
		row(strings.Join(strings.Fields(class), " "), func(s string) any { return r.Splits[s].PerClass[class] })
	}
	_ = table.Flush() // a strings.Builder cannot fail
}

func writeProblems(text *strings.Builder, r *data.Report) {
	const shown = 20
	if len(r.Problems) == 0 {
		text.WriteString("\nNo problems.\n")
	}
	var kinds []string
	lines := map[string][]string{}
	for _, p := range r.Problems {
		if lines[p.Kind] == nil {
			kinds = append(kinds, p.Kind)
		}
		lines[p.Kind] = append(lines[p.Kind], p.String())
	}
	for _, kind := range kinds {
		count := len(lines[kind])
		fmt.Fprintf(text, "\n%s (%d)\n  %s\n", kind, count, strings.Join(lines[kind][:min(count, shown)], "\n  "))
		if count > shown {
			fmt.Fprintf(text, "  and %d more: --json lists them all\n", count-shown)
		}
	}
}
