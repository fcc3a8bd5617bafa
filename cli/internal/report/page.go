package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"goyolox/internal/cocoeval"
)

const stepLabel = "step"

// page is a Run laid out for the template.
type page struct {
	Run
	Tiles  []tile
	Curves []*chart
	PR     *chart
	Split  []bar // of Time
	BySize []bar
}

type tile struct{ Label, Value, Note string }

type bar struct {
	Label, Value, Note, Style string
	Share                     float64
}

func newPage(run Run) page {
	return page{Run: run, Tiles: tiles(run), Curves: curves(run.Rows), PR: precisionRecall(run.Eval), Split: split(run.Time), BySize: bySize(run.Sizes)}
}

func tiles(run Run) (tiles []tile) {
	var last, best *Row
	for i, row := range run.Rows {
		if row.TotalLoss != nil {
			last = &run.Rows[i]
		}
		if row.AP != nil && *row.AP >= 0 && (best == nil || *row.AP > *best.AP) {
			best = &run.Rows[i]
		}
	}
	if e := run.Eval; e == nil {
		tiles = append(tiles, tile{"AP", "-", "not evaluated"})
	} else {
		note := "IoU 0.50 to 0.95"
		if best != nil {
			note = fmt.Sprintf("best %s, at epoch %d", cocoeval.Figure(*best.AP), best.Epoch)
		}
		tiles = append(tiles, tile{"AP", cocoeval.Figure(e.Stats.AP), note},
			tile{"AP50", cocoeval.Figure(e.Stats.AP50), "validation images: " + strconv.Itoa(e.Images)})
		if e.Best.F1 > 0 {
			tiles = append(tiles, tile{"Best F1", cocoeval.Figure(e.Best.F1), "with --conf " + cocoeval.Figure(e.Best.Confidence)})
		}
	}
	if last != nil {
		tiles = append(tiles, tile{"Loss", fmt.Sprintf("%.2f", *last.TotalLoss), fmt.Sprintf("step %d, epoch %d", last.Step, last.Epoch)})
	}
	if parts := split(run.Time); parts != nil {
		most := slices.MaxFunc(parts, func(a, b bar) int { return cmp.Compare(a.Share, b.Share) })
		tiles = append(tiles, tile{"Time", duration(run.Time.total()), fmt.Sprintf("%.0f%% %s", 100*most.Share, most.Label)})
	}
	return tiles
}

func curves(rows []Row) []*chart {
	named := func(name string, i int) series { return series{name: name, style: colour(i)} }
	total, rate, ap, ap50 := named("", 0), named("", 0), named("AP", 0), named("AP50", 1)
	box, object, class, l1 := named("box (IoU)", 1), named("objectness", 2), named("class", 3), named("L1", 4)
	lastStep := 1.0
	for _, row := range rows {
		lastStep = max(lastStep, float64(row.Step))
		if row.TotalLoss != nil {
			total.add(row.Step, *row.TotalLoss)
			box.add(row.Step, row.IoULoss)
			object.add(row.Step, row.ConfLoss)
			class.add(row.Step, row.ClsLoss)
			rate.add(row.Step, row.LR)
			if row.L1Loss > 0 {
				l1.add(row.Step, row.L1Loss)
			}
		}
		if row.AP != nil && row.AP50 != nil {
			ap.add(row.Step, *row.AP)
			ap50.add(row.Step, *row.AP50)
		}
	}
	return slices.DeleteFunc([]*chart{
		newChart("Validation AP", stepLabel, lastStep, ap, ap50),
		newChart("Total loss", stepLabel, lastStep, total),
		newChart("Parts of the loss", stepLabel, lastStep, box, object, class, l1),
		newChart("Learning rate", stepLabel, lastStep, rate),
	}, func(c *chart) bool { return c == nil })
}

// precisionRecall gives each class a colour while there are enough. Beyond that, they are a backdrop to their mean.
func precisionRecall(e *cocoeval.Result) *chart {
	if e == nil {
		return nil
	}
	classes := slices.DeleteFunc(slices.Clone(e.Classes), func(c cocoeval.ClassResult) bool { return c.Curve == nil })
	var lines []series
	var mean []float64
	for i, c := range classes {
		if len(classes) <= colours {
			lines = append(lines, series{c.Name, colour(i), recallPoints(c.Curve)})
		} else {
			lines = append(lines, series{"", "faint", recallPoints(c.Curve)})
		}
		if mean == nil {
			mean = make([]float64, len(c.Curve))
		}
		for j, precision := range c.Curve {
			mean[j] += precision / float64(len(classes))
		}
	}
	if len(classes) > 1 {
		lines = append(lines, series{"mean of the classes", "mean", recallPoints(mean)})
	}
	return newChart("Precision at IoU 0.5", "recall", 1, lines...)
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
	switch s := int(d.Round(time.Second).Seconds()); {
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
