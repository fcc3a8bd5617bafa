#include <string.h>

#include "pool.h"

extern const simd_level simd_avx512, simd_avx2, simd_neon, simd_plain;

const simd_level *simd_find(const char *name) {
#if defined(__x86_64__)
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
    if (avx512 && !strcmp(name, "avx512")) return &simd_avx512;
    if (avx2 && !strcmp(name, "avx2")) return &simd_avx2;
#elif defined(__aarch64__)
    if (!strcmp(name, "neon")) return &simd_neon;
#endif
    return strcmp(name, "plain") ? NULL : &simd_plain;
}
