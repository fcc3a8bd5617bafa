// Package kernels runs device ops on the CPU. Go lowers each op to steps of independent tasks, and C runs them.
//
// How sums are split into chunks depends on shapes alone, so results are the same for any number of threads.
package kernels

/*
#cgo CFLAGS: -O2 -g1 -Wall -Wextra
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

// LevelNames are all the SIMD levels, best first. In fp32, avx512_bf16 is the same as avx512.
var LevelNames = []string{"avx512", "avx512_bf16", "avx2", "neon", "plain"}

// Level is the kernels for one instruction set and type of activations.
type Level struct {
	Name        string
	Activations device.Type // F32 or BF16
	c           *C.simd_level
}

// Levels returns those that this machine can run, best first.
func Levels(activations device.Type) []Level {
	var levels []Level
	for _, name := range LevelNames {
		text := C.CString(name)
		if c := C.simd_find(text, activations == device.BF16); c != nil {
			levels = append(levels, Level{name, activations, c})
		}
		C.free(unsafe.Pointer(text))
	}
	if len(levels) > 1 && levels[1].Name == "avx512_bf16" && activations == device.BF16 && C.simd_dot_gains() {
		levels[0], levels[1] = levels[1], levels[0]
	}
	return levels
}

// panel is the number of columns in a panel of packed weights.
func (l Level) panel() int { return 2 * int(l.c.lanes) }

// perWord is the number of values that a direct convolution multiplies in one lane: two with the bf16 dot product.
func (l Level) perWord() int {
	if l.c.paired {
		return 2
	}
	return 1
}

func parts(whole, part int) int { return (whole + part - 1) / part }

func roundUp(n, multiple int) int { return parts(n, multiple) * multiple }

// evenPart cuts whole into the fewest parts of about limit at most, and returns their size, a multiple of unit.
func evenPart(whole, limit, unit int) int {
	return roundUp(parts(whole, parts(whole, max(limit, 1))), unit)
}

// sharedPart is evenPart for tasks: their number is rounded up, so that two or four threads get equal shares.
func sharedPart(whole, limit, unit int) int {
	count := parts(whole, max(limit, 1))
	if count > 2 {
		count = roundUp(count, 2)
	}
	if count > 6 {
		count = roundUp(count, 4)
	}
	return roundUp(parts(whole, count), unit)
}

func tileStride(columns int) int { return (parts(columns, C.LINE) | 1) * C.LINE }
