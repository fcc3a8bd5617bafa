// Elementary functions on vectors, good to a few units in the last place.
#pragma once
#include "vec.h"

enum { INTERLEAVED = 8 }; // the most vectors taken through a long calculation together, which hides its latency

// exp(-x) is 2^fraction, shifted by the integer in the low bits of `rounded`. It holds x within 80 of zero.
INLINE void split_exponents(const int count, const vec *x, vec *rounded, vec *fraction) {
    const float rounder = 0x1.8p23f; // adding it leaves the nearest integer in the low bits
    EACH(i, count) fraction[i] = vmin(vmax(x[i], splat(-80)), splat(80));
    EACH(i, count) rounded[i] = rounder - fraction[i] * (float)M_LOG2E;
    EACH(i, count) fraction[i] = (rounder - rounded[i]) - fraction[i] * (float)M_LOG2E;
}

INLINE vec shifted(vec v, vec rounded) { return (vec)((uvec)v + ((uvec)rounded << 23)); }

// Sigmoids within 2e-7. On [-1/2, 1/2], 2^f is (f^2 + a f + b) / (f^2 - a f + b) within 4.4e-7, and that
// division merges with the sigmoid's own. NaN gives any value.
INLINE void quick_sigmoids(const int count, const vec *x, vec *out) {
    const float a = 8.6778391f, b = 25.039108f;
    vec rounded[INTERLEAVED], f[INTERLEAVED], above[INTERLEAVED];
    split_exponents(count, x, rounded, f);
    EACH(i, count) above[i] = (f[i] + a) * f[i] + b, out[i] = (f[i] - a) * f[i] + b;
    EACH(i, count) out[i] /= out[i] + shifted(above[i], rounded[i]);
}

INLINE vec exp_negated(vec x) {
    const float minimax[] = {1.3264727e-3f, 9.6715130e-3f, 5.5507337e-2f, 2.4022242e-1f, 6.9314698e-1f, 1};
    vec rounded, fraction, power = splat(minimax[0]);
    split_exponents(1, &x, &rounded, &fraction);
    EACH(i, 5) power = power * fraction + minimax[i + 1];
    return shifted(power, rounded);
}

// NaN stays NaN.
INLINE vec sigmoid(vec x) { return choose(x == x, 1 / (1 + exp_negated(x)), x); }

// log((1 + s) / (1 - s)) for |s| <= 1/3.
INLINE vec log_ratio(vec s) {
    vec z = s * s, series = splat(2.0f / 13);
    EACH(i, 6) series = series * z + 2.0f / (11 - 2 * i);
    return s * series;
}

// The logarithm of x >= 0, or -100 for 0, as in PyTorch's cross-entropy. NaN stays NaN.
INLINE vec floored_log(vec x) {
    const uint32_t root_half = 0x3f3504f3;
    ivec power = (ivec)((uvec)x - root_half) >> 23;
    vec mantissa = (vec)((uvec)x - ((uvec)power << 23));
    vec result = __builtin_convertvector(power, vec) * (float)M_LN2 + log_ratio((mantissa - 1) / (mantissa + 1));
    return choose(x > 0, result, x - 100);
}

// log(1 + exp(x)). NaN stays NaN.
INLINE vec softplus(vec x) {
    vec e = exp_negated((vec)((uvec)x & 0x7fffffff));
    return choose(x < 0, splat(0), x) + log_ratio(e / (2 + e));
}

// An integer that sorts as the float does. NaN sorts above all others.
INLINE ivec sort_keys(vec v) {
    const ivec bits = (ivec)v, magnitude = bits & INT32_MAX, sign = bits >> 31, is_nan = v != v;
    return (is_nan & INT32_MAX) | (~is_nan & ((magnitude ^ sign) - sign));
}

// The floats of those keys.
INLINE vec sorted_values(ivec keys) {
    const ivec sign = keys >> 31;
    return (vec)(((keys ^ sign) - sign) | (sign & INT32_MIN));
}
