package evaluate

import (
	"slices"
	"testing"

	"goyolox/internal/vision/cocoeval"
	"goyolox/internal/vision/sample"
)

func TestNoThresholdIsChosenThatWouldFloodAnImage(t *testing.T) {
	for name, c := range map[string]struct {
		best  float64 // the confidence of the best F1
		boxes int     // above it, for ten objects
		want  float64
	}{
		"trained":                {0.4, 11, 0.4},
		"unsure but right":       {0.02, 11, 0.02},
		"scores that are noise":  {0.001, 11, 0},
		"nearly every box wrong": {0.05, 300, 0},
	} {
		e := &Evaluation{Overall: cocoeval.ClassScore{Objects: 10, F1: 0.05, Confidence: c.best}}
		e.detections = slices.Concat(slices.Repeat([]sample.Detection{{Score: 0.5}}, c.boxes), make([]sample.Detection, 1000))
		if got := Confidence(e); got != c.want {
			t.Errorf("%s: got %g, want %g", name, got, c.want)
		}
	}
}
