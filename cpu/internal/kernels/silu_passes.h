// The passes over a block that work out BatchNorm with SiLU, and its gradient.
#pragma once
#include "block.h"
#include "silu.h"
#include "strip.h"

// SiLU's argument is z = x scale + shift, and g is the gradient of z.
enum {
    APPLY,    // writes SiLU to the windows
    REDUCE,   // sums g (x - mean) and g. It leaves g in a spare window, which saves the next pass working it out again.
    GRADIENT, // writes x's gradient as elements: g scale - x slope - offset
    FETCH,    // writes the same values as floats
};

enum {
    PASS_VECTORS = 4, // that go through a pass together, which hides its latency
    PIECE = 512,      // channels in one pass
    LOOKAHEAD = 4096, // bytes
};

// Which way a pass goes, and where it writes besides the windows.
typedef struct {
    bool downward; // from the last pixel to the first
    double *sums;
    const block *gradient; // may be x's own block
    const float_block *fetched;
} pass_job;

typedef vec strip_values[STRIP_VECTORS];

typedef struct {
    strip_values scale, shift, mean, slope, offset;
    strip_values along, total; // REDUCE's sums
} channel_values;

INLINE void load_channel_values(const int pass, const strip s, const norm_args *n, int c, channel_values *v) {
    if (pass == APPLY && n->bias) {
        EACH(j, STRIP_VECTORS) v->scale[j] = splat(1);
        load_for_strip(s, n->bias + c, v->shift);
        return;
    }
    strip_values inverse, gamma, beta;
    load_for_strip(s, n->saved + c, v->mean);
    load_for_strip(s, n->saved + n->x.c + c, inverse);
    load_for_strip(s, n->affine + c, gamma);
    load_for_strip(s, n->affine + n->x.c + c, beta);
    EACH(j, STRIP_VECTORS) {
        v->scale[j] = inverse[j] * gamma[j];
        v->shift[j] = beta[j] - v->mean[j] * v->scale[j];
        v->along[j] = v->total[j] = splat(0);
    }
    if (pass == APPLY || pass == REDUCE) return;

    const float share = 1.0 / pixels_of(&n->x);
    load_for_strip(s, n->affine_gradient + c, gamma);
    load_for_strip(s, n->affine_gradient + n->x.c + c, beta);
    EACH(j, STRIP_VECTORS) {
        v->slope[j] = gamma[j] * inverse[j] * v->scale[j] * share;
        v->offset[j] = beta[j] * v->scale[j] * share - v->mean[j] * v->slope[j];
    }
}

// The pixels of a tensor that a pass walks down.
typedef struct {
    element *at;
    ptrdiff_t stride;
} stream;

// What a pass does besides its own work. Callers make these constants for the common cases, whose loops then have no branches.
typedef struct {
    int windows;
    bool residual, spare;
} pass_options;

typedef struct {
    stream x, residual, spare, gradient, windows[MAX_WINDOWS];
    float *fetched;
    ptrdiff_t fetched_stride;
} pass_streams;

// The same strip of some consecutive pixels, from channel c of the streams.
typedef struct {
    strip strip;
    int count;
    ptrdiff_t c, ahead;
} strips;

INLINE element *strip_in(const strips p, stream s, int i) { return s.at + i * pixels_in(p.strip) * s.stride + p.c; }

// Asking for later pixels early keeps more of them under way from memory than the hardware alone does.
INLINE void fetch_ahead(const strips p, stream s) {
    EACH(i, p.count) __builtin_prefetch((char *)strip_in(p, s, i) + p.ahead);
}

INLINE void read_strips(const strips p, stream s, vec *v, const bool add) {
    fetch_ahead(p, s);
    EACH(i, p.count) {
        strip_values values;
        unpack_strip(load_strip(p.strip, strip_in(p, s, i), s.stride), values);
        EACH(j, STRIP_VECTORS) v[i * STRIP_VECTORS + j] = add ? v[i * STRIP_VECTORS + j] + values[j] : values[j];
    }
}

INLINE void write_strips(const strips p, stream s, const vec *v) {
    EACH(i, p.count) store_strip(p.strip, strip_in(p, s, i), s.stride, pack_strip(v + i * STRIP_VECTORS));
}

