// Vectors of LANES floats. Only this file, element.h, strip.h, dot.h, fixed.h and silu.h know of instruction sets.
#pragma once
#include <math.h>
#include <string.h>

#include "args.h"

#if defined(SIMD_AVX512) || defined(SIMD_AVX2)
#include <immintrin.h>
#elif defined(SIMD_NEON)
#include <arm_neon.h>
#endif

#define INLINE static inline __attribute__((always_inline))
#define OUTLINE static __attribute__((noinline))
#define KERNEL(name) static void name(const void *args, int task __attribute__((unused)), float *scratch __attribute__((unused)))

// A loop of constant length that is unrolled, so that the arrays it indexes live in registers.
#ifdef __clang__
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)
#else
#define EACH(i, count) _Pragma("GCC unroll 18") for (int i = 0; i < (count); i++)
#endif

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));
typedef float unaligned_vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef float quad __attribute__((vector_size(16), aligned(4)));
typedef uint32_t uquad __attribute__((vector_size(16)));

INLINE ptrdiff_t least(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }
INLINE ptrdiff_t most(ptrdiff_t a, ptrdiff_t b) { return a > b ? a : b; }
INLINE ptrdiff_t parts(ptrdiff_t whole, ptrdiff_t part) { return (whole + part - 1) / part; }
INLINE ptrdiff_t pixels_of(const tensor *t) { return (ptrdiff_t)t->n * t->h * t->w; }

// The distance between the rows of a tile in scratch: an odd number of cache lines, so that a column of the
// tile spreads over all of the cache's sets. tileStride in Go is the same.
INLINE ptrdiff_t tile_stride(int columns) { return (parts(columns, LINE) | 1) * LINE; }

typedef struct {
    ptrdiff_t first, end;
} span;

INLINE span part_of(ptrdiff_t whole, ptrdiff_t part, ptrdiff_t index) {
    return (span){index * part, least(whole, (index + 1) * part)};
}
INLINE int length(span s) { return s.end - s.first; }

INLINE vec splat(float x) { return x - (vec){0}; }
INLINE vec load(const float *p) { return *(const unaligned_vec *)p; }
INLINE void store(float *p, vec v) { *(unaligned_vec *)p = v; }
INLINE vec choose(ivec mask, vec yes, vec no) { return (vec)((mask & (ivec)yes) | (~mask & (ivec)no)); }

// These touch only the first `left` lanes, at least one. The others load as zeros.
INLINE vec load_few(const float *p, ptrdiff_t left) {
    if (left >= LANES) return load(p);
    float lanes[LANES] = {0};
    memcpy(lanes, p, left * sizeof *p);
    return load(lanes);
}
INLINE void store_few(float *p, vec v, ptrdiff_t left) {
    float lanes[LANES];
    store(left >= LANES ? p : lanes, v);
    if (left < LANES) memcpy(p, lanes, left * sizeof *p);
}

// load_some and store_some are quicker forms for a multiple of 4 lanes.
// vmin and vmax may return either operand if one is NaN.
#if defined(SIMD_AVX512)
INLINE __mmask16 first_lanes(int left) { return (1u << least(left, LANES)) - 1; }
INLINE vec load_some(const float *p, int left) { return _mm512_maskz_loadu_ps(first_lanes(left), p); }
INLINE void store_some(float *p, vec v, int left) { _mm512_mask_storeu_ps(p, first_lanes(left), v); }
INLINE vec vmin(vec a, vec b) { return _mm512_min_ps(a, b); }
INLINE vec vmax(vec a, vec b) { return _mm512_max_ps(a, b); }
INLINE vec vsqrt(vec a) { return _mm512_sqrt_ps(a); }
INLINE bool any(ivec mask) { return _mm512_movepi32_mask((__m512i)mask); }
#elif defined(SIMD_AVX2)
INLINE vec load_some(const float *p, int left) { return left >= LANES ? _mm256_loadu_ps(p) : _mm256_zextps128_ps256(_mm_loadu_ps(p)); }
INLINE void store_some(float *p, vec v, int left) {
    if (left >= LANES) store(p, v);
    else _mm_storeu_ps(p, _mm256_castps256_ps128(v));
}
INLINE vec vmin(vec a, vec b) { return _mm256_min_ps(a, b); }
INLINE vec vmax(vec a, vec b) { return _mm256_max_ps(a, b); }
INLINE vec vsqrt(vec a) { return _mm256_sqrt_ps(a); }
INLINE bool any(ivec mask) { return _mm256_movemask_ps((vec)mask); }
#else
INLINE vec load_some(const float *p, int left) { return LANES == 4 ? load(p) : load_few(p, left); }
INLINE void store_some(float *p, vec v, int left) { store_few(p, v, LANES == 4 ? LANES : left); }
#if defined(SIMD_NEON)
INLINE vec vmin(vec a, vec b) { return vminq_f32(a, b); }
INLINE vec vmax(vec a, vec b) { return vmaxq_f32(a, b); }
INLINE vec vsqrt(vec a) { return vsqrtq_f32(a); }
INLINE bool any(ivec mask) { return vmaxvq_u32((uint32x4_t)mask); }
#else
INLINE vec vmin(vec a, vec b) { return choose(a < b, a, b); }
INLINE vec vmax(vec a, vec b) { return choose(a > b, a, b); }
INLINE vec vsqrt(vec a) {
    EACH(i, LANES) a[i] = sqrtf(a[i]);
    return a;
}
INLINE bool any(ivec mask) {
    int32_t all = 0;
    EACH(i, LANES) all |= mask[i];
    return all;
}
#endif
#endif

