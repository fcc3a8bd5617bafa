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

INLINE element *pixel_at(const tensor *t, ptrdiff_t image, int row, int column) {
    return t->at + ((image * t->h + row) * t->w + column) * t->stride;
}

// Some channels of consecutive pixels, as factors.
#ifdef BF16_DOT
typedef block factor_block;
#else
typedef float_block factor_block;
#endif

// The floats in scratch that a row of that many factors takes.
INLINE ptrdiff_t row_words(int factors) { return tile_stride(parts(factors, PER_WORD)); }

INLINE factor_block factors_in(float *scratch, int widest, span pixels, span channels) {
    return (factor_block){(factor *)scratch, row_words(widest) * PER_WORD, pixels, channels};
}

// Only for a tensor whose elements are factors already.
INLINE factor_block factors_of(const tensor *t, span pixels, span channels) {
    return (factor_block){(factor *)block_of(t, pixels, channels).at, t->stride, pixels, channels};
}

// Copies the same part of the 3x3 patch of each of y's pixels in b. A row of a patch is contiguous in x.
OUTLINE void gather_patches(const conv_args *a, const factor_block *b) {
    const tensor *x = &a->x;
    const int run = 3 * x->c, step = a->stride * x->c;
    const ptrdiff_t stride = b->stride;
    position p = position_of(&a->y, b->pixels.first);
    for (ptrdiff_t pixel = b->pixels.first; pixel < b->pixels.end; advance(&a->y, &p)) {
        // A pixel whose patch sticks out at a side goes alone, and the others of a row together.
        const int column = p.column * a->stride - 1;
        const bool at_side = column < 0 || column + 2 >= x->w;
        const int count = at_side ? 1 : least(a->y.w - (a->stride == 1) - p.column, b->pixels.end - pixel);
        for (int dy = b->channels.first / run; dy * run < b->channels.end; dy++) {
            const int row = p.row * a->stride + dy - 1, first = most(b->channels.first - dy * run, 0),
                      end = least(b->channels.end - dy * run, run);
            const int low = most(first, column < 0 ? x->c : 0), high = row < 0 || row >= x->h ? low : least(end, (x->w - column) * x->c);
            factor *to = in_block(b, pixel, dy * run);
            if (high - low < end - first)
                for (int i = 0; i < count; i++) zero_factors(to + i * stride + first, end - first);
            if (low < high) read_factors(to + low, stride, pixel_at(x, p.image, row, column) + low, step, count, high - low);
        }
        pixel += count, p.column += count - 1;
    }
}

// The part of x that is new to the tile after this one, roughly, and of that the share that `part` is of a patch.
INLINE upcoming next_input(const conv_args *a, span tile, span part) {
    const ptrdiff_t area = a->stride * a->stride, taps = a->size * a->size, ahead = a->size / 2 * a->stride * a->x.w;
    return elements_at(a->x.at + (area * tile.end + ahead) * a->x.stride + area * a->tile * part.first / taps,
                       area * a->tile * length(part) / taps);
}

// A product that sums over pixels has a row of words for each PER_WORD of them.
typedef struct {
    const float *at;
    ptrdiff_t step;
} pixel_rows;

// These three bring a tile's operands into the form that is multiplied. The first two fill b, or point it at the tensor.
#ifdef BF16_DOT
INLINE void fetch_patches(const conv_args *a, factor_block *b) {
    if (a->size == 1) *b = factors_of(&a->x, b->pixels, b->channels);
    else gather_patches(a, b);
}

INLINE void fetch_dy(const conv_args *a, factor_block *b) {
    const block y = block_of(&a->y, b->pixels, b->channels);
    if (a->fused.fuse == FUSE_GRADIENT) gradient_block(&a->fused.norm, &y, b);
    else *b = y;
}

// Pairs each pixel with the next, and an odd last one with zeros.
OUTLINE pixel_rows rows_of(const factor_block *b, float *scratch) {
    const int channels = length(b->channels);
    const ptrdiff_t stride = b->stride, step = tile_stride(channels);
    const element *from = b->at;
    float *to = scratch;
    int left = length(b->pixels);
    if (channels <= LANES)
        for (; left > 1; left -= 2, from += 2 * stride, to += step) store(to, pair_one(from, from + stride, channels));
    for (; left > 1; left -= 2, from += 2 * stride, to += step) {
        int c = 0;
        for (; c + 2 * LANES <= channels; c += 2 * LANES) pair_two(to + c, from + c, from + stride + c);
        for (; c < channels; c += LANES) store(to + c, pair_one(from + c, from + stride + c, channels - c));
    }
    for (int c = 0; left && c < channels; c += LANES) store(to + c, pair_elements(read_some(from + c, channels - c), splat(0)));
    return (pixel_rows){scratch, step};
}
#else
INLINE void fetch_patches(const conv_args *a, factor_block *b) {
    if (a->size == 1) read_block(&a->x, b);
    else gather_patches(a, b);
}

