package engine

import (
	"testing"

	"goyolox/engine/hardware"
	"goyolox/internal/vision/shapes"
)

func TestDefaultsFollowTheOptimizer(t *testing.T) {
	dir := t.TempDir()
	if err := shapes.WriteSplit(dir, shapes.Split{Name: "train", Images: 16, Width: 32, Height: 32, Shapes: 1}); err != nil {
		t.Fatal(err)
	}
	type defaults struct {
		rate, decay, ema float64
		emaRamp          int
		schedule         string
	}
	for optimizer, want := range map[string]defaults{
		"sgd":   {0.00125, 0.0005, 0.9998, 2000, "cosine"},
		"adamw": {0.001, 0.05, 0.9998, 2000, "cosine"},
		"muon":  {0.01, 0.05, 0.98, 50, "linear"}, // of 600 steps
	} {
		t.Run(optimizer, func(t *testing.T) {
			r := setUpRun(t, Settings{
				Data: dir, Val: new("none"), Model: "nano", Batch: 8, Epochs: 300, Optimizer: optimizer,
				Hardware: hardware.Hardware{Device: "cpu"},
			})
			if got := (defaults{*r.LR, *r.WeightDecay, *r.EMA, r.EMARamp, r.Schedule}); got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}

func TestMuonKeepsAGivenSchedule(t *testing.T) {
	s, err := Settings{Data: "unread", Model: "nano", Optimizer: "muon", Schedule: "cosine"}.WithDefaults(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if s.Schedule != "cosine" {
		t.Errorf("the schedule is %s", s.Schedule)
	}
}

func TestMuonStartsFromWeightsGently(t *testing.T) {
	s := chosen(t, Settings{Optimizer: "muon", Weights: "coco", Batch: 8}, "nano", 200)
	if *s.LR != 0.00045 || s.MuonStep != 1.15 {
		t.Errorf("the rate is %g, and the step %g", *s.LR, s.MuonStep)
	}
}

func TestFinetuneDecayFallsWithTheRunsLength(t *testing.T) {
	for steps, want := range map[float64]float64{10: 4, 370: 2, 3700: 0.2, 1e6: 0.05} {
		if got := finetuneDecay(0.00045, steps); got != want {
			t.Errorf("%g steps get a decay of %g, not %g", steps, got, want)
		}
	}
}
