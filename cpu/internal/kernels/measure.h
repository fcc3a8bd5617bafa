// The sums that BatchNorm's statistics come from.
#pragma once
#include "block.h"
#include "dot.h"

INLINE double *sums_of(const norm_args *n, int chunk) { return n->sums + (ptrdiff_t)chunk * 2 * n->x.c; }

INLINE void clear_sums(const norm_args *n, int chunk, span channels) {
    EACH(i, 2) memset(sums_of(n, chunk) + i * n->x.c + channels.first, 0, length(channels) * sizeof(double));
}

enum { MEASURED_RUN = 128 }; // pixels summed in float32

#ifdef BF16_DOT
INLINE void add_doubled(double *to, vec v, int left) {
    float lanes[LANES];
    store(lanes, v);
    for (int i = 0; i < least(left, LANES); i += DOUBLES) *(dvec *)(to + i) += load_doubled(lanes + i);
}

// Sums `vectors` vectors of channels, two pixels to a dot product. Only a lone vector may be short.
INLINE void measure_pairs(const int vectors, const element *x, ptrdiff_t stride, int pixels, int left, double *sums, double *squares) {
    enum { CHAINS = 4 }; // of each kind, which hide the latency
    const vec ones = pair_elements(splat(1), splat(1));
    const int at_once = 2 * CHAINS / vectors;
    vec sum[CHAINS] = {0}, square[CHAINS] = {0};
    for (; pixels >= at_once; pixels -= at_once, x += at_once * stride) {
        float pairs[CHAINS * LANES];
        EACH(i, CHAINS / vectors) {
            if (vectors == 2) pair_two(pairs + 2 * i * LANES, x + 2 * i * stride, x + (2 * i + 1) * stride);
            else store(pairs + i * LANES, pair_one(x + 2 * i * stride, x + (2 * i + 1) * stride, left));
        }
        EACH(i, CHAINS) {
            const vec pair = load(pairs + i * LANES);
            sum[i] = add_dots(sum[i], pair, ones), square[i] = add_dots(square[i], pair, pair);
        }
    }
    for (; pixels > 0; pixels--, x += stride)
        EACH(j, vectors) {
            const vec v = read_some(x + j * LANES, left);
            sum[j] += v, square[j] += v * v;
        }
    EACH(j, vectors) {
        EACH(i, CHAINS) if (i > j && i % vectors == j) sum[j] += sum[i], square[j] += square[i];
        add_doubled(sums + j * LANES, sum[j], left);
        add_doubled(squares + j * LANES, square[j], left);
    }
}

// Adds the values and their squares to a chunk's sums. A mean far from zero costs no digits of the variance:
// the values then share an exponent, and a run of their 16-bit squares sums exactly in float32.
OUTLINE void measure_block(const norm_args *n, int chunk, const block *b) {
    double *sums = sums_of(n, chunk), *squares = sums + n->x.c;
    for (ptrdiff_t first = b->pixels.first; first < b->pixels.end; first += MEASURED_RUN) {
        const int count = least(MEASURED_RUN, b->pixels.end - first), end = b->channels.end;
        int c = b->channels.first;
        for (; c + 2 * LANES <= end; c += 2 * LANES)
            measure_pairs(2, in_block(b, first, c), b->stride, count, LANES, sums + c, squares + c);
        for (; c < end; c += LANES) measure_pairs(1, in_block(b, first, c), b->stride, count, end - c, sums + c, squares + c);
    }
}
#else
// Adds the values and their squares to a chunk's sums. The float32 sums are of differences from the first
// pixel, so a mean far from zero costs no digits of the variance.
OUTLINE void measure_block(const norm_args *n, int chunk, const block *b) {
    double *restrict sums = sums_of(n, chunk), *restrict squares = sums + n->x.c;
    const ptrdiff_t stride = b->stride;
    for (ptrdiff_t first = b->pixels.first; first < b->pixels.end; first += MEASURED_RUN) {
        int count = least(MEASURED_RUN, b->pixels.end - first);
        for (int c = b->channels.first; c < b->channels.end; c += LANES) {
            int left = b->channels.end - c, p = 0;
            const element *x = in_block(b, first, c);
            vec pivot = read_channels(x, left), sum[4] = {0}, square[4] = {0};
            for (; p + 4 <= count; p += 4) EACH(i, 4) {
                vec d = read_channels(x + (p + i) * stride, left) - pivot;
                sum[i] += d, square[i] += d * d;
            }
            for (; p < count; p++) {
                vec d = read_channels(x + p * stride, left) - pivot;
                sum[0] += d, square[0] += d * d;
            }
            float lanes[3][LANES];
            store(lanes[0], pivot);
            store(lanes[1], sum[0] + sum[1] + (sum[2] + sum[3]));
            store(lanes[2], square[0] + square[1] + (square[2] + square[3]));
            for (int i = 0; i < least(left, LANES); i += DOUBLES) {
                const dvec origin = load_doubled(lanes[0] + i), offset = load_doubled(lanes[1] + i),
                           total = offset + (double)count * origin;
                *(dvec *)(sums + c + i) += total;
                *(dvec *)(squares + c + i) += load_doubled(lanes[2] + i) + origin * (offset + total);
            }
        }
    }
}
#endif
