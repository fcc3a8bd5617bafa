package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"goyolox/internal/format/checkpoint"
	"goyolox/internal/run/rundir"
	"goyolox/internal/vision/cocoeval"
)

const stepLabel = "step"

// page is a Run laid out for the template.
type page struct {
	Run
	Tiles        []tile
	Curves       []*chart
	PR           *chart
	ByConfidence *chart
	Classes      []classRow // after one for their mean
	Split        []bar      // of Time
	BySize       []bar
}

type tile struct{ Label, Value, Note string }

type bar struct {
	Label, Value, Note, Style string
	Share                     float64
}

func newPage(run Run) page {
	if warning := overfitting(run.Rows, run.Best); warning != "" {
		run.Warnings = append(slices.Clip(run.Warnings), warning)
	}
	return page{
		Run: run, Tiles: slices.Concat(scoreTiles(run), progressTiles(run)), Curves: curves(run.Rows),
		PR: precisionRecall(run.Scores), ByConfidence: byConfidence(run.Scores), Classes: classRows(run.Evaluation),
		Split: split(run.Time), BySize: bySize(run.Sizes),
	}
}

func scoreTiles(run Run) (tiles []tile) {
	note := "IoU 0.50 to 0.95"
	if run.Best != nil {
		note = fmt.Sprintf("best weights, of epoch %d", run.BestEpoch)
	}
	e := run.Scores
	switch {
	case e != nil:
		tiles = append(tiles, tile{"AP", cocoeval.Figure(e.Stats.AP), note})
		tiles = append(tiles, tile{"AP50", cocoeval.Figure(e.Stats.AP50), "on " + english.Plural(e.Images, "image", "")})
	case run.Best != nil:
		tiles = append(tiles, tile{"AP", cocoeval.Figure(run.Best.AP), note}, tile{"AP50", cocoeval.Figure(run.Best.AP50), ""})
	default:
		tiles = append(tiles, tile{"AP", "-", "not evaluated"})
	}
	if run.Best != nil {
		tiles = append(tiles, leakTiles("AP", run.Best.Leak)...)
	}
	if run.Best != nil && run.Best.SameFootage > 0 {
		frames := english.Plural(int(run.Best.SameFootage), "frame", "")
		tiles = append(tiles, tile{"Same footage as training", frames, "new footage may score far lower"})
	}
	if run.Test != nil {
		tiles = append(tiles, tile{"Test AP", cocoeval.Figure(run.Test.AP), "AP50 " + cocoeval.Figure(run.Test.AP50)})
		tiles = append(tiles, leakTiles("Test AP", run.Test.Leak)...)
	}
	if e != nil && e.Best.F1 > 0 {
		tiles = append(tiles, tile{"Best F1", cocoeval.Figure(e.Best.F1), "at confidence " + cocoeval.Figure(e.Best.Confidence)})
	}
	return tiles
}

// leakTiles gives a score without the images that flatter it, if it has any.
func leakTiles(score string, leak checkpoint.Leak) []tile {
	if leak.Images == 0 {
		return nil
	}
	note := fmt.Sprintf("%d of %d images are like training images", leak.Images, leak.Of)
	return []tile{{score + " without leaks", cocoeval.Figure(leak.APWithout), note}}
}

func progressTiles(run Run) (tiles []tile) {
	for _, row := range slices.Backward(run.Rows) {
		if hasLoss(row) {
			tiles = append(tiles, tile{"Loss", fmt.Sprintf("%.2f", row.TotalLoss), fmt.Sprintf("step %d, epoch %d", row.Step, row.Epoch)})
			break
		}
	}
	if r := run.Running; r != nil {
		left := "-"
		if r.Left > 0 {
			left = duration(max(time.Second, r.Left.Round(time.Second)))
		}
		note := fmt.Sprintf("at %s, step %d of %d", r.At.Format(time.TimeOnly), r.Step, r.LastStep)
		return append(tiles, tile{"Time left", left, note})
	}
	if parts := split(run.Time); parts != nil {
		most := slices.MaxFunc(parts, func(a, b bar) int { return cmp.Compare(a.Share, b.Share) })
		tiles = append(tiles, tile{"Time", duration(run.Time.total()), fmt.Sprintf("%.0f%% %s", 100*most.Share, most.Label)})
	}
	return tiles
}

