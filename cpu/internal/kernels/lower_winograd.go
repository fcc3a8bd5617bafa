package kernels

/*
#define GO_SIDE
#include "args.h"
*/
import "C"

import "goyolox/internal/device"

const (
	tileSide = 4 // pixels of the convolution's result

	// A narrow filter runs in chunks: each task transforms and multiplies its own tiles, in its own scratch.
	narrowFilter = 64 * 64 // the most input times output channels
	narrowGroup  = 24      // tiles in one product; a multiple of every level's rows of registers
	narrowChunk  = 96      // the fewest tiles that are worth a partial sum of the weight gradient
	fewestChunks = 32      // with fewer, the backward pass runs in batches instead

	// A wide filter runs in batches: all threads transform a batch of tiles, and then all multiply it.
	wideGroup   = 120     // tiles in one product
	batchFloats = 1 << 19 // of a batch for each thread, which should stay in the last-level cache
)

// suitsWinograd reports whether the products saved outweigh the transforms, in one direction, for a result shaped as y.
func (l Level) suitsWinograd(f device.Filter, layout C.int, y device.Tensor) bool {
	if f.Size != 3 || f.Depthwise {
		return false
	}
	if l.c.paired {
		return l.transformed(f, layout)
	}
	if f.Stride == 2 {
		return f.In >= 24 && y.Pixels() >= 400
	}
	return f.In >= focusChannels && y.Pixels() >= 100
}

type winogradArgs = C.winograd_args

// winograd lowers one convolution, with tiles laid over its result or that result's gradient.
type winograd struct {
	*programBuilder
	winogradArgs
	ins, outs, tiles int
	measures         bool // takes a fused Norm's statistics
	points, sums     int  // in a tile: of the inputs, and of the products
}

func (p *programBuilder) newWinograd(args C.winograd_args, y C.tensor) *winograd {
	args.across, args.down = C.int(parts(int(y.w), tileSide)), C.int(parts(int(y.h), tileSide))
	w := &winograd{
		programBuilder: p, winogradArgs: args,
		ins: int(args.from.c), outs: int(args.to.c), tiles: int(y.n * args.down * args.across),
	}
	switch args.scheme {
	case C.WINOGRAD_SAME:
		w.points, w.sums = 6*6, 6*6
	case C.WINOGRAD_HALVING:
		w.points, w.sums = 9*9, 5*5
	case C.WINOGRAD_DOUBLING:
		w.points, w.sums = 9*9, 9*9
	}
	return w
}

// findFilters locates the transformed filter, and emits the step that makes it unless Pack has.
func (w *winograd) findFilters(weights device.Weights, layout C.int) {
	if !w.level.transformed(weights.Filter, layout) {
		panels := parts(w.outs, w.level.panel())
		w.filters = reserveMatrices(w.shared, C.WINOGRAD_FILTERS, panels, w.ins*w.level.panel())
		emit(w.programBuilder, C.KERNEL_winograd_weights, panels, w.winogradArgs)
		return
	}
	fixed := w.level.fixedFilterAt(address(weights.Packed), weights.Filter, layout)
	if !w.level.keeps(weights.Filter, layout) {
		fixed = w.level.fixedFilterAt(w.shared(4*fixed.floats), weights.Filter, layout)
		own := packing{programBuilder: w.programBuilder}
		own.add(weights, layout, fixed.matrices.at)
		own.emit()
	}
	w.filters, w.balance = fixed.matrices, fixed.balance
}

// needRoom reserves scratch, after the floats that are used, for the most that a task has under way: one product's operands in
// fixed point, a tile's points, or the results of some tiles.
func (w *winograd) needRoom(used, gathered int) {
	w.room = C.ptrdiff_t(roundUp(used, C.LINE))
	group := int(w.group)
	byRows := group * tileStride(w.ins/2+C.TRAILING_WORDS)
	byColumns := (parts(group, 2) + 1) * (tileStride(w.ins) + tileStride(w.outs))
	points := (w.points + 1) * tileStride(w.ins)
	results := gathered * tileSide * tileSide * tileStride(w.outs)
	w.needScratch(int(w.room) + max(byRows, byColumns, points, results))
}

// inputColumns is the floats in a row of the inputs' matrices.
func (w *winograd) inputColumns() int {
	if w.fixed_inputs {
		return w.ins/2 + C.TRAILING_WORDS
	}
	return w.ins
}

func (p *programBuilder) winogradForward(conv *C.conv_args, weights device.Weights) {
	args := C.winograd_args{scheme: C.WINOGRAD_SAME, from: conv.x, to: conv.y, weights: conv.weights, fixed_inputs: p.level.c.paired}
	if conv.stride == 2 {
		args.scheme = C.WINOGRAD_HALVING
	}
	w := p.newWinograd(args, conv.y)
	w.measures = conv.fused.fuse == C.FUSE_STATISTICS
	w.findFilters(weights, C.LAYOUT_FORWARD)
	chunks, emitSteps := w.cut()
	p.reserveStatistics(&conv.fused, chunks)
	w.fused = conv.fused
	emitSteps()
}

func (p *programBuilder) winogradBackward(conv C.conv_args, op device.ConvBackward) {
	args := C.winograd_args{scheme: C.WINOGRAD_SAME, from: conv.y, to: conv.x, weights: conv.weights, add: conv.add, x: conv.x.at}
	args.to.at = conv.dx
	if conv.stride == 2 {
		args.scheme = C.WINOGRAD_DOUBLING
	}
	w := p.newWinograd(args, conv.y)
	if conv.dx != 0 {
		w.findFilters(op.Weights, C.LAYOUT_BACKWARD)
	}
	chunks, emitSteps := w.cut()
	if w.chunk == 0 {
		chunks = 1
	}
	p.weightGradient(op, chunks, func(partials C.uint64_t) {
		w.weight_gradient = partials
		emitSteps()
	})
}

