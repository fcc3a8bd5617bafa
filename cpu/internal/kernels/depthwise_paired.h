// Depthwise convolutions at stride 1, on the levels that have the bf16 dot product. They take two rows at a time.
// Rows are paired lane by lane in scratch, so that one dot product takes two taps. A task is as in depthwise.h.
#pragma once
#include "depthwise.h"

#ifdef BF16_DOT
// A paired row is [width + 2][stride] words, with a column of zeros on either side. Pointers are to its first real column.
typedef struct {
    int width, channels;
    ptrdiff_t stride;
    float *above, *below; // for the results' rows r and r + 1: the rows r - 1 and r, and the rows r + 1 and r + 2
    float *of_x;          // in a backward pass: x's rows r and r + 1
    float *weights;       // [result row][above, below][column of the filter][stride]
    element *zeros;       // a pixel of them
    float *rest;          // of scratch
    const element *next_x; // the two rows to prefetch
    ptrdiff_t x_stride;
} paired_rows;

// Lays scratch out, and pairs the weights. Each result row meets four rows, of which one has no weight.
INLINE paired_rows begin_paired_rows(const conv_args *a, const band *b, const filter_taps *f, float *scratch) {
    const int width = a->x.w, channels = length(b->channels);
    const ptrdiff_t stride = parts(channels, LINE) * LINE, row = (width + 2) * stride;
    float *weights = scratch + 3 * row, *zeros = weights + 12 * stride;
    EACH(r, 3) EACH(side, 2) zero_floats(scratch + r * row + side * (row - stride), stride);
    zero_floats(zeros, stride);
    for (int c = 0; c < channels; c += LANES) {
        vec w[9];
        load_taps(f, c, channels - c, w);
        EACH(j, 3) {
            const vec zero = {0}, rows[8] = {w[j], w[3 + j], w[6 + j], zero, zero, w[j], w[3 + j], w[6 + j]};
            EACH(i, 4) store(weights + (3 * i + j) * stride + c, pair_floats(rows[2 * i], rows[2 * i + 1]));
        }
    }
    float *first = scratch + stride;
    return (paired_rows){
        .width = width, .channels = channels, .stride = stride, .x_stride = a->x.stride,
        .above = first, .below = first + row, .of_x = first + 2 * row,
        .weights = weights, .zeros = (element *)zeros, .rest = zeros + stride,
    };
}

// The rows `row` and `row + 1` of a band, without those outside the map.
INLINE span two_rows(const tensor *t, const band *b, int row) {
    const ptrdiff_t origin = b->image * t->h;
    return (span){(origin + least(most(row, 0), t->h)) * t->w, (origin + least(row + 2, t->h)) * t->w};
}

// Pairs such rows.
OUTLINE void pair_rows(const paired_rows *p, float *to, const block *rows, int row) {
    const int width = p->width, channels = p->channels, count = length(rows->pixels) / width;
    const bool has_first = row >= 0 && count > 0, has_second = row < 0 || count == 2;
    const element *first = has_first ? rows->at : p->zeros, *second = has_second ? rows->at + has_first * width * rows->stride : p->zeros;
    const ptrdiff_t first_step = has_first * rows->stride, second_step = has_second * rows->stride, stride = p->stride;
    for (int i = 0; i < width; i++, first += first_step, second += second_step, to += stride) {
        int c = 0;
        for (; c + 2 * LANES <= channels; c += 2 * LANES) pair_two(to + c, first + c, second + c);
        for (; c < channels; c += LANES) store(to + c, pair_one(first + c, second + c, channels - c));
    }
}

// Makes `below` the new `above`, and returns the room for the new `below`.
INLINE float *move_down(paired_rows *p) {
    float *room = p->above;
    p->above = p->below;
    return p->below = room;
}

// Adds a column of the two paired rows, times one of the filter, to the sum of each result row.
INLINE void weigh_pairs(vec sums[2], const vec start[2], const vec column[2], const vec w[12], const int j) {
    EACH(r, 2) sums[r] = add_dots(add_dots(start[r], column[0], w[6 * r + j]), column[1], w[6 * r + 3 + j]);
}

