// All kernels. Each simd_*.c includes this once, for its own instruction set and type of element.
#define PRAGMA(text) _Pragma(#text)
#define EXPANDED_PRAGMA(text) PRAGMA(text)
#if defined(SIMD_TARGET) && defined(__clang__)
#include <immintrin.h>
EXPANDED_PRAGMA(clang attribute push(__attribute__((target(SIMD_TARGET))), apply_to = function))
#elif defined(SIMD_TARGET)
EXPANDED_PRAGMA(GCC target(SIMD_TARGET))
#endif

#include "assign.h"
#include "dense.h"
#include "depthwise.h"
#include "depthwise_paired.h"
#include "flat.h"
#include "focus.h"
#include "loss.h"
#include "max_pool.h"
#include "muon.h"
#include "norm.h"
#include "optimizer.h"
#include "pack.h"
#include "scaler.h"
#include "sparse.h"
#include "stem.h"
#include "upsample.h"
#include "winograd.h"

#if defined(SIMD_TARGET) && defined(__clang__)
#pragma clang attribute pop
#endif

#define KERNEL_ENTRY(name) name,
#ifdef BF16
#define JOINED(level, suffix) level##suffix
#define SYMBOL(level) JOINED(level, _bf16)
#else
#define SYMBOL(level) level
#endif
const simd_level SYMBOL(SIMD_LEVEL) = {LANES, TILE_ROWS, PAIRED, {KERNELS(KERNEL_ENTRY)}};
