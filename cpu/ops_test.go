package cpu

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"goyolox/cpu/internal/kernels"
	"goyolox/internal/device"
	"goyolox/internal/device/optable"
	"goyolox/internal/device/optable/golden"
	"goyolox/internal/device/optable/reference"
)

func open(t testing.TB, threads int) device.Device {
	t.Helper()
	return openIn(t, device.F32, threads)
}

func openIn(t testing.TB, precision device.Type, threads int) device.Device {
	t.Helper()
	d, err := Open(Config{Threads: threads, Precision: precision.String()})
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

var precisions = []device.Type{device.F32, device.BF16}

func eachLevel(t *testing.T, precisions []device.Type, test func(*testing.T, device.Type)) {
	for _, precision := range precisions {
		for _, level := range kernels.Levels(precision) {
			if level.Name == "avx512_bf16" && precision == device.F32 { // the same kernels as avx512
				continue
			}
			t.Run(level.Name+" in "+precision.String(), func(t *testing.T) {
				t.Setenv(simdVariable, level.Name)
				test(t, precision)
			})
		}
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
	cases = append(cases, optable.MuonCase(168, 328), optable.MuonCase(320, 152))
	for _, l := range []optable.Layer{
		optable.Dense(1, 1, 16, 24, size(2, 33, 35)),
		optable.Dense(1, 1, 312, 264, size(1, 9, 12)),
		optable.Dense(1, 1, 40, 272, size(1, 10, 11)),
		optable.Dense(3, 1, 8, 8, size(2, 30, 31)),
		optable.Dense(3, 1, 136, 128, size(1, 7, 9)),
		optable.Dense(3, 1, 12, 8, size(2, 30, 35)),  // this and the next seven take Winograd's way
		optable.Dense(3, 1, 12, 8, size(1540, 1, 5)), // thousands of tiles, but few pixels
		optable.Dense(3, 1, 16, 24, size(3080, 2, 1)),
		optable.Dense(3, 2, 24, 8, size(3080, 2, 2)),
		optable.Dense(3, 1, 16, 24, size(3, 21, 30)),
		optable.Dense(3, 1, 16, 264, size(5, 17, 17)),
		optable.Dense(3, 2, 24, 8, size(3, 42, 58)),
		optable.Dense(3, 2, 24, 176, size(5, 34, 34)),
		optable.Dense(3, 1, 12, 40, size(1, 19, 32)), // a stem of several bands and panels
		optable.Dense(3, 2, 72, 40, size(2, 10, 22)),
		optable.Dense(3, 1, 40, 104, size(6, 20, 21)), // enough tiles for each of three threads to take its own
		optable.Dense(3, 2, 64, 72, size(7, 34, 34)),
		optable.Dense(3, 1, 296, 8, size(1, 5, 5)),   // a deep product, with words left over
		optable.Depthwise(1, 40, size(1, 53, 5)),     // an odd number of rows, in three bands
		optable.Dense(1, 1, 616, 8, size(1, 21, 21)), // an odd number of pixels, in two chunks
		optable.Depthwise(1, 72, size(1, 28, 30)),
		optable.Depthwise(2, 24, size(2, 30, 56)),
	} {
		cases = append(cases, l.Cases()[3:]...)
	}
	return cases
}

func randomCases() (cases []optable.Case) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 60 {
		in, out, stride := 8+8*random.IntN(6), 8+8*random.IntN(6), 1+random.IntN(2)
		size := optable.Size{N: 1 + random.IntN(3), H: stride * (1 + random.IntN(13)), W: stride * (1 + random.IntN(17))}
		kinds := []optable.Layer{
			optable.Dense(1, 1, in, out, size), optable.Dense(3, stride, in, out, size), optable.Depthwise(stride, in, size),
		}
		all := kinds[random.IntN(len(kinds))].Cases()
		cases = append(cases, all[random.IntN(len(all))])
	}
	return cases
}

func TestOpsAgreeWithFloat64(t *testing.T) {
	eachLevel(t, precisions, func(t *testing.T, precision device.Type) {
		// A lone thread's scratch ends at guard bytes.
		checkAll(t, openIn(t, precision, 1), reference.New(device.F32, 4), append(optable.Cases(), randomCases()...))
	})
}

func TestLargeOpsAgreeWithFloat64(t *testing.T) {
	skipIfShort(t)
	eachLevel(t, precisions, func(t *testing.T, precision device.Type) {
		checkAll(t, openIn(t, precision, 3), reference.New(device.F32, 4), largeCases())
	})
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("large cases take seconds")
	}
}

