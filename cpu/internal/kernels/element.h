// Reading and writing the elements of tensors, which are float32 or bfloat16. Kernels compute in float32 either way.
// `load` and `store` are for floats; `read` and `write` are their counterparts for elements.
#pragma once
#include "vec.h"

// A bfloat16 is the upper half of a float32. Adding half of its last place first rounds to the nearest, with ties
// away from zero. That takes two instructions where ties to even take five, and leaves NaN and infinity as they are.
static const uint32_t SIGN_AND_EXPONENT = 0xff800000, UPPER_HALF = 0xffff0000;
static const float HALF_PLACE = 0x1p-8f;

INLINE uvec rounded_bits(vec v) { return (uvec)(v + (vec)((uvec)v & SIGN_AND_EXPONENT) * HALF_PLACE); }
INLINE uquad rounded_quad(quad q) { return (uquad)(q + (quad)((uquad)q & SIGN_AND_EXPONENT) * HALF_PLACE); }

#ifndef BF16
INLINE float value_of(element e) { return e; }
INLINE element element_of(float x) { return x; }
INLINE vec read_all(const element *p) { return load(p); }
INLINE void write_all(element *p, vec v) { store(p, v); }
INLINE vec read_some(const element *p, int left) { return load_some(p, left); }
INLINE void write_some(element *p, vec v, int left) { store_some(p, v, left); }
INLINE void write_quad(element *p, quad q) { *(quad *)p = q; }
#else
INLINE float value_of(element e) {
    const union { uint32_t bits; float value; } wide = {(uint32_t)e.bits << 16};
    return wide.value;
}
INLINE element element_of(float x) { return (element){rounded_quad((quad){x})[0] >> 16}; }

INLINE void write_quad(element *p, quad q) {
    typedef uint16_t halves __attribute__((vector_size(8), aligned(2), may_alias));
    *(halves *)p = __builtin_convertvector(rounded_quad(q) >> 16, halves);
}

// The processor's own conversion takes ties to even.
#ifdef SIMD_AVX512_BF16
INLINE __m256i upper_halves(vec v) { return (__m256i)_mm512_cvtneps_pbh(v); }
INLINE vec widened(__m256i halves) {
    const __mmask32 odd = 0xaaaaaaaa;
    return (vec)_mm512_maskz_permutexvar_epi16(odd, (__m512i)(lane_numbers() << 16), _mm512_castsi256_si512(halves));
}
#endif

#if defined(SIMD_AVX512)
#ifndef SIMD_AVX512_BF16
INLINE vec widened(__m256i halves) { return (vec)((uvec)_mm512_cvtepu16_epi32(halves) << 16); }
INLINE __m256i upper_halves(vec v) {
    const __m256i odd = _mm256_setr_epi16(1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
    return _mm512_castsi512_si256(_mm512_permutexvar_epi16(_mm512_castsi256_si512(odd), (__m512i)rounded_bits(v)));
}
#endif
INLINE vec read_all(const element *p) { return widened(_mm256_loadu_si256((const __m256i_u *)p)); }
INLINE void write_all(element *p, vec v) { _mm256_storeu_si256((__m256i_u *)p, upper_halves(v)); }
#ifdef SIMD_AVX512_BF16
INLINE vec read_some(const element *p, int left) { return widened(_mm256_maskz_loadu_epi16(first_lanes(left), p)); }
#else
// No intrinsic makes the load and the widening one masked instruction.
INLINE vec read_some(const element *p, int left) {
    uvec words;
    __asm__("vpmovzxwd %1, %0%{%2%}%{z%}" : "=v"(words) : "m"(*(const __m256i_u *)p), "Yk"(first_lanes(left)));
    return (vec)(words << 16);
}
#endif
INLINE void write_some(element *p, vec v, int left) { _mm256_mask_storeu_epi16(p, first_lanes(left), upper_halves(v)); }
#elif defined(SIMD_AVX2)
INLINE vec widened(__m128i halves) {
    const __m256i spread = _mm256_setr_epi16(-1, 0x100, -1, 0x302, -1, 0x504, -1, 0x706, -1, 0x908, -1, 0xb0a, -1, 0xd0c, -1, 0xf0e);
    return (vec)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(halves), spread);
}
INLINE __m128i upper_halves(vec v) {
    const __m256i gathered = _mm256_shuffle_epi8((__m256i)rounded_bits(v), _mm256_set1_epi64x(0x0f0e0b0a07060302));
    return _mm_blend_epi32(_mm256_castsi256_si128(gathered), _mm256_extracti128_si256(gathered, 1), 0xc);
}
INLINE vec read_all(const element *p) { return widened(_mm_loadu_si128((const __m128i_u *)p)); }
INLINE void write_all(element *p, vec v) { _mm_storeu_si128((__m128i_u *)p, upper_halves(v)); }
INLINE vec read_some(const element *p, int left) { return left >= LANES ? read_all(p) : widened(_mm_loadl_epi64((const __m128i_u *)p)); }
INLINE void write_some(element *p, vec v, int left) {
    if (left >= LANES) write_all(p, v);
    else _mm_storel_epi64((__m128i_u *)p, upper_halves(v));
}
#else
typedef uint16_t half_vec __attribute__((vector_size(2 * LANES), aligned(2), may_alias));

INLINE vec read_all(const element *p) { return (vec)(__builtin_convertvector(*(const half_vec *)p, uvec) << 16); }
INLINE void write_all(element *p, vec v) { *(half_vec *)p = __builtin_convertvector(rounded_bits(v) >> 16, half_vec); }
INLINE vec read_some(const element *p, int left) {
    if (LANES == 4 || left >= LANES) return read_all(p);
    element lanes[LANES] = {0};
    return read_all(memcpy(lanes, p, left * sizeof *p));
}
INLINE void write_some(element *p, vec v, int left) {
    element lanes[LANES];
    write_all(LANES == 4 || left >= LANES ? p : lanes, v);
    if (LANES > 4 && left < LANES) memcpy(p, lanes, left * sizeof *p);
}
#endif
#endif

// Two consecutive vectors, of which the second may be short.
INLINE void write_two(element *p, vec first, vec second, int left) {
#ifdef SIMD_AVX512_BF16
    _mm512_mask_storeu_epi16(p, (uint32_t)first_lanes(left) << LANES | 0xffff, (__m512i)_mm512_cvtne2ps_pbh(second, first));
#else
    write_all(p, first);
    write_some(p + LANES, second, left);
#endif
}

// For a multiple of 8 lanes.
INLINE vec read_channels(const element *p, int left) { return LANES > 8 ? read_some(p, left) : read_all(p); }
INLINE void write_channels(element *p, vec v, int left) {
    if (LANES > 8) write_some(p, v, left);
    else write_all(p, v);
}
INLINE void write_or_add(element *p, vec v, int left, bool add) { write_channels(p, add ? v + read_channels(p, left) : v, left); }

// The empty asm keeps the compiler from turning short copies into calls. count is a multiple of 4.
INLINE void read_elements(float *to, const element *from, int count) {
    int i = 0;
    for (; i + LANES <= count; i += LANES) {
        store(to + i, read_all(from + i));
        __asm__("");
    }
    if (i < count) store_some(to + i, read_some(from + i, count - i), count - i);
}

INLINE void zero_elements(element *to, ptrdiff_t count) { memset(to, 0, count * sizeof *to); }