// cut chooses between chunks and batches. It returns how many partial sums a fused Norm's statistics will have.
func (w *winograd) cut() (sums int, emitSteps func()) {
	smallest := narrowGroup
	if w.x != 0 {
		smallest = narrowChunk
	}
	if w.ins*w.outs <= narrowFilter && (w.x == 0 || w.tiles >= fewestChunks*narrowChunk) {
		chunks := min(maxChunks/4, partialFloats/(9*w.ins*w.outs))
		chunk := C.int(evenPart(w.tiles, max(smallest, parts(w.tiles, chunks)), narrowGroup))
		w.group, w.chunk, w.run = narrowGroup, chunk, chunk
		return parts(w.tiles, int(chunk)), w.emitChunks
	}
	w.run, w.prefetch = narrowGroup/2, true
	sums = parts(w.tiles, int(w.run))
	// A filter in fixed point is small enough for each group to read again, and then no matrix passes between threads.
	if groups := w.tiles / (2 * w.threads * narrowGroup); bool(w.fixed_inputs) && w.threads > 1 && groups > 0 {
		w.group = C.int(min(groups, 2) * narrowGroup)
		if !w.measures { // then groups need not be whole runs, and can be equal
			w.group = C.int(sharedPart(w.tiles, int(w.group)+narrowGroup/4, 1))
		}
		w.chunk = w.group
		return sums, w.emitChunks
	}
	w.group = C.int(evenPart(w.tiles, wideGroup, narrowGroup))
	return sums, w.emitBatches
}

// reserveMatrices leaves an odd distance between them, which keeps a tile's points in different sets of the cache.
func reserveMatrices(reserve func(bytes int) C.uint64_t, count, rows, rowStride int) C.matrices {
	stride := tileStride(rows * rowStride)
	return C.matrices{at: reserve(4 * count * stride), row: C.ptrdiff_t(rowStride), point: C.ptrdiff_t(stride)}
}

func (w *winograd) emitChunks() {
	used := 4 * tileStride(max(w.ins, w.outs)) // a pixel of zeros, read in place of those outside the map
	own := func(bytes int) C.uint64_t {
		used += bytes
		return C.uint64_t(used - bytes)
	}
	group, inStride, outStride := int(w.group), roundUp(w.inputColumns(), C.LINE), roundUp(w.outs, C.LINE)
	if w.prefetch {
		inStride, outStride = tileStride(inStride), tileStride(outStride)
	}
	w.inputs, w.products = reserveMatrices(own, w.points, group, inStride), reserveMatrices(own, w.sums, group, outStride)
	if w.x != 0 {
		w.expanded, w.filter_gradients = w.products, reserveMatrices(own, C.WINOGRAD_FILTERS, w.ins, outStride)
	}
	w.needRoom(used/4, min(group, int(w.run)))
	emit(w.programBuilder, C.KERNEL_winograd_chunk, parts(w.tiles, int(w.chunk)), w.winogradArgs)
}

func (w *winograd) emitBatches() {
	group, widest := int(w.group), max(w.ins, w.outs)
	batch := min(w.tiles, group*max(1, w.threads*batchFloats/(w.points*group*(w.ins+2*w.outs))))
	transformBlock := w.channelBlock(widest, 2*parts(batch, int(w.run)))
	productBlock := w.channelBlock(widest, w.sums*parts(batch, group))
	w.transform_block, w.product_block = C.int(transformBlock), C.int(productBlock)
	w.needRoom(widest, int(w.run))

	w.inputs = reserveMatrices(w.shared, w.points, batch, tileStride(w.inputColumns()))
	dataTasks, gradientTasks := 0, 0
	if w.to.at != 0 {
		w.products = reserveMatrices(w.shared, w.sums, batch, tileStride(w.outs))
		dataTasks = w.sums * parts(w.outs, productBlock)
	}
	if w.x != 0 {
		lengths := 2 * w.points // the work of both products, in units of the longest task
		if w.scheme == C.WINOGRAD_DOUBLING {
			lengths /= 16 // points share the last filter matrix
		}
		block := w.block(w.ins, lengths, blockChannels, C.LINE)
		w.gradient_block, gradientTasks = C.int(block), C.WINOGRAD_FILTERS*parts(w.ins, block)
		w.expanded = reserveMatrices(w.shared, w.points, batch, tileStride(w.outs))
		w.filter_gradients = reserveMatrices(w.shared, C.WINOGRAD_FILTERS, w.ins, tileStride(w.outs))
	}
	tasksPerRun := parts(w.ins, transformBlock) + 2*parts(w.outs, transformBlock)
	for !w.sizing { // sizing skips the loop, to stay quick for a batch that is far too large
		w.next_count = C.int(min(batch, w.tiles-int(w.first+w.count)))
		emit(w.programBuilder, C.KERNEL_winograd_transform, tasksPerRun*parts(int(max(w.count, w.next_count)), int(w.run)), w.winogradArgs)
		if w.next_count == 0 {
			break
		}
		w.first, w.count = w.first+w.count, w.next_count
		emit(w.programBuilder, C.KERNEL_winograd_multiply, dataTasks*parts(int(w.count), group)+gradientTasks, w.winogradArgs)
	}
	if w.x != 0 {
		emit(w.programBuilder, C.KERNEL_winograd_weight_gradient, w.ins/8, w.winogradArgs)
	}
}
