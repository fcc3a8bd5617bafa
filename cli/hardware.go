package cli

import (
	"cmp"
	"os"

	"github.com/spf13/pflag"

	"goyolox/allreduce"
	"goyolox/cpu"
	"goyolox/internal/budget"
	"goyolox/internal/device"
	"goyolox/internal/exchange"
)

// hardwareFlags say where to compute.
type hardwareFlags struct {
	rankFlags
	gpuFlags
	workers, threads int
}

// add adds the flags of one rank. Commands that can have several also add rankFlags.
func (f *hardwareFlags) add(flags *pflag.FlagSet) {
	f.gpuFlags.add(flags)
	flags.IntVar(&f.workers, "workers", 0, "goroutines that decode and augment, on this host (default: by its CPUs)")
	flags.IntVar(&f.threads, "threads", 0, "compute threads of the CPU device, on this host (default: by its CPUs)")
}

// hardware is a rank's device and its share of the host's CPUs.
type hardware struct {
	device  device.Device
	reducer device.Reducer // nil unless the device has its own
	plan    budget.Plan
}

func (a *app) openHardware(f *hardwareFlags, group allreduce.Group) (h *hardware, err error) {
	h = &hardware{}
	if h.device, err = a.openGPU(f, group); err != nil {
		return nil, err
	}
	h.plan, err = splitCPUs(f, group, h.device != nil)
	if err == nil && h.device == nil {
		h.device, err = cpu.Open(cpu.Config{Threads: h.plan.Threads})
	}
	if err != nil {
		a.closeHardware(h)
		return nil, err
	}
	traits := h.device.Traits()
	a.infof("Computing on %s, in %s.", traits.Name, traits.Activations)
	if !h.gpu() && f.precision != "auto" && f.precision != "fp32" {
		a.warnf("The CPU computes in fp32, not in %s.", f.precision)
	}
	if localRank, _ := group.Local(); localRank == 0 {
		h.plan.Log(a.console.HostLogger())
	}
	return h, nil
}

// splitCPUs is a collective, since a launcher may have bound each rank of a host to other cores.
func splitCPUs(f *hardwareFlags, group allreduce.Group, gpu bool) (budget.Plan, error) {
	type binding struct {
		Host  string
		Cores []int
	}
	r := budget.Request{CPUs: budget.Usable(), Workers: f.workers, Threads: f.threads, GPU: gpu}
	r.LocalRank, r.LocalSize = group.Local()
	host, _ := os.Hostname()
	bindings, err := exchange.All(group, binding{host, r.CPUs.Cores})
	if err != nil {
		return budget.Plan{}, err
	}
	for _, other := range bindings {
		if other.Host == host && r.LocalSize > 1 {
			r.HostCores = append(r.HostCores, other.Cores...)
		}
	}
	return budget.Split(r)
}

func (h *hardware) gpu() bool { return h.device.Traits().Kind != "cpu" }

// closeHardware only warns of a failure, since the command's outcome is settled by then.
func (a *app) closeHardware(h *hardware) {
	var err error
	if h.reducer != nil {
		err = h.reducer.Close()
	}
	if h.device != nil {
		err = cmp.Or(err, h.device.Close())
	}
	if err != nil {
		a.warnf("The device was not released cleanly: %v.", err)
	}
}
