#define SIMD_TARGET "avx2,fma"
#define SIMD_AVX2
#define SIMD_LEVEL simd_avx2
#define LANES 8
#define TILE_ROWS 6
#include "kernels.h"