INLINE void fetch_dy(const conv_args *a, factor_block *b) { fetch_gradient(&a->fused, &a->y, b); }

INLINE pixel_rows rows_of(const factor_block *b, float *scratch __attribute__((unused))) { return (pixel_rows){b->at, b->stride}; }
#endif

// The product of some rows of factors with some columns of packed weights. Each column has `depth` weights, and
// the rows meet those from the kth on.
INLINE product weighted(const factor_block *rows, const float *weights, ptrdiff_t depth, int k, span columns) {
    const ptrdiff_t words = parts(depth, PER_WORD);
    return (product){.rows = length(rows->pixels),
                     .columns = length(columns),
                     .depth = parts(length(rows->channels), PER_WORD),
                     .entries = FACTORS,
                     .a = (const float *)rows->at,
                     .a_row = rows->stride / PER_WORD,
                     .a_step = 1,
                     .b = weights + columns.first * words + k / PER_WORD * PANEL,
                     .b_step = PANEL,
                     .b_panel = words * PANEL};
}

// A 1x1 convolution commutes with upsampling, so upsampled channels can be multiplied on a quarter of the pixels.
// Here x is the map before upsampling, and depth_block is all of the filter's input channels. A task is a tile.
// It reads x in place, so it is only for the levels with the bf16 dot product.
KERNEL(dense_coarse) {
    const conv_args *a = args;
    const factor_block rows = factors_of(&a->x, part_of(pixels_of(&a->x), a->tile, task), (span){0, a->x.c});
    product p = weighted(&rows, a->weights, a->depth_block, 0, (span){0, a->y.c});
    p.c = a->coarse + rows.pixels.first * a->y.c, p.c_row = a->y.c;
    multiply(&p);
}

// Starts a tile's sums from dense_coarse's, upsampled.
OUTLINE void upsample_sums(const conv_args *a, span tile, span channels, float *sums, ptrdiff_t stride) {
    position p = position_of(&a->y, tile.first);
    for (int i = 0; i < length(tile); i++, advance(&a->y, &p)) {
        const ptrdiff_t pixel = (p.image * a->y.h + p.row) / 2 * (a->y.w / 2) + p.column / 2;
        copy_floats(sums + i * stride, a->coarse + pixel * a->y.c + channels.first, length(channels));
    }
}

// Also the data gradient at stride 1, which is a convolution with the backward weights.
KERNEL(dense_forward) {
    const conv_args *a = args;
    const int blocks = parts(a->y.c, a->channel_block), chunk = task / blocks, depth = a->size * a->size * a->x.c;
    const span channels = part_of(a->y.c, a->channel_block, task % blocks), pixels = part_of(pixels_of(&a->y), a->chunk, chunk);
    const ptrdiff_t sum_stride = tile_stride(a->channel_block);
    float *sums = scratch + a->tile * row_words(a->depth_block);
    begin_chunk(&a->fused, chunk, channels);
    for (ptrdiff_t first = pixels.first; first < pixels.end; first += a->tile) {
        span tile = {first, least(first + a->tile, pixels.end)};
        block result = result_block(&a->fused, &a->y, tile, channels, sums + a->tile * sum_stride);
        if (PAIRED && a->coarse) upsample_sums(a, tile, channels, sums, sum_stride);
        for (int k = a->coarse_depth; k < depth; k += a->depth_block) {
            span part = {k, least(k + a->depth_block, depth)};
            factor_block patches = factors_in(scratch, a->depth_block, tile, part);
            if (a->size == 1 && sizeof(element) == sizeof(factor)) patches = factors_of(&a->x, tile, part);
            else fetch_patches(a, &patches);
            product p = weighted(&patches, a->weights, depth, k, channels);
            p.c = sums, p.c_row = sum_stride;
            if (task % blocks == blocks - 1) p.next[0] = next_input(a, tile, part);
            if (k == 0 && blocks == 1) p.next[1] = norm_output(&a->fused, tile);
            aim_at(&p, result.at, result.stride, a->add, k == 0, part.end == depth);
            multiply(&p);
        }
        finish_block(&a->fused, chunk, &result);
    }
}

// The gradient that a fused NormBackward reads for the tile after this one, if it lies in one piece.
INLINE upcoming next_window(const fusion *f, span tile) {
    const segment *s = f->norm.segments;
    if (f->fuse != FUSE_GRADIENT || s->stride[0] != s->end - s->first) return (upcoming){0};
    return elements_at(s->at[0] + tile.end * s->stride[0] + s->first, length(tile) * s->stride[0]);
}