// The same for a multiple of 8 lanes, as channels mostly are. Only the widest vectors then need a mask.
INLINE vec load_channels(const float *p, int left) { return LANES > 8 ? load_some(p, left) : load(p); }
INLINE void store_channels(float *p, vec v, int left) { store_some(p, v, LANES > 8 ? left : LANES); }
INLINE void put_channels(float *p, vec v, int left, bool add) { store_channels(p, add ? v + load_channels(p, left) : v, left); }

enum { DOUBLES = LANES / 2 };
typedef double dvec __attribute__((vector_size(4 * LANES), aligned(8)));

INLINE dvec load_doubled(const float *p) {
    typedef float half __attribute__((vector_size(2 * LANES), aligned(4)));
    return __builtin_convertvector(*(const half *)p, dvec);
}

INLINE vec load_bytes(const uint8_t *p) {
#if defined(SIMD_AVX512)
    return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i_u *)p)));
#elif defined(SIMD_AVX2)
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i_u *)p)));
#else
    typedef uint8_t bytes __attribute__((vector_size(LANES), aligned(1), may_alias));
    return __builtin_convertvector(__builtin_convertvector(*(const bytes *)p, ivec), vec);
#endif
}

INLINE ivec larger(ivec a, ivec b) {
#if defined(SIMD_AVX512)
    return (ivec)_mm512_max_epi32((__m512i)a, (__m512i)b);
#elif defined(SIMD_AVX2)
    return (ivec)_mm256_max_epi32((__m256i)a, (__m256i)b);
#else
    return (ivec)choose(a > b, (vec)a, (vec)b);
#endif
}

INLINE ivec lane_numbers(void) {
    ivec numbers = {0};
    EACH(i, LANES) numbers[i] = i;
    return numbers;
}

INLINE float sum_lanes(vec v) {
    float sum = 0;
    EACH(i, LANES) sum += v[i];
    return sum;
}

#if LANES == 16
#define EVEN_LANES 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30
#define ODD_LANES 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31
#elif LANES == 8
#define EVEN_LANES 0, 2, 4, 6, 8, 10, 12, 14
#define ODD_LANES 1, 3, 5, 7, 9, 11, 13, 15
#else
#define EVEN_LANES 0, 2, 4, 6
#define ODD_LANES 1, 3, 5, 7
#endif

// Of two consecutive vectors.
INLINE vec even_lanes(vec low, vec high) { return __builtin_shufflevector(low, high, EVEN_LANES); }
INLINE vec odd_lanes(vec low, vec high) { return __builtin_shufflevector(low, high, ODD_LANES); }

typedef enum { SUM, INTEGER_SUM, MAXIMUM } reduction;

// Lane i of the result comes from all of v[i]'s lanes. v is overwritten.
INLINE vec reduce_each(const reduction kind, vec v[LANES]) {
    EACH(level, __builtin_ctz(LANES))
        EACH(i, LANES / 2 >> level) {
            const vec even = even_lanes(v[2 * i], v[2 * i + 1]), odd = odd_lanes(v[2 * i], v[2 * i + 1]);
            v[i] = kind == SUM ? even + odd : kind == MAXIMUM ? vmax(even, odd) : (vec)((uvec)even + (uvec)odd);
        }
    return v[0];
}

// The empty asm keeps the compiler from turning short copies into calls. count is a multiple of 4.
INLINE void copy_floats(float *to, const float *from, int count) {
    int i = 0;
    for (; i + LANES <= count; i += LANES) {
        store(to + i, load(from + i));
        __asm__("");
    }
    if (i < count) store_some(to + i, load_some(from + i, count - i), count - i);
}

INLINE void zero_floats(float *to, ptrdiff_t count) { memset(to, 0, count * sizeof *to); }

// Transposes a square of four by four.
INLINE void transpose_quads(quad q[4]) {
    quad a = __builtin_shufflevector(q[0], q[1], 0, 4, 1, 5), b = __builtin_shufflevector(q[0], q[1], 2, 6, 3, 7);
    quad c = __builtin_shufflevector(q[2], q[3], 0, 4, 1, 5), d = __builtin_shufflevector(q[2], q[3], 2, 6, 3, 7);
    q[0] = __builtin_shufflevector(a, c, 0, 1, 4, 5);
    q[1] = __builtin_shufflevector(a, c, 2, 3, 6, 7);
    q[2] = __builtin_shufflevector(b, d, 0, 1, 4, 5);
    q[3] = __builtin_shufflevector(b, d, 2, 3, 6, 7);
}
