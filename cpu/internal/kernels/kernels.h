// All kernels. Each simd_*.c includes this once, for its own instruction set.
#include "assign.h"
#include "dense.h"
#include "depthwise.h"
#include "loss.h"
#include "norm.h"
#include "pack.h"
#include "spatial.h"
#include "update.h"
#include "winograd.h"

#define KERNEL_ENTRY(name) name,
const simd_level SIMD_LEVEL = {LANES, TILE_ROWS, {KERNELS(KERNEL_ENTRY)}};
