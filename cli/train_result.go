package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"goyolox/internal/format/checkpoint"
	"goyolox/internal/run/rundir"
	"goyolox/internal/sys/escape"
	"goyolox/internal/sys/stop"
	"goyolox/yolox"
)

type trainResult struct {
	Steps         int             `json:"steps"`
	ImagesPerS    float64         `json:"images_per_s"`
	AP            *float64        `json:"ap"`
	AP50          *float64        `json:"ap50"`
	BestAP        *float64        `json:"best_ap"`
	Confidence    *float64        `json:"confidence"`
	StartAP       *float64        `json:"start_ap"`
	Leak          checkpoint.Leak `json:"leaked,omitzero"` // of BestAP
	SameFootage   int             `json:"same_footage,omitempty"`
	StoppedEarly  bool            `json:"stopped_early"`
	Test          *testScore      `json:"test"`
	Checkpoint    string          `json:"checkpoint"`
	Device        string          `json:"device"`
	Render        string          `json:"render"`
	Ranks         int             `json:"ranks"`
	Workers       int             `json:"workers"`
	SkippedImages int             `json:"skipped_images"`
	SkippedSteps  int             `json:"skipped_steps"`
	Seconds       timeSeconds     `json:"seconds"`
	Bottleneck    string          `json:"bottleneck,omitempty"`
	Stopped       string          `json:"stopped,omitempty"` // the signal
}

type testScore struct {
	AP   float64         `json:"ap"`
	AP50 float64         `json:"ap50"`
	Leak checkpoint.Leak `json:"leaked,omitzero"`
}

type timeSeconds struct {
	Compute       float64 `json:"compute"`
	DataWait      float64 `json:"data_wait"`
	Communication float64 `json:"communication"`
	Evaluation    float64 `json:"evaluation"`
}

func newTrainResult(e yolox.Finished) trainResult {
	r := e.Result
	t := trainResult{
		Steps: r.Steps, ImagesPerS: r.ImagesPerSecond, Checkpoint: r.Checkpoint, Device: r.Device, Ranks: r.Ranks, Workers: r.Workers,
		Render: r.Render, SkippedImages: r.SkippedImages, SkippedSteps: r.SkippedSteps, Bottleneck: r.Bottleneck, StoppedEarly: r.StoppedEarly,
		Seconds: timeSeconds{r.ComputeTime.Seconds(), r.DataWait.Seconds(), r.CommunicationWait.Seconds(), r.EvaluationTime.Seconds()},
	}
	if r.Latest != nil {
		t.AP, t.AP50 = &r.Latest.AP, &r.Latest.AP50
	}
	if r.Best != nil {
		t.BestAP, t.Leak, t.SameFootage = &r.Best.AP, r.Best.Leak, int(r.Best.SameFootage)
		if r.Best.Confidence > 0 {
			t.Confidence = &r.Best.Confidence
		}
	}
	if r.Start != nil {
		t.StartAP = &r.Start.AP
	}
	if r.Test != nil {
		t.Test = &testScore{r.Test.AP, r.Test.AP50, r.Test.Leak}
	}
	if request, ok := stop.As(e.Stopped); ok {
		t.Stopped = request.Name()
	}
	return t
}

func trainText(r *yolox.Result) string {
	trained := fmt.Sprintf("Trained %d of %d steps", r.Steps, r.TotalSteps)
	if r.ImagesPerSecond > 0 {
		trained += fmt.Sprintf(" at %.1f images/s", r.ImagesPerSecond)
	}
	lines := []string{trained + ".", validationText(r)}
	if r.Best != nil && r.Best.Leak.Images > 0 {
		lines = append(lines, r.Best.Leak.String())
	}
	if r.Best != nil && r.Best.SameFootage > 0 {
		lines = append(lines, r.Best.SameFootage.String())
	}
	if r.Test != nil {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("On the test split: AP %.3f, AP50 %.3f. %s", r.Test.AP, r.Test.AP50, r.Test.Leak)))
	}
	if r.Best != nil && r.Best.Confidence > 0 {
		lines = append(lines, fmt.Sprintf("Prediction uses --conf %g, which is saved with the weights.", r.Best.Confidence))
	} else if r.Best != nil {
		lines = append(lines, "The weights are too weak to choose --conf by, so prediction uses its default and may find nothing.")
	}
	lines = append(lines, "Checkpoint: "+escape.Line(r.Checkpoint))
	if r.Best != nil {
		lines = append(lines, "Best weights: "+escape.Line(r.Weights))
	}
	if report := filepath.Join(r.Out, rundir.Report); exists(report) {
		lines = append(lines, "Report: "+escape.Line(report))
	}
	if r.Steps < r.TotalSteps {
		lines = append(lines, "To continue: goyolox train --resume --out "+escape.Word(r.Out))
	}
	return strings.Join(lines, "\n") + "\n"
}

func validationText(r *yolox.Result) string {
	text := "Not evaluated."
	if r.Latest != nil {
		text = fmt.Sprintf("AP %.3f, AP50 %.3f; best AP %.3f.", r.Latest.AP, r.Latest.AP50, r.Best.AP)
	}
	if r.Start != nil {
		text += fmt.Sprintf(" The starting weights had AP %.3f.", r.Start.AP)
	}
	if r.Start != nil && r.Latest != nil && r.Best.Step == 0 {
		text += " Training did not better that, so they are kept as the best."
	}
	return text
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
