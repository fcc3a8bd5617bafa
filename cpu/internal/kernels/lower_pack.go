package kernels

/*
#define GO_SIDE
#include "args.h"
*/
import "C"

import "goyolox/internal/device"

// At stride 2 Winograd's algorithm saves less. A narrower filter spends that on its transforms, and so does a backward pass.
const fewestStridedIns = 64

// transformed reports whether one layout of a filter is for Winograd's algorithm in fixed point, which then serves every input size.
// Only a forward one is kept. The backward pass transforms its own, so that both take no more memory than in float32.
func (l Level) transformed(f device.Filter, layout C.int) bool {
	if !bool(l.c.paired) || f.Depthwise || f.Size == 1 || f.In == focusChannels {
		return false
	}
	return f.Stride == 1 || layout == C.LAYOUT_FORWARD && f.In >= fewestStridedIns
}

// matrixFloats is the size of a dense filter's matrix that is not transformed.
func (l Level) matrixFloats(f device.Filter, rows, columns int) int {
	return roundUp(columns, l.panel()) * f.Size * f.Size * parts(rows, l.perWord())
}

// fixedPanelFloats is the size of one panel of a transformed filter.
func (l Level) fixedPanelFloats(depth int) int {
	return int(C.fixed_panel_floats(C.int(depth), C.int(l.panel())))
}

// forwardFloats is the size of the forward layout, which the backward one follows.
func (l Level) forwardFloats(f device.Filter) int {
	if l.transformed(f, C.LAYOUT_FORWARD) {
		return C.WINOGRAD_FILTERS * tileStride(parts(f.Out, l.panel())*l.fixedPanelFloats(f.In))
	}
	return l.matrixFloats(f, f.In, f.Out)
}

// PackedBytes is the size of a filter's packed weights.
func (l Level) PackedBytes(f device.Filter) int {
	switch {
	case f.Depthwise:
		return 4 * f.Count()
	case l.transformed(f, C.LAYOUT_BACKWARD):
		return 4 * l.forwardFloats(f)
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
		if !p.level.transformed(w.Filter, C.LAYOUT_BACKWARD) {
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
	transformed := p.level.transformed(w.Filter, layout)
	if transformed {
		perTask = 1
		p.needScratch(taps * max(w.In, w.Out) * panel)
	}

	var tasks []C.pack_task
	for first := 0; first < count; first += perTask {
		tasks = append(tasks, C.pack_task{
			master: address(w.Master), packed: packed,
			ins: C.int(w.In), outs: C.int(w.Out), size: C.int(w.Size), stride: C.int(w.Stride),
			layout: layout, first: C.int(first), end: C.int(min(first+perTask, count)), transformed: C.bool(transformed),
		})
	}
	return tasks
}
