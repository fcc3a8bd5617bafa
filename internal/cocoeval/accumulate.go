package cocoeval

import "math/bits"

const (
	recallSteps     = 101
	confidenceSteps = 1001
)

// fewDets is the limits on detections of AR1 and AR10.
var fewDets = [...]int32{1, 10}

// classScores is one class's part in every statistic. Only the areas with objects are filled in.
type classScores struct {
	objects    [areas]int
	fullest    int
	ap, recall [areas][thresholds]float64
	fewRecall  [len(fewDets)]float64 // mean over the thresholds
	curve      []float64
	tallies    []tally // by confidence step
}

// tally counts the detections at or above a confidence, at IoU 0.5.
type tally struct{ right, wrong int32 }

func accumulate(m matches) classScores {
	s := classScores{objects: m.objects, fullest: m.fullest}
	var precisions []float64
	for area, objects := range m.objects {
		for t := 0; t < thresholds && objects > 0; t++ {
			precisions = precisionEnvelope(precisions[:0], m.verdicts, caseOf(area, t))
			curve := sampleCurve(precisions, objects)
			s.ap[area][t], s.recall[area][t] = mean(curve[:]), float64(len(precisions))/float64(objects)
			if area == allAreas && t == iou50 {
				s.curve = append(s.curve, curve[:]...)
			}
		}
	}
	if objects := m.objects[allAreas]; objects > 0 {
		for i, limit := range fewDets {
			found := 0
			for _, v := range m.verdicts {
				if v.rank < limit {
					found += bits.OnesCount64(uint64(v.right & (caseOf(allAreas+1, 0) - 1)))
				}
			}
			s.fewRecall[i] = float64(found) / float64(objects*thresholds)
		}
		s.tallies = tallyByConfidence(m.verdicts)
	}
	return s
}

// precisionEnvelope appends, for each object found, the best precision at that recall or a greater one.
func precisionEnvelope(precisions []float64, verdicts []verdict, c cases) []float64 {
	wrong := 0
	for i := range verdicts {
		v := &verdicts[i]
		wrong += bits.OnesCount64(uint64(v.wrong & c))
		if v.right&c != 0 {
			right := len(precisions) + 1
			precisions = append(precisions, float64(right)/float64(right+wrong))
		}
	}
	for i := len(precisions) - 2; i >= 0; i-- {
		precisions[i] = max(precisions[i], precisions[i+1])
	}
	return precisions
}

func sampleCurve(precisions []float64, objects int) (curve [recallSteps]float64) {
	i := 0
	for step := range curve {
		// step*0.01 is how NumPy rounds the recalls, and is not always step/100.
		for i < len(precisions) && float64(i+1)/float64(objects) < float64(step)*0.01 {
			i++
		}
		if i < len(precisions) {
			curve[step] = precisions[i]
		}
	}
	return curve
}

func confidenceAt(step int) float64 { return float64(step) / (confidenceSteps - 1) }

func tallyByConfidence(verdicts []verdict) []tally {
	tallies := make([]tally, confidenceSteps)
	var t tally
	for step := confidenceSteps - 1; step >= 0; step-- {
		for ; len(verdicts) > 0 && verdicts[0].score >= confidenceAt(step); verdicts = verdicts[1:] {
			t.right += int32(verdicts[0].right & caseOf(allAreas, iou50))
			t.wrong += int32(verdicts[0].wrong & caseOf(allAreas, iou50))
		}
		tallies[step] = t
	}
	return tallies
}

// bestPoint finds the highest confidence that has the best mean F1 over the classes with objects.
func bestPoint(classes []classScores) OperatingPoint {
	best := OperatingPoint{-1, -1, -1, -1}
	for step := range confidenceSteps {
		var precision, recall, f1, count float64
		for c := range classes {
			if s := &classes[c]; s.tallies != nil {
				right, objects := float64(s.tallies[step].right), float64(s.objects[allAreas])
				kept := right + float64(s.tallies[step].wrong)
				precision, recall, f1 = precision+right/max(kept, 1), recall+right/objects, f1+2*right/(kept+objects)
				count++
			}
		}
		if count > 0 && (f1/count > best.F1 || f1 > 0 && f1/count == best.F1) {
			best = OperatingPoint{precision / count, recall / count, f1 / count, confidenceAt(step)}
		}
	}
	return best
}

func summarise(classes []classScores) Stats {
	over := func(area int, value func(*classScores) float64) float64 {
		var values []float64
		for c := range classes {
			if classes[c].objects[area] > 0 {
				values = append(values, value(&classes[c]))
			}
		}
		return mean(values)
	}
	ap := func(area int) float64 {
		return over(area, func(s *classScores) float64 { return mean(s.ap[area][:]) })
	}
	ar := func(area int) float64 {
		return over(area, func(s *classScores) float64 { return mean(s.recall[area][:]) })
	}
	return Stats{
		AP:   ap(allAreas),
		AP50: over(allAreas, func(s *classScores) float64 { return s.ap[allAreas][iou50] }),
		AP75: over(allAreas, func(s *classScores) float64 { return s.ap[allAreas][iou75] }),
		APs:  ap(small), APm: ap(medium), APl: ap(large),
		AR1:   over(allAreas, func(s *classScores) float64 { return s.fewRecall[0] }),
		AR10:  over(allAreas, func(s *classScores) float64 { return s.fewRecall[1] }),
		AR100: ar(allAreas), ARs: ar(small), ARm: ar(medium), ARl: ar(large),
	}
}

// mean is -1 for no values.
func mean(values []float64) float64 {
	if len(values) == 0 {
		return -1
	}
	sum := 0.0
	for _, v := range values {
		sum += v
	}
	return sum / float64(len(values))
}
