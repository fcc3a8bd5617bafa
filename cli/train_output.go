package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"goyolox/cli/internal/pace"
	"goyolox/cli/internal/rundir"
	"goyolox/engine"
	"goyolox/internal/atomicfile"
	"goyolox/internal/checkpoint"
	"goyolox/internal/stop"
	"goyolox/internal/tensorboard"
)

// recorder is rank 0's account of a run: the log, the metrics, TensorBoard's events and the report.
type recorder struct {
	*job
	config engine.Config

	logFile *os.File
	metrics *rundir.MetricsFile
	events  *tensorboard.Writer

	pace        pace.Run
	window      logWindow
	evaluations int
	page        reportPage
}

// run trains, and on rank 0 records the run and prints its result.
func (j *job) run(ctx context.Context, c engine.Config) error {
	if j.dir == nil {
		_, err := engine.Train(ctx, c)
		return err
	}
	r := &recorder{job: j, config: c}
	defer r.closeFiles()
	c.OnStart, c.OnStep, c.Save = r.begin, r.step, j.dir.Save
	c.OnEvaluation = func(score checkpoint.Score, e *engine.Evaluation) error { return r.evaluated(ctx, score, e) }
	result, err := engine.Train(ctx, c)
	j.console.EndBar()
	request, stopped := stop.As(err)
	if err != nil && !stopped {
		if r.logFile != nil {
			_, _ = fmt.Fprintf(r.logFile, "error: %v\n", err)
		}
		return err
	}
	r.summarize(result)
	summary := r.result(result)
	if stopped {
		summary.Stopped = request.Name()
	}
	return cmp.Or(j.print(summary, summary.text(c.Schedule.Steps(), j.flags.out)), err)
}

// begin writes the folder's first files. Until now, a refused run has left nothing behind.
func (r *recorder) begin() (err error) {
	var from checkpoint.Run
	if r.resumed != nil {
		from = r.resumed.Run
		if err := r.dir.Adopt(r.resumed, r.log); err != nil {
			return err
		}
		r.resumed.Tensors, r.resumed.Live, r.resumed.Momentum = nil, nil, nil // the device has them now
	}
	if err := r.writeSetup(); err != nil {
		return err
	}
	if r.logFile, err = os.OpenFile(r.dir.File(rundir.Log), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666); err != nil {
		return err
	}
	r.console.CopyTo(r.logFile)
	if r.metrics, err = r.dir.OpenMetrics(from); err != nil {
		return err
	}
	if r.events, err = tensorboard.Open(filepath.Clean(r.flags.out), from.Step+1); err != nil {
		return err
	}
	r.console.StartBar(from.Step, r.lastStep())
	return nil
}

