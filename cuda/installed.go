package cuda

import (
	"os"
	"path/filepath"
	"strings"
)

// kernelModuleGPUs names the GPUs that NVIDIA's kernel module drives. It needs no library.
func kernelModuleGPUs() []string {
	var names []string
	files, _ := filepath.Glob("/proc/driver/nvidia/gpus/*/information")
	for _, file := range files {
		text, _ := os.ReadFile(file)
		for line := range strings.Lines(string(text)) {
			if name, ok := strings.CutPrefix(line, "Model:"); ok {
				names = append(names, strings.TrimSpace(name))
			}
		}
	}
	return names
}
