// The matrix product under every dense convolution.
#pragma once
#include "dot.h"
#include "fixed.h"

enum {
    PANEL = 2 * LANES,          // columns of B that lie together
    PANEL_DEPTH = 4608 / PANEL, // so much of a panel stays in the first-level cache
    // With 32 registers of 16 lanes, a tile of 6 rows across two panels needs the fewest loads for its multiply-adds.
    MOST_VECTORS = LANES == 16 ? 4 : 2,
    BROAD_ROWS = 6,
    // A tile that is one vector wide needs this many rows to hide the latency of the dot product.
    TALL_ROWS = LANES == 16 ? 12 : TILE_ROWS,
};

// Memory that the caller needs next, which is fetched bit by bit while the multipliers are busy.
typedef struct {
    const void *at;
    ptrdiff_t bytes;
} upcoming;

INLINE upcoming floats_at(const float *at, ptrdiff_t count) { return (upcoming){at, count * sizeof *at}; }
INLINE upcoming elements_at(const element *at, ptrdiff_t count) { return (upcoming){at, count * sizeof *at}; }

// What the entries of a product's operands are. A product of two pairs is their dot product.
typedef enum { FLOATS, BF16_PAIRS, FIXED_PAIRS } entry_type;

// That of factors, on this level.
static const entry_type FACTORS = PAIRED ? BF16_PAIRS : FLOATS;

// C = A B, or C += A B. One of a_row and a_step is 1.
//   A(i, k) = a[i * a_row + k * a_step]
//   B(k, j) = b[j / PANEL * b_panel + k * b_step + j % PANEL], readable up to a whole vector of columns
//   C(i, j) = c[i * c_row + j], with a multiple of 4 columns
// With FIXED_PAIRS, a_row is 1, and the units of A's rows and B's columns are at k = depth.
// If a_step is 1, the sums can start from or end in elements, at result[i * result_row + j]. See aim_at.
typedef struct {
    int rows, columns, depth;
    const float *a;
    ptrdiff_t a_row, a_step;
    const float *b;
    ptrdiff_t b_step, b_panel;
    float *c;
    ptrdiff_t c_row;
    bool add;
    entry_type entries;
    int units; // set by multiply: their k, from the start of a block of the depth
    element *result;
    ptrdiff_t result_row;
    bool from_result, to_result;
    upcoming next[2];
} product;

// Makes p one of a series of products that are summed into a tensor, or added to it. The sum is rounded only once,
// so it is kept in p->c, which is scratch, unless the tensor holds floats itself.
INLINE void aim_at(product *p, element *result, ptrdiff_t row, bool add, bool first, bool last) {
#ifdef BF16
    p->result = result, p->result_row = row;
    p->from_result = add && first, p->add = !first, p->to_result = last;
#else
    p->c = result, p->c_row = row, p->add = add || !first;
    (void)last;
#endif
}

// Divides what p prefetches among that many tiles: p->next is then one tile's share.
INLINE void share_upcoming(product *p, int tiles) {
    EACH(i, 2) if (p->next[i].bytes) p->next[i].bytes = (int)(p->next[i].bytes / LINE_BYTES + tiles - 1) / tiles * LINE_BYTES;
}

INLINE void fetch_upcoming(product *p) {
    EACH(i, 2) {
        const char *at = p->next[i].at, *end = at + p->next[i].bytes;
        for (; at < end; at += LINE_BYTES) __builtin_prefetch(at, 0, 2);
        p->next[i].at = end;
    }
}

INLINE vec add_product(const entry_type entries, vec sum, const float *a, vec b) {
    return entries == FIXED_PAIRS ? add_fixed_dots(sum, splat_word(a), b) : entries == BF16_PAIRS ? add_dot(sum, a, b) : sum + *a * b;
}

