// Whatever the compiler makes of four lanes for the architecture's baseline.
// The build tag widelanes gives it AVX-512's shapes, so that any machine can test them.
#define SIMD_LEVEL simd_plain
#ifdef WIDE_LANES
#define LANES 16
#define TILE_ROWS 8
#else
#define LANES 4
#define TILE_ROWS 4
#endif
#include "kernels.h"
