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

INLINE span shared_channels(const segment *s, span channels) {
    return (span){most(s->first, channels.first), least(s->end, channels.end)};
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

// The constants that take one vector of channels to SiLU's argument: (x - mean) scale + shift.
typedef struct {
    vec mean, inverse_deviation, scale, shift;
} normaliser;

INLINE normaliser normaliser_of(const norm_args *n, int c, int left) {
    vec inverse = load_channels(n->saved + n->x.c + c, left);
    return (normaliser){load_channels(n->saved + c, left), inverse, inverse * load_channels(n->affine + c, left),
                        load_channels(n->affine + n->x.c + c, left)};
}

INLINE void apply_pixels(const int count, const norm_args *n, const segment *s, const block *b, ptrdiff_t pixel, span channels) {
    const float *x = in_block(b, pixel, 0);
    for (int c = channels.first; c < channels.end; c += LANES) {
        int left = channels.end - c;
        vec z[INTERLEAVED], e[INTERLEAVED];
        EACH(i, count) z[i] = load_channels(x + i * b->stride + c, left);
        if (n->bias) {
            EACH(i, count) z[i] += load_channels(n->bias + c, left);
        } else {
            normaliser k = normaliser_of(n, c, left);
            EACH(i, count) z[i] = (z[i] - k.mean) * k.scale + k.shift;
        }
        exp_negated(count, z, e);
        EACH(i, count) z[i] /= 1 + e[i];
        if (n->residual.at) EACH(i, count) z[i] += load_channels(n->residual.at + (pixel + i) * n->residual.stride + c, left);
        for (int w = 0; w < s->windows; w++) EACH(i, count) store_channels(s->at[w] + (pixel + i) * s->stride[w] + c, z[i], left);
    }
}

// Writes the result of Norm or Activate for the values in b.
OUTLINE void apply_block(const norm_args *n, const block *b) {
    for (const segment *s = n->segments; s < n->segments + n->segment_count; s++) {
        span channels = shared_channels(s, b->channels);
        ptrdiff_t p = b->pixels.first;
        for (; p + INTERLEAVED <= b->pixels.end; p += INTERLEAVED) apply_pixels(INTERLEAVED, n, s, b, p, channels);
        for (; p < b->pixels.end; p++) apply_pixels(1, n, s, b, p, channels);
    }
}

// Both backward passes need x - mean and the gradient of SiLU's argument. The first adds to the float32 sums
// in b, whose two rows are the gradients of gamma and beta. The second writes the gradient of x to b.
INLINE void backward_pixels(const int count, const bool reducing, const norm_args *n, const segment *s, const block *b,
                            ptrdiff_t pixel, span channels, float share) {
    const ptrdiff_t width = n->x.c;
    const float *x = n->x.at + pixel * width;
    for (int c = channels.first; c < channels.end; c += LANES) {
        int left = channels.end - c;
        normaliser k = normaliser_of(n, c, left);
        vec z[INTERLEAVED], gate[INTERLEAVED], g[INTERLEAVED], centred[INTERLEAVED];
        EACH(i, count) z[i] = (load_channels(x + i * width + c, left) - k.mean) * k.scale + k.shift;
        exp_negated(count, z, gate);
        EACH(i, count) gate[i] = 1 / (1 + gate[i]);
        EACH(i, count) g[i] = load_channels(s->at[0] + (pixel + i) * s->stride[0] + c, left);
        for (int w = 1; w < s->windows; w++) EACH(i, count) g[i] += load_channels(s->at[w] + (pixel + i) * s->stride[w] + c, left);
        EACH(i, count) g[i] *= gate[i] + gate[i] * (z[i] - z[i] * gate[i]);
        EACH(i, count) centred[i] = load_channels(x + i * width + c, left) - k.mean;
        if (reducing) {
            vec gamma = g[0] * centred[0], beta = g[0];
            EACH(i, count - 1) gamma += g[i + 1] * centred[i + 1], beta += g[i + 1];
            put_channels(b->at + c, gamma * k.inverse_deviation, left, true);
            put_channels(b->at + width + c, beta, left, true);
        } else {
            vec slope = load_channels(n->affine_gradient + c, left) * k.inverse_deviation * share;
            vec offset = load_channels(n->affine_gradient + width + c, left) * share;
            EACH(i, count) store_channels(in_block(b, pixel + i, c), (g[i] - offset - centred[i] * slope) * k.scale, left);
        }
    }
}

INLINE void backward_block(const bool reducing, const norm_args *n, const block *b) {
    const float share = 1.0 / pixels_of(&n->x);
    for (const segment *s = n->segments; s < n->segments + n->segment_count; s++) {
        span channels = shared_channels(s, b->channels);
        ptrdiff_t p = b->pixels.first;
        for (; p + INTERLEAVED <= b->pixels.end; p += INTERLEAVED) backward_pixels(INTERLEAVED, reducing, n, s, b, p, channels, share);
        for (; p < b->pixels.end; p++) backward_pixels(1, reducing, n, s, b, p, channels, share);
    }
}

OUTLINE void gradient_block(const norm_args *n, const block *b) { backward_block(false, n, b); }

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
    double *sums = sums_of(n, task);
    clear_sums(n, task, chunk.channels);
    for (ptrdiff_t p = chunk.pixels.first; p < chunk.pixels.end; p += RUN) {
        zero_floats(scratch, 2 * n->x.c);
        backward_block(true, n, &(block){scratch, 0, {p, least(p + RUN, chunk.pixels.end)}, chunk.channels});
        for (int i = 0; i < 2 * n->x.c; i += 8) EACH(j, 8) sums[i + j] += scratch[i + j];
    }
}

KERNEL(norm_affine_gradient) {
    const norm_args *n = args;
    double totals[2][SUM_GROUP];
    span channels = total_sums(n, task, totals);
    EACH(i, 2) for (int c = 0; c < length(channels); c++) n->affine_gradient[i * n->x.c + channels.first + c] = totals[i][c];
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
