// Package checkup holds the checks of doctor: does a device compute what it should?
package checkup

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"goyolox/cpu"
	"goyolox/internal/atomicfile"
	"goyolox/internal/cachedir"
	"goyolox/internal/device"
	"goyolox/internal/optable"
	"goyolox/internal/optable/reference"
)

// Check is the outcome of one check.
type Check struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
}

// HostOps compares each op of the CPU device with float64 arithmetic.
func HostOps(host device.Device) Check {
	return compareOps(host, reference.New(device.F32, host.Traits().ChannelMultiple), "float64")
}

// The names of the checks. Those of a step need a deterministic device.
const (
	OpsCheck           = "ops"
	denseStepCheck     = "step of a dense model"
	depthwiseStepCheck = "step of a depthwise model"
)

// GPUChecks lists what Run takes.
var GPUChecks = []string{OpsCheck, denseStepCheck, depthwiseStepCheck}

// Run compares a device with the CPU.
func Run(name string, d device.Device) Check {
	host, err := cpu.Open(cpu.Config{Threads: 1})
	if err != nil {
		return Check{Name: name, Detail: err.Error()}
	}
	defer host.Close()
	if name == OpsCheck {
		return compareOps(d, host, "the CPU")
	}
	return checkStep(name, d, host)
}

// compareOps goes on after a failure, and names the op, shape and precision of each.
func compareOps(d, want device.Device, wantName string) Check {
	cases := optable.Cases()
	var failures []string
	for i, c := range cases {
		err := optable.Check(d, want, c)
		if err == nil {
			continue
		}
		first, _, _ := strings.Cut(err.Error(), "\n") // the rest is from cleaning up
		failures = append(failures, first)
		if _, _, err := d.Memory(); err != nil {
			failures = append(failures, fmt.Sprintf("that left the device unusable for the other %d cases", len(cases)-i-1))
			break
		}
	}
	if len(failures) > 0 {
		return Check{Name: OpsCheck, Detail: strings.Join(failures, "\n")}
	}
	return Check{Name: OpsCheck, OK: true, Detail: fmt.Sprintf("%d cases agree with %s", len(cases), wantName)}
}

// Record is the cache's memory that something has passed its checks.
type Record struct {
	subject string
	paths   []string
}

// RecordOf returns the record for a description of what was checked.
func RecordOf(subject string) Record {
	r, digest := Record{subject: subject}, sha256.Sum256([]byte(subject))
	for _, root := range cachedir.Roots() {
		r.paths = append(r.paths, filepath.Join(root, fmt.Sprintf("checked-%x.txt", digest[:8])))
	}
	return r
}

// Exists reports whether the record has been written.
func (r Record) Exists() bool {
	for _, path := range r.paths {
		if text, err := os.ReadFile(path); err == nil && string(text) == r.subject {
			return true
		}
	}
	return false
}

// Write keeps the record if it can. If not, the checks only run again.
func (r Record) Write() {
	for _, path := range r.paths {
		if os.MkdirAll(filepath.Dir(path), 0o777) == nil && atomicfile.WriteBytes(path, []byte(r.subject)) == nil {
			return
		}
	}
}
