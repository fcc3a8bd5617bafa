package evaluate

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"goyolox/engine/detect"
	"goyolox/engine/internal/job"
	"goyolox/internal/format/checkpoint"
	"goyolox/internal/run/setting"
	"goyolox/internal/vision/cocoeval"
	"goyolox/internal/vision/mistakes"
	"goyolox/internal/vision/sample"
)

// Evaluation is a score by the COCO metric. It marshals as the JSON of `goyolox eval`.
type Evaluation struct {
	Images     int `json:"images"`
	Detections int `json:"detections"`
	// SkippedImages could not be read. Their objects count as missed.
	SkippedImages int            `json:"skipped_images"`
	Stats         cocoeval.Stats `json:"stats"`
	// Leak counts the images that flatter the score, as far as the weights tell what they were trained on.
	Leak        checkpoint.Leak        `json:"leaked,omitzero"`
	SameFootage checkpoint.SameFootage `json:"same_footage,omitempty"`
	// Overall has the means over the classes.
	Overall  cocoeval.ClassScore            `json:"overall"`
	PerClass map[string]cocoeval.ClassScore `json:"per_class"`
	Mistakes

	// Advice says in sentences what may be wrong with the score.
	Advice []string      `json:"-"`
	Time   time.Duration `json:"-"`

	// Only rank 0 has these.
	source     sample.Source
	truth      *sample.Truth
	detections []sample.Detection // by image, best first
	result     *cocoeval.Result
	analysis   *mistakes.Analysis
	jackknife  *cocoeval.Jackknife // once it has been asked for
	threshold  string              // a line on the confidence to predict with
}

// score computes the metric from the truth and the detections.
func (e *Evaluation) score(options cocoeval.Options) {
	r := cocoeval.Evaluate(e.truth, e.detections, options)
	e.result = r
	e.Images, e.Detections = r.Images, r.Detections
	e.Stats, e.Overall = r.Stats, r.Overall().Score()
	e.PerClass = map[string]cocoeval.ClassScore{}
	for _, class := range r.Classes {
		e.PerClass[class.Name] = class.Score()
	}
}

// keepClasses leaves out the classes that only the model knows. Nobody labelled those, so their detections are no errors.
func (e *Evaluation) keepClasses(rank job.Rank, names []string, config detect.Config) {
	kept := *e.truth
	kept.Classes = nil
	newIndex := make([]int32, len(e.truth.Classes))
	for i, class := range e.truth.Classes {
		newIndex[i] = -1
		if slices.Contains(names, class.Name) {
			newIndex[i] = int32(len(kept.Classes))
			kept.Classes = append(kept.Classes, class)
		}
	}
	if len(kept.Classes) == len(newIndex) || len(kept.Classes) == 0 {
		return
	}
	rank.Infof("The weights know %d classes. The %d that the dataset has by name are scored.", len(newIndex), len(kept.Classes))

	kept.Images = slices.Clone(kept.Images)
	for i := range kept.Images {
		objects := slices.Clone(kept.Images[i].Objects)
		for j := range objects {
			objects[j].Class = newIndex[objects[j].Class]
		}
		kept.Images[i].Objects = objects
	}
	for i, d := range e.detections {
		e.detections[i].Class = newIndex[d.Class]
	}
	e.truth = &kept
	e.detections = slices.DeleteFunc(e.detections, func(d sample.Detection) bool { return d.Class < 0 })
	e.score(cocoeval.Options{MaxDets: e.result.MaxDets, Threads: config.Workers})
}

// Explain adds the advice and the mistakes to rank 0's evaluation. Mistakes count from atConf up, or if that is nil from the best F1.
func Explain(e *Evaluation, atConf *float64, clues cocoeval.Clues) {
	e.Advice = e.result.Warnings()
	if e.Leak.Images > 0 {
		e.Advice = append(e.Advice, e.Leak.String())
	}
	if e.SameFootage > 0 {
		e.Advice = append(e.Advice, e.SameFootage.String())
	}
	if e.SkippedImages > 0 {
		unread := fmt.Sprintf("%d of the %d images could not be read, and their objects count as missed.", e.SkippedImages, e.Images)
		e.Advice = append(e.Advice, unread)
	}
	if cause := cocoeval.Diagnose(e.truth, e.detections, e.result, clues); cause != "" {
		e.Advice = append(e.Advice, cause)
	}
	e.findMistakes(atConf)
}

func (e *Evaluation) logAdvice(rank job.Rank) {
	for _, sentence := range e.Advice {
		rank.Warnf("%s", sentence)
	}
}

// Confidence returns, on rank 0, the threshold to predict with: that of the best F1. It is 0 for weights that are too weak to have one.
// Their F1 peaks among scores that are noise, or where nearly every box is wrong, and such a threshold would flood each image.
func Confidence(e *Evaluation) float64 {
	const leastConfidence, mostPerObject = 0.01, 5
	best := e.Overall
	if best.F1 <= 0 || best.Confidence < leastConfidence {
		return 0
	}
	kept := 0
	for _, d := range e.detections {
		if float64(d.Score) >= best.Confidence {
			kept++
		}
	}
	if kept > mostPerObject*best.Objects {
		return 0
	}
	return best.Confidence
}

// adviseConfidence names the one threshold to predict with: that saved with the weights, or else the best on the validation images.
func (e *Evaluation) adviseConfidence(saved float64, split string) {
	switch {
	case saved > 0:
		e.threshold = setting.Sprintf("Prediction uses {Conf} %g, which is saved with the weights.\n", saved)
	case split == "val" && Confidence(e) > 0:
		e.threshold = setting.Sprintf("To predict, use {Conf} %s.\n", cocoeval.Figure(e.Overall.Confidence))
	}
}

// Jackknife returns, on rank 0, the AP without each part of the images in turn, overall and by class. The AP's noise follows from it.
func Jackknife(e *Evaluation) (overall []float64, byClass map[string][]float64) {
	if e.jackknife == nil {
		e.jackknife = new(e.result.Matching.Jackknife(e.truth, e.detections))
	}
	byClass = map[string][]float64{}
	for c, values := range e.jackknife.ByClass {
		if values != nil {
			byClass[e.result.Classes[c].Name] = values
		}
	}
	return e.jackknife.Overall, byClass
}

// Tables gives, on rank 0, the twelve lines that pycocotools prints and a table of the classes.
func Tables(e *Evaluation) string { return e.result.Summary() + "\n" + e.result.ClassTable() }

// String gives the twelve lines that pycocotools prints, a table of the classes, and the mistakes.
func (e *Evaluation) String() string {
	switch {
	case e.result == nil:
		return ""
	case e.analysis == nil:
		return Tables(e)
	}
	return Tables(e) + e.threshold + "\n" + e.analysis.String()
}

// WriteDetections writes what was scored as a COCO results file, with the dataset's own ids.
func (e *Evaluation) WriteDetections(w io.Writer) error {
	if e.result == nil {
		return errors.New("yolox: this Evaluation holds no detections; only that of rank 0 does")
	}
	return cocoeval.WriteDetections(w, e.truth, e.detections)
}
