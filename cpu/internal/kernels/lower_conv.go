package kernels

/*
#define GO_SIDE
#include "args.h"
*/
import "C"

import "goyolox/internal/device"

// The sizes of tiles. The operands of one tile should fill about half of a second-level cache of 512 KiB.
const (
	tilePixels    = 96  // at most; a multiple of every level's rows of registers
	tileMultiple  = 12  // of the pixels in a shorter tile, so that few rows are left over
	blockChannels = 256 // of the result, or of its gradient
	blockDepth    = 288 // values of a patch

	partialFloats  = 1 << 22 // for all the chunks' shares of a weight gradient
	tasksPerThread = 4       // so that the last task of a step is a small part of it
)

func convArgs(f device.Filter, weights device.Ptr, x, y device.Tensor) C.conv_args {
	return C.conv_args{
		x: tensor(x), y: tensor(y), weights: address(weights),
		outs: C.int(f.Out), size: C.int(f.Size), stride: C.int(f.Stride),
	}
}

func pixels(t C.tensor) int { return int(t.n) * int(t.h) * int(t.w) }

func (p *programBuilder) conv(op device.Conv, partner device.Op) {
	args := convArgs(op.Weights.Filter, op.Weights.Packed, op.X, op.Y)
	switch partner := partner.(type) {
	case device.Norm:
		args.fused = C.fusion{fuse: C.FUSE_STATISTICS, norm: trainingArgs(partner)}
	case device.Activate:
		args.fused = C.fusion{fuse: C.FUSE_ACTIVATE, norm: activateArgs(partner)}
	}
	switch {
	case op.Weights.Depthwise:
		p.depthwiseForward(&args)
	case p.level.suitsStem(op.Weights.Filter):
		p.stemForward(&args)
	case p.level.suitsWinograd(op.Weights.Filter, C.LAYOUT_FORWARD, op.Y):
		p.winogradForward(&args, op.Weights)
	default:
		p.multiplyCoarse(&args, op)
		p.denseForward(&args)
	}
	if norm, ok := partner.(device.Norm); ok {
		p.normalise(norm, args.fused.norm)
	}
}

// reserveStatistics makes room for the sums that a convolution takes for a fused Norm.
func (p *programBuilder) reserveStatistics(f *C.fusion, chunks int) {
	if f.fuse == C.FUSE_STATISTICS {
		p.reserveSums(&f.norm, chunks)
	}
}

// block returns how many channels go into one task, where each block of channels makes the given number of tasks.
// Blocks are about widest, and are halved down to narrowest while the threads would have too few tasks.
func (p *programBuilder) block(channels, tasks, widest, narrowest int) int {
	limit := widest
	for limit > narrowest && p.threads > 1 && tasks*parts(channels, limit) < tasksPerThread*p.threads {
		limit /= 2
	}
	return evenPart(channels, limit, max(p.level.panel(), C.LINE))
}

func (p *programBuilder) channelBlock(channels, tasks int) int {
	return p.block(channels, tasks, blockChannels, 64)
}

// pixelChunk is the pixels of a task, in about that many chunks at most.
func pixelChunk(args *C.conv_args, chunks int) int {
	worthwhile := taskFloats / int(args.x.c+args.y.c)
	return sharedPart(pixels(args.y), max(parts(pixels(args.y), chunks), worthwhile, tilePixels), 2)
}

// multiplyCoarse emits dense_coarse, if the op before has upsampled the first channels of a 1x1 convolution's input.
func (p *programBuilder) multiplyCoarse(args *C.conv_args, op device.Conv) {
	up, ok := p.previous.(device.Upsample)
	if !ok || !bool(p.level.c.paired) || op.Weights.Size != 1 || up.Y.C >= op.X.C || up.Y != op.X.Slice(0, up.Y.C) {
		return
	}
	// up.X may share memory with what this op writes, but the step that reads it comes first.
	args.coarse, args.coarse_depth = p.shared(4*up.X.Pixels()*op.Y.C), C.int(up.X.C)
	coarse := *args
	coarse.x, coarse.depth_block = tensor(up.X), args.x.c
	tile := sharedPart(up.X.Pixels(), tilePixels/2, 2)
	coarse.tile = C.int(tile)
	emit(p, C.KERNEL_dense_coarse, parts(up.X.Pixels(), tile), coarse)
}

func (p *programBuilder) denseForward(args *C.conv_args) {
	chunk := pixelChunk(args, maxChunks)
	chunks := parts(pixels(args.y), chunk)
	channels := p.channelBlock(int(args.y.c), chunks)
	depth := evenPart(int(args.size*args.size*args.x.c), blockDepth*p.level.perWord(), C.LINE*p.level.perWord())
	args.chunk, args.tile = C.int(chunk), C.int(evenPart(chunk, tilePixels, tileMultiple))
	args.channel_block, args.depth_block = C.int(channels), C.int(depth)
	p.reserveStatistics(&args.fused, chunks)
	p.needScratch(tilePixels * (tileStride(depth) + 2*tileStride(channels)))
	emit(p, C.KERNEL_dense_forward, chunks*parts(int(args.y.c), channels), *args)
}

