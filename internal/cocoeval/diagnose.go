package cocoeval

import (
	"fmt"
	"math"
	"slices"

	"goyolox/internal/sample"
)

const (
	nearZeroAP = 0.05
	// locatedAP50 is a score, with classes set aside, that misplaced boxes do not reach.
	locatedAP50 = 0.2
	// finestStride is the spacing of the densest anchors, in input pixels.
	finestStride = 8
	// scratchSteps is about how long a model without pretrained weights takes to find anything on easy data.
	scratchSteps = 2000
)

// Clues is what is known of where detections came from. Zero values mean nothing is.
type Clues struct {
	Steps       int // of training so far
	FromScratch bool
	Scale       float64 // input pixels for each pixel of a typical image
}

// Diagnose names the likely cause of an AP near zero in r, which is the result for truth and dets.
// For any other AP it returns "".
func Diagnose(truth *sample.Truth, dets []sample.Detection, r *Result, clues Clues) string {
	if r.Stats.AP < 0 {
		return "There is no AP, because the images that were evaluated have no labelled objects."
	}
	if r.Stats.AP >= nearZeroAP {
		return ""
	}
	const opening = "AP is near zero. "
	located, side := classlessAP50(truth, dets, r.MaxDets), medianSide(truth)*clues.Scale
	switch {
	case clues.Scale > 0 && side < finestStride:
		return opening + fmt.Sprintf("The objects are probably too small: at this input size the median one is %.1f px across, "+
			"and the model looks every %d px. Raise --size, or cut the images into tiles.", side, finestStride)
	case clues.FromScratch && clues.Steps < scratchSteps:
		return opening + fmt.Sprintf("%d steps are too few from scratch, which takes thousands. "+
			"Start from pretrained weights with -c coco, or raise --epochs.", clues.Steps)
	case located >= locatedAP50 && located >= 3*r.Stats.AP50:
		return opening + fmt.Sprintf("The boxes are in the right places (AP50 is %s with classes set aside), so the classes probably do not match. "+
			"Check that the model and this data have the same classes in the same order.", Figure(located))
	case clues.Steps > 0 && clues.Steps < scratchSteps/10:
		return opening + fmt.Sprintf("%d steps are probably too few. Raise --epochs, or lower --batch.", clues.Steps)
	case len(dets) == 0:
		return opening + "There are no detections at all. Lower --conf, or train for longer."
	default:
		return opening + "The boxes miss the objects whatever their class. Look at the labels with `goyolox check --preview`, or train for longer."
	}
}

// classlessAP50 is the score if all objects and detections were of one class.
func classlessAP50(truth *sample.Truth, dets []sample.Detection, maxDets int) float64 {
	merged := sample.Truth{Classes: make([]sample.Class, 1)}
	for _, image := range truth.Images {
		image.Objects = slices.Clone(image.Objects)
		for i := range image.Objects {
			image.Objects[i].Class = 0
		}
		merged.Images = append(merged.Images, image)
	}
	dets = slices.Clone(dets)
	for i := range dets {
		dets[i].Class = 0
	}
	return Evaluate(&merged, dets, Options{MaxDets: maxDets}).Stats.AP50
}

// medianSide needs truth to have an object.
func medianSide(truth *sample.Truth) float64 {
	var areas []float64
	for _, image := range truth.Images {
		for _, o := range image.Objects {
			areas = append(areas, max(o.W*o.H, 0))
		}
	}
	slices.Sort(areas)
	return math.Sqrt(areas[len(areas)/2])
}
