// Depthwise 3x3 convolutions. A task is a band of one image's rows and a block of channels. It takes a row in
// short runs of columns, one vector of channels at a time, with the nine weights or their gradients in registers.
#pragma once
#include "dense.h"

enum { DEPTHWISE_RUN = 26 }; // columns whose channels stay in the first-level cache

// Three consecutive rows of a map: of x itself, or of dy as floats in scratch.
typedef struct {
    union {
        const element *of_x[3];
        const float *at[3];
    };
    ptrdiff_t stride;
    int width, channels;
} row_triple;

// Tap t is at[t * step]. Taps in the filter's rows outside `used` count as zero.
typedef struct {
    float *at;
    ptrdiff_t step;
    span used;
} filter_taps;

INLINE void load_taps(const filter_taps *f, int c, int left, vec w[9]) {
    EACH(t, 9) w[t] = t / 3 >= f->used.first && t / 3 < f->used.end ? load_channels(f->at + t * f->step + c, left) : splat(0);
}

INLINE void load_column(const bool of_x, const row_triple *in, ptrdiff_t offset, int left, bool inside, vec v[3]) {
    EACH(r, 3) v[r] = !inside ? splat(0) : of_x ? read_channels(in->of_x[r] + offset, left) : load_channels(in->at[r] + offset, left);
}

// Asks for the same place in a later row, which comes from memory.
INLINE void fetch_below(const element *at, ptrdiff_t row) { __builtin_prefetch(at + row, 0, 2); }

INLINE vec weigh_column(const vec v[3], const vec *w, vec sum) { return sum + v[0] * w[0] + v[1] * w[3] + v[2] * w[6]; }

// One row of a convolution. Each column is loaded once, and goes into all the results that need it.
INLINE void convolve_run(const bool of_x, const int stride, const row_triple *in, const filter_taps *f, span run, int c, element *out,
                         ptrdiff_t out_stride, bool add) {
    const int left = in->channels - c;
    const ptrdiff_t step = in->stride, row = in->width * step, out_row = in->width * out_stride;
    const vec zero = -splat(0); // adding minus zero changes no value, so the compiler drops it
    ptrdiff_t offset = run.first * stride * step + c;
    vec w[9], v[3];
    load_taps(f, c, left, w);
    load_column(of_x, in, offset - step, left, run.first > 0, v);
    vec current = weigh_column(v, w, zero);
    out += run.first * out_stride + c;
    if (stride == 2) {
        for (int i = length(run); i > 0; i--, out += out_stride, offset += 2 * step) {
            EACH(r, 2) EACH(j, 2) fetch_below(in->of_x[1 + r] + offset + j * step, 2 * row);
            fetch_below(out, out_row / 2);
            load_column(of_x, in, offset, left, true, v);
            current = weigh_column(v, w + 1, current);
            load_column(of_x, in, offset + step, left, true, v);
            write_channels(out, weigh_column(v, w + 2, current), left);
            current = weigh_column(v, w, zero);
        }
        return;
    }
    load_column(of_x, in, offset, left, true, v);
    current = weigh_column(v, w + 1, current);
    vec next = weigh_column(v, w, zero);
    for (int i = least(run.end, in->width - 1) - run.first; i > 0; i--, out += out_stride) {
        if (of_x) fetch_below(in->of_x[2] + offset, row);
        fetch_below(out, out_row);
        load_column(of_x, in, offset += step, left, true, v);
        write_or_add(out, weigh_column(v, w + 2, current), left, add);
        current = weigh_column(v, w + 1, next);
        next = weigh_column(v, w, zero);
    }
    if (run.end == in->width) write_or_add(out, current, left, add);
}

