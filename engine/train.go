package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"goyolox/internal/checkpoint"
	"goyolox/internal/device"
	"goyolox/internal/graph"
)

// trainer is one rank's part in a run. Every decision that it takes rests on values
// that all ranks share, so they evaluate, save and stop at the same step.
type trainer struct {
	Config
	model    *graph.Model
	feed     *feed
	detector *Detector // nil without validation data

	done, end    int // steps
	counters     device.Counters
	latest, best *checkpoint.Score
	savedStep    int
	savedAt      time.Time
	bad          badImages
}

// Train runs until the schedule or Config.MaxSteps ends. When ctx ends first, on any rank,
// it saves and returns the context's cause.
func Train(ctx context.Context, c Config) (Result, error) {
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	t := &trainer{Config: c, end: c.Schedule.Steps(), savedStep: -1}
	if c.MaxSteps > 0 {
		t.end = min(t.end, c.MaxSteps)
	}
	err := t.open()
	if err == nil {
		debug.FreeOSMemory() // the host's copies of the state; steps make no garbage that would have them collected
		err = t.run(ctx)
	}
	if err == nil && c.OnEnd != nil {
		err = t.feed.lend(ctx, t.done-1, c.OnEnd)
	}
	if err != nil && !errors.As(err, new(haltError)) {
		c.Group.Abort(err) // the other ranks do not know, and the reducer may be waiting for them
	}
	err = cmp.Or(err, t.close())
	return Result{
		Steps: t.done, SkippedSteps: int(t.counters.Skipped), SkippedImages: t.bad.count,
		Latest: t.latest, Best: t.best,
	}, err
}

func (t *trainer) run(ctx context.Context) error {
	if t.OnStart != nil {
		if err := t.OnStart(); err != nil {
			return err
		}
	}
	t.savedAt = time.Now()
	err := t.alternate(ctx)
	switch {
	case err == nil:
		return cmp.Or(t.save(), t.countBadImages(), t.Group.Barrier())
	case errors.As(err, new(divergedError)):
		return err // the last checkpoint is worth more than this state
	case errors.As(err, new(haltError)):
		// The barrier keeps a launcher from killing rank 0 mid-save because another rank has exited.
		return cmp.Or(t.save(), t.Group.Barrier(), err)
	case t.Group.Err() != nil && t.Reducer == nil && t.feed.runner.Pending() == 0:
		// A rank was lost. The step that it was in has not been committed, so the state is whole.
		return cmp.Or(t.save(), err)
	}
	return err
}

// alternate trains and evaluates in turn.
func (t *trainer) alternate(ctx context.Context) error {
	every := t.EvalEvery * t.Schedule.StepsPerEpoch
	for {
		if t.evaluationDue() {
			if err := t.evaluate(ctx); err != nil {
				return err
			}
		}
		if t.done >= t.end {
			return nil
		}
		until := t.end
		if t.detector != nil && every > 0 {
			until = min(until, (t.done/every+1)*every)
		}
		if err := t.advance(ctx, until); err != nil {
			return err
		}
	}
}

// advance trains up to a step, or until the ranks agree that something needs the device idle.
func (t *trainer) advance(ctx context.Context, until int) error {
	var seen verdict
	t.feed.restartClock()
	for next := t.done; ; {
		for !seen.pause && next < until && t.feed.hasRoom() {
			wantsSave := t.Group.Rank() == 0 && t.Save != nil && time.Since(t.savedAt) >= t.SaveEvery
			if err := t.feed.submit(ctx, next, wantsSave); err != nil {
				return err
			}
			next++
		}
		if t.feed.runner.Pending() == 0 {
			return t.act(seen)
		}
		if err := t.collect(&seen); err != nil {
			return err
		}
	}
}

// verdict is what the collected steps ask for.
type verdict struct {
	pause                          bool // for any of the following
	halt, save, diverged, countBad bool
}

func (t *trainer) collect(v *verdict) error {
	outcome, err := t.feed.collect()
	if err != nil {
		return err
	}
	if outcome.Batch != nil {
		defer t.feed.loader.Release(outcome.Batch)
	}
	if outcome.vetoed {
		v.halt, v.pause = true, true
		return nil
	}
	t.done++
	outcome.Skipped = outcome.counters.Skipped > t.counters.Skipped
	t.counters = outcome.counters
	if t.OnStep != nil {
		t.feed.haltFor(t.OnStep(outcome.Step))
	}
	v.save = v.save || outcome.wantsSave
	v.diverged = v.diverged || int(t.counters.SkippedInRow) >= t.MaxSkips
	v.countBad = v.countBad || t.bad.mayExceed(outcome.badImages, t.badLimit())
	v.pause = v.pause || v.save || v.diverged || v.countBad
	return nil
}

func (t *trainer) act(v verdict) error {
	if v.diverged {
		return haltError{divergedError{steps: t.MaxSkips, last: t.done, rate: t.Schedule.PeakRate}}
	}
	if v.halt || t.done == t.end {
		if err := agreeToHalt(t.Group, t.feed.halt); err != nil {
			return cmp.Or(t.countBadImages(), err)
		}
	}
	if v.countBad {
		if err := t.countBadImages(); err != nil {
			return err
		}
	}
	if v.save {
		return t.save()
	}
	return nil
}

type divergedError struct {
	steps, last int
	rate        float64
}

func (e divergedError) Error() string {
	return fmt.Sprintf("training diverged: %d steps in a row, up to step %d, had a non-finite loss or gradient and were skipped. "+
		"Start again with a lower --lr than %g or more --warmup-epochs; with --precision fp16, try bf16 or fp32", e.steps, e.last, e.rate)
}

func (t *trainer) evaluationDue() bool {
	every := t.EvalEvery * t.Schedule.StepsPerEpoch
	switch {
	case t.detector == nil, t.done == 0, t.latest != nil && t.latest.Step == t.done, t.MaxSteps > 0 && t.done >= t.MaxSteps:
		return false
	}
	return t.done == t.Schedule.Steps() || every > 0 && t.done%every == 0
}

func (t *trainer) evaluate(ctx context.Context) error {
	ema, err := t.feed.runner.EMA()
	if err != nil {
		return err
	}
	if err := t.detector.network.Load(ema); err != nil {
		return err
	}
	evaluation, err := t.detector.Evaluate(ctx, t.Group, t.Val)
	if err != nil {
		return err
	}
	score := checkpoint.Score{Step: t.done, AP: evaluation.Result.Stats.AP, AP50: evaluation.Result.Stats.AP50}
	t.latest = &score
	if t.best == nil || score.AP >= t.best.AP { // of equals, the longer trained
		t.best = &score
	}
	var hookErr error
	if t.Group.Rank() == 0 && t.OnEvaluation != nil {
		hookErr = t.OnEvaluation(score, evaluation)
	}
	t.savedStep = -1 // the scores are new
	return cmp.Or(t.save(), hookErr)
}
