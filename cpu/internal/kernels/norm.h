// BatchNorm with SiLU, as kernels of its own and as pieces that convolutions call on their tiles.
#pragma once
#include "gemm.h"
#include "measure.h"
#include "silu_passes.h"

static const double NORM_EPSILON = 1e-3;

INLINE block chunk_of(const norm_args *n, int chunk) {
    return block_of(&n->x, part_of(pixels_of(&n->x), n->chunk_pixels, chunk), (span){0, n->x.c});
}

// Totals the chunks' sums for one group of channels.
OUTLINE span total_sums(const norm_args *n, int group, double totals[restrict 2][SUM_GROUP]) {
    span channels = part_of(n->x.c, SUM_GROUP, group);
    memset(totals, 0, 2 * sizeof *totals);
    for (int chunk = 0; chunk < n->chunks; chunk++) EACH(i, 2) {
        const double *sums = sums_of(n, chunk) + i * n->x.c + channels.first;
        for (int c = 0; c < length(channels); c += 8) EACH(j, 8) totals[i][c + j] += sums[c + j];
    }
    return channels;
}

KERNEL(norm_measure) {
    block b = chunk_of(args, task);
    clear_sums(args, task, b.channels);
    measure_block(args, task, &b);
}

KERNEL(norm_statistics) {
    const norm_args *n = args;
    double totals[2][SUM_GROUP], count = pixels_of(&n->x);
    span channels = total_sums(n, task, totals);
    for (int c = channels.first; c < channels.end; c++) {
        double mean = totals[0][c - channels.first] / count, variance = totals[1][c - channels.first] / count - mean * mean;
        if (variance < 0) variance = 0;
        n->saved[c] = n->stats[c] = mean;
        n->saved[n->x.c + c] = 1 / sqrt(variance + NORM_EPSILON);
        n->stats[n->x.c + c] = count > 1 ? variance * count / (count - 1) : 0;
    }
}

KERNEL(norm_apply) {
    const block b = chunk_of(args, task);
    silu_block(APPLY, args, &b, (pass_job){.downward = true});
}

KERNEL(norm_reduce) {
    enum { RUN = 512 }; // pixels summed in float32
    const norm_args *n = args;
    const block chunk = chunk_of(n, task);
    clear_sums(n, task, chunk.channels);
    for (ptrdiff_t end = chunk.pixels.end; end > chunk.pixels.first; end -= RUN) {
        const block run = block_of(&n->x, (span){most(end - RUN, chunk.pixels.first), end}, chunk.channels);
        silu_block(REDUCE, n, &run, (pass_job){.downward = true, .sums = sums_of(n, task)});
    }
}

KERNEL(norm_affine_gradient) {
    const norm_args *n = args;
    double totals[2][SUM_GROUP];
    span channels = total_sums(n, task, totals);
    for (int c = channels.first; c < channels.end; c++) {
        n->affine_gradient[c] = totals[0][c - channels.first] * n->saved[n->x.c + c];
        n->affine_gradient[n->x.c + c] = totals[1][c - channels.first];
    }
}

KERNEL(norm_backward) {
    block b = chunk_of(args, task);
    gradient_block(args, &b, &b);
}

// The rest is how a convolution takes part in a fused pair.

INLINE void begin_chunk(const fusion *f, int chunk, span channels) {
    if (f->fuse == FUSE_STATISTICS) clear_sums(&f->norm, chunk, channels);
}

// Where a part of the result goes. If only Activate reads it, it never leaves scratch.
INLINE block result_block(const fusion *f, const tensor *y, span pixels, span channels, float *scratch) {
    if (f->fuse == FUSE_ACTIVATE) return (block){(element *)scratch, tile_stride(length(channels)), pixels, channels};
    return block_of(y, pixels, channels);
}

// Where a fused Norm will write these pixels. That memory is cold, and the convolution has time to fetch it.
INLINE upcoming norm_output(const fusion *f, span pixels) {
    const segment *s = f->norm.segments;
    if (f->fuse != FUSE_STATISTICS) return (upcoming){0};
    return elements_at(s->at[0] + pixels.first * s->stride[0] + s->first, length(pixels) * s->stride[0]);
}

INLINE void finish_block(const fusion *f, int chunk, const block *b) {
    if (f->fuse == FUSE_STATISTICS) measure_block(&f->norm, chunk, b);
    if (f->fuse == FUSE_ACTIVATE) apply_block(&f->norm, b);
}

// Fills b with the gradient of the convolution's result.
OUTLINE void fetch_gradient(const fusion *f, const tensor *dy, const float_block *b) {
    const block x = block_of(dy, b->pixels, b->channels);
    if (f->fuse == FUSE_GRADIENT) silu_block(FETCH, &f->norm, &x, (pass_job){.fetched = b});
    else read_block(dy, b);
}
