// Takes tiles of pixels to Winograd's matrices, and back.
#pragma once
#include "dense.h"
#include "winograd_filters.h"

enum { INPUTS, EXPANSION, PRODUCTS }; // the transforms of tiles

// A rectangle of pixels.
typedef struct {
    element *at;
    int h, w;
    ptrdiff_t row_stride, stride;
} map_view;

// Finds the pixels of a square. Those outside the map are all at `outside`.
OUTLINE void locate_square(const map_view *map, int top, int left, int side, element *outside, element **pixels) {
    const ptrdiff_t stride = map->stride;
    for (int row = top; row < top + side; row++) {
        element *at = map->at + row * map->row_stride + left * stride;
        const unsigned width = row >= 0 && row < map->h ? map->w : 0;
        for (int column = left; column < left + side; column++, at += stride) *pixels++ = (unsigned)column < width ? at : outside;
    }
}

// A tile on its way to or from the matrices.
typedef struct {
    element *pixels[MAX_POINTS * MAX_POINTS];
    ptrdiff_t later; // from a pixel to the one to prefetch
    float *points;
    ptrdiff_t stride; // between points
    span channels;
    const float *balance; // if set, a factor for each channel of the inputs
    bool add;
} tile_job;

INLINE void scatter_tile(const int scheme, const int transform, const bool balances, const tile_job *t) {
    const ptrdiff_t stride = t->stride, later = t->later;
    const span channels = t->channels;
    const int side = transform == INPUTS ? line_inputs(scheme) : line_outputs(scheme), count = line_points(scheme);
    for (int next = channels.first; next < channels.end; next += LANES) {
        const int c = within(next, channels.end);
        const vec balance = balances ? load_channels(t->balance + c, channels.end - c) : splat(1);
        vec half[MAX_POINTS][MAX_POINTS], in[MAX_POINTS], out[MAX_POINTS];
        for (int j = 0; j < side; j++) {
            EACH(i, side) {
                __builtin_prefetch(t->pixels[i * side + j] + c + later, 0, 2);
                in[i] = read_channels(t->pixels[i * side + j] + c, channels.end - c) * balance;
            }
            if (transform == INPUTS) transform_inputs(scheme, in, out);
            else expand_outputs(scheme, in, out);
            EACH(i, count) half[i][j] = out[i];
        }
        float *to = t->points + c;
        for (int i = 0; i < count; i++) {
            if (transform == INPUTS) transform_inputs(scheme, half[i], out);
            else expand_outputs(scheme, half[i], out);
            EACH(j, count) {
                if (!balances) __builtin_prefetch(to + 2 * LINE, 1); // else the points stay in scratch
                store(to, out[j]);
                to += stride;
            }
        }
    }
}

INLINE void gather_tile(const int scheme, const tile_job *t) {
    const ptrdiff_t stride = t->stride, later = t->later;
    const span channels = t->channels;
    const int side = line_outputs(scheme), count = line_sums(scheme);
    for (int c = channels.first; c < channels.end; c += LANES) {
        vec half[MAX_POINTS][MAX_POINTS], in[MAX_POINTS], out[MAX_POINTS];
        const float *from = t->points + c;
        for (int i = 0; i < count; i++) {
            EACH(j, count) {
                __builtin_prefetch(from + 2 * LINE);
                in[j] = load_channels(from, channels.end - c);
                from += stride;
            }
            transform_products(scheme, in, out);
            EACH(j, side) half[j][i] = out[j];
        }
        for (int j = 0; j < side; j++) {
            transform_products(scheme, half[j], out);
            if (t->add) EACH(i, side) out[i] += read_channels(t->pixels[i * side + j] + c, channels.end - c);
            EACH(i, side) __builtin_prefetch(t->pixels[i * side + j] + c + later, 1, 2);
            if (c + LANES <= channels.end) EACH(i, side) write_all(t->pixels[i * side + j] + c, out[i]);
            else EACH(i, side) write_channels(t->pixels[i * side + j] + c, out[i], channels.end - c);
        }
    }
}

OUTLINE void transform_tile(int scheme, int transform, const tile_job *t) {
    if (transform == PRODUCTS) {
        if (scheme == WINOGRAD_SAME) gather_tile(WINOGRAD_SAME, t);
        else if (scheme == WINOGRAD_HALVING) gather_tile(WINOGRAD_HALVING, t);
        else gather_tile(WINOGRAD_DOUBLING, t);
    } else if (PAIRED && t->balance) {
        if (scheme == WINOGRAD_SAME) scatter_tile(WINOGRAD_SAME, INPUTS, true, t);
        else scatter_tile(WINOGRAD_HALVING, INPUTS, true, t);
    } else if (transform == INPUTS) {
        if (scheme == WINOGRAD_SAME) scatter_tile(WINOGRAD_SAME, INPUTS, false, t);
        else if (scheme == WINOGRAD_HALVING) scatter_tile(WINOGRAD_HALVING, INPUTS, false, t);
        else scatter_tile(WINOGRAD_DOUBLING, INPUTS, false, t);
    } else {
        if (scheme == WINOGRAD_SAME) scatter_tile(WINOGRAD_SAME, EXPANSION, false, t);
        else scatter_tile(WINOGRAD_DOUBLING, EXPANSION, false, t);
    }
}

