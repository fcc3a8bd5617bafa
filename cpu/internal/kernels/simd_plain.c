// Whatever the compiler makes of four lanes for the architecture's baseline.
#define SIMD_LEVEL simd_plain
#define LANES 4
#define TILE_ROWS 4
#include "kernels.h"
