package cpu

import (
	"os"
	"runtime"
	"strings"
	"sync"
)

// modelName is the processor's name, or its architecture where Linux gives none, as on most Arm machines.
var modelName = sync.OnceValue(func() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(info)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
			return strings.Join(strings.Fields(value), " ")
		}
	}
	return runtime.GOARCH + " CPU"
})