func (p *programBuilder) convBackward(op device.ConvBackward, fused C.fusion) {
	w := op.Weights
	args := convArgs(w.Filter, p.backwardWeights(w), op.X, op.DY)
	args.dx, args.add, args.fused = address(op.DX.Ptr), C.bool(op.Accumulate), fused
	if w.Depthwise {
		p.depthwiseBackward(args, op)
		return
	}
	if op.Sparse && w.Size == 1 {
		p.unfuse(&args.fused)
		p.sparseBackward(args, op)
		return
	}
	if p.level.suitsStem(w.Filter) {
		if op.DX.Ptr != 0 {
			p.unfuse(&args.fused)
			p.dataGradient(op, args)
		}
		p.stemBackward(args, op)
		return
	}
	if p.level.suitsWinograd(w.Filter, C.LAYOUT_BACKWARD, op.DY) && (op.DX.Ptr == 0 || w.In%8 == 0) {
		p.unfuse(&args.fused)
		p.winogradBackward(args, op)
		return
	}

	depth := w.Size * w.Size * w.In
	chunk, tile := p.level.gradientChunk(&args, w.Filter)
	chunks := parts(op.DY.Pixels(), chunk)
	depthBlock := p.block(depth, chunks*parts(op.DY.C, blockChannels), blockDepth, blockDepth/4)
	channelBlock := p.channelBlock(op.DY.C, chunks*parts(depth, depthBlock))
	if depthBlock < depth {
		p.unfuse(&args.fused) // or each block would work the gradient out again
	}
	if op.DX.Ptr != 0 && (w.Size > 1 || channelBlock < op.DY.C) {
		p.unfuse(&args.fused)
		p.dataGradient(op, args)
		args.dx = 0
	}
	args.chunk, args.tile = C.int(chunk), C.int(tile)
	args.channel_block, args.depth_block = C.int(channelBlock), C.int(depthBlock)
	p.needScratch(p.level.perWord() * tile * (tileStride(channelBlock) + tileStride(depthBlock)))
	p.weightGradient(op, chunks, func(partials C.uint64_t) {
		args.partials = partials
		emit(p, C.KERNEL_dense_backward, chunks*parts(op.DY.C, channelBlock)*parts(depth, depthBlock), args)
	})
}

func (p *programBuilder) sparseBackward(args C.conv_args, op device.ConvBackward) {
	const fewestPixels = 1024 // that are worth a partial sum
	mostChunks := max(1, partialFloats/op.Weights.Count())
	chunk := sharedPart(op.DY.Pixels(), max(fewestPixels, parts(op.DY.Pixels(), mostChunks)), 1)
	chunks := parts(op.DY.Pixels(), chunk)
	args.chunk, args.weights = C.int(chunk), address(op.Weights.Master)
	p.weightGradient(op, chunks, func(partials C.uint64_t) {
		args.partials = partials
		emit(p, C.KERNEL_sparse_backward, chunks, args)
	})
}

// gradientChunk returns the pixels in one partial sum of a dense weight gradient, and in one tile.
// Partial sums are float32, which is costly beside bf16 activations, so bf16 has fewer and longer chunks.
func (l Level) gradientChunk(args *C.conv_args, f device.Filter) (chunk, tile int) {
	const shortest, longEnough, wantedTasks = 400, 1600, 16
	chunk = pixelChunk(args, min(maxChunks/2, max(1, partialFloats/f.Count())))
	if l.Activations == device.F32 {
		return chunk, evenPart(chunk, tilePixels, tileMultiple)
	}
	all, blocks := pixels(args.y), parts(f.Size*f.Size*f.In, blockDepth)*parts(int(args.y.c), blockChannels)
	chunk = sharedPart(all, max(chunk, shortest, min(longEnough, all*blocks/wantedTasks)), 2)
	return chunk, evenPart(chunk, tilePixels*l.perWord(), tileMultiple)
}

// weightGradient calls emitPartials for a step that writes each chunk's partial sum, and then adds those up.
func (p *programBuilder) weightGradient(op device.ConvBackward, chunks int, emitPartials func(partials C.uint64_t)) {
	if chunks == 1 {
		emitPartials(address(op.DWeights))
		return
	}
	count := op.Weights.Count()
	partials := p.shared(4 * chunks * count)
	emitPartials(partials)
	part := evenPart(count, min(4096, max(256, taskFloats/chunks)), C.LINE)
	emit(p, C.KERNEL_sum_partials, parts(count, part),
		C.flat_args{to: address(op.DWeights), from: partials, count: C.ptrdiff_t(count), chunk: C.int(part), partials: C.int(chunks)})
}

// dataGradient is the steps for DX alone.
func (p *programBuilder) dataGradient(op device.ConvBackward, args C.conv_args) {
	if op.Weights.Stride == 1 {
		args.x, args.y = tensor(op.DY), tensor(op.DX)
		args.x.c = args.outs // padding channels have no weights
		p.denseForward(&args)
		return
	}
	tile := tilePixels / 2 * p.level.perWord()
	tiles := parts(op.DY.Pixels(), tile)
	channels := p.channelBlock(op.X.C, tiles)
	args.tile, args.channel_block = C.int(tile), C.int(channels)
	p.needScratch(tile * (tileStride(4*op.DY.C) + tileStride(channels)))
	emit(p, C.KERNEL_strided_backward, tiles*parts(op.X.C, channels), args)
}
