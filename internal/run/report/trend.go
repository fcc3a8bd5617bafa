package report

import (
	"slices"

	"goyolox/internal/format/checkpoint"
	"goyolox/internal/run/rundir"
	"goyolox/internal/run/setting"
	"goyolox/internal/vision/cocoeval"
)

// smoothed fits a straight line to each point's neighbours. Unlike their mean, that does not flatten a steep start.
func smoothed(points []point) []point {
	reach := max(3, len(points)/20)
	if len(points) <= reach+1 {
		return points
	}
	fitted := make([]point, len(points))
	for i, centre := range points {
		var weights, x, y, xx, xy float64
		for j := max(0, i-reach); j <= min(len(points)-1, i+reach); j++ {
			w, dx := float64(reach+1-max(i-j, j-i)), float64(j-i)
			weights += w
			x += w * dx
			y += w * points[j].y
			xx += w * dx * dx
			xy += w * dx * points[j].y
		}
		fitted[i] = point{centre.x, max(0, (y*xx-x*xy)/(weights*xx-x*x))}
	}
	return fitted
}

// overfitting says so if validation AP has fallen from its peak while the loss fell too, and so far that earlier weights
// are the ones to ship. Otherwise it returns "".
func overfitting(rows []rundir.Row, shipped *checkpoint.Score) string {
	const leastFall = 0.02 // less is the usual jitter between evaluations
	scores := slices.DeleteFunc(slices.Clone(rows), func(r rundir.Row) bool { return r.Validation == nil })
	best := 0
	for i, s := range scores {
		if s.AP > scores[best].AP {
			best = i
		}
	}
	if len(scores) == 0 || scores[best].AP-scores[len(scores)-1].AP < leastFall {
		return ""
	}
	peak, latest, since := scores[best], scores[len(scores)-1], 0
	if shipped != nil && shipped.Step == latest.Step {
		return ""
	}
	if best > 0 {
		since = scores[best-1].Step
	}
	var losses []float64
	for _, row := range rows {
		if hasLoss(row) && row.Step > since && row.Step <= latest.Step {
			losses = append(losses, float64(row.TotalLoss-row.L1Loss)) // the L1 loss may begin late in the run
		}
	}
	third := max(1, len(losses)/3)
	if len(losses) < 2 || sum(losses[len(losses)-third:]) >= sum(losses[:third]) {
		return ""
	}
	return setting.Sprintf("Validation AP fell from %s at step %d to %s at step %d, while the training loss fell too: "+
		"the model is probably overfitting. best.safetensors has the better weights. Add photos, lower {LR}, or end sooner with {Patience}.",
		cocoeval.Figure(peak.AP), peak.Step, cocoeval.Figure(latest.AP), latest.Step)
}

func sum(values []float64) (total float64) {
	for _, v := range values {
		total += v
	}
	return total
}
