// Upsampling to twice the size, and its gradient.
#pragma once
#include "element.h"

// A task is some rows of the smaller map.
INLINE void resample(const bool backward, const tensor *small, const tensor *large, span rows) {
    for (ptrdiff_t row = rows.first; row < rows.end; row++)
        for (int column = 0; column < small->w; column++) {
            element *one = small->at + (row * small->w + column) * small->stride, *four[4];
            EACH(q, 4) four[q] = large->at + ((2 * row + q / 2) * large->w + 2 * column + q % 2) * large->stride;
            for (int c = 0; c < small->c; c += LANES) {
                int left = small->c - c;
                EACH(q, 4) __builtin_prefetch(four[q] + c + 2 * large->w * large->stride, 0, 2);
                vec v = read_channels((backward ? four[0] : one) + c, left);
                if (backward) {
                    EACH(q, 3) v += read_channels(four[q + 1] + c, left);
                    write_channels(one + c, v, left);
                } else {
                    EACH(q, 4) write_channels(four[q] + c, v, left);
                }
            }
        }
}

KERNEL(upsample_forward) {
    const spatial_args *a = args;
    resample(false, &a->from, &a->to, part_of((ptrdiff_t)a->from.n * a->from.h, a->rows, task));
}

KERNEL(upsample_backward) {
    const spatial_args *a = args;
    resample(true, &a->to, &a->from, part_of((ptrdiff_t)a->to.n * a->to.h, a->rows, task));
}
