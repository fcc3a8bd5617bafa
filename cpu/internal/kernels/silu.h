// SiLU and its derivative, for several vectors at once. NaN stays NaN.
// `stored` results may be off by a part of the rounding that storing them as elements brings.
#pragma once
#include "silu_tables.h"
#include "vmath.h"

#if defined(BF16) && defined(SIMD_AVX512)
// Only the low five bits of a piece's number count.
INLINE vec coefficient(const float table[PIECES], uvec piece) {
    return _mm512_permutex2var_ps(load(table), (__m512i)piece, load(table + LANES));
}

INLINE void on_even_pieces(const int count, const float table[3][PIECES], const vec *z, vec *out) {
    enum { SMALLER_WITH_FIRST_SIGN = 2 };
    const float rounder = 0x1.8p23f; // adding it leaves the nearest integer in the low bits
    uvec piece[INTERLEAVED];
    EACH(i, count) {
        const vec held = _mm512_range_ps(z[i], splat(EVEN_REACH * EVEN_WIDTH), SMALLER_WITH_FIRST_SIGN);
        piece[i] = (uvec)(held * (1 / EVEN_WIDTH) + rounder);
    }
    EACH(i, count) out[i] = coefficient(table[2], piece[i]) * z[i] + coefficient(table[1], piece[i]);
    EACH(i, count) out[i] = out[i] * z[i] + coefficient(table[0], piece[i]);
}

INLINE void stored_silus(const int count, const vec *z, vec *out) {
    on_even_pieces(count, silu_tables.sigmoid, z, out);
    EACH(i, count) out[i] *= z[i];
}

INLINE void stored_silu_slopes(const int count, const vec *z, vec *out) { on_even_pieces(count, silu_tables.slope, z, out); }

// The slope less a half is an odd function.
INLINE void silu_slopes(const int count, const vec *z, vec *out) {
    enum { SMALLER_MAGNITUDE = 10, A_XOR_B_AND_C = 0x78 };
    vec size[INTERLEAVED];
    uvec piece[INTERLEAVED];
    EACH(i, count) size[i] = _mm512_range_ps(z[i], splat(GROWING_END - GROWING_START), SMALLER_MAGNITUDE);
    EACH(i, count) piece[i] = (uvec)(size[i] + GROWING_START) >> GROWING_SHIFT;
    EACH(i, count) out[i] = coefficient(silu_tables.fine_slope[3], piece[i]);
    EACH(power, 3) EACH(i, count) out[i] = out[i] * size[i] + coefficient(silu_tables.fine_slope[2 - power], piece[i]);
    EACH(i, count) out[i] = (vec)_mm512_ternarylogic_epi32((__m512i)out[i], (__m512i)z[i], _mm512_set1_epi32(INT32_MIN), A_XOR_B_AND_C) + 0.5f;
}
#else
INLINE void stored_silus(const int count, const vec *z, vec *out) {
    quick_sigmoids(count, z, out);
    EACH(i, count) out[i] *= z[i];
}

INLINE void silu_slopes(const int count, const vec *z, vec *out) {
    quick_sigmoids(count, z, out);
    EACH(i, count) out[i] *= z[i] + 1 - z[i] * out[i];
}

INLINE void stored_silu_slopes(const int count, const vec *z, vec *out) { silu_slopes(count, z, out); }
#endif
