// Focus, which resizes the images too.
#pragma once
#include "element.h"

// Where a resized pixel comes from along one axis.
typedef struct {
    int32_t low, high;
    float share; // of high
} source;

INLINE source source_of(int index, int from, int to) {
    double at = (index + 0.5) * from / to - 0.5;
    if (at < 0) at = 0;
    int low = at;
    return (source){low, least(low + 1, from - 1), at - low};
}

// Widens a row of bytes to floats, blended with a second row.
static void blend_rows(float *restrict to, const uint8_t *restrict low, const uint8_t *restrict high, float share, int count) {
    int i = 0;
    for (; i + 32 <= count; i += 32)
        for (int j = 0; j < 32; j++) to[i + j] = (low + i)[j] + share * ((high + i)[j] - (low + i)[j]);
    for (; i < count; i++) to[i] = low[i] + share * (high[i] - low[i]);
}

// One row of y, from two rows of an image that needs no resizing. Their bytes are put in order first, and then widened.
static void focus_row(element *out, const uint8_t *upper, const uint8_t *lower, int width, uint8_t *ordered) {
    typedef uint8_t two_pixels __attribute__((vector_size(8), aligned(1), may_alias));
    typedef uint8_t four_pixels __attribute__((vector_size(16), aligned(1), may_alias));
    for (int x = 0; x < width; x++) {
        const four_pixels square = __builtin_shufflevector(((const two_pixels *)upper)[x], ((const two_pixels *)lower)[x],
                                                           0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
        *(four_pixels *)(ordered + 12 * x) = __builtin_shufflevector(square, square, 0, 1, 2, 8, 9, 10, 4, 5, 6, 12, 13, 14, 0, 0, 0, 0);
    }
    int i = 0;
    for (; i + LANES <= 12 * width; i += LANES) {
        __builtin_prefetch(lower + 8 * width + i * 4 / 3, 0, 2); // the next two rows
        write_all(out + i, load_bytes(ordered + i));
    }
    if (i < 12 * width) write_some(out + i, load_bytes(ordered + i), 12 * width - i);
}

KERNEL(focus) {
    const spatial_args *a = args;
    const tensor *images = &a->from, *y = &a->to;
    const span rows = part_of((ptrdiff_t)y->n * y->h, a->rows, task);
    const ptrdiff_t row_bytes = 4 * images->w;
    const quad *blended[2] = {(quad *)scratch, (quad *)(scratch + row_bytes)};
    source *columns = (source *)(scratch + 2 * row_bytes);
    const bool same_size = images->w == 2 * y->w && images->h == 2 * y->h;
    for (int i = 0; !same_size && i < 2 * y->w; i++) columns[i] = source_of(i, images->w, 2 * y->w);
    for (ptrdiff_t row = rows.first; row < rows.end; row++) {
        const uint8_t *image = a->bytes + row / y->h * images->h * row_bytes;
        element *out = y->at + row * y->w * 12;
        if (same_size) {
            const uint8_t *upper = image + row % y->h * 2 * row_bytes;
            focus_row(out, upper, upper + row_bytes, y->w, (uint8_t *)scratch);
            continue;
        }
        for (int dy = 0; dy < 2; dy++) {
            source s = source_of(row % y->h * 2 + dy, images->h, 2 * y->h);
            blend_rows(scratch + dy * row_bytes, image + s.low * row_bytes, image + s.high * row_bytes, s.share, row_bytes);
        }
        for (int x = 0; x < y->w; x++, out += 12) {
            quad p[4];
            EACH(q, 4) {
                source s = columns[2 * x + q / 2];
                p[q] = blended[q % 2][s.low] + s.share * (blended[q % 2][s.high] - blended[q % 2][s.low]);
            }
            write_quad(out, __builtin_shufflevector(p[0], p[1], 0, 1, 2, 4));
            write_quad(out + 4, __builtin_shufflevector(p[1], p[2], 1, 2, 4, 5));
            write_quad(out + 8, __builtin_shufflevector(p[2], p[3], 2, 4, 5, 6));
        }
    }
}