INLINE void convolve_channels(const paired_rows *p, const int rows, const bool add, int c, const block *out) {
    const ptrdiff_t stride = p->stride, out_stride = out->stride, out_row = p->width * out_stride;
    const int left = p->channels - c;
    const float *above = p->above + c, *below = p->below + c;
    const vec zeros[2] = {0};
    vec w[12], done[2], current[2], next[2], column[2] = {load(above), load(below)};
    EACH(i, 12) w[i] = load(p->weights + i * stride + c);
    weigh_pairs(current, zeros, column, w, 1);
    weigh_pairs(next, zeros, column, w, 0);
    element *to = out->at + c;
    // The two vectors of a cache line each prefetch one of the next two rows, which spreads that evenly.
    const int lone = p->channels <= LANES, half = c / LANES % 2;
    const ptrdiff_t x_stride = p->x_stride, x_row = p->width * x_stride;
    const element *next_x = p->next_x + half * x_row + c;
    for (int i = p->width; i > 0; i--, to += out_stride, next_x += x_stride) {
        fetch_below(next_x, lone * (i % 2) * x_row);
        fetch_below(to, (2 + half + lone * (i % 2)) * out_row);
        column[0] = load(above += stride), column[1] = load(below += stride);
        weigh_pairs(done, current, column, w, 2);
        weigh_pairs(current, next, column, w, 1);
        weigh_pairs(next, zeros, column, w, 0);
        EACH(r, rows) write_or_add(to + r * out_row, done[r], left, add);
    }
}

// `out` has two rows, or one at the map's end.
OUTLINE void convolve_pairs(const paired_rows *p, const block *out, bool add) {
    for (int c = 0; c < p->channels; c += LANES) {
        if (length(out->pixels) == p->width) convolve_channels(p, 1, add, c, out);
        else if (add) convolve_channels(p, 2, true, c, out);
        else convolve_channels(p, 2, false, c, out);
    }
}

// Adds to each tap its sum of x's two rows times the rows around them.
OUTLINE void correlate_pairs(const paired_rows *p, const filter_taps *f) {
    const ptrdiff_t stride = p->stride;
    for (int c = 0; c < p->channels; c += LANES) {
        vec sum[9] = {0};
        for (ptrdiff_t i = c; i < p->width * stride; i += stride) {
            const vec above = load(p->above + i), below = load(p->below + i);
            const vec dy[3] = {above, (vec)((uvec)above >> 16 | (uvec)below << 16), below};
            EACH(t, 9) sum[t] = add_dots(sum[t], dy[t / 3], load(p->of_x + i + (1 - t % 3) * stride));
        }
        EACH(t, 9) put_channels(f->at + t * f->step + c, sum[t], p->channels - c, true);
    }
}

INLINE void pair_rows_of_x(const conv_args *a, const band *b, paired_rows *p, float *to, int row) {
    const block x = block_of(&a->x, two_rows(&a->x, b, row), b->channels);
    pair_rows(p, to, &x, row);
    p->next_x = x.at + length(x.pixels) * x.stride;
}

// A band starts at an even row.
KERNEL(paired_depthwise_forward) {
    const conv_args *a = args;
    const band b = band_of(a, task);
    paired_rows p = begin_paired_rows(a, &b, &(filter_taps){(float *)a->weights + b.channels.first, a->x.c, {0, 3}}, scratch);
    begin_chunk(&a->fused, b.chunk, b.channels);
    pair_rows_of_x(a, &b, &p, p.below, b.rows.first - 1);
    for (int row = b.rows.first; row < b.rows.end; row += 2) {
        pair_rows_of_x(a, &b, &p, move_down(&p), row + 1);
        const block result = result_block(&a->fused, &a->y, two_rows(&a->y, &b, row), b.channels, p.rest);
        convolve_pairs(&p, &result, false);
        finish_block(&a->fused, b.chunk, &result);
    }
}

KERNEL(paired_depthwise_backward) {
    const conv_args *a = args;
    const band b = band_of(a, task);
    filter_taps weights, sums;
    begin_gradients(a, &b, &weights, &sums);
    paired_rows p = begin_paired_rows(a, &b, &weights, scratch);
    for (int row = b.rows.first - 2; row < b.rows.end; row += 2) {
        factor_block dy = factors_in(p.rest, p.channels, two_rows(&a->y, &b, row + 1), b.channels);
        if (length(dy.pixels) > 0) fetch_dy(a, &dy);
        pair_rows(&p, move_down(&p), &dy, row + 1);
        if (row < b.rows.first) continue;

        pair_rows_of_x(a, &b, &p, p.of_x, row);
        correlate_pairs(&p, &sums);
        if (!a->dx) continue;
        block dx = block_of(&a->x, two_rows(&a->x, &b, row), b.channels);
        dx.at = a->dx + (dx.at - a->x.at);
        convolve_pairs(&p, &dx, a->add);
    }
}
#else
#define paired_depthwise_forward NULL
#define paired_depthwise_backward NULL
#endif
