// A strip is the channels of a pixel that one register holds as elements: one vector in float32, and two in bf16.
// Those two are its even and its odd channels, since parting them so takes one instruction a vector and no shuffle.
#pragma once
#include "element.h"

enum { STRIP_VECTORS = sizeof(float) / sizeof(element), STRIP = STRIP_VECTORS * LANES };

// Half a strip of channels would leave half of the widest vectors idle, so a folded strip takes them from two pixels.
#if defined(BF16) && defined(SIMD_AVX512)
enum { FOLDS = true };
#else
enum { FOLDS = false };
#endif

typedef struct {
    int channels; // a multiple of 8
    bool folded;
} strip;

INLINE int pixels_in(const strip s) { return s.folded ? 2 : 1; }

// A strip's elements as they lie in memory. `stride` leads to the next pixel.
INLINE vec load_strip(const strip s, const element *p, ptrdiff_t stride __attribute__((unused))) {
    const int words = s.channels / STRIP_VECTORS;
#if defined(BF16) && defined(SIMD_AVX512)
    if (s.folded) {
        const __m256 first = _mm256_loadu_ps((const float *)p), second = _mm256_loadu_ps((const float *)(p + stride));
        return _mm512_insertf32x8(_mm512_castps256_ps512(first), second, 1);
    }
#endif
    return words == LANES ? load((const float *)p) : load_some((const float *)p, words);
}

INLINE void store_strip(const strip s, element *p, ptrdiff_t stride __attribute__((unused)), vec v) {
    const int words = s.channels / STRIP_VECTORS;
#if defined(BF16) && defined(SIMD_AVX512)
    if (s.folded) {
        _mm256_storeu_ps((float *)p, _mm512_castps512_ps256(v));
        _mm256_storeu_ps((float *)(p + stride), _mm512_extractf32x8_ps(v, 1));
        return;
    }
#endif
    if (words == LANES) store((float *)p, v);
    else store_some((float *)p, v, words);
}

#ifdef BF16
INLINE void unpack_strip(vec words, vec v[2]) { v[0] = (vec)((uvec)words << 16), v[1] = (vec)((uvec)words & UPPER_HALF); }

INLINE vec pack_strip(const vec v[2]) {
#ifdef SIMD_AVX512_BF16
    const uvec lanes = (uvec)lane_numbers(), sources = lanes | (lanes + LANES) << 16;
    return (vec)_mm512_permutexvar_epi16((__m512i)sources, (__m512i)_mm512_cvtne2ps_pbh(v[1], v[0]));
#else
    return (vec)(rounded_bits(v[0]) >> 16 | (rounded_bits(v[1]) & UPPER_HALF));
#endif
}

// Loads a float for each channel, in the lanes that the channel has in a strip.
INLINE void load_for_strip(const strip s, const float *p, vec v[2]) {
    const vec low = load_channels(p, s.channels);
    const vec high = s.folded ? low : s.channels > LANES ? load_channels(p + LANES, s.channels - LANES) : splat(0);
    v[0] = even_lanes(low, high), v[1] = odd_lanes(low, high);
}

// Stores a strip as floats, in the order of its channels. They are rounded as elements would be.
INLINE void store_strip_floats(const strip s, float *p, ptrdiff_t stride, const vec v[2]) {
    const union { vec words; element elements[STRIP]; } packed = {pack_strip(v)};
    store_channels(p, read_all(packed.elements), s.channels);
    if (s.folded) store(p + stride, read_all(packed.elements + LANES));
    else if (s.channels > LANES) store_channels(p + LANES, read_all(packed.elements + LANES), s.channels - LANES);
}
#else
INLINE void unpack_strip(vec words, vec v[1]) { v[0] = words; }
INLINE vec pack_strip(const vec v[1]) { return v[0]; }
INLINE void load_for_strip(const strip s, const float *p, vec v[1]) { v[0] = load_channels(p, s.channels); }
INLINE void store_strip_floats(const strip s, float *p, ptrdiff_t stride __attribute__((unused)), const vec v[1]) {
    store_channels(p, v[0], s.channels);
}
#endif

// Adds each channel's lanes to its sum.
INLINE void add_strip_lanes(const strip s, double *sums, const vec v[STRIP_VECTORS]) {
    float lanes[STRIP_VECTORS][LANES];
    EACH(j, STRIP_VECTORS) store(lanes[j], v[j]);
    for (int half = 0; half < pixels_in(s); half++)
        for (int first = 0; first < s.channels / STRIP_VECTORS; first += 4)
            EACH(i, 4) EACH(j, STRIP_VECTORS) sums[(first + i) * STRIP_VECTORS + j] += lanes[j][half * LANES / 2 + first + i];
}
