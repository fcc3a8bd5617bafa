// Blocks of tensors.
#pragma once
#include "element.h"

// Some channels of consecutive pixels. Channel c of pixel p is at[(p - pixels.first) * stride + c - channels.first].
typedef struct {
    element *at;
    ptrdiff_t stride;
    span pixels, channels;
} block;

// The same in scratch, as floats that are ready to be multiplied.
typedef struct {
    float *at;
    ptrdiff_t stride;
    span pixels, channels;
} float_block;

INLINE block block_of(const tensor *t, span pixels, span channels) {
    return (block){t->at + pixels.first * t->stride + channels.first, t->stride, pixels, channels};
}

#define in_block(b, pixel, channel) ((b)->at + ((pixel) - (b)->pixels.first) * (b)->stride + ((channel) - (b)->channels.first))

// Fills b from a tensor.
OUTLINE void read_block(const tensor *t, const float_block *b) {
    const element *from = t->at + b->pixels.first * t->stride + b->channels.first;
    const ptrdiff_t from_stride = t->stride, to_stride = b->stride, pixels = length(b->pixels);
    const int channels = length(b->channels);
    float *to = b->at;
    ptrdiff_t p = 0;
    for (; p + 4 <= pixels; p += 4, from += 4 * from_stride, to += 4 * to_stride) {
        int c = 0;
        for (; c + LANES <= channels; c += LANES) EACH(i, 4) store(to + i * to_stride + c, read_all(from + i * from_stride + c));
        if (c < channels) EACH(i, 4) store_some(to + i * to_stride + c, read_some(from + i * from_stride + c, channels - c), channels - c);
    }
    for (; p < pixels; p++, from += from_stride, to += to_stride) read_elements(to, from, channels);
}
