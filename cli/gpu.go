package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"goyolox/allreduce"
	"goyolox/cli/internal/checkup"
	"goyolox/cuda"
	"goyolox/internal/cachedir"
	"goyolox/internal/device"
	"goyolox/internal/usage"
)

type gpuFlags struct {
	device              deviceValue
	precision           string
	deterministic, tune bool

	collective string
	skipDoctor bool
}

func (f *gpuFlags) add(flags *pflag.FlagSet) {
	f.device.add(flags)
	flags.Var(choice(&f.precision, "auto", "fp32", "bf16", "fp16"), "precision", "of a GPU's activations; auto is bf16 where there is one, else fp16")
	flags.BoolVar(&f.deterministic, "deterministic", false, "make a GPU repeat its results bit for bit, as the CPU does")
	flags.BoolVar(&f.tune, "tune", false, "time cuDNN's three best guesses for each convolution, and remember the fastest")
}

// addTraining adds the flags that only prepareGPU reads.
func (f *gpuFlags) addTraining(flags *pflag.FlagSet) {
	flags.Var(choice(&f.collective, "auto", "nccl", "ring"), "collective", "how GPUs sum gradients; auto is NCCL where it can be used")
	flags.BoolVar(&f.skipDoctor, "skip-doctor", false, "do not check the ops on a GPU, driver and cuDNN that are new to this machine")
}

// deviceValue is --device.
type deviceValue struct {
	kind string // auto, cpu or cuda
	gpus []int  // of cuda:0,1; one for each rank on a host, or one for all

	badDefault error // unless the flag replaces it
}

func (v *deviceValue) add(flags *pflag.FlagSet) {
	text := cmp.Or(os.Getenv("GOYOLOX_DEVICE"), "auto")
	if err := v.Set(text); err != nil {
		v.badDefault = usage.Errorf("GOYOLOX_DEVICE=%s: %w", text, err)
	}
	flags.Var(v, "device", "auto, cpu, cuda, or chosen GPUs such as cuda:0,1; GOYOLOX_DEVICE sets the default")
}

func (*deviceValue) Type() string { return "DEVICE" }

func (v *deviceValue) String() string {
	text, separator := v.kind, ":"
	for _, gpu := range v.gpus {
		text, separator = text+separator+strconv.Itoa(gpu), ","
	}
	return text
}

func (v *deviceValue) Set(text string) error {
	wrong := errors.New("choose auto, cpu, cuda, or GPUs by number as in cuda:0,1")
	kind, list, listed := strings.Cut(strings.ToLower(text), ":")
	if kind != "cuda" && (listed || kind != "auto" && kind != "cpu") {
		return wrong
	}
	var gpus []int
	for field := range strings.SplitSeq(list, ",") {
		if gpu, err := strconv.Atoi(strings.TrimSpace(field)); err == nil && gpu >= 0 {
			gpus = append(gpus, gpu)
		} else if listed {
			return wrong
		}
	}
	*v = deviceValue{kind: kind, gpus: gpus}
	return nil
}

// pick returns the GPU of one of a host's ranks.
func (v *deviceValue) pick(visible, localRank, localSize int) (int, error) {
	switch {
	case len(v.gpus) == 1:
		return v.gpus[0], nil
	case len(v.gpus) == localSize:
		return v.gpus[localRank], nil
	case len(v.gpus) > 0:
		return 0, usage.Errorf("--device %s names %d GPUs for the %d ranks on this host; name one for each", v, len(v.gpus), localSize)
	case visible == 1: // a launcher may have given each rank another
		return 0, nil
	case visible < localSize:
		return 0, usage.Errorf("this host has %d ranks and %d visible GPUs; lower -d, or give each rank its GPU as in --device cuda:0,0,1,1", localSize, visible)
	}
	return localRank, nil
}

// openGPU returns this rank's GPU, or nil if it is to compute on the CPU.
func (a *app) openGPU(f *hardwareFlags, group allreduce.Group) (device.Device, error) {
	if f.device.kind == "cpu" || f.device.badDefault != nil {
		return nil, f.device.badDefault
	}
	d, err := a.openChosenGPU(&f.gpuFlags, group)
	if !errors.Is(err, cuda.ErrUnavailable) {
		return d, err
	}
	if f.device.kind == "cuda" {
		return nil, fmt.Errorf("--device %s: %w", &f.device, err)
	}
	if names := cuda.Installed(); len(names) > 0 {
		a.warnf("Using the CPU, which is far slower, although this machine has a GPU (%s): %v. `goyolox doctor` shows more.", names[0], err)
	} else {
		a.infof("Using the CPU: %v.", err)
	}
	return nil, nil
}

func (a *app) openChosenGPU(f *gpuFlags, group allreduce.Group) (device.Device, error) {
	visible, err := cuda.Count()
	if err != nil {
		return nil, err
	}
	config := cuda.Config{Precision: f.precision, Deterministic: f.deterministic, Tune: f.tune, Log: a.log}
	localRank, localSize := group.Local()
	if config.Index, err = f.device.pick(visible, localRank, localSize); err != nil {
		return nil, err
	}
	if roots := cachedir.Roots(); len(roots) > 0 {
		config.CacheDir = roots[0]
	}
	return cuda.Open(config)
}

// prepareGPU is a collective that readies the ranks' GPUs for training.
func (a *app) prepareGPU(f *hardwareFlags, h *hardware, group allreduce.Group) error {
	traits := h.device.Traits()
	err := allreduce.Agree(group, map[string]string{
		"device": traits.Kind, "precision": traits.Activations.String(), "--collective": f.collective,
	})
	if err != nil || !h.gpu() {
		return err
	}
	if !f.skipDoctor {
		if err := a.checkNewGPU(h.device); err != nil {
			return err
		}
	}
	if group.Size() == 1 || f.collective == "ring" {
		return nil
	}
	// Heartbeats notice a dead or frozen rank within --timeout. This limit is for a GPU that hangs,
	// and must outlast a rank that is only busy, as with scoring or saving.
	const leastPatience = 10 * time.Minute
	h.reducer, err = cuda.NewReducer(h.device, group, max(f.timeout, leastPatience))
	switch {
	case err == nil:
		a.infof("Summing gradients through NCCL.")
	case errors.Is(err, cuda.ErrNoNCCL) && f.collective == "nccl":
		return usage.Errorf("--collective nccl: %w", err)
	case errors.Is(err, cuda.ErrNoNCCL):
		a.warnf("Summing gradients through the host, which is slower, since %v.", err)
		return nil
	}
	return err
}

// checkNewGPU runs the op table the first time that this binary meets a GPU, driver and cuDNN.
func (a *app) checkNewGPU(d device.Device) error {
	record := checkup.RecordOf(version().label() + "\n" + cuda.Identity(d))
	if record.Exists() {
		return nil
	}
	a.infof("Checking each op once on %s.", cuda.Identity(d))
	if check := checkup.Run(checkup.OpsCheck, d); !check.OK {
		return fmt.Errorf("the GPU failed its checks: %s\n`goyolox doctor` shows more, and --skip-doctor trains anyway", check.Detail)
	}
	record.Write()
	return nil
}

// gpuStatus is what the log line says of a GPU, or "".
func gpuStatus(d device.Device) string {
	if reading, ok := cuda.Read(d); ok {
		return reading.String()
	}
	return ""
}
