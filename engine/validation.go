package engine

import (
	"context"

	"goyolox/engine/evaluate"
	"goyolox/internal/format/checkpoint"
	"goyolox/internal/run/rundir"
	"goyolox/internal/sys/exchange"
	"goyolox/internal/vision/cocoeval"
)

// scoresStart reports whether the starting weights are evaluated before step 1.
func (r *Run) scoresStart() bool { return *r.ScoreStart && r.startKnowsClasses() }

func (t *trainer) evaluationIsDue() bool {
	done := t.steps.done
	switch {
	case t.detector == nil:
		return false
	case t.latest != nil && t.latest.Step == done:
		return false
	case t.MaxSteps > 0 && done >= t.MaxSteps:
		return false
	case done == 0:
		return t.scoresStart() && t.start == nil
	case done == t.schedule.Steps():
		return true
	}
	every := *t.EvalEvery * t.schedule.StepsPerEpoch
	return every > 0 && done%every == 0
}

// evaluateIfDue scores the EMA, and saves the state with its new scores.
func (t *trainer) evaluateIfDue(ctx context.Context) error {
	if !t.evaluationIsDue() {
		return nil
	}
	if err := t.save(); err != nil { // lest an evaluation that crashes take the training with it
		return err
	}
	if err := t.loadDetector(); err != nil {
		return err
	}
	evaluation, err := evaluate.Source(ctx, t.detector, t.Group, t.ValSet)
	if err != nil {
		return err
	}
	if err := t.checkReadable(evaluation); err != nil {
		return err
	}
	evaluate.MeasureLeak(evaluation, t.training.Division.LeakedIn(t.ValSet))
	evaluation.SameFootage = checkpoint.SameFootage(t.training.Division.SameFootageIn(t.ValSet))
	if err := t.recordEvaluation(evaluation); err != nil {
		return err
	}
	t.savedStep = notSaved
	var reportErr error
	if t.Group.Rank() == 0 {
		reportErr = t.reportEvaluation(ctx, evaluation)
	}
	stopErr := t.stopEarlyIfStale()
	return firstError(stopErr, t.save(), reportErr)
}

// recordEvaluation is a collective that gives every rank the score that rank 0 has worked out.
func (t *trainer) recordEvaluation(e *evaluate.Evaluation) error {
	type summary struct {
		Score Score
		Row   rundir.Row
	}
	own := summary{Score: Score{Step: t.steps.done, AP: e.Stats.AP, AP50: e.Stats.AP50, Leak: e.Leak, SameFootage: e.SameFootage}}
	if t.Group.Rank() == 0 {
		own.Row = t.evaluationRow(e)
		own.Score.Confidence = evaluate.Confidence(e)
	}
	all, err := exchange.All(t.Group, own)
	if err != nil {
		return err
	}
	if err := t.curves.add(all[0].Row); err != nil { // first, so that no checkpoint has a score that its metrics lack
		return err
	}
	margin := 0.0
	if t.Best == "later" {
		margin = t.noise(all[0].Row.Jackknife, t.ValSet.Len())
	}
	t.record(&all[0].Score, all[0].Row.Jackknife, margin)
	return nil
}

// loadDetector gives the detector the EMA's weights.
func (t *trainer) loadDetector() error {
	ema, err := t.steps.runner.EMA()
	if err != nil {
		return err
	}
	return t.detector.Load(ema)
}

func (t *trainer) reportEvaluation(ctx context.Context, e *evaluate.Evaluation) error {
	step := t.steps.done
	t.evaluations++
	t.pace.Evaluation += e.Time
	t.explain(ctx, e, step)
	isBest := t.best.Step == step
	if isBest {
		t.describeBest(ctx, e)
	}
	return t.notify(Evaluated{Step: step, Epoch: t.epochOf(step), Evaluation: e, Best: isBest})
}

// explain adds the advice and the mistakes to the evaluation of the weights after a step.
func (t *trainer) explain(ctx context.Context, e *evaluate.Evaluation, step int) {
	evaluate.Explain(e, nil, cocoeval.Clues{
		Steps: step, Unfinished: step < t.schedule.Steps(), FromScratch: t.Weights == "",
		Scale: evaluate.InputScale(ctx, t.ValSet, t.DetectConfig(t.ValSet)),
	})
}

// describeBest keeps what the report and the log's summary show of the best weights.
func (t *trainer) describeBest(ctx context.Context, e *evaluate.Evaluation) {
	const suspects = 30 // each costs a decoded image
	if t.dir != nil {
		t.bestDetails = new(evaluate.Illustrate(ctx, e, suspects))
	}
}

// rescoreBest is a collective for a finished run whose best weights are from before a resume. It only serves to describe them.
func (t *trainer) rescoreBest(ctx context.Context, path string) error {
	before := t.resumedState().Best
	if t.best == nil || before == nil || t.best.Step != before.Step {
		return nil
	}
	best, err := t.shareCheckpoint(path)
	if err != nil {
		return err
	}
	e, err := t.scoreWeights(ctx, &best.Weights, t.ValSet)
	if err != nil || t.Group.Rank() > 0 {
		return err
	}
	e.Leak, e.SameFootage = t.best.Leak, t.best.SameFootage
	t.explain(ctx, e, t.best.Step)
	t.describeBest(ctx, e)
	return nil
}
