#include <string.h>

#include "pool.h"

extern const simd_level simd_avx512, simd_avx2, simd_neon, simd_plain;
extern const simd_level simd_dot_bf16, simd_avx512_bf16, simd_avx2_bf16, simd_neon_bf16, simd_plain_bf16;

const simd_level *simd_find(const char *name, bool bf16) {
#if defined(__x86_64__)
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
    bool dot = avx512 && __builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512vnni");
    if (dot && !strcmp(name, "avx512_bf16")) return bf16 ? &simd_dot_bf16 : &simd_avx512;
    if (avx512 && !strcmp(name, "avx512")) return bf16 ? &simd_avx512_bf16 : &simd_avx512;
    if (avx2 && !strcmp(name, "avx2")) return bf16 ? &simd_avx2_bf16 : &simd_avx2;
#elif defined(__aarch64__)
    if (!strcmp(name, "neon")) return bf16 ? &simd_neon_bf16 : &simd_neon;
#endif
    return strcmp(name, "plain") ? NULL : bf16 ? &simd_plain_bf16 : &simd_plain;
}

// On AMD's processors the dot product has twice the rate of float32 multiply-adds. On Intel's it has no more than theirs.
bool simd_dot_gains(void) {
#if defined(__x86_64__)
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}
