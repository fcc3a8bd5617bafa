#define BF16
#define BF16_DOT
#define SIMD_TARGET "avx512bf16,avx512vnni,avx512f,avx512dq,avx512vl,avx512bw,avx2,fma"
#define SIMD_AVX512
#define SIMD_AVX512_BF16
#define SIMD_LEVEL simd_dot
#define LANES 16
#define TILE_ROWS 8
#include "kernels.h"
