// Dense convolutions as matrix products over tiles of pixels. A pixel's patch is the size x size x channels
// values that it is made from.
#pragma once
#include "gemm.h"
#include "norm.h"

typedef struct {
    ptrdiff_t image;
    int row, column;
} position;

INLINE position position_of(const tensor *t, ptrdiff_t pixel) {
    return (position){pixel / t->w / t->h, pixel / t->w % t->h, pixel % t->w};
}

INLINE void advance(const tensor *t, position *p) {
    if (++p->column < t->w) return;
    p->column = 0;
    if (++p->row == t->h) p->row = 0, p->image++;
}

INLINE float *pixel_at(const tensor *t, ptrdiff_t image, int row, int column) {
    return t->at + ((image * t->h + row) * t->w + column) * t->stride;
}

// Copies the same part of the patch of each of y's pixels in b.
OUTLINE void gather_patches(const conv_args *a, const block *b) {
    const tensor *x = &a->x;
    if (a->size == 1) {
        for (ptrdiff_t p = b->pixels.first; p < b->pixels.end; p++)
            copy_floats(in_block(b, p, b->channels.first), x->at + p * x->c + b->channels.first, length(b->channels));
        return;
    }
    const int run = 3 * x->c; // a row of a patch is contiguous in x
    const position start = position_of(&a->y, b->pixels.first);
    for (int dy = b->channels.first / run; dy * run < b->channels.end; dy++) {
        const int first = most(b->channels.first - dy * run, 0), end = least(b->channels.end - dy * run, run);
        float *to = in_block(b, b->pixels.first, dy * run);
        position p = start;
        for (int i = length(b->pixels); i > 0; i--, to += b->stride, advance(&a->y, &p)) {
            int row = p.row * a->stride + dy - 1, column = p.column * a->stride - 1;
            const float *from = pixel_at(x, p.image, row, column);
            bool row_inside = row >= 0 && row < x->h;
            if (row_inside && column >= 0 && column + 2 < x->w) {
                copy_floats(to + first, from + first, end - first);
                continue;
            }
            int low = most(first, column < 0 ? x->c : 0), high = least(end, (x->w - column) * x->c);
            zero_floats(to + first, end - first);
            if (row_inside && low < high) copy_floats(to + low, from + low, high - low);
        }
    }
}

// Also the data gradient at stride 1, which is a convolution with the backward weights.
KERNEL(dense_forward) {
    const conv_args *a = args;
    const int blocks = parts(a->y.c, a->channel_block), chunk = task / blocks, depth = a->size * a->size * a->x.c;
    const span channels = part_of(a->y.c, a->channel_block, task % blocks), pixels = part_of(pixels_of(&a->y), a->chunk, chunk);
    const ptrdiff_t patch_stride = tile_stride(a->depth_block);
    begin_chunk(&a->fused, chunk, channels);
    for (ptrdiff_t first = pixels.first; first < pixels.end; first += a->tile) {
        span tile = {first, least(first + a->tile, pixels.end)};
        block result = result_block(&a->fused, &a->y, tile, channels, scratch + a->tile * patch_stride);
        for (int k = 0; k < depth; k += a->depth_block) {
            span part = {k, least(k + a->depth_block, depth)};
            block patches = {scratch, patch_stride, tile, part};
            if (a->size == 1) patches = block_of(&a->x, tile, part);
            else gather_patches(a, &patches);
            multiply(&(product){.rows = length(tile), .columns = length(channels), .depth = length(part),
                                .a = patches.at, .a_row = patches.stride, .a_step = 1,
                                .b = a->weights + channels.first * depth + k * PANEL, .b_step = PANEL, .b_panel = depth * PANEL,
                                .c = result.at, .c_row = result.stride, .add = a->add || k > 0,
                                .upcoming = {a->x.at + tile.end * a->x.stride + k * a->tile},
                                .upcoming_floats = {a->size == 1 && task % blocks == blocks - 1 ? length(part) * a->tile : 0}});
        }
        finish_block(&a->fused, chunk, &result);
    }
}

