package schedule

import (
	"encoding/json"
	"math"
	"os"
	"slices"
	"testing"

	"goyolox/internal/sample"
	"goyolox/internal/testenv"
)

func TestRatesAreUpstreams(t *testing.T) {
	content, err := os.ReadFile(testenv.Shared(t, "golden/lr.json"))
	if err != nil {
		t.Fatal(err)
	}
	var golden struct {
		Schedules []struct {
			Rate    float64 `json:"base_lr"`
			Steps   int     `json:"iters_per_epoch"`
			Epochs  int
			Warmup  int `json:"warmup_epochs"`
			Plain   int `json:"no_aug_epochs"`
			Samples [][2]float64
		}
	}
	if err := json.Unmarshal(content, &golden); err != nil || len(golden.Schedules) == 0 {
		t.Fatal("no schedules:", err)
	}
	for _, g := range golden.Schedules {
		s := Schedule{StepsPerEpoch: g.Steps, Epochs: g.Epochs, WarmupEpochs: g.Warmup, PlainEpochs: g.Plain, PeakRate: g.Rate}
		for _, want := range g.Samples {
			if got := s.Rate(int(want[0])); !(math.Abs(got-want[1]) <= 1e-12*want[1]) {
				t.Errorf("%+v: step %v has the rate %v, want %v", s, want[0], got, want[1])
			}
		}
	}
}

func TestWithoutWarmupTheFirstStepIsAtThePeak(t *testing.T) {
	s := Schedule{StepsPerEpoch: 10, Epochs: 2, PeakRate: 0.1}
	if s.Rate(0) != 0.1 || s.Rate(1) >= 0.1 || s.Rate(1) < 0.09 {
		t.Errorf("the rates start %v, %v", s.Rate(0), s.Rate(1))
	}
}

func TestSizes(t *testing.T) {
	s := Schedule{Seed: 1, Base: sample.Size{Height: 128, Width: 224}, Smaller: 1, Greater: 2}
	want := []sample.Size{{Height: 96, Width: 160}, {Height: 128, Width: 224}, {Height: 160, Width: 256}, {Height: 192, Width: 320}}
	got := s.Sizes(0, 1000)
	slices.SortFunc(got, func(a, b sample.Size) int { return a.Height - b.Height })
	if !slices.Equal(got, want) {
		t.Errorf("sizes %v, want %v", got, want)
	}
	for step := range 200 {
		if size := s.Size(step); size != s.Size(step-step%10) || step < 10 && size != s.Base {
			t.Errorf("step %d has the size %v", step, size)
		}
		for ahead := step; ahead < step+13; ahead++ {
			if !slices.Contains(s.Sizes(step, step+13), s.Size(ahead)) {
				t.Errorf("the sizes from step %d lack that of step %d", step, ahead)
			}
		}
	}
}
