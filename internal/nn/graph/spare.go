package graph

import (
	"math"
	"slices"

	"goyolox/internal/device"
)

// byteRange is a part of each pixel of a temporary.
type byteRange struct{ first, end int }

func (r byteRange) overlaps(other byteRange) bool { return r.first < other.end && other.first < r.end }

// markSpareGradients marks the windows that a NormBackward is the last to read.
func markSpareGradients(ops []device.Op) {
	usedLater := map[int][]byteRange{} // by temporary
	for _, op := range slices.Backward(ops) {
		if norm, ok := op.(device.NormBackward); ok {
			markSpareWindows(norm.Grads, usedLater)
			norm.Grads = nil
			op = norm
		}
		mapPointers(op, func(p device.Ptr) device.Ptr {
			if index, _, ok := temporary(p); ok {
				usedLater[index] = []byteRange{{0, math.MaxInt}}
			}
			return p
		})
	}
}

// markSpareWindows adds one op's windows to the uses, and marks each that overlaps no other use.
func markSpareWindows(windows []device.Window, uses map[int][]byteRange) {
	place := func(w device.Window) (int, byteRange) {
		index, offset, _ := temporary(w.Ptr)
		return index, byteRange{offset, offset + w.C*w.Type.Bytes()}
	}
	for _, w := range windows {
		index, channels := place(w)
		uses[index] = append(uses[index], channels)
	}
	for i, w := range windows {
		index, channels := place(w)
		overlapping := 0
		for _, use := range uses[index] {
			if use.overlaps(channels) {
				overlapping++
			}
		}
		windows[i].Spare = overlapping == 1
	}
}
