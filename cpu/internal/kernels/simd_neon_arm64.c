#define SIMD_NEON
#define SIMD_LEVEL simd_neon
#define LANES 4
#define TILE_ROWS 8
#include "kernels.h"
