package cli

import (
	"cmp"
	"os"

	"github.com/spf13/pflag"

	"goyolox/allreduce"
	"goyolox/cuda"
	"goyolox/internal/device"
	"goyolox/internal/usage"
)

type gpuFlags struct {
	device, precision string
}

func (f *gpuFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.device, "device", cmp.Or(os.Getenv("GOYOLOX_DEVICE"), "auto"), "auto, cpu, cuda, or chosen GPUs such as cuda:0,1; GOYOLOX_DEVICE sets the default")
	flags.Var(choice(&f.precision, "auto", "fp32", "bf16", "fp16"), "precision", "of a GPU's activations; auto is bf16 where there is one, else fp16")
}

// openGPU returns this rank's GPU, or nil if it is to compute on the CPU.
func (a *app) openGPU(f *hardwareFlags, group allreduce.Group) (device.Device, error) {
	switch f.device {
	case "cpu":
		return nil, nil
	case "auto":
		if _, err := cuda.Count(); err != nil {
			a.infof("Using the CPU: %v.", err)
			return nil, nil
		}
	case "cuda":
	default:
		return nil, usage.Errorf("--device %s: choose auto, cpu or cuda", f.device)
	}
	localRank, _ := group.Local()
	return cuda.Open(cuda.Config{Index: localRank, Precision: f.precision, Log: a.log})
}

// prepareGPU readies a GPU for training. It does nothing on the CPU.
func (a *app) prepareGPU(*hardwareFlags, *hardware, allreduce.Group) error { return nil }

// gpuStatus is what the log line says of a GPU, or "".
func gpuStatus(d device.Device) string {
	if reading, ok := cuda.Read(d); ok {
		return reading.String()
	}
	return ""
}
