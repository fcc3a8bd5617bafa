// Both gradients of a 1x1 convolution whose dy is zero at most pixels, as a class predictor's is away from the objects.
#pragma once
#include "norm.h"

INLINE bool all_zero(const element *values, int count) {
    ivec found = {0};
    for (int c = 0; c < count; c += LANES) {
        __builtin_prefetch((const char *)(values + c) + LOOKAHEAD);
        found |= read_some(values + c, count - c) != 0;
    }
    return !any(found);
}

// One pixel's share of the weight gradient, and its dx. `weights` are laid out as the master's.
static void pixel_backward(const conv_args *a, ptrdiff_t pixel, float *weight_gradient) {
    const int ins = a->x.c;
    const element *dy = a->y.at + pixel * a->y.c;
    for (int c = 0; c < ins; c += LANES) {
        const int left = ins - c;
        const vec x = read_channels(a->x.at + pixel * ins + c, left);
        vec dx = {0};
        for (ptrdiff_t out = 0; out < a->outs; out++) {
            const float g = value_of(dy[out]);
            dx += g * load_channels(a->weights + out * ins + c, left);
            put_channels(weight_gradient + out * ins + c, g * x, left, true);
        }
        if (a->dx) write_or_add(a->dx + pixel * ins + c, dx, left, a->add);
    }
}

// A task is a chunk of pixels.
KERNEL(sparse_backward) {
    const conv_args *a = args;
    const span pixels = part_of(pixels_of(&a->y), a->chunk, task);
    float *partial = a->partials + (ptrdiff_t)task * a->outs * a->x.c;
    zero_floats(partial, (ptrdiff_t)a->outs * a->x.c);
    if (a->dx && !a->add) zero_elements(a->dx + pixels.first * a->x.c, (ptrdiff_t)length(pixels) * a->x.c);
    for (ptrdiff_t pixel = pixels.first; pixel < pixels.end; pixel++)
        if (!all_zero(a->y.at + pixel * a->y.c, a->y.c)) pixel_backward(a, pixel, partial);
}