INLINE void convolve_row(const bool of_x, int stride, const row_triple *rows, const filter_taps *f, element *out,
                         ptrdiff_t out_stride, bool add) {
    const row_triple in = *rows;
    const int width = in.width / stride, run = parts(width, parts(in.width, DEPTHWISE_RUN));
    for (int i = 0; i * run < width; i++)
        for (int c = 0; c < in.channels; c += LANES) {
            span columns = part_of(width, run, i);
            if (stride == 2) convolve_run(of_x, 2, &in, f, columns, c, out, out_stride, false);
            else if (add) convolve_run(of_x, 1, &in, f, columns, c, out, out_stride, true);
            else convolve_run(of_x, 1, &in, f, columns, c, out, out_stride, false);
        }
}

// Adds to each tap its sum of x times the rows around it, which have a column of zeros on either side.
OUTLINE void correlate_row(const row_triple *rows, const element *x, ptrdiff_t x_stride, const filter_taps *f) {
    const row_triple in = *rows;
    const int run = parts(in.width, parts(in.width, DEPTHWISE_RUN));
    for (int first = 0; first < in.width; first += run)
        for (int c = 0; c < in.channels; c += LANES) {
            const int left = in.channels - c, end = least(first + run, in.width);
            vec sum[9] = {0};
            for (ptrdiff_t i = first; i < end; i++) {
                fetch_below(x + i * x_stride + c, in.width * x_stride);
                vec centre = read_channels(x + i * x_stride + c, left);
                EACH(t, 9) sum[t] += centre * load_channels(in.at[t / 3] + (i + t % 3 - 1) * in.stride + c, left);
            }
            EACH(t, 9) put_channels(f->at + t * f->step + c, sum[t], left, true);
        }
}

// At stride 2, tap t joins pixel TAP_PIXEL[t] of a 2x2 block of x with pixel TAP_SOURCE[t] of the 2x2 block of
// dy that starts over it.
static const int TAP_PIXEL[9] = {3, 2, 3, 1, 0, 1, 3, 2, 3}, TAP_SOURCE[9] = {3, 2, 2, 1, 0, 0, 1, 0, 0};

enum { STRIDED_RUN = DEPTHWISE_RUN / sizeof(element) }; // columns of dy

// Both gradients of the two rows of x under the first of dy's rows.
OUTLINE void strided_rows(const conv_args *a, const row_triple *rows, ptrdiff_t offset, const filter_taps *weights,
                          const filter_taps *sums) {
    const row_triple dy = *rows;
    const ptrdiff_t step = a->x.c, below = a->x.w * step;
    const bool add = a->add;
    for (int first = 0; first < dy.width; first += STRIDED_RUN)
        for (int c = 0; c < dy.channels; c += LANES) {
            const int left = dy.channels - c, end = least(first + STRIDED_RUN, dy.width);
            vec sum[9] = {0}, w[9], g[4];
            for (ptrdiff_t i = first; i < end; i++) {
                const element *x = a->x.at + offset + 2 * i * step + c;
                EACH(q, 4) fetch_below(x + q / 2 * below + q % 2 * step, 2 * below);
                EACH(q, 4) g[q] = load_channels(dy.at[q / 2] + (i + q % 2) * dy.stride + c, left);
                EACH(t, 9) sum[t] += g[TAP_SOURCE[t]] * read_channels(x + TAP_PIXEL[t] / 2 * below + TAP_PIXEL[t] % 2 * step, left);
            }
            EACH(t, 9) put_channels(sums->at + t * sums->step + c, sum[t], left, true);
            if (!a->dx) continue;
            load_taps(weights, c, left, w);
            for (ptrdiff_t i = first; i < end; i++) {
                element *dx = a->dx + offset + 2 * i * step + c;
                EACH(q, 4) fetch_below(dx + q / 2 * below + q % 2 * step, 2 * below);
                EACH(q, 4) g[q] = load_channels(dy.at[q / 2] + (i + q % 2) * dy.stride + c, left);
                EACH(q, 4) {
                    vec total = -splat(0);
                    EACH(t, 9) if (TAP_PIXEL[t] == q) total += w[t] * g[TAP_SOURCE[t]];
                    write_or_add(dx + q / 2 * below + q % 2 * step, total, left, add);
                }
            }
        }
}

