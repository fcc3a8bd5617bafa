package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"goyolox/allreduce"
	"goyolox/engine"
	"goyolox/internal/cocoeval"
	"goyolox/internal/draw"
	"goyolox/internal/sample"
	"goyolox/internal/usage"
)

type predictFlags struct {
	namedModelFlags
	detectFlags
	hardwareFlags
	batch int
	out   string
}

func (a *app) predictCommand() *cobra.Command {
	f := &predictFlags{}
	cmd := &cobra.Command{
		Use:     "predict -c WEIGHTS IMAGE|DIR... [flags]",
		Short:   "Find objects in images, and draw them",
		Example: "  goyolox predict -c runs/nano/best.safetensors photos --out drawn\n  goyolox predict -n nano -c coco street.jpg --json",
		RunE:    action(func(ctx context.Context, paths []string) error { return a.predict(ctx, f, paths) }),
	}
	flags := cmd.Flags()
	f.namedModelFlags.add(flags)
	f.detectFlags.add(flags, 0.25)
	f.hardwareFlags.add(flags)
	flags.IntVarP(&f.batch, "batch", "b", 0, "images at a time (default: by the device)")
	flags.StringVar(&f.out, "out", "", "a folder for copies of the images with their boxes drawn")
	return cmd
}

type predictResult struct {
	Images  []prediction   `json:"images"`
	Skipped []skippedImage `json:"skipped"`
}

type prediction struct {
	File       string      `json:"file"`
	Width      int         `json:"width"`
	Height     int         `json:"height"`
	Detections []detection `json:"detections"`
	Drawn      string      `json:"drawn,omitempty"`
}

type detection struct {
	Class string     `json:"class"`
	Score float32    `json:"score"`
	Box   [4]float64 `json:"bbox"`
}

type skippedImage struct {
	File  string `json:"file"`
	Error string `json:"error"`
}

func (a *app) predict(ctx context.Context, f *predictFlags, paths []string) error {
	if err := cmp.Or(f.validate(), checkBounds(bound{"batch", float64(f.batch), 0, unbounded})); err != nil {
		return err
	}
	photos, err := listPhotos(paths, f.out)
	if err != nil {
		return err
	}
	w, shape, err := a.loadNamedWeights(ctx, &f.namedModelFlags)
	if err != nil {
		return err
	}
	h, err := a.openHardware(&f.hardwareFlags, allreduce.Alone())
	if err != nil {
		return err
	}
	defer a.closeHardware(h)
	detector, err := engine.NewDetector(h.device, w, a.detectConfig(&f.detectFlags, h, f.inputSize(w, shape), f.batch, len(photos)))
	if err != nil {
		return err
	}
	defer detector.Close()
	if f.out != "" {
		if err := os.MkdirAll(f.out, 0o777); err != nil {
			return usage.Errorf("--out: %w", err)
		}
	}
	a.noteSlowDecoder()

	result := predictResult{Skipped: []skippedImage{}}
	painters, ctx := errgroup.WithContext(ctx)
	painters.SetLimit(max(1, h.plan.Workers))
	load := func(i int) (sample.Image, error) { return photos[i].load() }
	err = detector.Detect(ctx, len(photos), load, func(found engine.Found) error {
		photo := photos[found.Index]
		if found.Err != nil {
			result.Skipped = append(result.Skipped, skippedImage{photo.path, found.Err.Error()})
			if len(photos) > 1 {
				a.warnf("Skipping %s: %v", photo.path, found.Err)
			}
			return nil
		}
		p, boxes := newPrediction(photo, found, w.Classes)
		if photo.drawn != "" {
			painters.Go(func() error { return photo.draw(found.Image, boxes) })
		}
		if a.json {
			result.Images = append(result.Images, p)
			return nil
		}
		return a.print(nil, p.String())
	})
	if err = cmp.Or(painters.Wait(), err); err != nil {
		return err
	}
	if len(result.Skipped) == len(photos) {
		return usage.Errorf("no image could be read: %s: %s", result.Skipped[0].File, result.Skipped[0].Error)
	}
	if f.out != "" {
		a.infof("The pictures are in %s.", f.out)
	}
	return a.print(result, "")
}

// newPrediction clips the boxes to the image, and drops those that lie wholly in the letterbox's padding.
func newPrediction(photo photo, found engine.Found, classes []string) (prediction, []draw.Box) {
	p := prediction{File: photo.path, Width: found.Image.Width, Height: found.Image.Height, Detections: []detection{}, Drawn: photo.drawn}
	var boxes []draw.Box
	for _, b := range found.Boxes {
		x0, y0 := max(float64(b.X0), 0), max(float64(b.Y0), 0)
		x1, y1 := min(float64(b.X1), float64(p.Width)), min(float64(b.Y1), float64(p.Height))
		if x1 <= x0 || y1 <= y0 {
			continue
		}
		class := strconv.Itoa(int(b.Class))
		if classes != nil {
			class = classes[b.Class]
		}
		p.Detections = append(p.Detections, detection{class, b.Score, [4]float64{x0, y0, x1 - x0, y1 - y0}})
		boxes = append(boxes, draw.Box{X0: x0, Y0: y0, X1: x1, Y1: y1, Class: int(b.Class), Label: fmt.Sprintf("%s %.2f", class, b.Score)})
	}
	return p, boxes
}

func (p prediction) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s (%dx%d): %d found\n", cocoeval.Printable(p.File), p.Width, p.Height, len(p.Detections))
	for _, d := range p.Detections {
		fmt.Fprintf(&b, "  %.3f  x %6.1f  y %6.1f  w %6.1f  h %6.1f  %s\n", d.Score, d.Box[0], d.Box[1], d.Box[2], d.Box[3], cocoeval.Printable(d.Class))
	}
	return b.String()
}
