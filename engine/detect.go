package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"goyolox/augment"
	"goyolox/internal/checkpoint"
	"goyolox/internal/device"
	"goyolox/internal/graph"
	"goyolox/internal/infer"
	"goyolox/internal/nms"
	"goyolox/internal/sample"
	"goyolox/internal/usage"
	"goyolox/models"
)

// DetectConfig says how to find objects in images.
type DetectConfig struct {
	Size       sample.Size
	Batch      int
	Confidence float64 // the lowest score to keep
	NMS        float64 // the IoU above which a box of the same class is a duplicate
	MaxDets    int     // of one class in one image, as the COCO metric counts them
	Workers    int
	Log        *slog.Logger
}

// Detector finds objects with fixed weights.
type Detector struct {
	config  DetectConfig
	network *infer.Network
}

// Found is the outcome for one image.
type Found struct {
	Index int
	Image sample.Image
	Boxes []nms.Box // best first, in the image's pixels, unclipped
	Err   error     // wraps sample.ErrBad if the image could not be read

	ratio float64 // of the letterbox
}

// NewDetector puts weights on a device.
func NewDetector(d device.Device, w *checkpoint.Weights, c DetectConfig) (*Detector, error) {
	shape, err := models.Of(w.Tensors)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", w.Path, err)
	}
	model, err := shape.Build(false)
	if err != nil {
		return nil, err
	}
	values, err := flatten(model.Layout, w.Tensors, model.Layout.Total, w.Path)
	if err != nil {
		return nil, err
	}
	if !finite(values) {
		return nil, usage.Errorf("%s holds values that are not finite", w.Path)
	}
	detector, err := newDetector(d, model, c)
	if err != nil {
		return nil, err
	}
	chain := device.Chain{Err: detector.checkMemory(d)}
	chain.Do(func() error { return detector.network.Bind(nil, 0) })
	chain.Do(func() error { return detector.network.Load(values) })
	if chain.Err != nil {
		_ = detector.Close()
		return nil, chain.Err
	}
	return detector, nil
}

func newDetector(d device.Device, model *graph.Model, c DetectConfig) (*Detector, error) {
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	network, err := infer.New(d, model, c.Batch, c.Size)
	if err != nil {
		return nil, err
	}
	return &Detector{config: c, network: network}, nil
}

// Close releases the detector's memory.
func (d *Detector) Close() error { return d.network.Close() }

// Detect finds the objects in count images, and reports them in order. It calls load from several goroutines.
// An error of load that wraps sample.ErrBad goes to report; any other ends the work.
func (d *Detector) Detect(ctx context.Context, count int, load func(int) (sample.Image, error), report func(Found) error) error {
	size := d.config.Batch
	batches := (count + size - 1) / size
	var running []Found
	for batch := 0; batch <= batches; batch++ {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		finished := running
		if batch < batches {
			running = make([]Found, min(size, count-batch*size))
			if err := d.start(batch, running, load); err != nil {
				return cmp.Or(context.Cause(ctx), err)
			}
		}
		if batch > 0 {
			if err := d.finish(batch-1, finished, report); err != nil {
				return err
			}
		}
	}
	return nil
}

// start letterboxes a batch and queues it. Places without an image keep their old pixels, and are never read.
func (d *Detector) start(batch int, images []Found, load func(int) (sample.Image, error)) error {
	pixels := d.network.Pixels(batch)
	imageBytes := len(pixels) / d.config.Batch
	err := d.each(len(images), func(i int) error {
		f := &images[i]
		f.Index = batch*d.config.Batch + i
		if f.Image, f.Err = loadGuarded(load, f.Index); f.Err == nil {
			f.ratio = augment.Letterbox(pixels[i*imageBytes:][:imageBytes], d.config.Size, f.Image)
		} else if !errors.Is(f.Err, sample.ErrBad) {
			return f.Err
		}
		return nil
	})
	if err != nil {
		return err
	}
	return d.network.Submit(batch)
}

func loadGuarded(load func(int) (sample.Image, error), index int) (image sample.Image, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: decoding it crashed: %v", sample.ErrBad, cause)
		}
	}()
	return load(index)
}

func (d *Detector) finish(batch int, images []Found, report func(Found) error) error {
	candidates, err := d.network.Collect(batch)
	if err != nil {
		return err
	}
	anchors := len(candidates) / d.config.Batch
	_ = d.each(len(images), func(i int) error {
		if f := &images[i]; f.Err == nil {
			f.Boxes = d.suppress(candidates[i*anchors:][:anchors], float32(f.ratio))
		}
		return nil
	})
	for _, f := range images {
		if err := report(f); err != nil {
			return err
		}
	}
	return nil
}

func (d *Detector) each(count int, work func(int) error) error {
	var workers errgroup.Group
	workers.SetLimit(max(1, d.config.Workers))
	for i := range count {
		workers.Go(func() error { return work(i) })
	}
	return workers.Wait()
}

// suppress keeps the confident candidates that no better one overlaps, and takes them back to the image's pixels.
func (d *Detector) suppress(candidates []device.Candidate, ratio float32) []nms.Box {
	byClass := map[int32][]nms.Box{}
	for _, c := range candidates {
		area := float64((c.X1 - c.X0) * (c.Y1 - c.Y0))
		if c.Score >= float32(d.config.Confidence) && !math.IsInf(area, 0) && !math.IsNaN(area) {
			byClass[c.Class] = append(byClass[c.Class], nms.Box(c))
		}
	}
	var kept []nms.Box
	for _, boxes := range byClass {
		for _, b := range nms.PerClass(boxes, float32(d.config.NMS), d.config.MaxDets) {
			b.X0, b.Y0, b.X1, b.Y1 = b.X0/ratio, b.Y0/ratio, b.X1/ratio, b.Y1/ratio
			kept = append(kept, b)
		}
	}
	slices.SortStableFunc(kept, func(a, b nms.Box) int {
		return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(a.Class, b.Class))
	})
	return kept
}
