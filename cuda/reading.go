package cuda

import (
	"fmt"
	"strings"
)

// Reading is the state of a GPU at one moment. A number that the GPU does not report is -1.
type Reading struct {
	MemoryUsedMB int64    `json:"memory_used_mb"` // by all processes
	Utilization  int      `json:"utilization_percent"`
	PowerWatts   float64  `json:"power_w"`
	Throttled    []string `json:"throttled,omitempty"` // what holds its clocks down
}

func (r Reading) String() string {
	var parts []string
	if r.Utilization >= 0 {
		parts = append(parts, fmt.Sprintf("%d%% busy", r.Utilization))
	}
	if r.MemoryUsedMB >= 0 {
		parts = append(parts, fmt.Sprintf("%d MB used", r.MemoryUsedMB))
	}
	if r.PowerWatts >= 0 {
		parts = append(parts, fmt.Sprintf("%.0f W", r.PowerWatts))
	}
	if len(r.Throttled) > 0 {
		parts = append(parts, "throttled by "+strings.Join(r.Throttled, " and "))
	}
	return strings.Join(parts, ", ")
}
