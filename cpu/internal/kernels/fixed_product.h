// The product of rows in fixed point with packed weights, by Winograd's inner product:
//
//   a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1
//
// It trades a multiplication for two additions, which run on units that would be idle, and in integers it is exact.
// Here a0 and a1 are neighbouring words of a row, and b0 and b1 those of a column.
// Each of the last two terms depends on one line alone. Their sum over the line is stored with it, as its offset.
// A partial sum may wrap around in 32 bits. That does no harm, since the whole sum fits.
#pragma once
#include "gemm.h"

enum { FIXED_ROWS = 8 }; // the most rows in a tile, which is one panel wide

// Adds words as two 16-bit integers each.
INLINE vec add_halves(vec a, vec b) {
    typedef uint16_t halves __attribute__((vector_size(4 * LANES)));
    return (vec)((halves)a + (halves)b);
}

// Adds the products of word k of each row, multiplied directly.
INLINE void add_word(const int rows, vec sum[FIXED_ROWS][2], const float *const a[FIXED_ROWS], int k, const float *b) {
    EACH(i, rows) EACH(j, 2) sum[i][j] = add_fixed_dots(sum[i][j], splat_word(a[i] + k), load(b + k * PANEL + j * LANES));
}

// Adds (a0 + b1) (a1 + b0), for words k and k + 1 of each row.
INLINE void add_crossed_words(const int rows, vec sum[FIXED_ROWS][2], const float *const a[FIXED_ROWS], int k, const float *b) {
    EACH(i, rows) EACH(j, 2) {
        const vec first = add_halves(splat_word(a[i] + k), load(b + (k + 1) * PANEL + j * LANES));
        const vec second = add_halves(splat_word(a[i] + k + 1), load(b + k * PANEL + j * LANES));
        sum[i][j] = add_fixed_dots(sum[i][j], first, second);
    }
}

// The empty asm keeps one register for each row. GCC would otherwise work out more addresses than it has registers.
INLINE void skip_words(const int rows, const float *a[FIXED_ROWS], const float **b, int count) {
    EACH(i, rows) {
        a[i] += count;
        __asm__("" : "+r"(a[i]));
    }
    *b += count * PANEL;
}

// The distances, in floats, from a tile's weights to those that it prefetches.
// A burst of prefetches would stall a tile, so each tile fetches only a quarter of the words of every group.
typedef struct {
    ptrdiff_t next_panel;   // goes to the first-level cache
    ptrdiff_t next_product; // goes to the second
} weights_ahead;

INLINE void multiply_fixed_tile(const int rows, const product *p, int row, weights_ahead ahead) {
    const int depth = p->depth;
    const ptrdiff_t c_row = p->c_row;
    const float *a[FIXED_ROWS], *b = p->b;
    float *c = p->c + row * c_row;
    vec sum[FIXED_ROWS][2];
    EACH(i, rows) a[i] = p->a + (row + i) * p->a_row;
    skip_words(rows, a, &b, 0); // only to put the addresses in registers
    EACH(i, rows) EACH(j, 2) {
        __builtin_prefetch(c + i * c_row + j * LANES, 1);
        sum[i][j] = (vec)((uvec)splat_word(a[i] + depth + OFFSET_WORD) + (uvec)load(b + (depth + OFFSET_WORD) * PANEL + j * LANES));
    }
    for (int groups = depth / WORD_GROUP; groups > 0; groups--, skip_words(rows, a, &b, WORD_GROUP))
        EACH(step, CROSSED_WORDS / 2) {
            if (step < 2) EACH(line, 2) __builtin_prefetch(b + ahead.next_panel + step * PANEL + line * LINE);
            if (step > 0) EACH(line, 2) __builtin_prefetch(b + ahead.next_product + (step - 1) * PANEL + line * LINE, 0, 2);
            add_crossed_words(rows, sum, a, 2 * step, b);
            if (CROSSED_WORDS + step < WORD_GROUP) add_word(rows, sum, a, CROSSED_WORDS + step, b);
        }
    for (int left = depth % WORD_GROUP; left > 0; left--, skip_words(rows, a, &b, 1)) add_word(rows, sum, a, 0, b);

    EACH(j, 2) {
        const vec column_units = load(b + UNIT_WORD * PANEL + j * LANES);
        EACH(i, rows) sum[i][j] = __builtin_convertvector((ivec)sum[i][j], vec) * a[i][UNIT_WORD] * column_units;
    }
    // A row of C has room for whole vectors.
    EACH(j, 2) {
        if (j * LANES >= p->columns) break;
        if (p->add) EACH(i, rows) sum[i][j] += load(c + i * c_row + j * LANES);
        EACH(i, rows) store(c + i * c_row + j * LANES, sum[i][j]);
    }
}

// Takes the same operands as `multiply`, with a_step 1 and b_step PANEL. Each line ends in its unit and its offset.
// next_b is the next product's B, which is only prefetched.
OUTLINE void multiply_fixed(const product *whole, const float *next_b) {
    const int tiles = parts(whole->rows, FIXED_ROWS), shortest = whole->rows / tiles, taller = whole->rows % tiles;
    product p = *whole;
    share_upcoming(&p, tiles * parts(whole->columns, PANEL));
    for (; p.columns > 0; p.columns -= PANEL, p.b += p.b_panel, p.c += PANEL)
        for (int tile = 0, row = 0; tile < tiles; tile++) {
            const int height = shortest + (tile < taller), quarter = tile % 4 * WORD_GROUP / 4 * PANEL;
            const weights_ahead ahead = {(p.columns > PANEL ? p.b_panel : next_b - p.b) + quarter, next_b - whole->b + quarter};
            fetch_upcoming(&p);
            EACH(rows, FIXED_ROWS) if (height == rows + 1) multiply_fixed_tile(rows + 1, &p, row, ahead);
            row += height;
        }
}
