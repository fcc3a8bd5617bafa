// 16-bit fixed point, in which the levels that have the bf16 dot product multiply Winograd's matrices.
// Its dot product is as fast, and rounds about ten times less, which leaves room for the transforms to magnify that.
//
// A sum multiplies a line of one matrix with a line of the other. Each line is scaled to a Euclidean norm under 2^15,
// so by Cauchy and Schwarz no sum overflows. A line is stored as words of two integers, and then its unit, as a float.
// One that fixed_product.h multiplies has its offset after that.
#pragma once
#include "dot.h"

#ifdef SIMD_AVX512_BF16
// With the intrinsic, GCC copies every sum to another register and back.
INLINE vec add_fixed_dots(vec sum, vec a, vec b) {
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(b), "v"(a));
    return sum;
}
#else
INLINE ivec low_halves(vec words) { return (ivec)((uvec)words << 16) >> 16; }
INLINE vec add_fixed_dots(vec sum, vec a, vec b) {
    return (vec)((uvec)sum + (uvec)(low_halves(a) * low_halves(b)) + (uvec)(((ivec)a >> 16) * ((ivec)b >> 16)));
}
#endif

// Two neighbouring words are "crossed" if they are multiplied by Winograd's inner product: see fixed_product.h.
// In each whole group of a line's words, the first six are crossed and the last two are multiplied directly,
// which keeps the multipliers and the adders equally busy. Words after the last whole group are multiplied directly too.
enum { WORD_GROUP = 8, CROSSED_WORDS = 6 };

// For each two words that are crossed, gives the second in the first's lane. All other lanes are zero.
// `words` starts at index `first` of a line of `line_words`.
INLINE vec crossed_partners(vec words, int first, int line_words) {
    typedef uint64_t double_words __attribute__((vector_size(4 * LANES)));
    const ivec index = lane_numbers() + first;
    const ivec crossed = (index & (WORD_GROUP - 1)) < CROSSED_WORDS;
    const ivec in_whole_group = index < line_words / WORD_GROUP * WORD_GROUP;
    return (vec)((ivec)((double_words)words >> 32) & crossed & in_whole_group);
}

// The units of lines with these sums of squares. A value that is not finite gives a unit, and so sums, that are not.
INLINE vec units_of(vec squares) {
    const float norm = 32000, smallest = 1e-30f; // the squares of values under 1e-19 were flushed to zero
    return vsqrt(squares + smallest) * (1 / norm);
}

// The units of lines for fixed_product.h, which adds two integers in 16 bits. Each must then stay under 2^14, or half the norm.
// `largest` is at least the square of any value in the line.
INLINE vec units_for_adding(vec squares, vec largest) { return units_of(squares + vmax(4 * largest - squares, splat(0))); }

// Leaves the nearest integer in the low 16 bits of each lane.
INLINE uvec to_fixed(vec v, vec per_unit) { return (uvec)(v * per_unit + 0x1.8p23f); }

// Pairs the integers of two vectors lane by lane.
INLINE vec pair_lanes(uvec first, uvec second) { return (vec)((first & 0xffff) | second << 16); }

// Pairs each of the integers of two consecutive vectors with its neighbour.
INLINE vec pair_neighbours(uvec first, uvec second) {
#ifdef SIMD_AVX512_BF16
    const uvec lanes = (uvec)lane_numbers(), sources = 4 * lanes | (4 * lanes + 2) << 16;
    return (vec)_mm512_permutex2var_epi16((__m512i)first, (__m512i)sources, (__m512i)second);
#else
    return pair_lanes((uvec)even_lanes((vec)first, (vec)second), (uvec)odd_lanes((vec)first, (vec)second));
#endif
}

// Rows of floats, and where their words go. If there is a balance, each column is multiplied by its own first.
typedef struct {
    float *to;
    const float *from, *balance;
    ptrdiff_t to_stride, stride;
    int columns; // a multiple of 8
} rows_to_fix;

