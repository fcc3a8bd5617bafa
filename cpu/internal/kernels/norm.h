// BatchNorm with SiLU, as kernels of its own and as pieces that convolutions call on their tiles.
#pragma once
#include "vmath.h"

static const double NORM_EPSILON = 1e-3;

// Some channels of consecutive pixels. Channel c of pixel p is at[(p - pixels.first) * stride + c - channels.first].
typedef struct {
    float *at;
    ptrdiff_t stride;
    span pixels, channels;
} block;

INLINE block block_of(const tensor *t, span pixels, span channels) {
    return (block){t->at + pixels.first * t->stride + channels.first, t->stride, pixels, channels};
}

INLINE float *in_block(const block *b, ptrdiff_t pixel, int channel) {
    return b->at + (pixel - b->pixels.first) * b->stride + (channel - b->channels.first);
}

INLINE double *sums_of(const norm_args *n, int chunk) { return n->sums + (ptrdiff_t)chunk * 2 * n->x.c; }

INLINE void clear_sums(const norm_args *n, int chunk, span channels) {
    EACH(i, 2) memset(sums_of(n, chunk) + i * n->x.c + channels.first, 0, length(channels) * sizeof(double));
}

// Adds the values and their squares to a chunk's sums. The float32 sums are of differences from the first
// pixel, so a mean far from zero costs no digits of the variance.
OUTLINE void measure_block(const norm_args *n, int chunk, const block *b) {
    enum { RUN = 128 };
    double *restrict sums = sums_of(n, chunk), *restrict squares = sums + n->x.c;
    const ptrdiff_t stride = b->stride;
    for (ptrdiff_t first = b->pixels.first; first < b->pixels.end; first += RUN) {
        int count = least(RUN, b->pixels.end - first);
        for (int c = b->channels.first; c < b->channels.end; c += LANES) {
            int left = b->channels.end - c, p = 0;
            const float *x = in_block(b, first, c);
            vec pivot = load_channels(x, left), sum[4] = {0}, square[4] = {0};
            for (; p + 4 <= count; p += 4) EACH(i, 4) {
                vec d = load_channels(x + (p + i) * stride, left) - pivot;
                sum[i] += d, square[i] += d * d;
            }
            for (; p < count; p++) {
                vec d = load_channels(x + p * stride, left) - pivot;
                sum[0] += d, square[0] += d * d;
            }
            float lanes[3][LANES];
            store(lanes[0], pivot);
            store(lanes[1], sum[0] + sum[1] + (sum[2] + sum[3]));
            store(lanes[2], square[0] + square[1] + (square[2] + square[3]));
            for (int i = 0; i < (LANES > 8 ? least(left, LANES) : LANES); i++) {
                double origin = lanes[0][i], total = lanes[1][i] + count * origin;
                sums[c + i] += total;
                squares[c + i] += lanes[2][i] + origin * (lanes[1][i] + total);
            }
        }
    }
}

enum { APPLY, REDUCE, GRADIENT }; // the passes that work out SiLU
enum { PIECE = 512 };             // channels in one pass
enum { LOOKAHEAD = 1024 };        // floats

// What a pass needs for each channel of a piece. SiLU's argument is x scale + shift.
typedef struct {
    _Alignas(64) float scale[PIECE], shift[PIECE];
    float mean[PIECE], along[PIECE], total[PIECE]; // REDUCE sums g (x - mean) and g, the gradient of that argument
    float slope[PIECE], offset[PIECE];             // the gradient of x is g scale - x slope - offset
} channel_table;

INLINE void fill_table(const int pass, const norm_args *n, span channels, channel_table *t) {
    const float share = 1.0 / pixels_of(&n->x);
    for (int i = 0; i < length(channels); i += LANES) {
        const int c = channels.first + i, left = channels.end - c;
        if (pass == APPLY && n->bias) {
            store(t->scale + i, splat(1));
            store(t->shift + i, load_channels(n->bias + c, left));
            continue;
        }
        vec mean = load_channels(n->saved + c, left), inverse = load_channels(n->saved + n->x.c + c, left);
        vec scale = inverse * load_channels(n->affine + c, left);
        store(t->scale + i, scale);
        store(t->shift + i, load_channels(n->affine + n->x.c + c, left) - mean * scale);
        if (pass == REDUCE) store(t->mean + i, mean), store(t->along + i, splat(0)), store(t->total + i, splat(0));
        if (pass != GRADIENT) continue;
        vec slope = load_channels(n->affine_gradient + c, left) * inverse * scale * share;
        store(t->slope + i, slope);
        store(t->offset + i, load_channels(n->affine_gradient + n->x.c + c, left) * scale * share - mean * slope);
    }
}

