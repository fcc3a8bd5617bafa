// Package kernels runs device ops on the CPU. Go plans each op as steps of independent tasks, and C runs them.
//
// How sums are split into chunks depends on shapes alone, so results are the same for any number of threads.
package kernels

/*
#cgo CFLAGS: -O2 -Wall -Wextra
#cgo widelanes CFLAGS: -DWIDE_LANES -Wno-psabi
#cgo LDFLAGS: -lm -pthread
#define GO_SIDE
#include <stdlib.h>
#include "pool.h"
*/
import "C"

import (
	"unsafe"

	"goyolox/internal/device"
)

// ChannelMultiple is what the channels of every tensor must be a multiple of.
const ChannelMultiple = 4

// LevelNames are all the SIMD levels, best first.
var LevelNames = []string{"avx512", "avx2", "neon", "plain"}

// Level is the kernels for one instruction set.
type Level struct {
	Name string
	c    *C.simd_level
}

// Levels returns those that this machine can run, best first.
func Levels() []Level {
	var levels []Level
	for _, name := range LevelNames {
		text := C.CString(name)
		if c := C.simd_find(text); c != nil {
			levels = append(levels, Level{name, c})
		}
		C.free(unsafe.Pointer(text))
	}
	return levels
}

// panel is the number of columns in a panel of packed weights.
func (l Level) panel() int { return 2 * int(l.c.lanes) }

// forwardFloats is the size of the forward matrix, which the backward one follows.
func (l Level) forwardFloats(f device.Filter) int {
	return roundUp(f.Out, l.panel()) * f.Size * f.Size * f.In
}

// PackedBytes is the size of a filter's packed weights.
func (l Level) PackedBytes(f device.Filter) int {
	if f.Depthwise {
		return 4 * f.Count()
	}
	return 4 * (l.forwardFloats(f) + roundUp(f.In, l.panel())*f.Size*f.Size*f.Out)
}

func parts(whole, part int) int { return (whole + part - 1) / part }

func roundUp(n, multiple int) int { return parts(n, multiple) * multiple }

// evenPart cuts whole into the fewest parts of about limit at most, and returns their size, a multiple of unit.
func evenPart(whole, limit, unit int) int {
	return roundUp(parts(whole, parts(whole, max(limit, 1))), unit)
}

func tileStride(columns int) int { return (parts(columns, C.LINE) | 1) * C.LINE }
