// Elementary functions on vectors, good to a few units in the last place.
#pragma once
#include "vec.h"

enum { INTERLEAVED = 4 }; // vectors taken through a long calculation together, which hides its latency

// out = exp(-x), with the result held between 2^-125 and 2^125. NaN gives any value.
INLINE void exp_negated(const int count, const vec *x, vec *out) {
    const float rounder = 0x1.8p23f; // adding it leaves the nearest integer in the low bits
    vec rounded[INTERLEAVED], fraction[INTERLEAVED];
    EACH(i, count) fraction[i] = vmin(vmax(x[i] * -(float)M_LOG2E, splat(-125)), splat(125));
    EACH(i, count) rounded[i] = fraction[i] + rounder;
    EACH(i, count) fraction[i] -= rounded[i] - rounder;
    // A minimax polynomial for 2^fraction on [-1/2, 1/2].
    EACH(i, count) out[i] = fraction[i] * 1.3264727e-3f + 9.6715130e-3f;
    EACH(i, count) out[i] = out[i] * fraction[i] + 5.5507337e-2f;
    EACH(i, count) out[i] = out[i] * fraction[i] + 2.4022242e-1f;
    EACH(i, count) out[i] = out[i] * fraction[i] + 6.9314698e-1f;
    EACH(i, count) out[i] = out[i] * fraction[i] + 1.0f;
    EACH(i, count) out[i] = (vec)((uvec)out[i] + ((uvec)rounded[i] << 23));
}

INLINE vec sigmoid(vec x) {
    vec e;
    exp_negated(1, &x, &e);
    return choose(x == x, 1 / (1 + e), x);
}

// log((1 + s) / (1 - s)) for |s| <= 1/3.
INLINE vec log_ratio(vec s) {
    vec z = s * s, series = splat(2.0f / 13);
    EACH(i, 6) series = series * z + 2.0f / (11 - 2 * i);
    return s * series;
}

// The logarithm of x >= 0, or -100 for 0, as in PyTorch's cross-entropy. NaN stays NaN.
INLINE vec floored_log(vec x) {
    const uint32_t root_half = 0x3f3504f3;
    ivec exponent = (ivec)((uvec)x - root_half) >> 23;
    vec mantissa = (vec)((uvec)x - ((uvec)exponent << 23));
    vec result = __builtin_convertvector(exponent, vec) * (float)M_LN2 + log_ratio((mantissa - 1) / (mantissa + 1));
    return choose(x > 0, result, x - 100);
}

// log(1 + exp(x)). NaN stays NaN.
INLINE vec softplus(vec x) {
    vec size = (vec)((uvec)x & 0x7fffffff), e;
    exp_negated(1, &size, &e);
    return choose(x < 0, splat(0), x) + log_ratio(e / (2 + e));
}