// The rows of a tensor that a pass walks down. Asking for later rows early keeps more of them under way from
// memory than the hardware alone does.
typedef struct {
    float *at;
    ptrdiff_t stride;
} stream;

INLINE float *in_stream(stream s, int row, ptrdiff_t c) {
    __builtin_prefetch(s.at + row * s.stride + c + LOOKAHEAD);
    return s.at + row * s.stride + c;
}

// A pass's operands. `other` is the residual for APPLY and the result for GRADIENT.
typedef struct {
    stream x, other, windows[MAX_WINDOWS];
} pass_streams;

INLINE void silu_vectors(const int pass, const int rows, int windows, bool residual, const pass_streams *s, ptrdiff_t c, int left, channel_table *t) {
    vec x[INTERLEAVED], z[INTERLEAVED], gate[INTERLEAVED], g[INTERLEAVED];
    EACH(r, rows) x[r] = load_channels(in_stream(s->x, r, c), left), z[r] = x[r] * load(t->scale + c) + load(t->shift + c);
    quick_sigmoids(rows, z, gate);
    if (pass == APPLY) {
        EACH(r, rows) z[r] *= gate[r];
        if (residual) EACH(r, rows) z[r] += load_channels(in_stream(s->other, r, c), left);
        EACH(i, MAX_WINDOWS) if (i == 0 || i < windows) EACH(r, rows) store_channels(in_stream(s->windows[i], r, c), z[r], left);
        return;
    }
    EACH(r, rows) g[r] = load_channels(in_stream(s->windows[0], r, c), left);
    EACH(i, MAX_WINDOWS) if (i > 0 && i < windows) EACH(r, rows) g[r] += load_channels(in_stream(s->windows[i], r, c), left);
    EACH(r, rows) g[r] = g[r] * gate[r] * (z[r] + 1 - z[r] * gate[r]);
    if (pass == REDUCE) {
        vec along = load(t->along + c), total = load(t->total + c);
        EACH(r, rows) along += g[r] * (x[r] - load(t->mean + c)), total += g[r];
        store(t->along + c, along), store(t->total + c, total);
        return;
    }
    EACH(r, rows) g[r] = g[r] * load(t->scale + c) - (x[r] * load(t->slope + c) + load(t->offset + c));
    EACH(r, rows) store_channels(s->other.at + r * s->other.stride + c, g[r], left);
}

// Takes `rows` pixels at a time while it can, and returns how many are left.
// Callers make `windows` and `residual` constants for the common cases, whose loops then have no branches.
INLINE int silu_rows(const int pass, const int rows, int windows, bool residual, pass_streams *s, int pixels, int channels, channel_table *t) {
    for (; pixels >= rows; pixels -= rows) {
        ptrdiff_t c = 0;
        do silu_vectors(pass, rows, windows, residual, s, c, channels - c, t);
        while ((c += LANES) < channels);
        s->x.at += rows * s->x.stride, s->other.at += rows * s->other.stride;
        EACH(i, MAX_WINDOWS) if (i < windows) s->windows[i].at += rows * s->windows[i].stride;
    }
    return pixels;
}

// b is the input of APPLY, the result of GRADIENT, and only the extent for REDUCE.
INLINE void silu_block(const int pass, const norm_args *n, const block *b, double *sums) {
    const ptrdiff_t pixel = b->pixels.first, pixels = length(b->pixels);
    channel_table t;
    for (const segment *s = n->segments; s < n->segments + n->segment_count; s++)
        for (int c = most(s->first, b->channels.first), end = least(s->end, b->channels.end); c < end; c += PIECE) {
            const int count = least(PIECE, end - c);
            const bool residual = pass == APPLY && n->residual.at;
            const tensor *whole = pass == APPLY ? &n->residual : &n->x;
            const stream in_b = {in_block(b, pixel, c), b->stride}, in_whole = {whole->at + pixel * whole->stride + c, whole->stride};
            pass_streams streams = {.x = pass == APPLY ? in_b : in_whole, .other = pass == APPLY ? in_whole : in_b};
            EACH(i, MAX_WINDOWS) streams.windows[i] = (stream){s->at[i] + pixel * s->stride[i] + c, s->stride[i]};
            fill_table(pass, n, (span){c, c + count}, &t);
            int left = s->windows == 1 && !residual ? silu_rows(pass, INTERLEAVED, 1, false, &streams, pixels, count, &t)
                                                    : silu_rows(pass, INTERLEAVED, s->windows, residual, &streams, pixels, count, &t);
            silu_rows(pass, 1, s->windows, residual, &streams, left, count, &t);
            for (int i = 0; pass == REDUCE && i < count; i += 8)
                EACH(j, 8) sums[c + i + j] += t.along[i + j], sums[n->x.c + c + i + j] += t.total[i + j];
        }
}

