// What the kernels and the simulator's scheduler share.
#pragma once

#include <vector_types.h>

#include <cstddef>
#include <cstdint>

extern uint3 threadIdx, blockIdx, blockDim, gridDim;

struct Kernel {
    const char *name;
    size_t argument_bytes;
    unsigned most_threads;
    void (*run)(const void *argument);
};

bool register_kernel(Kernel kernel);

// Waits for the block's other threads, and returns whether any brought a true flag.
bool block_barrier(bool flag);

// Waits for all lanes of the warp, and returns the value that each brought.
const uint64_t *warp_exchange(uint64_t value, unsigned mask, unsigned *lane);

enum class Fault { NONE, ADDRESS, ALIGNMENT, DIVERGENCE };
Fault run_grid(const Kernel &kernel, uint3 grid, uint3 block, const void *argument);
