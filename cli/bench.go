package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"goyolox/allreduce"
	"goyolox/engine"
	"goyolox/internal/order"
	"goyolox/internal/sample"
	"goyolox/internal/shapes"
	"goyolox/internal/step"
)

const benchWarmup = 3 // steps

type benchRow struct {
	Case              string  `json:"case"`
	Status            string  `json:"status"`
	Model             string  `json:"model"`
	Device            string  `json:"device"`
	Precision         string  `json:"precision"`
	Ranks             int     `json:"ranks"`
	Batch             int     `json:"batch"`
	Size              [2]int  `json:"size"`
	Source            string  `json:"source"`
	ImagesPerS        float64 `json:"images_per_s"`
	ComputeImagesPerS float64 `json:"compute_images_per_s"`
	DataTime          float64 `json:"data_time"`
	PeakMemoryMB      float64 `json:"peak_memory_mb"`
}

func (a *app) benchCommand() *cobra.Command {
	bench := &cobra.Command{Use: "bench", Short: "Measure speed through the real code paths"}
	f := &trainFlags{synthetic: true}
	var steps int
	var profile bool
	train := &cobra.Command{
		Use: "train", Short: "Time training steps",
		RunE: action(func(ctx context.Context, overrides []string) error {
			if err := cmp.Or(f.gather(overrides), checkBounds(bound{"steps", float64(steps), 1, 1e6})); err != nil {
				return err
			}
			return a.withRanks(ctx, &f.hardwareFlags, func(ctx context.Context, group allreduce.Group) error {
				return a.benchTrain(ctx, &job{app: a, flags: f, group: group}, steps, profile)
			})
		}),
	}
	f.add(train.Flags())
	train.Flags().IntVar(&steps, "steps", 10, "steps to time, after the warm-up")
	train.Flags().BoolVar(&profile, "profile", false, "also time each op")
	bench.AddCommand(train)
	return bench
}

func (a *app) benchTrain(ctx context.Context, j *job, steps int, profile bool) error {
	defer j.close()
	f, source := j.flags, "files"
	if err := j.chooseModel(ctx); err != nil {
		return err
	}
	if f.val = "none"; f.data == "" {
		j.train, j.classes, source = newGenerated(), make([]string, generatedClasses), "generated"
	} else if err := j.openTrainingData(ctx); err != nil {
		return err
	}
	if !f.set.Changed("multiscale") {
		_ = f.set.Set("multiscale", "0")
	}
	c, err := j.configure()
	if err != nil {
		return err
	}
	var total, compute, data []time.Duration
	c.Schedule.StepsPerEpoch = max(c.Schedule.StepsPerEpoch, benchWarmup+steps)
	c.MaxSteps, c.Profile = benchWarmup+steps, profile
	c.OnStep = func(s engine.Step) error {
		if s.Number > benchWarmup {
			total, compute, data = append(total, s.Time), append(compute, s.Time-s.DataWait), append(data, s.DataWait)
		}
		return nil
	}
	result, err := engine.Train(ctx, c)
	if err != nil {
		return err
	}
	_, peak, err := c.Device.Memory()
	if err != nil {
		return err
	}
	traits := c.Device.Traits()
	row := benchRow{
		Case: "train", Status: "ok", Model: f.model, Device: traits.Kind, Precision: traits.Activations.String(),
		Ranks: j.group.Size(), Batch: c.Batch, Size: [2]int{f.size.Height, f.size.Width}, Source: source,
		ImagesPerS: float64(c.Batch) / median(total), ComputeImagesPerS: float64(c.Batch) / median(compute),
		DataTime: median(data), PeakMemoryMB: math.Round(float64(peak) / (1 << 20)),
	}
	return a.print(map[string]any{"results": []benchRow{row}}, profileText(result.Profile)+
		fmt.Sprintf("%.2f img/s (%.2f in compute alone), peak memory %.0f MB\n", row.ImagesPerS, row.ComputeImagesPerS, row.PeakMemoryMB))
}

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return (times[len(times)/2] + times[(len(times)-1)/2]).Seconds() / 2
}

func profileText(profile []step.OpTime) string {
	var text strings.Builder
	for _, op := range profile {
		if op.Time > 0 {
			fmt.Fprintf(&text, "%9.3f ms  %-24T %s\n", 1000*op.Time.Seconds(), op.Op, op.Layer)
		}
	}
	return text.String()
}

const generatedClasses = 80

// generated is a few pictures in memory, with about as many boxes as COCO's.
type generated []sample.Sample

func newGenerated() generated {
	const images, width, height, boxes = 16, 640, 480, 7
	random := rand.New(rand.NewPCG(0, 0))
	g := make(generated, images)
	for i := range g {
		picture, objects := shapes.Picture(random, width, height, boxes)
		g[i] = sample.Sample{Image: sample.Image{Pix: picture.Pix, Width: width, Height: height}, FullWidth: width, FullHeight: height}
		for _, o := range objects {
			b := o.Bounds
			g[i].Boxes = append(g[i].Boxes, sample.Box{
				X0: float32(b.Min.X), Y0: float32(b.Min.Y), X1: float32(b.Max.X), Y1: float32(b.Max.Y), Class: random.Int32N(generatedClasses),
			})
		}
	}
	return g
}

func (g generated) Len() int            { return len(g) }
func (g generated) Name(i int) string   { return fmt.Sprint("generated image ", i) }
func (g generated) Fingerprint() string { return "generated" }

func (g generated) MaxBoxes() int {
	return len(slices.MaxFunc(g, func(a, b sample.Sample) int { return len(a.Boxes) - len(b.Boxes) }).Boxes)
}

func (g generated) Order(seed uint64, lanes int) sample.Order { return order.New(seed, len(g), lanes) }

func (g generated) Load(_ context.Context, i int, _ sample.Size) (sample.Sample, error) {
	return g[i], nil
}

func (g generated) Truth(context.Context) (*sample.Truth, error) {
	return nil, fmt.Errorf("generated images are not scored")
}
