// The stem's 3x3 convolution of 12 channels, on the levels that have the bf16 dot product.
//
// Its patches are so short that gathering them would cost as much as multiplying them. A row of a patch is contiguous
// in x, so these kernels copy each row of x once, with a border of zeros, and read the patches from there in place.
// A task is a band of one image's rows.
#pragma once
#include "depthwise.h"

#ifdef BF16_DOT
enum {
    PIXEL_WORDS = STEM_CHANNELS / 2,
    PATCH_ROW = 3 * STEM_CHANNELS, // values in one of a patch's three rows
};

// Copies a row of x after one pixel of zeros. A row outside the map is all zeros.
INLINE void copy_bordered_row(element *to, const tensor *x, ptrdiff_t image, int row) {
    const int count = x->w * STEM_CHANNELS;
    if (row < 0 || row >= x->h) zero_elements(to + STEM_CHANNELS, count);
    else memcpy(to + STEM_CHANNELS, pixel_at(x, image, row, 0), count * sizeof *to);
}

// The place of a row in a ring of three. Rows count from -1.
INLINE float *in_ring(float *ring, ptrdiff_t row_floats, int row) { return ring + (row + 3) % 3 * row_floats; }

// STEM_PIXELS sums, of one vector of channels or of two. That many hide the latency of the dot product.
// Each word of x is loaded once, for all three columns of the filter.
INLINE void stem_pixels(const int vectors, const float *const rows[3], ptrdiff_t column, const float *weights, const block *result, int c) {
    const int pixels = STEM_PIXELS / vectors, left = result->channels.end - c - (vectors - 1) * LANES;
    element *out = result->at + column * result->stride + c;
    vec sums[STEM_PIXELS][2];
    EACH(i, pixels) __builtin_prefetch(out + i * result->stride, 1);
    EACH(i, pixels) EACH(j, vectors) sums[i][j] = splat(0);
    for (int r = 0; r < 3; r++)
        for (int word = 0; word < PIXEL_WORDS; word++) {
            const float *x = rows[r] + column * PIXEL_WORDS + word;
            vec w[3][2];
            EACH(dx, 3) EACH(j, vectors) w[dx][j] = load(weights + ((3 * r + dx) * PIXEL_WORDS + word) * PANEL + j * LANES);
            EACH(i, pixels + 2)
                EACH(dx, 3)
                    EACH(j, vectors)
                        if (i >= dx && i - dx < pixels) sums[i - dx][j] = add_dot(sums[i - dx][j], x + i * PIXEL_WORDS, w[dx][j]);
        }
    EACH(i, pixels) {
        if (column + i >= length(result->pixels)) break;
        if (vectors == 2) write_two(out + i * result->stride, sums[i][0], sums[i][1], left);
        else write_some(out + i * result->stride, sums[i][0], left);
    }
}

// Scratch has a ring of three bordered rows, and then room for a row of the result.
KERNEL(stem_forward) {
    const conv_args *a = args;
    const band b = band_of(a, task);
    const int width = a->x.w;
    const ptrdiff_t row_floats = stem_row_floats(width);
    zero_floats(scratch, 3 * row_floats);
    begin_chunk(&a->fused, b.chunk, b.channels);
    for (int newest = b.rows.first - 1; newest <= b.rows.end; newest++) {
        copy_bordered_row((element *)in_ring(scratch, row_floats, newest), &a->x, b.image, newest);
        const int row = newest - 1;
        if (row < b.rows.first) continue;

        const float *rows[3];
        EACH(r, 3) rows[r] = in_ring(scratch, row_floats, row + r - 1);
        const block result = result_block(&a->fused, &a->y, row_pixels(&a->y, b.image, row), b.channels, scratch + 3 * row_floats);
        const char *next_row = (const char *)pixel_at(&a->x, b.image, newest + 1, 0);
        for (int column = 0; column < width; column += STEM_PIXELS) {
            EACH(line, STEM_PIXELS * PIXEL_WORDS / LINE) __builtin_prefetch(next_row + 4 * (column * PIXEL_WORDS + line * LINE), 0, 2);
            for (int c = 0; c < a->y.c; c += PANEL) {
                const float *weights = a->weights + c * 9 * PIXEL_WORDS;
                if (a->y.c - c <= LANES) stem_pixels(1, rows, column, weights, &result, c);
                else for (int half = 0; half < 2; half++) stem_pixels(2, rows, column + half * STEM_PIXELS / 2, weights, &result, c);
            }
        }
        finish_block(&a->fused, b.chunk, &result);
    }
}

// A band's partial sum of the weight gradient. The dot product sums over two pixels at a time, so each value of x
// is paired with the same channel of the next pixel.
// Scratch has a bordered row, a ring of three such rows in pairs, a row of dy and its pairs, and the sums.
KERNEL(stem_backward) {
    const conv_args *a = args;
    const band b = band_of(a, task);
    const int width = a->x.w, outs = a->y.c, pairs = parts(width, 2);
    const ptrdiff_t row_floats = stem_row_floats(width), sum_stride = tile_stride(outs);
    element *bordered = (element *)scratch;
    float *ring = scratch + row_floats, *dy_room = ring + 3 * 2 * row_floats;
    float *dy_pairs = dy_room + width * row_words(outs), *sums = dy_pairs + pairs * sum_stride; // [9 x 12][outs]
    zero_floats(scratch, row_floats);

    for (int newest = b.rows.first - 1; newest <= b.rows.end; newest++) {
        copy_bordered_row(bordered, &a->x, b.image, newest);
        float *paired = in_ring(ring, 2 * row_floats, newest);
        for (int i = 0; i < (2 * pairs + 1) * STEM_CHANNELS; i += 2 * LANES)
            pair_two(paired + i, bordered + i, bordered + i + STEM_CHANNELS);
        const int row = newest - 1;
        if (row < b.rows.first) continue;

        const span pixels = row_pixels(&a->y, b.image, row);
        factor_block dy = factors_in(dy_room, outs, pixels, b.channels);
        fetch_dy(a, &dy);
        const pixel_rows dy_rows = rows_of(&dy, dy_pairs);
        const upcoming next[3] = {
            elements_at(pixel_at(&a->x, b.image, newest + 1, 0), width * STEM_CHANNELS),
            elements_at(a->y.at + pixels.end * outs, width * outs),
            next_window(&a->fused, pixels),
        };
        for (int r = 0; r < 3; r++) {
            multiply(&(product){
                .rows = PATCH_ROW, .columns = outs, .depth = pairs, .entries = BF16_PAIRS,
                .a = in_ring(ring, 2 * row_floats, row + r - 1), .a_row = 1, .a_step = 2 * STEM_CHANNELS,
                .b = dy_rows.at, .b_step = dy_rows.step, .b_panel = PANEL,
                .c = sums + r * PATCH_ROW * sum_stride, .c_row = sum_stride, .add = row > b.rows.first,
                .next = {next[r]},
            });
        }
    }

    float *partial = a->partials + (ptrdiff_t)b.chunk * outs * 3 * PATCH_ROW;
    for (int out = 0; out < outs; out++)
        for (int k = 0; k < 3 * PATCH_ROW; k++) *partial++ = sums[k * sum_stride + out];
}
#else
// The other levels take the stem through Winograd's algorithm.
#define stem_forward NULL
#define stem_backward NULL
#endif