// hasLoss is false for an evaluation, and for a step that was skipped.
func hasLoss(row rundir.Row) bool { return row.Training != nil && row.TotalLoss.IsFinite() }

// history is a run's rows as lines.
type history struct {
	total, box, object, class, l1, rate, ap, ap50 series
	lastStep                                      float64
}

func newHistory(rows []rundir.Row) history {
	named := func(name string, i int) series { return series{name: name, style: colour(i)} }
	h := history{
		total: named("smoothed", 0), box: named("box (IoU)", 1), object: named("objectness", 2),
		class: named("class", 3), l1: named("L1", 4),
		rate: named("", 0), ap: named("AP", 0), ap50: named("AP50", 1), lastStep: 1,
	}
	for _, row := range rows {
		h.lastStep = max(h.lastStep, float64(row.Step))
		if hasLoss(row) {
			h.total.add(row.Step, float64(row.TotalLoss))
			h.box.add(row.Step, float64(row.IoULoss))
			h.object.add(row.Step, float64(row.ConfLoss))
			h.class.add(row.Step, float64(row.ClsLoss))
			h.rate.add(row.Step, row.LR)
			if row.L1Loss > 0 {
				h.l1.add(row.Step, float64(row.L1Loss))
			}
		}
		if row.Validation != nil {
			h.ap.add(row.Step, row.AP)
			h.ap50.add(row.Step, row.AP50)
		}
	}
	return h
}

func curves(rows []rundir.Row) []*chart {
	h := newHistory(rows)
	return drawn(
		newChart("Validation AP", stepLabel, h.lastStep, h.ap, h.ap50),
		newChart("Total loss", stepLabel, h.lastStep, series{"as logged", "faint", h.total.points}, h.total.smoothed()),
		newChart("Parts of the loss, smoothed", stepLabel, h.lastStep,
			h.box.smoothed(), h.object.smoothed(), h.class.smoothed(), h.l1.smoothed()),
		newChart("Learning rate", stepLabel, h.lastStep, h.rate),
	)
}

// drawn drops the charts that have nothing to show.
func drawn(charts ...*chart) []*chart {
	return slices.DeleteFunc(charts, func(c *chart) bool { return c == nil })
}

func (t Time) total() time.Duration { return t.DataWait + t.Compute + t.Communication + t.Evaluation }

func split(t Time) (bars []bar) {
	if t.total() <= 0 {
		return nil
	}
	for i, part := range []struct {
		label string
		time  time.Duration
	}{{"compute", t.Compute}, {"data wait", t.DataWait}, {"communication", t.Communication}, {"evaluation", t.Evaluation}} {
		share := float64(part.time) / float64(t.total())
		bars = append(bars, bar{part.label, duration(part.time), fmt.Sprintf("%.0f%%", 100*share), colour(i), share})
	}
	return bars
}

func bySize(sizes []SizeTime) (bars []bar) {
	longest := time.Nanosecond
	for _, s := range sizes {
		longest = max(longest, s.Compute)
	}
	smaller := func(a, b SizeTime) int { return a.Size.Height*a.Size.Width - b.Size.Height*b.Size.Width }
	for _, s := range slices.SortedStableFunc(slices.Values(sizes), smaller) {
		bars = append(bars, bar{
			fmt.Sprintf("%d × %d", s.Size.Height, s.Size.Width), duration(s.Compute), fmt.Sprintf("× %d", s.Steps),
			colour(0), float64(s.Compute) / float64(longest),
		})
	}
	return bars
}

func duration(d time.Duration) string {
	s := int(d.Round(time.Second).Seconds())
	switch {
	case d < time.Second:
		return fmt.Sprintf("%.3g ms", min(999, 1000*d.Round(100*time.Microsecond).Seconds()))
	case d < time.Minute:
		return fmt.Sprintf("%.3g s", d.Seconds())
	case d < time.Hour:
		return fmt.Sprintf("%d min %d s", s/60, s%60)
	default:
		return fmt.Sprintf("%d h %d min", s/3600, s/60%60)
	}
}
