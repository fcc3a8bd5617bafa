package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"syscall"
	"time"

	"goyolox/cli/internal/pace"
	"goyolox/engine"
	"goyolox/internal/checkpoint"
	"goyolox/internal/cocoeval"
	"goyolox/internal/device"
)

// logWindow adds up the steps since the last log line.
type logWindow struct {
	steps                               int
	time, data, communication, slowData time.Duration
	slowest                             engine.Step // whose slowest rank waited longest
}

func (w *logWindow) add(s engine.Step) {
	w.steps++
	w.time += s.Time
	w.data += s.DataWait
	w.communication += s.CommunicationWait
	w.slowData += s.SlowestDataWait
	if s.SlowestDataWait > w.slowest.SlowestDataWait {
		w.slowest = s
	}
}

func (w *logWindow) mean(total time.Duration) float64 { return total.Seconds() / float64(w.steps) }

// number is a float that JSON shows as null when it is not finite.
type number float64

func (n number) MarshalJSON() ([]byte, error) {
	if math.IsNaN(float64(n)) || math.IsInf(float64(n), 0) {
		return []byte("null"), nil
	}
	return fmt.Appendf(nil, "%v", float64(n)), nil
}

type stepRow struct {
	Step     int     `json:"step"`
	Epoch    int     `json:"epoch"`
	Total    number  `json:"total_loss"`
	IoU      number  `json:"iou_loss"`
	Conf     number  `json:"conf_loss"`
	Class    number  `json:"cls_loss"`
	L1       number  `json:"l1_loss"`
	Rate     float64 `json:"lr"`
	Size     [2]int  `json:"size"`
	IterTime float64 `json:"iter_time"`
	DataTime float64 `json:"data_time"`
	Skipped  bool    `json:"skipped,omitempty"`
}

type evaluationRow struct {
	Step  int            `json:"step"`
	Epoch int            `json:"epoch"`
	AP    float64        `json:"ap"`
	AP50  float64        `json:"ap50"`
	Stats cocoeval.Stats `json:"stats"`
}

func totalLoss(l device.Losses) float64 {
	return float64(l.IoU) + float64(l.Objectness) + float64(l.Class) + float64(l.L1)
}

func (r *recorder) step(s engine.Step) error {
	schedule := r.config.Schedule
	r.pace.Add(s)
	r.window.add(s)
	r.page.collectSamples(s, schedule.Base, r.classes)
	eta := pace.Clock(r.pace.Mean(r.pace.Time) * time.Duration(r.lastStep()-s.Number))
	defer r.console.UpdateBar(s.Number, func() string {
		return fmt.Sprintf("epoch %d/%d, loss %.2f, ETA %s", r.epochOf(s.Number), schedule.Epochs, totalLoss(s.Losses), eta)
	})
	if s.Number%r.flags.logEvery != 0 && s.Number != schedule.Steps() {
		return nil
	}
	w, l := r.window, s.Losses
	r.window = logWindow{}
	row := stepRow{
		Step: s.Number, Epoch: r.epochOf(s.Number),
		Total: number(totalLoss(l)), IoU: number(l.IoU), Conf: number(l.Objectness), Class: number(l.Class), L1: number(l.L1),
		Rate: s.Rate, Size: [2]int{s.Size.Height, s.Size.Width}, IterTime: w.mean(w.time), DataTime: w.mean(w.data), Skipped: s.Skipped,
	}
	r.log.Info(r.logLine(row, &w, eta))
	return cmp.Or(r.metrics.Append(row), r.events.Scalars(s.Number, map[string]float64{
		"train/total_loss": totalLoss(l), "train/iou_loss": float64(l.IoU), "train/conf_loss": float64(l.Objectness),
		"train/cls_loss": float64(l.Class), "train/l1_loss": float64(l.L1), "train/lr": s.Rate,
		"train/iter_time": row.IterTime, "train/data_time": row.DataTime,
	}))
}

// logLine is upstream's, with our additions after its end so that scripts that parse it still work.
func (r *recorder) logLine(row stepRow, w *logWindow, eta string) string {
	schedule := r.config.Schedule
	var gpuBytes int64
	if r.hardware.gpu() {
		_, gpuBytes, _ = r.hardware.device.Memory()
	}
	var process syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &process)
	line := fmt.Sprintf("epoch: %d/%d, iter: %d/%d, gpu mem: %dMb, mem: %.1fGb, iter_time: %.3fs, data_time: %.3fs, "+
		"total_loss: %.1f, iou_loss: %.1f, l1_loss: %.1f, conf_loss: %.1f, cls_loss: %.1f, lr: %.3e, size: %d, ETA: %s",
		row.Epoch, schedule.Epochs, (row.Step-1)%schedule.StepsPerEpoch+1, schedule.StepsPerEpoch,
		gpuBytes>>20, float64(process.Maxrss)/(1<<20), row.IterTime, row.DataTime,
		row.Total, row.IoU, row.L1, row.Conf, row.Class, row.Rate, row.Size[0], eta)
	if r.group.Size() > 1 {
		line += fmt.Sprintf(", slowest data_time: %.3fs (rank %d)", w.mean(w.slowData), w.slowest.SlowestRank)
		if r.config.Reducer == nil { // NCCL waits on the device, out of the host's sight
			line += fmt.Sprintf(", comm_time: %.3fs", w.mean(w.communication))
		}
	}
	if status := gpuStatus(r.hardware.device); status != "" {
		line += ", " + status
	}
	return line
}

func (r *recorder) evaluated(ctx context.Context, score checkpoint.Score, e *engine.Evaluation) error {
	r.evaluations++
	r.pace.Evaluation += e.Time
	r.infof("Evaluated %d images after epoch %d in %.1fs:\n%s\n%s", e.Result.Images, r.epochOf(score.Step), e.Time.Seconds(),
		e.Result.Summary(), e.Result.ClassTable())
	samples := examples(ctx, r.val)
	r.page.evaluation, r.page.pairs = e.Result, examplePairs(samples, r.val, e, r.classes)
	r.page.advice = r.adviseOn(e, cocoeval.Clues{
		Steps: score.Step, FromScratch: r.flags.weights == "", Scale: inputScale(samples, r.config.Schedule.Base),
	})
	err := cmp.Or(
		r.metrics.Append(evaluationRow{score.Step, r.epochOf(score.Step), score.AP, score.AP50, e.Result.Stats}),
		r.events.Scalars(score.Step, map[string]float64{"val/COCOAP50_95": score.AP, "val/COCOAP50": score.AP50}),
	)
	r.writeReport()
	return err
}