INLINE void apply_strips(const strips p, const pass_options o, const pass_streams *s, const vec *z) {
    vec y[PASS_VECTORS];
    stored_silus(p.count * STRIP_VECTORS, z, y);
    if (o.residual) read_strips(p, s->residual, y, true);
    EACH(w, MAX_WINDOWS) if (w == 0 || w < o.windows) fetch_ahead(p, s->windows[w]), write_strips(p, s->windows[w], y);
}

INLINE void find_g(const int pass, const strips p, const pass_options o, const pass_streams *s, const vec *z, vec *g) {
    const int count = p.count * STRIP_VECTORS;
    if (pass != REDUCE && o.spare) {
        read_strips(p, s->spare, g, false);
        return;
    }
    vec slope[PASS_VECTORS];
    if (pass == REDUCE) silu_slopes(count, z, slope);
    else stored_silu_slopes(count, z, slope);
    EACH(w, MAX_WINDOWS) if (w == 0 || w < o.windows) read_strips(p, s->windows[w], g, w > 0);
    EACH(i, count) g[i] *= slope[i];
    if (o.spare) write_strips(p, s->spare, g);
}

INLINE void pass_strips(const int pass, const strips p, const pass_options o, const pass_streams *s, channel_values *v) {
    const int count = p.count * STRIP_VECTORS;
    vec x[PASS_VECTORS], z[PASS_VECTORS], g[PASS_VECTORS];
    read_strips(p, s->x, x, false);
    EACH(i, count) z[i] = x[i] * v->scale[i % STRIP_VECTORS] + v->shift[i % STRIP_VECTORS];
    if (pass == APPLY) {
        apply_strips(p, o, s, z);
        return;
    }
    find_g(pass, p, o, s, z, g);
    EACH(i, count) {
        const int j = i % STRIP_VECTORS;
        if (pass == REDUCE) v->along[j] += g[i] * (x[i] - v->mean[j]), v->total[j] += g[i];
        else g[i] = g[i] * v->scale[j] - (x[i] * v->slope[j] + v->offset[j]);
    }
    // Which of the two passes runs depends on the number of threads, so both round alike to give the same result.
    if (pass == GRADIENT) write_strips(p, s->gradient, g);
    if (pass == FETCH)
        EACH(i, p.count)
            store_strip_floats(p.strip, s->fetched + i * pixels_in(p.strip) * s->fetched_stride + p.c, s->fetched_stride,
                               g + i * STRIP_VECTORS);
}

INLINE void advance_streams(const int pass, const pass_options o, pass_streams *s, int pixels) {
    s->x.at += pixels * s->x.stride;
    if (o.residual) s->residual.at += pixels * s->residual.stride;
    if (o.spare) s->spare.at += pixels * s->spare.stride;
    if (pass == GRADIENT) s->gradient.at += pixels * s->gradient.stride;
    if (pass == FETCH) s->fetched += pixels * s->fetched_stride;
    EACH(i, MAX_WINDOWS) if (i < o.windows) s->windows[i].at += pixels * s->windows[i].stride;
}

// The strip from channel c, of that many channels in all.
INLINE strip strip_at(int channels, int c) { return (strip){least(STRIP, channels - c), FOLDS && channels == STRIP / 2}; }

// Takes `step` pixels at a time while it can, and returns how many are left.
INLINE int pass_pixels(const int pass, const int step, const pass_options o, pass_streams *s, int pixels, int channels,
                       ptrdiff_t ahead, channel_values *values) {
    const int at_once = least(step, PASS_VECTORS / STRIP_VECTORS);
    for (; pixels >= step; pixels -= step) {
        channel_values *v = values;
        ptrdiff_t c = 0;
        for (; c + STRIP <= channels; c += STRIP, v++) pass_strips(pass, (strips){{STRIP, false}, at_once, c, ahead}, o, s, v);
        if (STRIP > 8 && c < channels) pass_strips(pass, (strips){{channels - c, false}, at_once, c, ahead}, o, s, v);
        advance_streams(pass, o, s, step);
    }
    return pixels;
}

