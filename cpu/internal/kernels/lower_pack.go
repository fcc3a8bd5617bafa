package kernels

/*
#define GO_SIDE
#include "args.h"
*/
import "C"

import "goyolox/internal/device"

// transformed reports whether a filter is packed for Winograd's algorithm in fixed point, which then serves every input size.
// Only the forward filter is kept so. The backward pass transforms its own, so that this takes no more memory than float32.
func (l Level) transformed(f device.Filter) bool {
	if !bool(l.c.paired) || f.Depthwise || f.Size == 1 || f.In == focusChannels {
		return false
	}
	return f.Stride == 1 || f.In >= fewestStridedIns && f.In*f.Out <= largestStridedFilter
}

// At stride 2 the algorithm saves less. A narrower filter spends that on its transforms, and a wider one on reading its weights.
const (
	fewestStridedIns     = 64
	largestStridedFilter = 256 * 256
)

// paired reports whether a dense filter is packed for the bf16 dot product.
func (l Level) paired(f device.Filter) bool { return bool(l.c.paired) && !l.transformed(f) }

// matrixFloats is the size of one of a dense filter's two packed matrices.
func (l Level) matrixFloats(f device.Filter, rows, columns int) int {
	if l.paired(f) {
		rows = parts(rows, 2)
	}
	return roundUp(columns, l.panel()) * f.Size * f.Size * rows
}

// forwardFloats is the size of the forward matrix, which the backward one follows.
func (l Level) forwardFloats(f device.Filter) int { return l.matrixFloats(f, f.In, f.Out) }

// fixedPanelFloats is the size of one panel of a transformed filter.
func (l Level) fixedPanelFloats(depth int) int {
	return int(C.fixed_panel_floats(C.int(depth), C.int(l.panel())))
}

// PackedBytes is the size of a filter's packed weights.
func (l Level) PackedBytes(f device.Filter) int {
	switch {
	case f.Depthwise:
		return 4 * f.Count()
	case l.transformed(f):
		return 4 * C.WINOGRAD_FILTERS * tileStride(parts(f.Out, l.panel())*l.fixedPanelFloats(f.In))
	}
	return 4 * (l.forwardFloats(f) + l.matrixFloats(f, f.Out, f.In))
}

func (p *programBuilder) backwardWeights(w device.Weights) device.Ptr {
	if w.Depthwise {
		return w.Packed
	}
	return w.Packed.Add(4 * p.level.forwardFloats(w.Filter))
}

func (p *programBuilder) pack(op device.Pack) {
	var tasks []C.pack_task
	for _, w := range op.Weights {
		if w.Depthwise {
			tasks = append(tasks, p.packTasks(w, C.LAYOUT_PLAIN, address(w.Packed))...)
			continue
		}
		tasks = append(tasks, p.packTasks(w, C.LAYOUT_FORWARD, address(w.Packed))...)
		if !p.level.transformed(w.Filter) {
			tasks = append(tasks, p.packTasks(w, C.LAYOUT_BACKWARD, address(p.backwardWeights(w)))...)
		}
	}
	emit(p, C.KERNEL_pack, len(tasks), tasks...)
}

// packTasks returns the tasks that write one layout of a filter to packed.
func (p *programBuilder) packTasks(w device.Weights, layout C.int, packed C.uint64_t) []C.pack_task {
	panel, taps := p.level.panel(), w.Size*w.Size
	count, perTask := w.Count(), taskFloats
	switch layout {
	case C.LAYOUT_FORWARD:
		count, perTask = parts(w.Out, panel), parts(taskFloats, panel*taps*w.In)
	case C.LAYOUT_BACKWARD:
		count, perTask = parts(w.In, panel), max(4, parts(taskFloats, panel*taps*w.Out))
	}
	transformed := p.level.transformed(w.Filter)
	if transformed {
		perTask = 1
		p.needScratch(taps * max(w.In, w.Out) * panel)
	}

	var tasks []C.pack_task
	for first := 0; first < count; first += perTask {
		tasks = append(tasks, C.pack_task{
			master: address(w.Master), packed: packed,
			ins: C.int(w.In), outs: C.int(w.Out), size: C.int(w.Size), stride: C.int(w.Stride),
			layout: layout, first: C.int(first), end: C.int(min(first+perTask, count)),
			paired: C.bool(p.level.paired(w.Filter)), transformed: C.bool(transformed),
		})
	}
	return tasks
}
