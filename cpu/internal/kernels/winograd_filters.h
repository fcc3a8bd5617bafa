// Winograd's transforms of filters, and of their gradients.
#pragma once
#include "gemm.h"
#include "winograd_lines.h"

// The taps of each parity class of strided_backward in turn.
static const int STRIDED_TAPS[9] = {4, 3, 5, 7, 1, 6, 8, 2, 0};

// The stem's channels are no multiple of 8, so their last vector overlaps the one before.
INLINE int within(int c, int end) { return LANES == 8 ? least(c, end - LANES) : c; }

// Finds the taps in a panel of packed weights, `count` values each.
INLINE void locate_taps(bool by_parity, float *panel, ptrdiff_t count, float *taps[9]) {
    for (int slot = 0; slot < 9; slot++) taps[by_parity ? 8 - STRIDED_TAPS[slot] : slot] = panel + slot * count;
}

// Between the nine taps and the 36 points of `count` consecutive weights.
INLINE void transform_filters(const bool strided, const bool transposed, float *const taps[9], float *points, ptrdiff_t stride, int count) {
    for (int next = 0; next < count; next += LANES) {
        const int e = within(next, count);
        vec half[FILTER_POINTS][FILTER_POINTS], in[FILTER_POINTS], out[FILTER_POINTS];
        const int inputs = transposed ? FILTER_POINTS : 3, outputs = transposed ? 3 : FILTER_POINTS;
        for (int i = 0; i < inputs; i++) {
            EACH(j, inputs) {
                const float *from = (transposed ? points + (i * inputs + j) * stride : taps[i * inputs + j]) + e;
                __builtin_prefetch(from + 4 * LINE);
                in[j] = load_channels(from, count - e);
            }
            transform_filter(strided, transposed, in, out);
            EACH(j, outputs) half[j][i] = out[j];
        }
        for (int j = 0; j < outputs; j++) {
            transform_filter(strided, transposed, half[j], out);
            EACH(i, outputs) {
                float *to = (transposed ? taps[i * outputs + j] : points + (i * outputs + j) * stride) + e;
                __builtin_prefetch(to + 4 * LINE, 1);
                store_channels(to, out[i], count - e);
            }
        }
    }
}

OUTLINE void filter_points(bool strided, float *const taps[9], float *points, ptrdiff_t stride, int count) {
    if (strided) transform_filters(true, false, taps, points, stride, count);
    else transform_filters(false, false, taps, points, stride, count);
}

// One row of the transformed filter's points, for a vector of weights.
INLINE void point_row(const bool strided, const int row, float *const taps[9], ptrdiff_t at, vec points[FILTER_POINTS]) {
    vec line[3];
    EACH(j, 3) {
        line[j] = -splat(0);
        EACH(i, 3) if (tap_share(strided, row, i) != 0) line[j] += tap_share(strided, row, i) * load(taps[3 * i + j] + at);
    }
    transform_filter(strided, false, line, points);
}

// Writes the offset of each column of a panel in fixed point: see fixed_product.h.
OUTLINE void write_offsets(float *panel, int words) {
    vec products[2] = {0};
    for (int group = 0; group + WORD_GROUP <= words; group += WORD_GROUP)
        EACH(step, CROSSED_WORDS / 2) EACH(j, 2) {
            const float *first = panel + (group + 2 * step) * PANEL + j * LANES;
            products[j] = add_fixed_dots(products[j], load(first), load(first + PANEL));
        }
    EACH(j, 2) store(panel + (words + OFFSET_WORD) * PANEL + j * LANES, (vec)-(uvec)products[j]);
}

// Transforms a panel into fixed point. Working each point out twice is quicker than storing it as a float.
INLINE void fix_panel(const bool strided, float *const taps[9], int depth, float *to, ptrdiff_t stride) {
    EACH(row, FILTER_POINTS) {
        vec per_unit[2][FILTER_POINTS], first[FILTER_POINTS], second[FILTER_POINTS];
        float *points = to + row * FILTER_POINTS * stride;
        for (int half = 0; half < 2; half++) {
            vec squares[FILTER_POINTS] = {0}, largest[FILTER_POINTS] = {0};
            for (ptrdiff_t k = 0; k < depth; k++) {
                point_row(strided, row, taps, k * PANEL + half * LANES, first);
                EACH(j, FILTER_POINTS) {
                    const vec square = first[j] * first[j];
                    squares[j] += square, largest[j] = vmax(largest[j], square);
                }
            }
            EACH(j, FILTER_POINTS) {
                const vec units = units_for_adding(squares[j], largest[j]);
                store(points + j * stride + (depth / 2 + UNIT_WORD) * PANEL + half * LANES, units);
                per_unit[half][j] = 1 / units;
            }
        }
        for (ptrdiff_t k = 0; k < depth; k += 2)
            for (int half = 0; half < 2; half++) {
                point_row(strided, row, taps, k * PANEL + half * LANES, first);
                point_row(strided, row, taps, (k + 1) * PANEL + half * LANES, second);
                EACH(j, FILTER_POINTS) {
                    float *word = points + j * stride + k / 2 * PANEL + half * LANES;
                    __builtin_prefetch(word + 4 * PANEL, 1);
                    store(word, pair_lanes(to_fixed(first[j], per_unit[half][j]), to_fixed(second[j], per_unit[half][j])));
                }
            }
        for (int j = 0; j < FILTER_POINTS; j++) write_offsets(points + j * stride, depth / 2);
    }
}