func TestOpsAgreeWithUpstream(t *testing.T) {
	eachLevel(t, []device.Type{device.F32}, func(t *testing.T, _ device.Type) { golden.Test(t, open(t, 2)) })
}

// The doctor command checks a GPU against this device, so a right device of any precision must pass.
func TestServesAsReferenceInEveryPrecision(t *testing.T) {
	for _, precision := range []device.Type{device.F32, device.BF16, device.F16} {
		checkAll(t, reference.New(precision, 8), open(t, 2), optable.Cases())
	}
}

func TestResultsDoNotDependOnThreads(t *testing.T) {
	skipIfShort(t)
	sameBits := func(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }
	for _, precision := range precisions {
		one, many := openIn(t, precision, 1), openIn(t, precision, 24)
		for _, c := range largeCases() {
			got, want := results(t, many, c), results(t, one, c)
			for name := range want {
				if !slices.EqualFunc(got[name], want[name], sameBits) {
					t.Errorf("%v, in %v: %s differs between 1 and 24 threads", c, precision, name)
				}
			}
		}
	}
}

// Hosts with different processors must keep the same weights, given the same sum of gradients.
func TestUpdatesDoNotDependOnTheSIMDLevel(t *testing.T) {
	cases := slices.DeleteFunc(optable.Cases(), func(c optable.Case) bool { return c.Op != "Update" })
	cases = append(cases, optable.MuonCase(168, 328), optable.MuonCase(320, 152))
	best := open(t, 1)
	eachLevel(t, precisions, func(t *testing.T, precision device.Type) {
		if SIMD() == "plain" {
			t.Skip("the baseline may lack fused multiply-adds")
		}
		d := openIn(t, precision, 2)
		for _, c := range cases {
			if !reflect.DeepEqual(results(t, d, c), results(t, best, c)) {
				t.Errorf("%v differs from the best level's in fp32", c)
			}
		}
	})
}

// Winograd's transforms round more than a plain sum does, and the golden models are too narrow to show it.
func TestWideFiltersAreAccurate(t *testing.T) {
	skipIfShort(t)
	const limit = 4e-6 // of the error's norm over the result's
	for _, l := range []optable.Layer{
		optable.Dense(3, 1, 256, 256, optable.Size{N: 1, H: 10, W: 10}),
		optable.Dense(3, 2, 128, 128, optable.Size{N: 1, H: 40, W: 40}),
	} {
		for _, c := range l.Cases()[:2] {
			got, want := results(t, open(t, 2), c), results(t, reference.New(device.F32, 4), c)
			for name := range want {
				relative := relativeError(got[name], want[name])
				t.Logf("%v: %s is off by %.2g", c, name, relative)
				if !(relative < limit) {
					t.Errorf("the limit is %g", limit)
				}
			}
		}
	}
}

// relativeError is the norm of the error over that of the result.
func relativeError(got, want []float64) float64 {
	var miss, size float64
	for i, v := range want {
		miss, size = miss+(got[i]-v)*(got[i]-v), size+v*v
	}
	return math.Sqrt(miss / size)
}

func results(t *testing.T, d device.Device, c optable.Case) map[string][]float64 {
	t.Helper()
	values, err := optable.Results(d, c)
	if err != nil || len(values) == 0 {
		t.Fatalf("%v: %d outputs, error %v", c, len(values), err)
	}
	return values
}