// A chunk's share of one block of the weight gradient. With dx, the filter is 1x1 and the block has all of y's
// channels, so the data gradient comes from the same tile.
KERNEL(dense_backward) {
    const conv_args *a = args;
    const ptrdiff_t depth = a->size * a->size * a->x.c, patch_stride = tile_stride(a->depth_block);
    const int across = parts(depth, a->depth_block), blocks = across * parts(a->y.c, a->channel_block), chunk = task / blocks;
    const span channels = part_of(a->y.c, a->channel_block, task % blocks / across);
    const span part = part_of(depth, a->depth_block, task % across), pixels = part_of(pixels_of(&a->y), a->chunk, chunk);
    const span outs = {channels.first, least(channels.end, a->outs)}; // without the padding
    float *patch_room = scratch + a->tile * row_words(a->channel_block), *dy_pairs = patch_room + a->tile * patch_stride;
    float *patch_pairs = dy_pairs + a->tile / 2 * tile_stride(a->channel_block);
    for (ptrdiff_t first = pixels.first; first < pixels.end; first += a->tile) {
        span tile = {first, least(first + a->tile, pixels.end)};
        factor_block dy = factors_in(scratch, a->channel_block, tile, channels),
                     patches = factors_in(patch_room, a->depth_block, tile, part);
        fetch_dy(a, &dy);
        const pixel_rows dy_rows = rows_of(&dy, dy_pairs);
        const upcoming next_dy = elements_at(a->y.at + tile.end * a->y.c, length(channels) == a->y.c ? a->tile * a->y.c : 0);
        if (a->dx) {
            dy.channels = outs;
            product p = weighted(&dy, a->weights, a->outs, 0, part);
            p.c = patch_room, p.c_row = patch_stride;
            p.next[0] = elements_at(a->x.at + first * depth, length(tile) * depth);
            aim_at(&p, a->dx + first * depth + part.first, depth, a->add, true, true);
            multiply(&p);
        }
        fetch_patches(a, &patches);
        const pixel_rows patch_rows = rows_of(&patches, patch_pairs);
        multiply(&(product){
            .rows = length(outs),
            .columns = length(part),
            .depth = parts(length(tile), PER_WORD),
            .entries = FACTORS,
            .a = dy_rows.at,
            .a_row = 1,
            .a_step = dy_rows.step,
            .b = patch_rows.at,
            .b_step = patch_rows.step,
            .b_panel = PANEL,
            .c = a->partials + ((ptrdiff_t)chunk * a->outs + channels.first) * depth + part.first,
            .c_row = depth,
            .add = first > pixels.first,
            .next = {next_dy, a->dx ? next_window(&a->fused, tile) : next_input(a, tile, across == 1 ? part : (span){0, 0})}});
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
    const factor_block around = factors_in(scratch, 4 * outs, tile, (span){0, 4 * outs});
    const ptrdiff_t result_stride = tile_stride(a->channel_block);
    float *result = scratch + a->tile * row_words(4 * outs);
    const position start = position_of(dy, tile.first);

    position p = start;
    for (int i = 0; i < length(tile); i++, advance(dy, &p))
        for (int n = 0; n < 4; n++) {
            int row = p.row + neighbours[n].row, column = p.column + neighbours[n].column;
            factor *to = around.at + i * around.stride + n * outs;
            if (row < dy->h && column < dy->w) read_factors(to, 0, pixel_at(dy, p.image, row, column), 0, 1, outs);
            else zero_factors(to, outs);
        }
    for (int q = 0; q < 4; q++) {
        const factor_block needed = {around.at + classes[q].neighbour * outs, around.stride, tile, {0, classes[q].count * outs}};
        product sums = weighted(&needed, a->weights, 9 * outs, classes[q].slot * outs, channels);
        sums.c = result, sums.c_row = result_stride;
        if (q == 3 && task % blocks == blocks - 1) sums.next[0] = elements_at(dy->at + (tile.end + dy->w) * outs, a->tile * outs);
        multiply(&sums);
        p = start;
        for (int i = 0; i < length(tile); i++, advance(dy, &p)) {
            element *to = pixel_at(&dx, p.image, 2 * p.row + q / 2, 2 * p.column + q % 2) + channels.first;
            for (int c = 0; c < length(channels); c += LANES) {
                if (q % 2 == 0) __builtin_prefetch(to + c + dx.c, 1, 2); // for the next class
                write_or_add(to + c, load(result + i * result_stride + c), length(channels) - c, a->add);
            }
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
        for (int j = 0; j < count; j += LANES) {
            __builtin_prefetch(from + a->count + j);
            store_some(to + j, load_some(to + j, count - j) + load_some(from + j, count - j), count - j);
        }
    }
}