// A chunk's share of one block of the weight gradient. With dx, the filter is 1x1 and the block has all of y's
// channels, so the data gradient comes from the same tile.
KERNEL(dense_backward) {
    const conv_args *a = args;
    const ptrdiff_t depth = a->size * a->size * a->x.c;
    const int across = parts(depth, a->depth_block), blocks = across * parts(a->y.c, a->channel_block), chunk = task / blocks;
    const span channels = part_of(a->y.c, a->channel_block, task % blocks / across);
    const span part = part_of(depth, a->depth_block, task % across), pixels = part_of(pixels_of(&a->y), a->chunk, chunk);
    for (ptrdiff_t first = pixels.first; first < pixels.end; first += a->tile) {
        span tile = {first, least(first + a->tile, pixels.end)};
        block dy = {scratch, tile_stride(a->channel_block), tile, channels};
        block patches = {scratch + a->tile * dy.stride, tile_stride(a->depth_block), tile, part};
        fetch_gradient(&a->fused, &a->y, &dy);
        if (a->dx)
            multiply(&(product){.rows = length(tile), .columns = length(part), .depth = a->outs,
                                .a = dy.at, .a_row = dy.stride, .a_step = 1,
                                .b = a->weights + part.first * a->outs, .b_step = PANEL, .b_panel = a->outs * PANEL,
                                .c = a->dx + first * depth + part.first, .c_row = depth, .add = a->add,
                                .upcoming = {a->x.at + first * depth}, .upcoming_floats = {task % across ? 0 : length(tile) * depth}});
        gather_patches(a, &patches);
        multiply(&(product){.rows = least(channels.end, a->outs) - channels.first, .columns = length(part), .depth = length(tile),
                            .a = dy.at, .a_row = 1, .a_step = dy.stride,
                            .b = patches.at, .b_step = patches.stride, .b_panel = PANEL,
                            .c = a->partials + ((ptrdiff_t)chunk * a->outs + channels.first) * depth + part.first,
                            .c_row = depth, .add = first > pixels.first});
    }
}

// The data gradient at stride 2. The 2x2 block of dx under a pixel of dy depends on that pixel and three
// neighbours. In the order right, itself, below, diagonal, each of the block's pixels needs consecutive ones.
// A task is one tile and a block of x's channels.
KERNEL(strided_backward) {
    static const struct { int row, column; } neighbours[4] = {{0, 1}, {0, 0}, {1, 0}, {1, 1}};
    static const struct { int neighbour, count, slot; } classes[4] = {{1, 1, 0}, {0, 2, 1}, {1, 2, 3}, {0, 4, 5}};
    const conv_args *a = args;
    const tensor *dy = &a->y;
    tensor dx = a->x;
    dx.at = a->dx;
    const int blocks = parts(dx.c, a->channel_block), outs = dy->c;
    const span channels = part_of(dx.c, a->channel_block, task % blocks), tile = part_of(pixels_of(dy), a->tile, task / blocks);
    const ptrdiff_t stride = tile_stride(4 * outs), result_stride = tile_stride(a->channel_block);
    float *result = scratch + a->tile * stride;
    const position start = position_of(dy, tile.first);

    position p = start;
    for (int i = 0; i < length(tile); i++, advance(dy, &p))
        for (int n = 0; n < 4; n++) {
            int row = p.row + neighbours[n].row, column = p.column + neighbours[n].column;
            float *to = scratch + i * stride + n * outs;
            if (row < dy->h && column < dy->w) copy_floats(to, pixel_at(dy, p.image, row, column), outs);
            else zero_floats(to, outs);
        }
    for (int q = 0; q < 4; q++) {
        multiply(&(product){.rows = length(tile), .columns = length(channels), .depth = classes[q].count * outs,
                            .a = scratch + classes[q].neighbour * outs, .a_row = stride, .a_step = 1,
                            .b = a->weights + (channels.first * 9 + classes[q].slot * PANEL) * outs,
                            .b_step = PANEL, .b_panel = 9 * outs * PANEL, .c = result, .c_row = result_stride});
        p = start;
        for (int i = 0; i < length(tile); i++, advance(dy, &p)) {
            float *to = pixel_at(&dx, p.image, 2 * p.row + q / 2, 2 * p.column + q % 2) + channels.first;
            for (int c = 0; c < length(channels); c += LANES)
                put_channels(to + c, load(result + i * result_stride + c), length(channels) - c, a->add);
        }
    }
}

KERNEL(sum_partials) {
    const flat_args *a = args;
    const span part = part_of(a->count, a->chunk, task);
    float *to = a->to + part.first;
    const int count = length(part);
    copy_floats(to, a->from + part.first, count);
    for (int i = 1; i < a->partials; i++) {
        const float *from = a->from + i * a->count + part.first;
        for (int j = 0; j < count; j += LANES) store_some(to + j, load_some(to + j, count - j) + load_some(from + j, count - j), count - j);
    }
}