// writeSetup writes the settings and the held-out images' names.
func (r *recorder) writeSetup() error {
	settings := r.flags.settings()
	maps.Copy(settings, r.flags.values(hostSettings...))
	config, err := configText(settings)
	if err != nil {
		return err
	}
	contents := map[string][]byte{rundir.Config: config}
	if r.heldOut != nil {
		contents[rundir.HeldOut] = []byte(strings.Join(r.heldOut, "\n") + "\n")
	}
	for _, name := range []string{rundir.Config, rundir.HeldOut, rundir.Report} {
		isOthers := r.resumed == nil || name == rundir.Config && !isRunConfig(r.dir.File(name))
		if old, _ := os.ReadFile(r.dir.File(name)); isOthers && !bytes.Equal(old, contents[name]) {
			if err := r.dir.SetAside(name, r.log); err != nil {
				return err
			}
		}
		if contents[name] != nil {
			if err := atomicfile.WriteBytes(r.dir.File(name), contents[name]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *recorder) lastStep() int {
	return min(r.config.Schedule.Steps(), cmp.Or(r.flags.maxSteps, unbounded))
}

func (r *recorder) epochOf(step int) int { return (step-1)/r.config.Schedule.StepsPerEpoch + 1 }

// closeFiles has no errors to report: each line was written, and checked, as it came.
func (r *recorder) closeFiles() {
	if r.events != nil {
		_ = r.events.Close()
	}
	if r.metrics != nil {
		_ = r.metrics.Close()
	}
	if r.logFile != nil {
		_ = r.logFile.Close()
	}
}

func (r *recorder) bottleneck() (name, advice string) {
	return r.pace.Bottleneck(pace.Setup{GPU: r.hardware.gpu(), Cached: r.config.Cache, Evaluations: r.evaluations})
}

// summarize answers "is my training time normal?".
func (r *recorder) summarize(result engine.Result) {
	if result.SkippedImages > 0 {
		r.warnf("%d unreadable images were replaced by others.", result.SkippedImages)
	}
	if result.SkippedSteps > 0 {
		r.warnf("%d steps were skipped as not finite.", result.SkippedSteps)
	}
	if r.pace.Steps == 0 {
		return
	}
	var sizes []string
	for _, s := range r.pace.Sizes() {
		sizes = append(sizes, fmt.Sprintf("%s: %.3fs", formatSize(s.Size), s.Compute.Seconds()))
	}
	_, advice := r.bottleneck()
	r.infof("%s", r.pace.Split())
	r.infof("Compute time of a step, by input size: %s.", strings.Join(sizes, ", "))
	r.infof("%s", advice)
	if result.Latest == nil || r.page.evaluation != nil { // else the report on disk shows more than this process knows
		r.writeReport()
	}
}

type trainResult struct {
	Steps         int         `json:"steps"`
	ImagesPerS    float64     `json:"images_per_s"`
	AP            *float64    `json:"ap"`
	AP50          *float64    `json:"ap50"`
	BestAP        *float64    `json:"best_ap"`
	Checkpoint    string      `json:"checkpoint"`
	Device        string      `json:"device"`
	Ranks         int         `json:"ranks"`
	Workers       int         `json:"workers"`
	SkippedImages int         `json:"skipped_images"`
	SkippedSteps  int         `json:"skipped_steps"`
	Seconds       timeSeconds `json:"seconds"`
	Bottleneck    string      `json:"bottleneck,omitempty"`
	Stopped       string      `json:"stopped,omitempty"` // the signal
}

type timeSeconds struct {
	Compute       float64 `json:"compute"`
	DataWait      float64 `json:"data_wait"`
	Communication float64 `json:"communication"`
	Evaluation    float64 `json:"evaluation"`
}

func (r *recorder) result(result engine.Result) trainResult {
	p := &r.pace
	t := trainResult{
		Steps: result.Steps, Checkpoint: r.dir.File(rundir.Last),
		Device: r.hardware.device.Traits().Kind, Ranks: r.group.Size(), Workers: r.hardware.plan.HostWorkers,
		SkippedImages: result.SkippedImages, SkippedSteps: result.SkippedSteps,
		Seconds: timeSeconds{p.Compute.Seconds(), p.DataWait.Seconds(), p.Communication.Seconds(), p.Evaluation.Seconds()},
	}
	if p.Steps > 0 {
		t.ImagesPerS = float64(p.Steps*r.config.Batch) / p.Time.Seconds()
		t.Bottleneck, _ = r.bottleneck()
	}
	if result.Latest != nil {
		t.AP, t.AP50, t.BestAP = &result.Latest.AP, &result.Latest.AP50, &result.Best.AP
	}
	return t
}

func (t trainResult) text(steps int, out string) string {
	lines := []string{fmt.Sprintf("Trained %d of %d steps", t.Steps, steps), "Not evaluated.", "Checkpoint: " + t.Checkpoint}
	if t.ImagesPerS > 0 {
		lines[0] += fmt.Sprintf(" at %.1f images/s", t.ImagesPerS)
	}
	lines[0] += "."
	if t.AP != nil {
		lines[1] = fmt.Sprintf("AP %.3f, AP50 %.3f; best AP %.3f.", *t.AP, *t.AP50, *t.BestAP)
	}
	if report := filepath.Join(out, rundir.Report); exists(report) {
		lines = append(lines, "Report: "+report)
	}
	if t.Steps < steps {
		lines = append(lines, "To continue: goyolox train --resume --out "+out)
	}
	return strings.Join(slices.Concat(lines, []string{""}), "\n")
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
