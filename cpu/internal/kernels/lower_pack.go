package kernels

/*
#define GO_SIDE
#include "args.h"
*/
import "C"

import "goyolox/internal/device"

// At stride 2 Winograd's algorithm saves few products. With fewer input channels, or in a backward pass, its transforms cost more.
const fewestStridedIns = 64

// transformed reports whether one layout of a filter is for Winograd's algorithm in fixed point, which then serves every input size.
func (l Level) transformed(f device.Filter, layout C.int) bool {
	if !bool(l.c.paired) || f.Depthwise || f.Size == 1 || f.In == focusChannels {
		return false
	}
	return f.Stride == 1 || layout == C.LAYOUT_FORWARD && f.In >= fewestStridedIns
}

// keeps reports whether Pack writes one layout of a dense filter. A transformed one is four times as large, so it is kept only
// where it serves many steps. Otherwise each pass transforms its own, which then stays in cache.
func (l Level) keeps(f device.Filter, layout C.int) bool {
	return !l.transformed(f, layout) || layout == C.LAYOUT_FORWARD && !f.Learns
}

// matrixSides returns the channels that one layout's products sum over, and those that they give.
func matrixSides(f device.Filter, layout C.int) (depth, columns int) {
	if layout == C.LAYOUT_FORWARD {
		return f.In, f.Out
	}
	return f.Out, f.In
}

// fixedFilter is a transformed filter in fixed point: its matrices, and then its balance.
type fixedFilter struct {
	matrices C.matrices
	balance  C.uint64_t
	floats   int
}

func (l Level) fixedFilterAt(at C.uint64_t, f device.Filter, layout C.int) fixedFilter {
	depth, columns := matrixSides(f, layout)
	panel := C.fixed_panel_floats(C.int(depth), C.int(l.panel()))
	point := tileStride(parts(columns, l.panel()) * int(panel))
	return fixedFilter{
		matrices: C.matrices{at: at, row: panel, point: C.ptrdiff_t(point)},
		balance:  at + C.uint64_t(4*C.WINOGRAD_FILTERS*point),
		floats:   C.WINOGRAD_FILTERS*point + roundUp(depth, l.panel()),
	}
}

// keptFloats is the size of one layout in the packed weights, where the backward one follows the forward one.
func (l Level) keptFloats(f device.Filter, layout C.int) int {
	switch {
	case !l.keeps(f, layout):
		return 0
	case l.transformed(f, layout):
		return l.fixedFilterAt(0, f, layout).floats
	}
	depth, columns := matrixSides(f, layout)
	return roundUp(columns, l.panel()) * f.Size * f.Size * parts(depth, l.perWord())
}

// PackedBytes is the size of a filter's packed weights.
func (l Level) PackedBytes(f device.Filter) int {
	if f.Depthwise {
		return 4 * f.Count()
	}
	return 4 * (l.keptFloats(f, C.LAYOUT_FORWARD) + l.keptFloats(f, C.LAYOUT_BACKWARD))
}

func (p *programBuilder) backwardWeights(w device.Weights) device.Ptr {
	if w.Depthwise {
		return w.Packed
	}
	return w.Packed.Add(4 * p.level.keptFloats(w.Filter, C.LAYOUT_FORWARD))
}

func (p *programBuilder) pack(op device.Pack) {
	all := packing{programBuilder: p}
	for _, w := range op.Weights {
		if w.Depthwise {
			all.add(w, C.LAYOUT_PLAIN, address(w.Packed))
			continue
		}
		if p.level.keeps(w.Filter, C.LAYOUT_FORWARD) {
			all.add(w, C.LAYOUT_FORWARD, address(w.Packed))
		}
		if p.level.keeps(w.Filter, C.LAYOUT_BACKWARD) {
			all.add(w, C.LAYOUT_BACKWARD, address(p.backwardWeights(w)))
		}
	}
	all.emit()
}

// packing collects the tasks of the two steps that pack some filters.
type packing struct {
	*programBuilder
	balances, panels []C.pack_task
}

// add has one layout of a filter written to packed.
func (p *packing) add(w device.Weights, layout C.int, packed C.uint64_t) {
	task := C.pack_task{
		master: address(w.Master), packed: packed, layout: layout,
		ins: C.int(w.In), outs: C.int(w.Out), size: C.int(w.Size), stride: C.int(w.Stride),
	}
	if layout == C.LAYOUT_PLAIN {
		p.panels = appendParts(p.panels, task, w.Count(), taskFloats)
		return
	}
	depth, columns := matrixSides(w.Filter, layout)
	panels, panelFloats := parts(columns, p.level.panel()), p.level.panel()*w.Size*w.Size*depth
	perTask := parts(taskFloats, panelFloats)
	if p.level.transformed(w.Filter, layout) {
		task.transformed, task.balance = true, p.level.fixedFilterAt(packed, w.Filter, layout).balance
		p.balances = appendParts(p.balances, task, depth, C.LINE)
		p.needScratch(panelFloats)
		perTask = 1
	} else if layout == C.LAYOUT_BACKWARD {
		perTask = max(4, perTask)
	}
	p.panels = appendParts(p.panels, task, panels, perTask)
}

func appendParts(tasks []C.pack_task, task C.pack_task, count, perTask int) []C.pack_task {
	for first := 0; first < count; first += perTask {
		task.first, task.end = C.int(first), C.int(min(first+perTask, count))
		tasks = append(tasks, task)
	}
	return tasks
}

func (p *packing) emit() {
	emit(p.programBuilder, C.KERNEL_balance, len(p.balances), p.balances...)
	emit(p.programBuilder, C.KERNEL_pack, len(p.panels), p.panels...)
}
