// The bf16 dot product, which adds two products to each lane where a multiply-add adds one. Each of its operands'
// lanes is a pair of bfloat16s, and passes through the kernels as the bits of one float.
#pragma once
#include "element.h"

// Direct convolutions multiply factors. A float's worth of them is a word.
#ifdef BF16_DOT
typedef element factor;
#else
typedef float factor;
#endif

enum { PER_WORD = sizeof(float) / sizeof(factor), PAIRED = PER_WORD == 2 };

#ifdef SIMD_AVX512_BF16
INLINE vec add_dots(vec sum, vec a, vec b) { return _mm512_dpbf16_ps(sum, (__m512bh)b, (__m512bh)a); }
#else
INLINE vec add_dots(vec sum, vec a, vec b) {
    return sum + (vec)((uvec)a & UPPER_HALF) * (vec)((uvec)b & UPPER_HALF) + (vec)((uvec)a << 16) * (vec)((uvec)b << 16);
}
#endif

INLINE vec splat_word(const float *a) {
#ifdef SIMD_AVX512
    return _mm512_set1_ps(*a);
#else
    uint32_t bits;
    memcpy(&bits, a, sizeof bits);
    return (vec)(bits - (uvec){0});
#endif
}

// The same pair in every lane of the first operand.
INLINE vec add_dot(vec sum, const float *a, vec b) { return add_dots(sum, splat_word(a), b); }

// These round floats, and pair them lane by lane.
INLINE vec pair_floats(vec first, vec second) { return (vec)(rounded_bits(first) >> 16 | (rounded_bits(second) & UPPER_HALF)); }
INLINE quad pair_quads(quad first, quad second) { return (quad)(rounded_quad(first) >> 16 | (rounded_quad(second) & UPPER_HALF)); }

// The same for values that were read from bfloat16s, and so need no rounding.
INLINE vec pair_elements(vec first, vec second) { return (vec)((uvec)first >> 16 | (uvec)second); }

// Pairs one vector of elements from each of two rows, of which `left` are there.
INLINE vec pair_one(const element *first, const element *second, int left) {
#ifdef SIMD_AVX512_BF16
    const uvec lanes = (uvec)lane_numbers(), sources = lanes | (lanes + 2 * LANES) << 16;
    const __m256i a = _mm256_maskz_loadu_epi16(first_lanes(left), first), b = _mm256_maskz_loadu_epi16(first_lanes(left), second);
    return (vec)_mm512_permutex2var_epi16(_mm512_castsi256_si512(a), (__m512i)sources, _mm512_castsi256_si512(b));
#else
    return pair_elements(read_some(first, left), read_some(second, left));
#endif
}

// Pairs two vectors of elements from each of two rows.
INLINE void pair_two(float *to, const element *first, const element *second) {
#ifdef SIMD_AVX512_BF16
    const uvec lanes = (uvec)lane_numbers(), sources = lanes | (lanes + 2 * LANES) << 16;
    const __m512i a = _mm512_loadu_si512(first), b = _mm512_loadu_si512(second);
    EACH(i, 2) store(to + i * LANES, (vec)_mm512_permutex2var_epi16(a, (__m512i)(sources + i * (LANES | LANES << 16)), b));
#else
    EACH(i, 2) store(to + i * LANES, pair_elements(read_all(first + i * LANES), read_all(second + i * LANES)));
#endif
}

// Copies rows of `count` elements, which is a multiple of 4.
INLINE void read_factors(factor *to, ptrdiff_t to_stride, const element *from, ptrdiff_t from_stride, int rows, int count) {
    for (; rows > 0; rows--, to += to_stride, from += from_stride) {
#if defined(SIMD_AVX512_BF16)
        copy_floats((float *)to, (const float *)from, count / 2);
#elif defined(BF16_DOT)
        memcpy(to, from, count * sizeof *to);
#else
        read_elements(to, from, count);
#endif
    }
}

INLINE void zero_factors(factor *to, ptrdiff_t count) { memset(to, 0, count * sizeof *to); }
