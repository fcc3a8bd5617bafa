// The three max pools, as a pass along rows and then one along columns: 54 reads a pixel instead of 275.
//
// Keeping the first of equals in each pass keeps the first in row-major order. A byte of argmax holds the
// winner's place in the window: of the row pass in its low four bits, of the column pass in its high four.
#include "common.cuh"

// A line of pixels through one pixel: along its row or its column.
struct Line {
    int position, length, step, code_shift;
};

INLINE Line row_through(const PoolArgs &a, unsigned pixel) { return {int(pixel % a.width), a.width, 1, 0}; }
INLINE Line column_through(const PoolArgs &a, unsigned pixel) { return {int(pixel / a.width % a.height), a.height, a.width, 4}; }

INLINE uint64_t *codes_at(const PoolArgs &a, unsigned pixel, int channel) {
    return reinterpret_cast<uint64_t *>(at<uint8_t>(a.argmax, pixel, a.y.channels, channel));
}

// Returns the maximum within radius of p, whose pixels are stride apart, and adds the winners' places to codes.
template <class T>
INLINE Group line_max(const T *p, int stride, Line line, int radius, uint64_t &codes) {
    const int first = max(-radius, -line.position), last = min(radius, line.length - 1 - line.position);
    Group best;
    int place[GROUP];
    EACH(i, GROUP) best[i] = -INFINITY, place[i] = first;
    for (int offset = first; offset <= last; offset++) {
        const Group x = load(p + int64_t(offset) * line.step * stride);
        EACH(i, GROUP) if (x[i] > best[i] || x[i] != x[i]) best[i] = x[i], place[i] = offset;
    }
    EACH(i, GROUP) codes |= uint64_t(place[i] + radius) << (8 * i + line.code_shift);
    return best;
}

// Returns the sum of the gradients within radius of p whose winner was p.
template <class T>
INLINE Group line_gather(const T *p, int stride, const uint64_t *codes, int channels, Line line, int radius) {
    const int first = max(-radius, -line.position), last = min(radius, line.length - 1 - line.position);
    Group sum = {};
    for (int offset = first; offset <= last; offset++) {
        const uint64_t winners = codes[int64_t(offset) * line.step * (channels / GROUP)] >> line.code_shift;
        const Group g = load(p + int64_t(offset) * line.step * stride);
        EACH(i, GROUP) if (int(winners >> 8 * i & 15) == radius - offset) sum[i] += g[i];
    }
    return sum;
}

template <class T>
INLINE void pool_rows(const PoolArgs &a) {
    const unsigned groups = a.y.channels / GROUP;
    GRID_LOOP(index, a.pixels * groups) {
        const unsigned pixel = index / groups, channel = index % groups * GROUP, pool = channel / a.x.channels;
        const T *x = at<T>(a.x, pixel, channel - pool * a.x.channels);
        uint64_t codes = 0;
        store(at<T>(a.between, pixel, a.y.channels, channel), line_max(x, a.x.stride, row_through(a, pixel), a.radius[pool], codes));
        if (a.argmax) *codes_at(a, pixel, channel) = codes;
    }
}
TYPED_KERNEL(pool_rows, PoolArgs, LIGHT)

template <class T>
INLINE void pool_columns(const PoolArgs &a) {
    const unsigned groups = a.y.channels / GROUP;
    GRID_LOOP(index, a.pixels * groups) {
        const unsigned pixel = index / groups, channel = index % groups * GROUP, pool = channel / a.x.channels;
        const T *rows = at<T>(a.between, pixel, a.y.channels, channel);
        uint64_t codes = 0;
        store(at<T>(a.y, pixel, channel), line_max(rows, a.y.channels, column_through(a, pixel), a.radius[pool], codes));
        if (a.argmax) *codes_at(a, pixel, channel) |= codes;
    }
}
TYPED_KERNEL(pool_columns, PoolArgs, LIGHT)

template <class T>
INLINE void pool_columns_backward(const PoolArgs &a) {
    const unsigned groups = a.y.channels / GROUP;
    GRID_LOOP(index, a.pixels * groups) {
        const unsigned pixel = index / groups, channel = index % groups * GROUP, pool = channel / a.x.channels;
        store(at<float>(a.between, pixel, a.y.channels, channel),
              line_gather(at<T>(a.y, pixel, channel), a.y.stride, codes_at(a, pixel, channel), a.y.channels,
                          column_through(a, pixel), a.radius[pool]));
    }
}
TYPED_KERNEL(pool_columns_backward, PoolArgs, LIGHT)

template <class T>
INLINE void pool_rows_backward(const PoolArgs &a) {
    const unsigned groups = a.x.channels / GROUP;
    GRID_LOOP(index, a.pixels * groups) {
        const unsigned pixel = index / groups, channel = index % groups * GROUP;
        Group dx = {};
        for (int pool = 0; pool < POOLS; pool++) {
            const int pooled = pool * a.x.channels + channel;
            dx += line_gather(at<float>(a.between, pixel, a.y.channels, pooled), a.y.channels, codes_at(a, pixel, pooled),
                              a.y.channels, row_through(a, pixel), a.radius[pool]);
        }
        store(at<T>(a.x, pixel, channel), dx);
    }
}
TYPED_KERNEL(pool_rows_backward, PoolArgs, LIGHT)