// Writes the result of Norm or Activate for the values in b.
OUTLINE void apply_block(const norm_args *n, const block *b) { silu_block(APPLY, n, b, NULL); }

// Fills b with the gradient of x.
OUTLINE void gradient_block(const norm_args *n, const block *b) { silu_block(GRADIENT, n, b, NULL); }

INLINE block chunk_of(const norm_args *n, int chunk) {
    return block_of(&n->x, part_of(pixels_of(&n->x), n->chunk_pixels, chunk), (span){0, n->x.c});
}

// Totals the chunks' sums for one group of channels.
OUTLINE span total_sums(const norm_args *n, int group, double totals[restrict 2][SUM_GROUP]) {
    span channels = part_of(n->x.c, SUM_GROUP, group);
    memset(totals, 0, 2 * sizeof *totals);
    for (int chunk = 0; chunk < n->chunks; chunk++) EACH(i, 2) {
        const double *sums = sums_of(n, chunk) + i * n->x.c + channels.first;
        for (int c = 0; c < length(channels); c += 8) EACH(j, 8) totals[i][c + j] += sums[c + j];
    }
    return channels;
}

KERNEL(norm_measure) {
    block b = chunk_of(args, task);
    clear_sums(args, task, b.channels);
    measure_block(args, task, &b);
}

KERNEL(norm_statistics) {
    const norm_args *n = args;
    double totals[2][SUM_GROUP], count = pixels_of(&n->x);
    span channels = total_sums(n, task, totals);
    for (int c = channels.first; c < channels.end; c++) {
        double mean = totals[0][c - channels.first] / count, variance = totals[1][c - channels.first] / count - mean * mean;
        if (variance < 0) variance = 0;
        n->saved[c] = n->stats[c] = mean;
        n->saved[n->x.c + c] = 1 / sqrt(variance + NORM_EPSILON);
        n->stats[n->x.c + c] = count > 1 ? variance * count / (count - 1) : 0;
    }
}

KERNEL(norm_apply) {
    block b = chunk_of(args, task);
    apply_block(args, &b);
}

KERNEL(norm_reduce) {
    enum { RUN = 256 }; // pixels summed in float32
    const norm_args *n = args;
    block chunk = chunk_of(n, task);
    clear_sums(n, task, chunk.channels);
    for (ptrdiff_t p = chunk.pixels.first; p < chunk.pixels.end; p += RUN)
        silu_block(REDUCE, n, &(block){.pixels = {p, least(p + RUN, chunk.pixels.end)}, .channels = chunk.channels}, sums_of(n, task));
}

KERNEL(norm_affine_gradient) {
    const norm_args *n = args;
    double totals[2][SUM_GROUP];
    span channels = total_sums(n, task, totals);
    for (int c = channels.first; c < channels.end; c++) {
        n->affine_gradient[c] = totals[0][c - channels.first] * n->saved[n->x.c + c];
        n->affine_gradient[n->x.c + c] = totals[1][c - channels.first];
    }
}

KERNEL(norm_backward) {
    block b = chunk_of(args, task);
    gradient_block(args, &b);
}

// The rest is how a convolution takes part in a fused pair.

INLINE void begin_chunk(const fusion *f, int chunk, span channels) {
    if (f->fuse == FUSE_STATISTICS) clear_sums(&f->norm, chunk, channels);
}

// Where a part of the result goes. If only Activate reads it, it never leaves scratch.
INLINE block result_block(const fusion *f, const tensor *y, span pixels, span channels, float *scratch) {
    if (f->fuse == FUSE_ACTIVATE) return (block){scratch, tile_stride(length(channels)), pixels, channels};
    return block_of(y, pixels, channels);
}

INLINE void finish_block(const fusion *f, int chunk, const block *b) {
    if (f->fuse == FUSE_STATISTICS) measure_block(&f->norm, chunk, b);
    if (f->fuse == FUSE_ACTIVATE) apply_block(&f->norm, b);
}

// Fills b with the gradient of the convolution's result.
OUTLINE void fetch_gradient(const fusion *f, const tensor *dy, const block *b) {
    if (f->fuse == FUSE_GRADIENT) {
        gradient_block(&f->norm, b);
        return;
    }
    for (ptrdiff_t p = b->pixels.first; p < b->pixels.end; p++)
        copy_floats(in_block(b, p, b->channels.first), dy->at + p * dy->stride + b->channels.first, length(b->channels));
}
