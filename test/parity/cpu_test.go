package parity

import (
	"testing"

	"goyolox/cpu"
)

func TestCPU(t *testing.T) {
	d := must(cpu.Open(cpu.Config{Threads: 2}))(t)
	t.Cleanup(func() { check(t, d.Close()) })
	Test(t, d)
}
