package cli

import (
	"context"
	"fmt"
	"image"
	"io"
	"maps"
	"slices"

	"goyolox/cli/internal/report"
	"goyolox/cli/internal/rundir"
	"goyolox/engine"
	"goyolox/internal/atomicfile"
	"goyolox/internal/cocoeval"
	"goyolox/internal/draw"
	"goyolox/internal/sample"
)

const (
	reportSamples = 8
	reportPairs   = 6
	reportSide    = 480 // pixels
)

// reportPage is what the report shows that is in no file.
type reportPage struct {
	samples    []image.Image
	evaluation *cocoeval.Result
	pairs      []report.Pair
	advice     []string
}

// collectSamples keeps the first samples that the model is given.
func (p *reportPage) collectSamples(s engine.Step, size sample.Size, classes []string) {
	bytes := size.Height * size.Width * sample.PixelBytes
	for lane := 0; lane < len(s.Batch.Boxes) && len(p.samples) < reportSamples; lane++ {
		pixels := sample.Image{Pix: s.Batch.Pixels[lane*bytes:][:bytes], Height: size.Height, Width: size.Width}
		p.samples = append(p.samples, draw.Labelled(pixels, draw.FromSample(s.Batch.Boxes[lane], classes), reportSide))
	}
}

// examples reads a few images from all over a source. It skips those that it cannot, which evaluation has reported.
func examples(ctx context.Context, source sample.Source) map[int]sample.Sample {
	samples := map[int]sample.Sample{}
	count := min(reportPairs, source.Len())
	for i := range count {
		index := i * source.Len() / count
		if s, err := source.Load(ctx, index, sample.Size{}); err == nil {
			samples[index] = s
		}
	}
	return samples
}

// inputScale is the mean number of input pixels for one of an image's, or 0 with no images.
func inputScale(samples map[int]sample.Sample, size sample.Size) (scale float64) {
	for _, s := range samples {
		scale += min(float64(size.Height)/float64(s.FullHeight), float64(size.Width)/float64(s.FullWidth)) / float64(len(samples))
	}
	return scale
}

// examplePairs draws each image with its labels, and with what the model finds at its best confidence.
func examplePairs(samples map[int]sample.Sample, source sample.Source, e *engine.Evaluation, classes []string) (pairs []report.Pair) {
	const mostBoxes = 100
	for _, index := range slices.Sorted(maps.Keys(samples)) {
		var found []draw.Box
		for _, d := range e.Detections {
			if int(d.Image) == index && d.Score >= e.Result.Best.Confidence && len(found) < mostBoxes {
				label := fmt.Sprintf("%s %.2f", classes[d.Class], d.Score)
				found = append(found, draw.Box{X0: d.X, Y0: d.Y, X1: d.X + d.W, Y1: d.Y + d.H, Class: int(d.Class), Label: label})
			}
		}
		s := samples[index]
		pairs = append(pairs, report.Pair{
			Name:  source.Name(index),
			Truth: draw.Labelled(s.Image, draw.FromSample(s.Boxes, classes), reportSide), Predicted: draw.Labelled(s.Image, found, reportSide),
		})
	}
	return pairs
}

// writeReport only warns if it fails: a run is worth more than its report.
func (r *recorder) writeReport() {
	p := &r.pace
	run := report.Run{
		Title: fmt.Sprintf("YOLOX-%s in %s", r.flags.model, r.flags.out),
		Eval:  r.page.evaluation, Samples: r.page.samples, Pairs: r.page.pairs, Advice: slices.Clone(r.page.advice),
		Time: report.Time{
			DataWait: p.DataWait, Compute: p.Compute, Communication: p.Communication, Evaluation: p.Evaluation,
		},
	}
	if p.Steps > 0 {
		_, advice := r.bottleneck()
		run.Advice = append(run.Advice, advice)
	}
	for _, name := range slices.Sorted(maps.Keys(r.config.Settings)) {
		run.Settings = append(run.Settings, report.Setting{Name: name, Value: r.config.Settings[name]})
	}
	for _, s := range p.Sizes() {
		run.Sizes = append(run.Sizes, report.SizeTime(s))
	}
	var err error
	if run.Rows, err = report.ReadRows(r.dir.File(rundir.Metrics)); err == nil {
		err = atomicfile.Write(r.dir.File(rundir.Report), func(w io.Writer) error { return report.Write(w, run) })
	}
	if err != nil {
		r.warnf("The report was not refreshed: %v.", err)
	}
}
