//go:build gpu

// Package monitor reads the state of GPUs through NVML.
//
// NVML numbers all of a machine's GPUs and ignores CUDA_VISIBLE_DEVICES, so a GPU is found by its UUID.
package monitor

import (
	"fmt"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// Reading is cuda.Reading.
type Reading struct {
	MemoryUsedMB int64
	Utilization  int
	PowerWatts   float64
	Throttled    []string
}

// Monitor is an NVML that has started. Any call to one that has not would kill the process.
type Monitor struct{ library nvml.Interface }

// Load starts the system's NVML, once.
var Load = sync.OnceValues(func() (Monitor, error) { return start(nvml.New()) })

func start(library nvml.Interface) (Monitor, error) {
	return Monitor{library}, check("nvmlInit", library.Init())
}

func check(call string, status nvml.Return) error {
	if status != nvml.SUCCESS {
		return fmt.Errorf("%s: %w", call, status)
	}
	return nil
}

// DriverVersion returns the driver's own release, such as 580.65.06.
func (m Monitor) DriverVersion() (string, error) {
	version, status := m.library.SystemGetDriverVersion()
	return version, check("nvmlSystemGetDriverVersion", status)
}

// Names lists all of the machine's GPUs.
func (m Monitor) Names() ([]string, error) {
	count, status := m.library.DeviceGetCount()
	if status != nvml.SUCCESS {
		return nil, check("nvmlDeviceGetCount", status)
	}
	names := make([]string, count)
	for i := range names {
		gpu, status := m.library.DeviceGetHandleByIndex(i)
		if status == nvml.SUCCESS {
			names[i], status = gpu.GetName()
		}
		if status != nvml.SUCCESS {
			return nil, check("nvmlDeviceGetName", status)
		}
	}
	return names, nil
}

var throttles = []struct {
	reasons uint64
	name    string
}{
	{nvml.ClocksThrottleReasonSwPowerCap | nvml.ClocksThrottleReasonHwPowerBrakeSlowdown, "power"},
	{nvml.ClocksThrottleReasonSwThermalSlowdown | nvml.ClocksThrottleReasonHwThermalSlowdown, "heat"},
	{nvml.ClocksThrottleReasonHwSlowdown, "a hardware slowdown"},
	{nvml.ClocksThrottleReasonApplicationsClocksSetting, "a clock setting"},
}

// Read takes a UUID as the CUDA driver gives it. Many GPUs lack some readings, which are then -1.
func (m Monitor) Read(uuid string) (Reading, error) {
	gpu, status := m.library.DeviceGetHandleByUUID("GPU-" + uuid)
	if status != nvml.SUCCESS {
		gpu, status = m.library.DeviceGetHandleByUUID("MIG-" + uuid)
	}
	if status != nvml.SUCCESS {
		return Reading{}, check("nvmlDeviceGetHandleByUUID", status)
	}
	r := Reading{MemoryUsedMB: -1, Utilization: -1, PowerWatts: -1}
	if memory, status := gpu.GetMemoryInfo(); status == nvml.SUCCESS {
		r.MemoryUsedMB = int64(memory.Used >> 20)
	}
	if rates, status := gpu.GetUtilizationRates(); status == nvml.SUCCESS {
		r.Utilization = int(rates.Gpu)
	}
	if milliwatts, status := gpu.GetPowerUsage(); status == nvml.SUCCESS {
		r.PowerWatts = float64(milliwatts) / 1000
	}
	// The newer name of this call is missing from drivers before 535.
	if reasons, status := gpu.GetCurrentClocksThrottleReasons(); status == nvml.SUCCESS {
		for _, t := range throttles {
			if reasons&t.reasons != 0 {
				r.Throttled = append(r.Throttled, t.name)
			}
		}
	}
	return r, nil
}