INLINE void fix_some_rows(const int rows, const bool balances, const rows_to_fix *r, int first) {
    const ptrdiff_t stride = r->stride, to_stride = r->to_stride, columns = r->columns;
    const float *from = r->from + first * stride;
    float *to = r->to + first * to_stride;
    vec squares[LANES] = {0};
    for (int c = 0; c < columns; c += LANES) {
        const vec balance = balances ? load_channels(r->balance + c, columns - c) : splat(1);
        EACH(i, rows) {
            const vec v = load_channels(from + i * stride + c, columns - c) * balance;
            squares[i] += v * v;
        }
    }
    vec largest[LANES]; // a lane's sum of squares is at least each of them
    EACH(i, LANES) largest[i] = squares[i];
    float units[LANES], per_unit[LANES];
    store(units, units_for_adding(reduce_each(SUM, squares), reduce_each(MAXIMUM, largest)));
    store(per_unit, 1 / load(units));
    vec products[LANES] = {0};
    for (int c = 0; c < columns; c += 2 * LANES) { // the last vectors may reach past the row, and their words do too
        vec balance[2];
        EACH(j, 2) balance[j] = balances ? load(r->balance + c + j * LANES) : splat(1);
        EACH(i, rows) {
            uvec fixed[2];
            EACH(j, 2) fixed[j] = to_fixed(load(from + i * stride + c + j * LANES) * balance[j], splat(per_unit[i]));
            __builtin_prefetch(to + i * to_stride + (c + columns) / 2 + LINE, 1);
            const vec words = pair_neighbours(fixed[0], fixed[1]);
            store(to + i * to_stride + c / 2, words);
            products[i] = add_fixed_dots(products[i], words, crossed_partners(words, c / 2, columns / 2));
        }
    }
    int32_t offsets[LANES];
    store((float *)offsets, (vec)(-(uvec)reduce_each(INTEGER_SUM, products)));
    EACH(i, rows) {
        to[i * to_stride + columns / 2 + UNIT_WORD] = units[i];
        memcpy(to + i * to_stride + columns / 2 + OFFSET_WORD, offsets + i, sizeof *offsets);
    }
}

INLINE void fix_all_rows(const bool balances, const rows_to_fix *r, int rows) {
    enum { MANY = LANES == 16 ? 12 : 4 };
    int row = 0;
    for (; row + MANY <= rows; row += MANY) fix_some_rows(MANY, balances, r, row);
    for (; row + 3 <= rows; row += 3) fix_some_rows(3, balances, r, row);
    for (; row < rows; row++) fix_some_rows(1, balances, r, row);
}

// Converts a matrix whose lines are its rows.
OUTLINE void fix_rows(const rows_to_fix *r, int rows) {
    if (r->balance) fix_all_rows(true, r, rows);
    else fix_all_rows(false, r, rows);
}

// Converts a matrix whose lines are its columns, in whole vectors. An odd last row is paired with zeros.
OUTLINE void fix_columns(float *to, ptrdiff_t to_stride, const float *from, ptrdiff_t stride, int rows, int columns) {
    for (int c = 0; c < columns; c += LANES) {
        const float *column = from + c;
        vec sums[4] = {0};
        int row = 0;
        for (; row + 4 <= rows; row += 4) EACH(i, 4) sums[i] += load(column + (row + i) * stride) * load(column + (row + i) * stride);
        for (; row < rows; row++) sums[0] += load(column + row * stride) * load(column + row * stride);
        const vec units = units_of(sums[0] + sums[1] + (sums[2] + sums[3])), per_unit = 1 / units;

        float *word = to + c;
        for (row = 0; row + 2 <= rows; row += 2, column += 2 * stride, word += to_stride)
            store(word, pair_lanes(to_fixed(load(column), per_unit), to_fixed(load(column + stride), per_unit)));
        if (row < rows) store(word, pair_lanes(to_fixed(load(column), per_unit), (uvec){0}));
        store(to + c + parts(rows, 2) * to_stride, units);
    }
}