typedef struct {
    int chunk;
    ptrdiff_t image;
    span rows, channels;
} band;

INLINE band band_of(const conv_args *a, int task) {
    const int blocks = parts(a->y.c, a->channel_block), bands = parts(a->y.h, a->chunk), chunk = task / blocks;
    return (band){chunk, chunk / bands, part_of(a->y.h, a->chunk, chunk % bands), part_of(a->y.c, a->channel_block, task % blocks)};
}

INLINE span row_pixels(const tensor *t, ptrdiff_t image, int row) { return part_of(pixels_of(t), t->w, image * t->h + row); }

KERNEL(depthwise_forward) {
    const conv_args *a = args;
    const band b = band_of(a, task);
    begin_chunk(&a->fused, b.chunk, b.channels);
    for (int row = b.rows.first; row < b.rows.end; row++) {
        // In place of a row outside the map, the middle row is read and multiplied by zero weights.
        int middle = row * a->stride;
        filter_taps f = {(float *)a->weights + b.channels.first, a->x.c, {middle == 0, middle + 1 < a->x.h ? 3 : 2}};
        row_triple in = {.stride = a->x.c, .width = a->x.w, .channels = length(b.channels)};
        EACH(r, 3) in.of_x[r] = pixel_at(&a->x, b.image, least(most(middle + r - 1, 0), a->x.h - 1), 0) + b.channels.first;
        block result = result_block(&a->fused, &a->y, row_pixels(&a->y, b.image, row), b.channels, scratch);
        convolve_row(true, a->stride, &in, &f, result.at, result.stride, false);
        finish_block(&a->fused, b.chunk, &result);
    }
}

// Finds a band's weights, and clears its sums of their gradient. Seen from x at stride 1, the filter is rotated by 180 degrees.
INLINE void begin_gradients(const conv_args *a, const band *b, filter_taps *weights, filter_taps *sums) {
    const ptrdiff_t width = a->x.c, first = b->channels.first + (a->stride == 1 ? 8 * width : 0), step = a->stride == 1 ? -width : width;
    *weights = (filter_taps){(float *)a->weights + first, step, {0, 3}};
    *sums = (filter_taps){a->partials + b->chunk * 9 * width + first, step, {0, 3}};
    EACH(t, 9) zero_floats(sums->at + t * step, length(b->channels));
}

// Rows of dy pass through a ring of three in scratch, bordered with zeros. Both gradients are taken from there.
KERNEL(depthwise_backward) {
    const conv_args *a = args;
    const band b = band_of(a, task);
    const ptrdiff_t width = a->x.c, stride = tile_stride(length(b.channels)), ring_row = (a->y.w + 2) * stride;
    const int reach = a->stride == 1; // rows needed above
    filter_taps weights, sums;
    begin_gradients(a, &b, &weights, &sums);
    EACH(r, 3) EACH(side, 2) zero_floats(scratch + r * ring_row + side * (ring_row - stride), stride);

    for (int newest = b.rows.first - reach; newest <= b.rows.end; newest++) {
        float *slot = scratch + (newest + 3) % 3 * ring_row + stride;
        if (newest < 0 || newest == a->y.h) zero_floats(slot, a->y.w * stride);
        else fetch_gradient(&a->fused, &a->y, &(float_block){slot, stride, row_pixels(&a->y, b.image, newest), b.channels});
        int row = newest - 1;
        if (row < b.rows.first) continue;
        row_triple dy = {.stride = stride, .width = a->y.w, .channels = length(b.channels)};
        EACH(r, 3) dy.at[r] = scratch + (row - reach + r + 3) % 3 * ring_row + stride;
        ptrdiff_t offset = row_pixels(&a->x, b.image, row * a->stride).first * width + b.channels.first;
        if (a->stride == 2) {
            strided_rows(a, &dy, offset, &weights, &sums);
            continue;
        }
        correlate_row(&dy, a->x.at + offset, width, &sums);
        if (a->dx) convolve_row(false, 1, &dy, &weights, a->dx + offset, width, a->add);
    }
}
