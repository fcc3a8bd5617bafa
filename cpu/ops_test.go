package cpu

import (
	"math"
	"slices"
	"testing"

	"goyolox/cpu/internal/kernels"
	"goyolox/internal/device"
	"goyolox/internal/optable"
	"goyolox/internal/optable/golden"
	"goyolox/internal/optable/reference"
)

func open(t testing.TB, threads int) device.Device {
	t.Helper()
	d, err := Open(Config{Threads: threads})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := d.Close(); err != nil {
			t.Error(err)
		}
	})
	return d
}

func eachLevel(t *testing.T, test func(*testing.T)) {
	for _, level := range kernels.Levels() {
		t.Run(level.Name, func(t *testing.T) {
			t.Setenv(simdVariable, level.Name)
			test(t)
		})
	}
}

func checkAll(t *testing.T, dev, against device.Device, cases []optable.Case) {
	t.Helper()
	for _, c := range cases {
		if err := optable.Check(dev, against, c); err != nil {
			t.Error(err)
		}
	}
}

// largeCases are cut into several chunks, tiles and blocks, which the table's small ones are not.
func largeCases() []optable.Case {
	size := func(n, h, w int) optable.Size { return optable.Size{N: n, H: h, W: w} }
	cases := []optable.Case{optable.Scene{Height: 160, Width: 192, Classes: 3, Boxes: []int{700, 30}}.Case(true, 1)}
	for _, l := range []optable.Layer{
		optable.Dense(1, 1, 16, 24, size(2, 33, 35)),
		optable.Dense(1, 1, 312, 264, size(1, 9, 12)),
		optable.Dense(1, 1, 40, 272, size(1, 10, 11)),
		optable.Dense(3, 1, 12, 8, size(2, 30, 31)),
		optable.Dense(3, 1, 136, 128, size(1, 7, 9)),
		optable.Dense(3, 1, 32, 32, size(2, 18, 21)),
		optable.Dense(3, 2, 72, 40, size(2, 18, 22)),
		optable.Depthwise(1, 72, size(1, 28, 30)),
		optable.Depthwise(2, 24, size(2, 30, 56)),
	} {
		cases = append(cases, l.Cases()[2:]...)
	}
	return cases
}

func TestOpsAgreeWithFloat64(t *testing.T) {
	eachLevel(t, func(t *testing.T) {
		checkAll(t, open(t, 2), reference.New(device.F32, 4), append(optable.Cases(), largeCases()...))
	})
}

func TestOpsAgreeWithUpstream(t *testing.T) {
	eachLevel(t, func(t *testing.T) { golden.Test(t, open(t, 2)) })
}

// The doctor command checks a GPU against this device, so a right device of any precision must pass.
func TestServesAsReferenceInEveryPrecision(t *testing.T) {
	for _, precision := range []device.Type{device.F32, device.BF16, device.F16} {
		checkAll(t, reference.New(precision, 8), open(t, 2), optable.Cases())
	}
}

func TestResultsDoNotDependOnThreads(t *testing.T) {
	one, many := open(t, 1), open(t, 7)
	sameBits := func(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }
	for _, c := range largeCases() {
		want, err := optable.Results(one, c)
		got, otherErr := optable.Results(many, c)
		if err != nil || otherErr != nil || len(want) == 0 {
			t.Fatal(c, err, otherErr)
		}
		for name := range want {
			if !slices.EqualFunc(got[name], want[name], sameBits) {
				t.Errorf("%v: %s differs between 1 and 7 threads", c, name)
			}
		}
	}
}
