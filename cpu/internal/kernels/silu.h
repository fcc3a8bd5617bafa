// SiLU and its derivative, for several vectors at once. SiLU of NaN is NaN.
// The `stored_` forms are quicker and coarser, for results that are then rounded to elements. silu_tables.h has their errors.
#pragma once
#include "silu_tables.h"
#include "vmath.h"

#if defined(BF16) && defined(SIMD_AVX512)
// Only the low five bits of a piece's number count.
INLINE vec coefficient(const float table[PIECES], uvec piece) {
    return _mm512_permutex2var_ps(load(table), (__m512i)piece, load(table + LANES));
}

INLINE vec held_within(vec z, float reach) {
    enum { SMALLER_WITH_FIRST_SIGN = 2 };
    return _mm512_range_ps(z, splat(reach), SMALLER_WITH_FIRST_SIGN);
}

INLINE void on_even_pieces(const int count, const float table[3][PIECES], const vec *z, vec *out) {
    const float rounder = 0x1.8p23f; // adding it leaves the nearest integer in the low bits
    uvec piece[INTERLEAVED];
    EACH(i, count) piece[i] = (uvec)(held_within(z[i], EVEN_REACH * EVEN_WIDTH) * (1 / EVEN_WIDTH) + rounder);
    EACH(i, count) out[i] = coefficient(table[2], piece[i]) * z[i] + coefficient(table[1], piece[i]);
    EACH(i, count) out[i] = out[i] * z[i] + coefficient(table[0], piece[i]);
}

INLINE void stored_silus(const int count, const vec *z, vec *out) {
    on_even_pieces(count, silu_tables.sigmoid, z, out);
    EACH(i, count) out[i] *= z[i];
}

INLINE void stored_silu_slopes(const int count, const vec *z, vec *out) { on_even_pieces(count, silu_tables.slope, z, out); }

// The slope less a half is an odd function: z times one of z^2.
INLINE void silu_slopes(const int count, const vec *z, vec *out) {
    vec held[INTERLEAVED], w[INTERLEAVED];
    uvec piece[INTERLEAVED];
    EACH(i, count) held[i] = held_within(z[i], GROWING_REACH);
    EACH(i, count) w[i] = held[i] * held[i] + GROWING_START, piece[i] = (uvec)w[i] >> GROWING_SHIFT;
    EACH(i, count) out[i] = coefficient(silu_tables.fine_slope[3], piece[i]);
    EACH(power, 3) EACH(i, count) out[i] = out[i] * w[i] + coefficient(silu_tables.fine_slope[2 - power], piece[i]);
    EACH(i, count) out[i] = out[i] * held[i] + 0.5f;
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
