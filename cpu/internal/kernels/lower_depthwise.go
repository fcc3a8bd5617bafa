package kernels

/*
#define GO_SIDE
#include "args.h"
*/
import "C"

import "goyolox/internal/device"

const (
	depthwiseBlock = 64 // channels
	depthwiseRows  = 26 // in a band, whose backward pass takes two more
)

// pairsRows reports whether the kernels of depthwise_paired.h serve a convolution.
func (l Level) pairsRows(args *C.conv_args) bool { return bool(l.c.paired) && args.stride == 1 }

// cutBands cuts a depthwise convolution into bands of rows and blocks of channels.
func (p *programBuilder) cutBands(args *C.conv_args) (chunks, tasks int) {
	rows := depthwiseRows / int(args.stride)
	if args.fused.fuse == C.FUSE_ACTIVATE { // with no sums to keep in order, each thread can take the rows that it has just written
		rows = min(rows, max(depthwiseRows/4, parts(int(args.y.n*args.y.h), p.threads)))
	}
	unit := 1
	if p.level.pairsRows(args) {
		unit = 2
	}
	rows = evenPart(int(args.y.h), rows, unit)
	chunks = int(args.y.n) * parts(int(args.y.h), rows)
	channels := p.block(int(args.y.c), chunks, depthwiseBlock, C.LINE)
	args.chunk, args.channel_block = C.int(rows), C.int(channels)

	scratchPixels := 3 * (int(args.y.w) + 2) // three rows with their borders
	if p.level.pairsRows(args) {
		const pairedWeights, zeros = 12, 1
		scratchPixels += pairedWeights + zeros + 2*int(args.y.w) // and two rows of results, or of dy
	}
	p.needScratch(scratchPixels * tileStride(channels))
	return chunks, chunks * parts(int(args.y.c), channels)
}

func (p *programBuilder) depthwiseForward(args *C.conv_args) {
	chunks, tasks := p.cutBands(args)
	p.reserveStatistics(&args.fused, chunks)
	if p.level.pairsRows(args) {
		emit(p, C.KERNEL_paired_depthwise_forward, tasks, *args)
		return
	}
	emit(p, C.KERNEL_depthwise_forward, tasks, *args)
}

func (p *programBuilder) depthwiseBackward(args C.conv_args, op device.ConvBackward) {
	chunks, tasks := p.cutBands(&args)
	kernel := C.KERNEL_depthwise_backward
	if p.level.pairsRows(&args) {
		kernel = C.KERNEL_paired_depthwise_backward
	}
	p.weightGradient(op, chunks, func(partials C.uint64_t) {
		args.partials = partials
		emit(p, kernel, tasks, args)
	})
}
