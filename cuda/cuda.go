// Package cuda is the device for NVIDIA GPUs, and NCCL between them.
//
// The driver, cuDNN, NCCL and NVML are loaded at run time, so a binary starts without them. Building the
// device takes CUDA's headers and the tag gpu; without the tag, every function says how to get them.
package cuda

import "log/slog"

// Config chooses a GPU and how it computes.
type Config struct {
	Index         int    // among the GPUs that CUDA_VISIBLE_DEVICES leaves
	Precision     string // auto (or empty), fp32, bf16 or fp16; auto is bf16 where the GPU has it, else fp16
	Deterministic bool   // use only convolutions that repeat bit for bit
	Tune          bool   // time cuDNN's three best guesses for each convolution, and keep the fastest
	CacheDir      string // remembers what Tune chose; may be empty or unwritable
	Log           *slog.Logger
}

// GPU describes one visible GPU.
type GPU struct {
	Index      int    `json:"index"`
	Name       string `json:"name"`
	UUID       string `json:"uuid"`
	Capability string `json:"compute_capability"`
	MemoryMB   int64  `json:"memory_mb"`
	// Reading is absent without NVML.
	Reading *Reading `json:"reading,omitempty"`
}

// Library describes one of NVIDIA's libraries. It has either a Version or an Error.
type Library struct {
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
	Path    string `json:"path,omitempty"`
	Error   string `json:"error,omitempty"`
}
