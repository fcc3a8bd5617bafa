// Winograd's transforms along one axis. Applied to columns and then to rows, they transform a tile.
//
//   scheme    inputs  points  outputs  products in a tile, against the direct way's 144
//   SAME      6       6       4        36
//   HALVING   9       9       4        81   a convolution with stride 2
//   DOUBLING  5       9       8        81   its data gradient
//
// SAME is F(4, 3). At stride 2 the outer taps fall on every other input, which is F(4, 2) on five points,
// and the middle tap takes four more. Those share one transformed weight.
// HALVING chooses those four so that their products add to four of the first five, which leaves 25 sums in a tile.
#pragma once
#include "vec.h"

enum { MAX_POINTS = 9, FILTER_POINTS = 6 };

INLINE int line_inputs(int scheme) { return scheme == WINOGRAD_SAME ? 6 : scheme == WINOGRAD_HALVING ? 9 : 5; }
INLINE int line_points(int scheme) { return scheme == WINOGRAD_SAME ? 6 : 9; }
INLINE int line_sums(int scheme) { return scheme == WINOGRAD_HALVING ? 5 : line_points(scheme); }
INLINE int line_outputs(int scheme) { return scheme == WINOGRAD_DOUBLING ? 8 : 4; }

// The points whose products make up a sum.
typedef struct {
    int count, points[2];
} summands;

INLINE summands summands_of(int scheme, int sum) {
    if (scheme != WINOGRAD_HALVING || sum == 3) return (summands){1, {sum}};
    return (summands){2, {sum, 5 + least(sum, 3)}};
}

// Where the inputs of a tile start.
INLINE int line_start(int scheme, int tile) {
    return scheme == WINOGRAD_SAME ? 4 * tile - 1 : scheme == WINOGRAD_HALVING ? 8 * tile - 1 : 4 * tile;
}

// F(4, 3) evaluates at 0, ±A, ±B and infinity. These round several times less than the usual 1 and 2.
// F(4, 2) evaluates at 0, ±1, 1/2 and infinity.
static const float A = 0.625f, B = 1.5f;

INLINE void transform_inputs(const int scheme, const vec *d, vec *v) {
    if (scheme == WINOGRAD_SAME) {
        vec even_a = d[4] - B * B * d[2], odd_a = d[3] - B * B * d[1], even_b = d[4] - A * A * d[2], odd_b = d[3] - A * A * d[1];
        v[0] = d[4] - (A * A + B * B) * d[2] + A * A * B * B * d[0];
        v[1] = even_a + A * odd_a, v[2] = even_a - A * odd_a;
        v[3] = even_b + B * odd_b, v[4] = even_b - B * odd_b;
        v[5] = d[5] - (A * A + B * B) * d[3] + A * A * B * B * d[1];
        return;
    }
    const int s = scheme == WINOGRAD_HALVING ? 2 : 1;
    vec low = d[2 * s] - 0.5f * d[s], high = d[3 * s] - 0.5f * d[2 * s];
    v[3] = d[3 * s] - d[s];
    v[0] = v[3] + 0.5f * (d[0] - d[2 * s]);
    v[1] = high + low, v[2] = high - low;
    v[4] = d[4 * s] - d[2 * s] - 0.5f * v[3];
    if (scheme == WINOGRAD_DOUBLING) {
        EACH(i, 4) v[5 + i] = d[i];
        return;
    }
    v[5] = d[1] - d[5], v[8] = d[7] - d[3];
    v[6] = 0.5f * (d[5] + d[3]), v[7] = d[5] - v[6];
}

INLINE void transform_products(const int scheme, const vec *m, vec *y) {
    vec sum = m[1] + m[2], difference = m[1] - m[2];
    if (scheme == WINOGRAD_SAME) {
        vec sum_b = m[3] + m[4], difference_b = m[3] - m[4];
        y[0] = m[0] + sum + sum_b;
        y[1] = A * difference + B * difference_b;
        y[2] = A * A * sum + B * B * sum_b;
        y[3] = m[5] + A * A * A * difference + B * B * B * difference_b;
        return;
    }
    vec outer[4] = {m[0] + sum + m[3], difference + 0.5f * m[3], sum + 0.25f * m[3], m[4] + difference + 0.125f * m[3]};
    EACH(i, 4) {
        if (scheme == WINOGRAD_HALVING) y[i] = outer[i];
        else y[2 * i] = m[5 + i], y[2 * i + 1] = outer[i];
    }
}

// The transpose of transform_products, for SAME and DOUBLING.
INLINE void expand_outputs(const int scheme, const vec *y, vec *m) {
    if (scheme == WINOGRAD_SAME) {
        vec even_a = y[0] + A * A * y[2], odd_a = y[1] + A * A * y[3], even_b = y[0] + B * B * y[2], odd_b = y[1] + B * B * y[3];
        m[0] = y[0], m[5] = y[3];
        m[1] = even_a + A * odd_a, m[2] = even_a - A * odd_a;
        m[3] = even_b + B * odd_b, m[4] = even_b - B * odd_b;
        return;
    }
    vec even = y[1] + y[5], odd = y[3] + y[7];
    m[0] = y[1], m[4] = y[7];
    m[1] = even + odd, m[2] = even - odd;
    m[3] = y[1] + 0.5f * y[3] + 0.25f * y[5] + 0.125f * y[7];
    EACH(i, 4) m[5 + i] = y[2 * i];
}

// The share of a tap in a point of the transformed filter.
INLINE float tap_share(const bool strided, int point, int tap) {
    const float a = 1 / (2 * A * A * (A * A - B * B)), b = 1 / (2 * B * B * (B * B - A * A));
    const float shares[2][FILTER_POINTS][3] = {
        {{1 / (A * A * B * B), 0, 0},
         {a, a * A, a * A * A},
         {a, -a * A, a * A * A},
         {b, b * B, b * B * B},
         {b, -b * B, b * B * B},
         {0, 0, 1}},
        {{2, 0, 0}, {1, 0, 1}, {-1 / 3.0f, 0, 1 / 3.0f}, {-8 / 3.0f, 0, -4 / 3.0f}, {0, 0, 1}, {0, 1, 0}},
    };
    return shares[strided][point][tap];
}

// Takes three taps to a filter's points, or, transposed, the points' gradients to those of the taps.
INLINE void transform_filter(const bool strided, const bool transposed, const vec *from, vec *to) {
    const int inputs = transposed ? FILTER_POINTS : 3, outputs = transposed ? 3 : FILTER_POINTS;
    EACH(i, outputs) {
        to[i] = -splat(0);
        EACH(j, inputs) {
            const float share = transposed ? tap_share(strided, j, i) : tap_share(strided, i, j);
            if (share != 0) to[i] += share * from[j];
        }
    }
}
