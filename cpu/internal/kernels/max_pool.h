// SPP's pooling, and its gradient.
#pragma once
#include "dense.h"
#include "vmath.h"

// A maximum and its place. The place is coded 16 (dy + POOL_REACH) + dx + POOL_REACH, as in the argmax tensor.
typedef struct {
    vec value, code;
} peak;

enum { POOL_REACH = 6 };

// NaN beats everything. Of equal values, the candidate wins only if it comes earlier.
INLINE void challenge(peak *best, vec value, vec code, const bool earlier) {
    ivec wins = (earlier ? value >= best->value : value > best->value) | (value != value);
    *best = (peak){choose(wins, value, best->value), choose(wins, code, best->code)};
}

INLINE void write_peak(const spatial_args *a, ptrdiff_t pixel, int size, int c, vec value, ivec code) {
    typedef uint8_t byte_vec __attribute__((vector_size(LANES)));
    const int channels = a->from.c, left = channels - c;
    write_channels(a->to.at + pixel * a->to.stride + size * channels + c, value, left);
    if (!a->bytes) return;
    const byte_vec codes = __builtin_convertvector(code, byte_vec);
    uint8_t *to = a->bytes + (3 * pixel + size) * channels + c;
    if (LANES > 8 && left == 8) memcpy(to, &codes, 8);
    else memcpy(to, &codes, LANES);
}

// Maxima along rows and then down columns, for one vector of channels. along is [3][h][w].
static void pool_channels(const spatial_args *a, int image, int c, peak *along) {
    const tensor *x = &a->from;
    const int left = x->c - c, h = x->h, w = x->w;
    for (int row = 0; row < h; row++)
        for (int column = 0; column < w; column++) {
            const element *centre = pixel_at(x, image, row, column) + c;
            peak best = {read_channels(centre, left), splat(POOL_REACH)};
            for (int d = 1; d <= POOL_REACH; d++) {
                if (column - d >= 0) challenge(&best, read_channels(centre - d * x->stride, left), splat(POOL_REACH - d), true);
                if (column + d < w) challenge(&best, read_channels(centre + d * x->stride, left), splat(POOL_REACH + d), false);
                if (d % 2 == 0) along[((d / 2 - 1) * h + row) * w + column] = best;
            }
        }
    for (int size = 0; size < 3; size++)
        for (int row = 0; row < h; row++)
            for (int column = 0; column < w; column++) {
                const int reach = 2 * size + 2, top = most(row - reach, 0), bottom = least(row + reach, h - 1);
                const peak *p = &along[(size * h + top) * w + column];
                vec base = splat(16 * (top - row + POOL_REACH));
                peak best = {p->value, p->code + base};
                for (int r = top; r < bottom; r++) {
                    p += w, base += 16;
                    challenge(&best, p->value, p->code + base, false);
                }
                write_peak(a, ((ptrdiff_t)image * h + row) * w + column, size, c, best.value, __builtin_convertvector(best.code, ivec));
            }
}

// The maximum of the five keys around each of a line's. Repeating an end's key changes no maximum.
INLINE void widen_maxima(ivec *to, const ivec *from, int count, ptrdiff_t step) {
    for (int i = 0; i < count; i++) {
        ivec best = from[i * step];
        EACH(d, 2) best = larger(best, larger(from[most(i - d - 1, 0) * step], from[least(i + d + 1, count - 1) * step]));
        to[i * step] = best;
    }
}

// The quick way: each size is a window of five over the size before, on integer keys. A bf16 leaves its key's lower
// half free for its place, counted down so that the first of equals wins. A float32 has no such room. keys is [2][h][w].
static void pool_keys(const spatial_args *a, int image, int c, ivec *keys) {
    const tensor *x = &a->from;
    const int h = x->h, w = x->w, places = sizeof(element) < sizeof(float) ? 0xffff : 0;
    ivec *along = keys + h * w;
    for (int row = 0; row < h; row++)
        for (int column = 0; column < w; column++) {
            const ivec key = sort_keys(read_channels(pixel_at(x, image, row, column) + c, x->c - c));
            keys[row * w + column] = (key & ~places) | (~(16 * row + column) & places);
        }
    for (int size = 0; size < 3; size++) {
        for (int row = 0; row < h; row++) widen_maxima(along + row * w, keys + row * w, w, 1);
        for (int column = 0; column < w; column++) widen_maxima(keys + column, along + column, h, w);
        for (int row = 0; row < h; row++)
            for (int column = 0; column < w; column++) {
                const ivec key = keys[row * w + column], code = ~key - 16 * (row - POOL_REACH) - (column - POOL_REACH);
                write_peak(a, ((ptrdiff_t)image * h + row) * w + column, size, c, sorted_values(key & ~places), code);
            }
    }
}

// A task is one image and one cache line of channels.
KERNEL(pool_forward) {
    const spatial_args *a = args;
    const int groups = parts(a->from.c, LINE);
    const span channels = part_of(a->from.c, LINE, task % groups);
    const bool places_fit = sizeof(element) < sizeof(float) && 16 * a->from.h + a->from.w <= 0xffff;
    for (int c = channels.first; c < channels.end; c += LANES) {
        if (places_fit || !a->bytes) pool_keys(a, task / groups, c, (ivec *)scratch);
        else pool_channels(a, task / groups, c, (peak *)scratch);
    }
}

KERNEL(pool_backward) {
    const spatial_args *a = args;
    const tensor *dx = &a->to;
    const int groups = parts(dx->c, LINE), count = dx->h * dx->w;
    const span channels = part_of(dx->c, LINE, task % groups);
    const ptrdiff_t first = (ptrdiff_t)(task / groups) * count;
    int shift[256];
    for (int code = 0; code < 256; code++) shift[code] = ((code / 16 - POOL_REACH) * dx->w + code % 16 - POOL_REACH) * LINE;
    zero_floats(scratch, count * LINE);
    for (int p = 0; p < count; p++)
        for (int size = 0; size < 3; size++) {
            const element *dy = a->from.at + (first + p) * a->from.stride + size * dx->c + channels.first;
            const uint8_t *codes = a->bytes + (3 * (first + p) + size) * dx->c + channels.first;
            __builtin_prefetch(dy + 4 * a->from.stride);
            __builtin_prefetch(codes + 4 * 3 * dx->c);
            for (int c = 0; c < length(channels); c++) scratch[p * LINE + shift[codes[c]] + c] += value_of(dy[c]);
        }
    for (int p = 0; p < count; p++)
        for (int c = 0; c < length(channels); c += LANES)
            write_channels(dx->at + (first + p) * dx->c + channels.first + c, load(scratch + p * LINE + c), length(channels) - c);
}