// The same for a lone strip, whose channels' values can stay in registers.
INLINE int pass_lone_strip(const int pass, const strip shape, const pass_options o, pass_streams *s, int pixels, ptrdiff_t ahead,
                           channel_values *values) {
    const strips p = {shape, PASS_VECTORS / STRIP_VECTORS, 0, ahead};
    const int step = p.count * pixels_in(shape);
    channel_values v = *values;
    for (; pixels >= step; pixels -= step) {
        pass_strips(pass, p, o, s, &v);
        advance_streams(pass, o, s, step);
    }
    if (pass == REDUCE) *values = v;
    return pixels;
}

INLINE void pass_all_pixels(const int pass, const pass_options o, pass_streams *s, int pixels, int channels, ptrdiff_t ahead,
                            channel_values *values) {
    if (FOLDS && channels == STRIP / 2) pixels = pass_lone_strip(pass, (strip){STRIP / 2, true}, o, s, pixels, ahead, values);
    else if (FOLDS && channels == STRIP) pixels = pass_lone_strip(pass, (strip){STRIP, false}, o, s, pixels, ahead, values);
    else pixels = pass_pixels(pass, PASS_VECTORS / STRIP_VECTORS, o, s, pixels, channels, ahead, values);
    pass_pixels(pass, 1, o, s, pixels, channels, ahead, values);
}

// Some channels of a segment, for all the pixels of b.
INLINE void pass_piece(const int pass, const norm_args *n, const segment *from, const block *b, span channels, const pass_job job) {
    const ptrdiff_t pixel = job.downward ? b->pixels.end - 1 : b->pixels.first, way = job.downward ? -1 : 1;
    const int c = channels.first, count = length(channels);
    const pass_options o = {from->windows, pass == APPLY && n->residual.at, pass != APPLY && from->spare != NO_WINDOW};
    pass_streams s = {.x = {in_block(b, pixel, c), way * b->stride}};
    EACH(i, MAX_WINDOWS) s.windows[i] = (stream){from->at[i] + pixel * from->stride[i] + c, way * from->stride[i]};
    if (o.residual) s.residual = (stream){n->residual.at + pixel * n->residual.stride + c, way * n->residual.stride};
    if (o.spare) s.spare = (stream){from->at[from->spare] + pixel * from->stride[from->spare] + c, way * from->stride[from->spare]};
    if (pass == GRADIENT) s.gradient = (stream){in_block(job.gradient, pixel, c), way * job.gradient->stride};
    if (pass == FETCH) s.fetched = in_block(job.fetched, pixel, c), s.fetched_stride = way * job.fetched->stride;

    channel_values values[PIECE / STRIP];
    for (int i = 0; i < count; i += STRIP) load_channel_values(pass, strip_at(count, i), n, c + i, &values[i / STRIP]);
    const pass_options usual = {1, false, pass != APPLY};
    if (o.spare == usual.spare && !o.residual && (o.windows == 1 || pass == GRADIENT || pass == FETCH)) {
        if (pass == REDUCE) s.spare = s.windows[0];
        pass_all_pixels(pass, usual, &s, length(b->pixels), count, way * LOOKAHEAD, values);
    } else {
        pass_all_pixels(pass, o, &s, length(b->pixels), count, way * LOOKAHEAD, values);
    }
    for (int i = 0; pass == REDUCE && i < count; i += STRIP) {
        add_strip_lanes(strip_at(count, i), job.sums + c + i, values[i / STRIP].along);
        add_strip_lanes(strip_at(count, i), job.sums + n->x.c + c + i, values[i / STRIP].total);
    }
}

// b is a part of x.
INLINE void silu_block(const int pass, const norm_args *n, const block *b, const pass_job job) {
    for (const segment *s = n->segments; s < n->segments + n->segment_count; s++)
        for (int c = most(s->first, b->channels.first), end = least(s->end, b->channels.end); c < end; c += PIECE)
            pass_piece(pass, n, s, b, (span){c, least(c + PIECE, end)}, job);
}

// Writes the result of Norm or Activate for the values in b.
OUTLINE void apply_block(const norm_args *n, const block *b) { silu_block(APPLY, n, b, (pass_job){0}); }

OUTLINE void gradient_block(const norm_args *n, const block *x, const block *to) {
    silu_block(GRADIENT, n, x, (pass_job){.gradient = to});
}
