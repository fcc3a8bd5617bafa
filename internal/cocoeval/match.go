package cocoeval

import (
	"cmp"
	"slices"

	"goyolox/internal/sample"
)

// iouThresholds is NumPy's linspace(0.5, 0.95, 10), to the last bit.
var iouThresholds = [...]float64{0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.8999999999999999, 0.95}

const (
	thresholds   = len(iouThresholds)
	iou50, iou75 = 0, 5
)

const (
	allAreas = iota
	small
	medium
	large
	areas
)

// areaRanges include both their ends.
var areaRanges = [areas][2]float64{{0, 1e10}, {0, 32 * 32}, {32 * 32, 96 * 96}, {96 * 96, 1e10}}

// cases is a set of pairs of an area range and an IoU threshold, one bit each.
type cases uint64

func caseOf(area, threshold int) cases { return 1 << (area*thresholds + threshold) }

const everyCase cases = 1<<(areas*thresholds) - 1

// casesOutside returns the cases whose range leaves out a box of that many square pixels.
func casesOutside(pixels float64) (c cases) {
	for area, r := range areaRanges {
		if pixels < r[0] || pixels > r[1] {
			c |= caseOf(area+1, 0) - caseOf(area, 0)
		}
	}
	return c
}

// casesReached returns the cases whose threshold an overlap meets.
func casesReached(iou float64) (c cases) {
	for t := 0; t < thresholds && iou >= iouThresholds[t]; t++ {
		c |= caseOf(allAreas, t) | caseOf(small, t) | caseOf(medium, t) | caseOf(large, t)
	}
	return c
}

// verdict is how one detection fared. In the cases that neither set holds, it counts neither way.
type verdict struct {
	score        float64
	right, wrong cases
	rank         int32 // within its image and class
	serial       int32
}

// matches is the verdicts on one class, best score first.
type matches struct {
	verdicts []verdict
	objects  [areas]int
	fullest  int
}

// candidate is an object that a detection overlaps enough for the lowest threshold.
type candidate struct {
	object int
	iou    float64
}

// match gives each detection, best first, the free object that it overlaps most, and failing that an ignored one.
// All forty cases are decided at once, as bits.
func match(class classData, dets []sample.Detection, maxDets int) matches {
	var m matches
	var ignored, taken []cases // by object
	var candidates []candidate
	for _, image := range class {
		ignored, taken = ignored[:0], taken[:0]
		before := m.objects[allAreas]
		for _, o := range image.objects {
			out := casesOutside(o.Area)
			if o.Crowd || o.Ignore {
				out = everyCase
			}
			ignored, taken = append(ignored, out), append(taken, 0)
			for area := range areas {
				if out&caseOf(area, 0) == 0 {
					m.objects[area]++
				}
			}
		}
		m.fullest = max(m.fullest, m.objects[allAreas]-before)

		slices.SortFunc(image.dets, func(a, b int32) int {
			return cmp.Or(cmp.Compare(dets[b].Score, dets[a].Score), int(a-b))
		})
		for rank, i := range image.dets[:min(len(image.dets), maxDets)] {
			d := &dets[i]
			candidates = findCandidates(candidates[:0], d, image.objects)
			// claim matches d in those of the open cases that have an object left, and returns them.
			claim := func(open cases, amongIgnored bool) (won cases) {
				for _, c := range candidates {
					eligible := ignored[c.object]
					if !amongIgnored {
						eligible = ^eligible
					}
					gain := open &^ won &^ taken[c.object] & eligible & casesReached(c.iou)
					if won |= gain; !image.objects[c.object].Crowd {
						taken[c.object] |= gain
					}
				}
				return won
			}
			right := claim(everyCase, false)
			excused := claim(everyCase&^right, true) | casesOutside(d.W*d.H)
			m.verdicts = append(m.verdicts, verdict{d.Score, right, everyCase &^ right &^ excused, int32(rank), int32(len(m.verdicts))})
		}
	}
	slices.SortFunc(m.verdicts, func(a, b verdict) int {
		return cmp.Or(cmp.Compare(b.score, a.score), int(a.serial-b.serial))
	})
	return m
}

// findCandidates appends in order of preference: the greater overlap, and of equals the later object.
func findCandidates(found []candidate, d *sample.Detection, objects []*sample.Object) []candidate {
	for i, o := range objects {
		if iou := overlap(d, o); iou >= iouThresholds[0] {
			found = append(found, candidate{i, iou})
		}
	}
	slices.SortFunc(found, func(a, b candidate) int { return cmp.Or(cmp.Compare(b.iou, a.iou), b.object-a.object) })
	return found
}

// overlap is the IoU, or for a crowd the share of the detection that lies within it.
func overlap(d *sample.Detection, o *sample.Object) float64 {
	w := min(d.X+d.W, o.X+o.W) - max(d.X, o.X)
	if w <= 0 {
		return 0
	}
	h := min(d.Y+d.H, o.Y+o.H) - max(d.Y, o.Y)
	if h <= 0 {
		return 0
	}
	// The conversions forbid fused multiply-adds, which would move overlaps that equal a threshold.
	shared, union := float64(w*h), float64(d.W*d.H)
	if !o.Crowd {
		union = union + float64(o.W*o.H) - shared
	}
	return shared / union
}
