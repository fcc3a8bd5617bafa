// What all kernels share: how one is declared, and arithmetic on groups of eight channels.
//
// No kernel adds floats atomically. A sum over pixels goes through one partial sum per block, and these are
// added in a fixed order, so results repeat bit for bit.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math.h>

#include "args.h"

// KERNEL declares an entry point that runs the statement body with its argument as a.
// At least the given number of blocks fit on an SM, which lets the host size a grid to exactly one wave.
#ifndef KERNEL
#define KERNEL(name, Args, blocks, body) \
    extern "C" __global__ void __launch_bounds__(THREADS, blocks) name(const __grid_constant__ Args a) { body; }
// Not static: that puts a hash of the checkout's path into the PTX, whose bytes must repeat.
#define INLINE __device__ __forceinline__
#define METHOD __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#endif

#define TYPED_KERNEL(name, Args, blocks)                     \
    KERNEL(name##_fp32, Args, blocks, name<float>(a))         \
    KERNEL(name##_bf16, Args, blocks, name<__nv_bfloat16>(a)) \
    KERNEL(name##_fp16, Args, blocks, name<__half>(a))

#define PLAIN_KERNEL(name, Args, blocks) KERNEL(name##_any, Args, blocks, name(a))

#define EACH(i, count) UNROLL for (int i = 0; i < (count); i++)

// Spreads [0, count) over a one-dimensional grid.
#define GRID_LOOP(i, count) \
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < unsigned(count); i += gridDim.x * blockDim.x)

struct Group {
    float v[GROUP];
    METHOD float &operator[](int i) { return v[i]; }
    METHOD float operator[](int i) const { return v[i]; }
    METHOD void operator+=(const Group &other) { EACH(i, GROUP) v[i] += other.v[i]; }
};

// A Group as it lies in memory. Fetching several before widening any keeps more loads in flight.
template <class T>
struct Stored {
    static constexpr int QUADS = sizeof(T) / 2;
    uint4 quads[QUADS];
};

template <class T>
INLINE Stored<T> fetch(const T *p) {
    Stored<T> s;
    EACH(i, Stored<T>::QUADS) s.quads[i] = reinterpret_cast<const uint4 *>(p)[i];
    return s;
}

template <class T>
INLINE void put(T *p, const Stored<T> &s) {
    EACH(i, Stored<T>::QUADS) reinterpret_cast<uint4 *>(p)[i] = s.quads[i];
}

INLINE float2 widen_pair(uint32_t bits, __nv_bfloat16) {
    return {__uint_as_float(bits << 16), __uint_as_float(bits & 0xffff0000u)};
}

INLINE float2 widen_pair(uint32_t bits, __half) {
    return __half22float2(__half2(__half2_raw{uint16_t(bits), uint16_t(bits >> 16)}));
}

INLINE uint32_t narrow_pair(float low, float high, __nv_bfloat16) {
    __nv_bfloat162_raw pair = __floats2bfloat162_rn(low, high);
    return pair.x | uint32_t(pair.y) << 16;
}

INLINE uint32_t narrow_pair(float low, float high, __half) {
    __half2_raw pair = __floats2half2_rn(low, high);
    return pair.x | uint32_t(pair.y) << 16;
}

template <class T>
INLINE Group widen(const Stored<T> &s) {
    Group g;
    EACH(q, Stored<T>::QUADS) {
        const uint32_t words[4] = {s.quads[q].x, s.quads[q].y, s.quads[q].z, s.quads[q].w};
        EACH(i, 4) {
            if constexpr (sizeof(T) == 4) {
                g[4 * q + i] = __uint_as_float(words[i]);
            } else {
                float2 pair = widen_pair(words[i], T());
                g[2 * i] = pair.x;
                g[2 * i + 1] = pair.y;
            }
        }
    }
    return g;
}

template <class T>
INLINE Stored<T> narrow(const Group &g) {
    Stored<T> s;
    EACH(q, Stored<T>::QUADS) {
        uint32_t words[4];
        EACH(i, 4) {
            if constexpr (sizeof(T) == 4) words[i] = __float_as_uint(g[4 * q + i]);
            else words[i] = narrow_pair(g[2 * i], g[2 * i + 1], T());
        }
        s.quads[q] = {words[0], words[1], words[2], words[3]};
    }
    return s;
}

template <class T>
INLINE Group load(const T *p) { return widen(fetch(p)); }

template <class T>
INLINE void store(T *p, const Group &g) { put(p, narrow<T>(g)); }

// Parameters are aligned to 4 bytes only, and are not padded: past count they read as zeros.
INLINE Group load_parameters(const float *p, int count = GROUP) {
    Group g;
    EACH(i, GROUP) g[i] = i < count ? p[i] : 0.f;
    return g;
}

template <class T>
INLINE const T *at(const void *data, unsigned pixel, unsigned stride, unsigned channel) {
    return static_cast<const T *>(data) + (size_t(pixel) * stride + channel);
}

template <class T>
INLINE T *at(void *data, unsigned pixel, unsigned stride, unsigned channel) {
    return static_cast<T *>(data) + (size_t(pixel) * stride + channel);
}

template <class T>
INLINE T *at(const Window &w, unsigned pixel, int channel) {
    return at<T>(w.data, pixel, w.stride, channel - w.first);
}

// An absent window has no channels, and so covers none.
INLINE bool covers(const Window &w, int channel) { return unsigned(channel - w.first) < unsigned(w.channels); }

// Two special-function instructions, good to a few units in the last place.
INLINE float fast_sigmoid(float x) { return __fdividef(1.f, 1.f + __expf(-x)); }

INLINE float sigmoid(float x) { return 1.f / (1.f + expf(-x)); }
