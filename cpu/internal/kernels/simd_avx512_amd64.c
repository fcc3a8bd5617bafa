#define SIMD_TARGET "avx512f,avx512dq,avx512vl,avx512bw,avx2,fma"
#define SIMD_AVX512
#define SIMD_LEVEL simd_avx512
#define LANES 16
#define TILE_ROWS 8
#include "kernels.h"
