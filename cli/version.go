package cli

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"goyolox/cpu"
	"goyolox/cuda"
	"goyolox/internal/checkpoint"
)

// The Makefile sets these when it links.
var release, commit string

type versionInfo struct {
	Version    string `json:"version"`
	Commit     string `json:"commit"`
	Go         string `json:"go"`
	Platform   string `json:"platform"`
	CUDA       bool   `json:"cuda_built"`
	SIMD       string `json:"simd"`
	Checkpoint int    `json:"checkpoint_format"`
}

func version() versionInfo {
	revision := commit
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range build.Settings {
			if setting.Key == "vcs.revision" {
				revision = cmp.Or(revision, setting.Value)
			}
		}
	}
	return versionInfo{
		Version: cmp.Or(release, "devel"), Commit: cmp.Or(revision, "unknown"),
		Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH,
		CUDA: cuda.Built(), SIMD: cpu.SIMD(), Checkpoint: checkpoint.Version,
	}
}

func (v versionInfo) label() string { return v.Version + " " + v.Commit }

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version and what this binary can compute on",
		Args:  cobra.NoArgs,
		RunE: action(func(context.Context, []string) error {
			v, support := version(), "not built in"
			if v.CUDA {
				support = "built in"
			}
			return a.print(v, fmt.Sprintf("goyolox %s\ncommit: %s\nbuilt with: %s for %s\nCUDA: %s\nSIMD: %s\n",
				v.Version, v.Commit, v.Go, v.Platform, support, v.SIMD))
		}),
	}
}
