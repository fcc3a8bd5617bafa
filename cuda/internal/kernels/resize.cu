// Ops that change the size of an image: the batch resize with Focus, and upsampling.
#include "common.cuh"

// The two source pixels under a resized one, along one axis.
struct Neighbours {
    int low, high;
    float share;  // of high
};

INLINE Neighbours neighbours(int position, float scale, int length) {
    const float source = fmaxf((position + 0.5f) * scale - 0.5f, 0.f);
    const int low = min(int(source), length - 1);
    return {low, min(low + 1, length - 1), source - low};
}

INLINE float colour(uint32_t pixel, int c) { return float(pixel >> 8 * c & 255); }
INLINE float blend(float low, float high, float share) { return low + share * (high - low); }

template <class T>
INLINE void focus(const FocusArgs &a) {
    const bool resized = a.in_height != 2 * a.height || a.in_width != 2 * a.width;
    GRID_LOOP(pixel, a.pixels) {
        const unsigned row = pixel / a.width, image = row / a.height;
        const uint32_t *in = a.images + size_t(image) * a.in_height * a.in_width;
        Group out[2] = {};
        EACH(q, 4) {
            const int y = 2 * (row - image * a.height) + q % 2, x = 2 * (pixel - row * a.width) + q / 2;
            float colours[3];
            if (resized) {
                const Neighbours v = neighbours(y, a.scale_y, a.in_height), h = neighbours(x, a.scale_x, a.in_width);
                const uint32_t *above = in + v.low * a.in_width, *below = in + v.high * a.in_width;
                EACH(c, 3) colours[c] = blend(blend(colour(above[h.low], c), colour(above[h.high], c), h.share),
                                              blend(colour(below[h.low], c), colour(below[h.high], c), h.share), v.share);
            } else {
                EACH(c, 3) colours[c] = colour(in[y * a.in_width + x], c);
            }
            EACH(c, 3) out[(3 * q + c) / GROUP][(3 * q + c) % GROUP] = colours[c];
        }
        EACH(g, 2) store(at<T>(a.y, pixel, 2 * GROUP, g * GROUP), out[g]);
    }
}
TYPED_KERNEL(focus, FocusArgs, LIGHT)

// One of the four pixels of the large tensor that a pixel of the small one covers.
INLINE unsigned large_pixel(const UpsampleArgs &a, unsigned pixel, int q) {
    return (pixel / a.width * 2 + q / 2) * 2 * a.width + pixel % a.width * 2 + q % 2;
}

template <class T>
INLINE void upsample(const UpsampleArgs &a) {
    const unsigned groups = a.small.channels / GROUP;
    GRID_LOOP(index, a.pixels * groups) {
        const unsigned pixel = index / groups, channel = index % groups * GROUP;
        const Stored<T> x = fetch(at<T>(a.small, pixel, channel));
        EACH(q, 4) put(at<T>(a.large, large_pixel(a, pixel, q), channel), x);
    }
}
TYPED_KERNEL(upsample, UpsampleArgs, LIGHT)

template <class T>
INLINE void upsample_backward(const UpsampleArgs &a) {
    const unsigned groups = a.small.channels / GROUP;
    GRID_LOOP(index, a.pixels * groups) {
        const unsigned pixel = index / groups, channel = index % groups * GROUP;
        Group dx = {};
        EACH(q, 4) dx += load(at<T>(a.large, large_pixel(a, pixel, q), channel));
        store(at<T>(a.small, pixel, channel), dx);
    }
}
TYPED_KERNEL(upsample_backward, UpsampleArgs, LIGHT)