// Only a tile's last vector may be short of columns.
INLINE void multiply_tile(const int rows, const int vectors, const bool transposed, const entry_type entries, product *p, int row) {
    const bool rounds = sizeof(element) < sizeof(float) && !transposed && entries == FACTORS, to_result = rounds && p->to_result;
    const ptrdiff_t a_row = transposed ? 1 : p->a_row, a_step = transposed ? p->a_step : 1, b_step = p->b_step, b_panel = p->b_panel;
    const float *a = p->a + row * a_row, *b = p->b;
    vec sum[TALL_ROWS][MOST_VECTORS];
    if (to_result) EACH(i, rows) EACH(j, (vectors + 1) / 2) __builtin_prefetch(p->result + (row + i) * p->result_row + j * PANEL, 1);
    else EACH(i, rows) EACH(j, parts(vectors * LANES, LINE)) __builtin_prefetch(p->c + (row + i) * p->c_row + j * LINE, 1);
    EACH(i, rows) EACH(j, vectors) sum[i][j] = splat(0);
    ptrdiff_t left = p->depth;
    do {
        vec column[MOST_VECTORS];
        EACH(j, vectors) column[j] = load(b + j / 2 * b_panel + j % 2 * LANES);
        EACH(i, rows) EACH(j, vectors) sum[i][j] = add_product(entries, sum[i][j], a + i * a_row, column[j]);
        a += a_step;
        b += b_step;
    } while (--left);
    if (entries == FIXED_PAIRS) {
        a += (p->units - p->depth) * a_step;
        b += (p->units - p->depth) * b_step;
        EACH(j, vectors) {
            const vec column_units = load(b + j / 2 * b_panel + j % 2 * LANES);
            EACH(i, rows) sum[i][j] = __builtin_convertvector((ivec)sum[i][j], vec) * a[i * a_row] * column_units;
        }
    }

    const int last = vectors - 1, lanes = p->columns - last * LANES;
    const ptrdiff_t c_row = p->c_row, result_row = p->result_row;
    float *c = p->c + row * c_row;
    element *result = p->result + row * result_row;
    if (p->add) EACH(i, rows) EACH(j, vectors) sum[i][j] += load_some(c + i * c_row + j * LANES, j < last ? LANES : lanes);
    if (rounds && p->from_result)
        EACH(i, rows)
            EACH(j, vectors) sum[i][j] += read_some(result + i * result_row + j * LANES, j < last ? LANES : lanes);
    if (to_result && vectors == 1) EACH(i, rows) write_some(result + i * result_row, sum[i][0], lanes);
    else if (to_result)
        EACH(i, rows)
            EACH(j, vectors / 2)
                write_two(result + i * result_row + j * PANEL, sum[i][2 * j], sum[i][2 * j + 1],
                          2 * j + 1 < last ? LANES : lanes);
    else EACH(i, rows) EACH(j, vectors) store_some(c + i * c_row + j * LANES, sum[i][j], j < last ? LANES : lanes);
}

INLINE void multiply_columns(const int vectors, const bool transposed, const entry_type entries, product *p) {
    const int height = vectors > 2 ? BROAD_ROWS : TILE_ROWS, rows = p->rows;
    int row = 0;
    for (; vectors == 1 && rows - row >= TALL_ROWS && rows - row != 16; row += TALL_ROWS) {
        fetch_upcoming(p);
        multiply_tile(TALL_ROWS, vectors, transposed, entries, p, row);
    }
    // Two tiles of four rows keep the units busier than one of six and one of two.
    for (; rows - row >= height && (height != 6 || rows - row != 8); row += height) {
        fetch_upcoming(p);
        multiply_tile(height, vectors, transposed, entries, p, row);
    }
    if (height > 4)
        for (; rows - row >= 4; row += 4) multiply_tile(4, vectors, transposed, entries, p, row);
    for (; row < rows; row++) multiply_tile(1, vectors, transposed, entries, p, row);
}

INLINE void multiply_entries(const int vectors, const entry_type entries, product *p) {
    if (p->a_step == 1) multiply_columns(vectors, false, entries, p);
    else multiply_columns(vectors, true, entries, p);
}

INLINE void multiply_strip(const int vectors, product *p) {
    if (PAIRED && p->entries == FIXED_PAIRS) multiply_columns(vectors, true, FIXED_PAIRS, p);
    else if (PAIRED && p->entries == BF16_PAIRS) multiply_entries(vectors, BF16_PAIRS, p);
    else multiply_entries(vectors, FLOATS, p);
}

OUTLINE void multiply_broad(product *p) { multiply_strip(MOST_VECTORS, p); }
OUTLINE void multiply_wide(product *p) { multiply_strip(2, p); }
OUTLINE void multiply_narrow(product *p) { multiply_strip(1, p); }

OUTLINE void multiply(const product *whole) {
    const int depth_block = parts(whole->depth, parts(whole->depth, PANEL_DEPTH)),
              height = MOST_VECTORS > 2 && whole->columns > 3 * LANES ? BROAD_ROWS : TILE_ROWS;
    const int tiles = most(1, whole->rows / height) * parts(whole->columns, height == TILE_ROWS ? PANEL : 2 * PANEL) *
                      parts(whole->depth, depth_block);
    product p = *whole; // one tile's width, and its share of what comes next
    share_upcoming(&p, tiles);
    for (int k = 0; k < whole->depth; k += depth_block) {
        p.depth = least(depth_block, whole->depth - k);
        p.units = whole->depth - k;
        p.a = whole->a + k * p.a_step;
        p.add = whole->add || k > 0;
        p.from_result = whole->from_result && k == 0, p.to_result = whole->to_result && k + p.depth == whole->depth;
        for (int j = 0; j < whole->columns; j += PANEL) {
            p.columns = whole->columns - j;
            p.b = whole->b + j / PANEL * p.b_panel + k * p.b_step;
            p.c = whole->c + j, p.result = whole->result + j;
            if (MOST_VECTORS > 2 && p.columns > 3 * LANES) multiply_broad(&p), j += PANEL;
            else if (p.columns > LANES) multiply_wide(&p);
            else multiply_narrow(&p);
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
