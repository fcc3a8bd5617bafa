package cli

import (
	"context"
	"time"

	"github.com/spf13/pflag"

	"goyolox/allreduce"
	"goyolox/internal/stop"
)

type rankFlags struct {
	set                            *pflag.FlagSet
	devices, machines, machineRank int
	distURL                        string
	timeout                        time.Duration
}

func (f *rankFlags) add(flags *pflag.FlagSet) {
	f.set = flags
	flags.IntVarP(&f.devices, "devices", "d", 0, "ranks on this host: GPUs, or processes with --device cpu (default 1)")
	flags.IntVar(&f.machines, "num-machines", 0, "hosts in the job, where no launcher says")
	flags.IntVar(&f.machineRank, "machine-rank", 0, "this host's place among them, from 0")
	flags.StringVar(&f.distURL, "dist-url", "", "where the hosts meet, as tcp://HOST:PORT of the first")
	flags.DurationVar(&f.timeout, "timeout", 0, "how long to wait for a rank (default: 10m to join, 1m of silence)")
}

// withRanks runs body on every rank of the job, with a context that a stop signal ends.
// For -d N this process starts the ranks and only watches over them.
func (a *app) withRanks(ctx context.Context, f *hardwareFlags, body func(context.Context, allreduce.Group) error) error {
	flags := allreduce.Flags{Devices: f.devices, Machines: f.machines, DistURL: f.distURL}
	if f.set.Changed("machine-rank") {
		flags.MachineRank = &f.machineRank
	}
	placement, err := allreduce.Locate(flags)
	if err != nil {
		return err
	}
	if placement.Spawn > 0 {
		status, err := allreduce.Supervise(placement, a.args, a.stdout)
		return exitStatus{status, err}
	}
	a.quiet = placement.Rank > 0
	a.console.SetRank(placement.Rank)
	ctx = stop.OnSignal(ctx)
	group, err := allreduce.Join(ctx, allreduce.Config{Placement: placement, Timeout: f.timeout, Log: a.log})
	if err != nil {
		return orCause(ctx, err)
	}
	defer group.Close()
	if err = orCause(ctx, body(ctx, group)); err != nil {
		if _, stopped := stop.As(err); !stopped {
			group.Abort(err)
		}
	}
	return err
}
