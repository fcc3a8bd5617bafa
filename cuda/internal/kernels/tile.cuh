// The tiled layout, for kernels that keep values per channel in registers.
//
// A block is (lanes, rows). A thread stays on one group of channels and strides over pixels; the lanes of a row
// read adjacent bytes. The grid is (tiles of lanes, rows of partial sums).
#pragma once

#include "common.cuh"

INLINE int tile_channel() { return (blockIdx.x * blockDim.x + threadIdx.x) * GROUP; }
INLINE unsigned tile_first_pixel() { return blockIdx.y * blockDim.y + threadIdx.y; }
INLINE unsigned tile_pixel_step() { return gridDim.y * blockDim.y; }

#define TILE_LOOP(pixel, count, unroll) \
    for (unsigned pixel = tile_first_pixel(); pixel < unsigned(count); pixel += (unroll) * tile_pixel_step())

// Adds g over the block's rows, and writes the sums to the block's channels of out. All threads must call it.
INLINE void tile_sum(const Group &g, float *out) {
    __shared__ float values[GROUP * (THREADS + MAX_LANES)];
    const int lanes = blockDim.x, thread = threadIdx.y * lanes + threadIdx.x;
    const int pitch = THREADS + lanes;  // puts the readers below in different banks
    EACH(i, GROUP) values[i * pitch + thread] = g[i];
    __syncthreads();
    if (threadIdx.y < GROUP) {
        const float *column = values + threadIdx.y * pitch + threadIdx.x;
        float sum = 0;
        for (unsigned row = 0; row < blockDim.y; row++) sum += column[row * lanes];
        out[tile_channel() + threadIdx.y] = sum;
    }
    __syncthreads();
}

// Adds one column of partials[rows][stride]. The block is (SUM_COLUMNS, THREADS / SUM_COLUMNS), and all its
// threads must call it. Those with threadIdx.y == 0 get the sum.
INLINE double column_sum(const float *column, int rows, int stride) {
    constexpr int SHARES = THREADS / SUM_COLUMNS, AHEAD = 6;
    __shared__ double shares[SHARES][SUM_COLUMNS];
    double sum = 0;
    for (int row = threadIdx.y; row < rows; row += AHEAD * SHARES) {
        float ahead[AHEAD];
        EACH(i, AHEAD) ahead[i] = row + i * SHARES < rows ? column[size_t(row + i * SHARES) * stride] : 0.f;
        EACH(i, AHEAD) sum += ahead[i];
    }
    shares[threadIdx.y][threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.y == 0)
        for (int i = 1; i < SHARES; i++) sum += shares[i][threadIdx.x];
    __syncthreads();
    return sum;
}
