// The matrix product under every dense convolution.
#pragma once
#include "vec.h"

enum {
    PANEL = 2 * LANES,          // columns that one tile of registers covers
    PANEL_DEPTH = 4608 / PANEL, // so much of a panel stays in the first-level cache
};

// C = A B, or C += A B. One of a_row and a_step is 1.
//   A(i, k) = a[i * a_row + k * a_step]
//   B(k, j) = b[j / PANEL * b_panel + k * b_step + j % PANEL], readable up to a whole vector of columns
//   C(i, j) = c[i * c_row + j], with a multiple of 4 columns
typedef struct {
    int rows, columns, depth;
    const float *a;
    ptrdiff_t a_row, a_step;
    const float *b;
    ptrdiff_t b_step, b_panel;
    float *c;
    ptrdiff_t c_row;
    bool add;
    // The caller's next operands, which are fetched bit by bit while the multipliers are busy.
    const float *upcoming[2];
    ptrdiff_t upcoming_floats[2];
} product;

INLINE void fetch_upcoming(product *p) {
    EACH(i, 2) {
        const float *at = p->upcoming[i], *end = at + p->upcoming_floats[i];
        for (; at < end; at += LINE) __builtin_prefetch(at, 0, 2);
        p->upcoming[i] = end;
    }
}

INLINE void multiply_tile(const int rows, const int vectors, const bool transposed, product *p, int row) {
    const ptrdiff_t a_row = transposed ? 1 : p->a_row, a_step = transposed ? p->a_step : 1, b_step = p->b_step;
    const float *a = p->a + row * a_row, *b = p->b;
    float *c = p->c + row * p->c_row;
    vec sum[TILE_ROWS][2];
    EACH(i, rows) {
        __builtin_prefetch(c + i * p->c_row, 1);
        EACH(j, vectors) sum[i][j] = splat(0);
    }
    ptrdiff_t left = p->depth;
    do {
        vec column[2];
        EACH(j, vectors) column[j] = load(b + j * LANES);
        EACH(i, rows) EACH(j, vectors) sum[i][j] += a[i * a_row] * column[j];
        a += a_step;
        b += b_step;
    } while (--left);

    if (p->columns < vectors * LANES) {
        EACH(i, rows) EACH(j, vectors) {
            float *to = c + i * p->c_row + j * LANES;
            int lanes = p->columns - j * LANES;
            store_some(to, p->add ? sum[i][j] + load_some(to, lanes) : sum[i][j], lanes);
        }
        return;
    }
    if (p->add) EACH(i, rows) EACH(j, vectors) sum[i][j] += load(c + i * p->c_row + j * LANES);
    EACH(i, rows) EACH(j, vectors) store(c + i * p->c_row + j * LANES, sum[i][j]);
}

INLINE void multiply_panel(const int vectors, const bool transposed, product *p) {
    int row = 0, rows = p->rows;
    // Two tiles of four rows keep the units busier than one of six and one of two.
    for (; rows - row >= TILE_ROWS && (TILE_ROWS != 6 || rows - row != 8); row += TILE_ROWS) {
        fetch_upcoming(p);
        multiply_tile(TILE_ROWS, vectors, transposed, p, row);
    }
    if (TILE_ROWS > 4)
        for (; rows - row >= 4; row += 4) multiply_tile(4, vectors, transposed, p, row);
    for (; row < rows; row++) multiply_tile(1, vectors, transposed, p, row);
}

OUTLINE void multiply_wide(product *p) { multiply_panel(2, false, p); }
OUTLINE void multiply_narrow(product *p) { multiply_panel(1, false, p); }
OUTLINE void multiply_wide_transposed(product *p) { multiply_panel(2, true, p); }
OUTLINE void multiply_narrow_transposed(product *p) { multiply_panel(1, true, p); }

OUTLINE void multiply(const product *whole) {
    const int depth_block = parts(whole->depth, parts(whole->depth, PANEL_DEPTH));
    const int tiles = most(1, whole->rows / TILE_ROWS) * parts(whole->columns, PANEL) * parts(whole->depth, depth_block);
    product p = *whole; // one panel, whose upcoming_floats are for one tile
    EACH(i, 2) p.upcoming_floats[i] = parts(whole->upcoming_floats[i], tiles * LINE) * LINE;
    for (int k = 0; k < whole->depth; k += depth_block) {
        p.depth = least(depth_block, whole->depth - k);
        p.a = whole->a + k * p.a_step;
        p.add = whole->add || k > 0;
        for (int j = 0; j < whole->columns; j += PANEL) {
            p.columns = whole->columns - j;
            p.b = whole->b + j / PANEL * p.b_panel + k * p.b_step;
            p.c = whole->c + j;
            if (p.a_step == 1) (p.columns > LANES ? multiply_wide : multiply_narrow)(&p);
            else (p.columns > LANES ? multiply_wide_transposed : multiply_narrow_transposed)(&p);
        }
    }
}

// Does PEAK_ROUNDS x 2 TILE_ROWS vector multiply-adds, and nothing else.
KERNEL(fma_peak) {
    vec sum[2 * TILE_ROWS], factor = splat(*(const float *)args);
    EACH(i, 2 * TILE_ROWS) sum[i] = splat(i + task);
    for (int round = 0; round < PEAK_ROUNDS; round++) EACH(i, 2 * TILE_ROWS) sum[i] = sum[i] * factor + factor;
    EACH(i, 2 * TILE_ROWS) store(scratch + i * LANES, sum[i]);
}
