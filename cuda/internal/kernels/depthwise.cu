// Depthwise 3x3 convolution. A thread keeps its channels' nine taps in registers; neighbours come from L1.
#include "tile.cuh"

constexpr int TAPS = 9;

// Calls visit(tap, values) for each pixel of x under the filter at one pixel of y.
template <class T, class Visit>
INLINE void visit_inputs(const DepthwiseArgs &a, unsigned pixel, int channel, Visit visit) {
    const unsigned row = pixel / a.out_width, image = row / a.out_height;
    const int top = int(row - image * a.out_height) * a.stride - 1, left = int(pixel - row * a.out_width) * a.stride - 1;
    EACH(r, 3) {
        Stored<T> xs[3] = {};
        EACH(s, 3) {
            const unsigned y = top + r, x = left + s;
            if (y < unsigned(a.height) && x < unsigned(a.width))
                xs[s] = fetch(at<T>(a.x, (image * a.height + y) * a.width + x, a.channels, channel));
        }
        EACH(s, 3) visit(3 * r + s, widen(xs[s]));
    }
}

template <class T>
INLINE void depthwise(const DepthwiseArgs &a) {
    const int channel = tile_channel();
    Group weights[TAPS];
    EACH(tap, TAPS) weights[tap] = load(at<T>(a.weights, tap, a.channels, channel));
    TILE_LOOP(pixel, a.images * a.out_height * a.out_width, 1) {
        Group y = {};
        visit_inputs<T>(a, pixel, channel, [&](int tap, const Group &x) { EACH(i, GROUP) y[i] += weights[tap][i] * x[i]; });
        store(at<T>(a.y, pixel, a.channels, channel), y);
    }
}
TYPED_KERNEL(depthwise, DepthwiseArgs, HEAVY)

template <class T>
INLINE void depthwise_weight_sums(const DepthwiseArgs &a) {
    const int channel = tile_channel();
    Group sums[TAPS] = {};
    TILE_LOOP(pixel, a.images * a.out_height * a.out_width, 1) {
        const Group dy = load(at<T>(a.y, pixel, a.channels, channel));
        visit_inputs<T>(a, pixel, channel, [&](int tap, const Group &x) { EACH(i, GROUP) sums[tap][i] += dy[i] * x[i]; });
    }
    EACH(tap, TAPS) tile_sum(sums[tap], a.partials + (size_t(blockIdx.y) * TAPS + tap) * a.channels);
}
TYPED_KERNEL(depthwise_weight_sums, DepthwiseArgs, HEAVY)

template <class T>
INLINE void depthwise_backward(const DepthwiseArgs &a) {
    const int channel = tile_channel(), shift = a.stride - 1;  // the stride is 1 or 2, so this is also its mask
    Group weights[TAPS];
    EACH(tap, TAPS) weights[tap] = load(at<T>(a.weights, tap, a.channels, channel));
    TILE_LOOP(pixel, a.images * a.height * a.width, 1) {
        const unsigned row = pixel / a.width, image = row / a.height;
        T *out = at<T>(a.x, pixel, a.channels, channel);
        Group dx = {};
        if (a.accumulate) dx = load(out);
        EACH(r, 3) {
            Stored<T> dys[3] = {};
            EACH(s, 3) {
                const unsigned y = row - image * a.height + 1 - r, x = pixel - row * a.width + 1 - s;
                if (y < unsigned(a.height) && x < unsigned(a.width) && ((y | x) & shift) == 0) {
                    const unsigned source = (image * a.out_height + (y >> shift)) * a.out_width + (x >> shift);
                    dys[s] = fetch(at<T>(a.y, source, a.channels, channel));
                }
            }
            EACH(s, 3) {
                const Group dy = widen(dys[s]);
                EACH(i, GROUP) dx[i] += weights[3 * r + s][i] * dy[i];
            }
        }
        store(out, dx);
    }
}
TYPED_KERNEL(depthwise_backward, DepthwiseArgs, HEAVY)