// Some tiles that lie side by side, as a range of their columns, from the tile that is `first` in the matrices.
typedef struct {
    int image, row, first;
    span columns;
} tile_row;

// Finds the tiles from `tile` up to the end of its row, or `end`.
INLINE tile_row tile_row_at(const winograd_args *a, int tile, int end, int batch_first) {
    const int row = tile / a->across, column = tile % a->across;
    return (tile_row){row / a->down, row % a->down, tile - batch_first, {column, least(a->across, column + end - tile)}};
}

INLINE void scatter_row(const winograd_args *a, int transform, tile_row r, tile_job *job, float *scratch) {
    tensor map = transform == INPUTS ? a->from : a->to;
    if (transform == EXPANSION) map.at = a->x;
    const matrices *m = transform == INPUTS ? &a->inputs : &a->expanded;
    const int side = transform == INPUTS ? line_inputs(a->scheme) : line_outputs(a->scheme);
    const int pitch = transform == INPUTS ? line_start(a->scheme, 1) - line_start(a->scheme, 0) : side;
    const int margin = transform == INPUTS ? line_start(a->scheme, 0) : 0, points = line_points(a->scheme) * line_points(a->scheme);
    const bool fixes = PAIRED && a->fixed_inputs;
    job->later = pitch * map.stride * most(1, 64 / map.c);
    job->balance = fixes ? a->balance : NULL;
    job->stride = fixes ? tile_stride(map.c) : m->point;
    const map_view image = {pixel_at(&map, r.image, 0, 0), map.h, map.w, map.w * map.stride, map.stride};
    float *row = m->at + r.first * m->row;
    for (int i = r.columns.first; i < r.columns.end; i++, row += m->row) {
        locate_square(&image, r.row * pitch + margin, i * pitch + margin, side, (element *)scratch, job->pixels);
        job->points = fixes ? scratch + a->room : row;
        transform_tile(a->scheme, transform, job);
        if (fixes) fix_rows(&(rows_to_fix){row, job->points, NULL, m->point, job->stride, map.c}, points);
    }
}

// Statistics are added to those of `chunk`.
INLINE void gather_row(const winograd_args *a, tile_row r, tile_job *job, int chunk, float *scratch) {
    const int side = line_outputs(a->scheme), top = r.row * side, left = r.columns.first * side;
    const int height = least(side, a->to.h - top), width = least(r.columns.end * side, a->to.w) - left;
    const ptrdiff_t corner = ((ptrdiff_t)r.image * a->to.h + top) * a->to.w + left;
    const block first = result_block(&a->fused, &a->to, (span){corner, corner + width}, job->channels, scratch + a->room);
    const ptrdiff_t row_stride = (a->fused.fuse == FUSE_ACTIVATE ? width : a->to.w) * first.stride;
    const map_view results = {first.at - job->channels.first, height, width, row_stride, first.stride};
    job->later = side * first.stride * most(1, 64 / a->to.c);
    job->stride = a->products.point;
    for (int i = 0; i < length(r.columns); i++) {
        locate_square(&results, 0, i * side, side, (element *)scratch, job->pixels);
        job->points = a->products.at + (r.first + i) * a->products.row;
        transform_tile(a->scheme, PRODUCTS, job);
    }
    for (int row = 0; row < height; row++) {
        const ptrdiff_t pixel = corner + row * a->to.w;
        finish_block(&a->fused, chunk, &(block){first.at + row * row_stride, first.stride, {pixel, pixel + width}, job->channels});
    }
}

// Transforms some tiles of the batch that starts at `first`. Scratch begins with the pixel that stands for those outside the map.
OUTLINE void transform_tiles(const winograd_args *a, int transform, int first, span tiles, span channels, int chunk, float *scratch) {
    tile_job job;
    job.channels = channels, job.add = a->add;
    zero_elements((element *)scratch + channels.first, length(channels));
    for (int tile = tiles.first; tile < tiles.end;) {
        const tile_row r = tile_row_at(a, tile, tiles.end, first);
        if (transform == PRODUCTS) gather_row(a, r, &job, chunk, scratch);
        else scatter_row(a, transform, r, &job, scratch);
        tile += length(r.columns);
    }
}
