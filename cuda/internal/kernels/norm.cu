// BatchNorm, SiLU and the residual add, both ways. These move most of a step's bytes.
//
// Each way is two passes: sums, then the result. The sums run from the last pixel to the first, so that they
// start on what the op before left in the L2 cache, and end on what the second pass reads first.
#include "tile.cuh"

// Pixels that a thread loads at once: 64 bytes of x.
template <class T>
constexpr int AHEAD = 8 / sizeof(T);

// Sums of x and its square, both about a pivot, so that a large mean does not cancel the variance.
template <class T>
INLINE void norm_moments(const MomentsArgs &a) {
    const int channel = tile_channel();
    const Stored<T> stored_pivot = fetch(at<T>(a.pivot, 0, 0, channel));
    const Group pivot = widen(stored_pivot);
    Group sum = {}, squares = {};
    TILE_LOOP(first, a.pixels, AHEAD<T>) {
        Stored<T> xs[AHEAD<T>];
        EACH(k, AHEAD<T>) {
            const int pixel = a.pixels - 1 - int(first + k * tile_pixel_step());
            xs[k] = stored_pivot;
            if (pixel >= 0) xs[k] = fetch(at<T>(a.x, pixel, a.channels, channel));
        }
        EACH(k, AHEAD<T>) {
            const Group x = widen(xs[k]);
            EACH(i, GROUP) {
                const float d = x[i] - pivot[i];
                sum[i] += d;
                squares[i] += d * d;
            }
        }
    }
    float *partials = a.partials + size_t(blockIdx.y) * 2 * a.channels;
    tile_sum(sum, partials);
    tile_sum(squares, partials + a.channels);
}
TYPED_KERNEL(norm_moments, MomentsArgs, LIGHT)

template <class T>
INLINE void norm_statistics(const MomentsArgs &a) {
    const int channel = blockIdx.x * SUM_COLUMNS + threadIdx.x;
    const float pivot = float(*at<T>(a.pivot, 0, 0, channel));
    const double sum = column_sum(a.partials + channel, a.rows, 2 * a.channels);
    const double squares = column_sum(a.partials + a.channels + channel, a.rows, 2 * a.channels);
    if (threadIdx.y != 0) return;
    const double offset = sum / a.pixels;
    double variance = squares / a.pixels - offset * offset;
    if (variance < 0) variance = 0;  // not fmax, which would hide a NaN
    a.saved[channel] = a.stats[channel] = float(pivot + offset);
    a.saved[a.channels + channel] = 1.f / sqrtf(float(variance) + a.epsilon);
    a.stats[a.channels + channel] = float(variance) * (a.pixels > 1 ? a.pixels / float(a.pixels - 1) : 0.f);
}
TYPED_KERNEL(norm_statistics, MomentsArgs, LIGHT)

// The input of SiLU is (x - mean) scale + beta.
struct Normalizer {
    Group mean, scale, beta;

    METHOD Normalizer(const float *saved, const float *gamma, const float *bias, int channels, int channel) {
        EACH(i, GROUP) {
            mean[i] = saved ? saved[channel + i] : 0.f;
            scale[i] = saved ? saved[channels + channel + i] * gamma[channel + i] : 1.f;
            beta[i] = bias[channel + i];
        }
    }
};

template <class T>
INLINE void activate(const ActivateArgs &a) {
    const int channel = tile_channel();
    const Normalizer n(a.saved, a.gamma, a.beta, a.channels, channel);
    TILE_LOOP(first, a.pixels, AHEAD<T>) {
        Stored<T> xs[AHEAD<T>] = {}, residuals[AHEAD<T>] = {};
        EACH(k, AHEAD<T>) {
            const unsigned pixel = first + k * tile_pixel_step();
            if (pixel >= unsigned(a.pixels)) continue;
            xs[k] = fetch(at<T>(a.x, pixel, a.channels, channel));
            if (a.residual.data) residuals[k] = fetch(at<T>(a.residual, pixel, channel));
        }
        EACH(k, AHEAD<T>) {
            const unsigned pixel = first + k * tile_pixel_step();
            if (pixel >= unsigned(a.pixels)) break;
            Group y = widen(xs[k]);
            EACH(i, GROUP) {
                const float z = (y[i] - n.mean[i]) * n.scale[i] + n.beta[i];
                y[i] = z * fast_sigmoid(z);
            }
            if (a.residual.data) y += widen(residuals[k]);
            const Stored<T> out = narrow<T>(y);
            for (int w = 0; w < a.outs.count; w++)
                if (covers(a.outs.at[w], channel)) put(at<T>(a.outs.at[w], pixel, channel), out);
        }
    }
}
TYPED_KERNEL(activate, ActivateArgs, HEAVY)

// One pixel of what the backward pass reads, from at most WINDOWS gradients.
template <class T, int WINDOWS>
struct Upstream {
    // More windows take more registers, which leaves fewer for loading ahead.
    static constexpr int PIXELS = WINDOWS == 1 ? AHEAD<T> : AHEAD<T> / 2;

    Stored<T> x, grads[WINDOWS];

    METHOD void read(const NormBackwardArgs &a, unsigned pixel, int channel) {
        x = fetch(at<T>(a.x, pixel, a.channels, channel));
        EACH(w, WINDOWS)
            if (WINDOWS == 1 || covers(a.grads.at[w], channel)) grads[w] = fetch(at<T>(a.grads.at[w], pixel, channel));
    }

    // Gives x less its mean, and the gradient at the input of SiLU.
    METHOD void differentiate(const NormBackwardArgs &a, const Normalizer &n, Group &centred, Group &dz) const {
        centred = widen(x);
        dz = widen(grads[0]);
        EACH(w, WINDOWS) if (w > 0 && w < a.grads.count) dz += widen(grads[w]);
        EACH(i, GROUP) {
            centred[i] -= n.mean[i];
            const float z = centred[i] * n.scale[i] + n.beta[i], s = fast_sigmoid(z);
            dz[i] *= s * (1.f + z * (1.f - s));
        }
    }
};

template <class T, int WINDOWS>
INLINE void sum_norm_gradients(const NormBackwardArgs &a) {
    using Pixel = Upstream<T, WINDOWS>;
    const int channel = tile_channel();
    const Normalizer n(a.saved, a.affine, a.affine + a.channels, a.channels, channel);
    Group d_gamma = {}, d_beta = {};
    TILE_LOOP(first, a.pixels, Pixel::PIXELS) {
        Pixel pixels[Pixel::PIXELS] = {};
        EACH(k, Pixel::PIXELS) {
            const int pixel = a.pixels - 1 - int(first + k * tile_pixel_step());
            if (pixel >= 0) pixels[k].read(a, pixel, channel);
        }
        EACH(k, Pixel::PIXELS) {  // past the end the gradient is zero, and adds nothing
            Group centred, dz;
            pixels[k].differentiate(a, n, centred, dz);
            EACH(i, GROUP) d_gamma[i] += dz[i] * centred[i];
            d_beta += dz;
        }
    }
    EACH(i, GROUP) d_gamma[i] *= a.saved[a.channels + channel + i];
    float *partials = a.partials + size_t(blockIdx.y) * 2 * a.channels;
    tile_sum(d_gamma, partials);
    tile_sum(d_beta, partials + a.channels);
}

template <class T, int WINDOWS>
INLINE void write_norm_gradient(const NormBackwardArgs &a) {
    using Pixel = Upstream<T, WINDOWS>;
    const int channel = tile_channel();
    const Normalizer n(a.saved, a.affine, a.affine + a.channels, a.channels, channel);
    const float share = 1.f / a.pixels;
    Group slope, offset;  // of the part of dz that BatchNorm projects away
    EACH(i, GROUP) {
        slope[i] = a.d_affine[channel + i] * a.saved[a.channels + channel + i] * share;
        offset[i] = a.d_affine[a.channels + channel + i] * share;
    }
    TILE_LOOP(first, a.pixels, Pixel::PIXELS) {
        Pixel pixels[Pixel::PIXELS] = {};
        EACH(k, Pixel::PIXELS) {
            const unsigned pixel = first + k * tile_pixel_step();
            if (pixel < unsigned(a.pixels)) pixels[k].read(a, pixel, channel);
        }
        EACH(k, Pixel::PIXELS) {
            const unsigned pixel = first + k * tile_pixel_step();
            if (pixel >= unsigned(a.pixels)) break;
            Group centred, dx;
            pixels[k].differentiate(a, n, centred, dx);
            EACH(i, GROUP) dx[i] = n.scale[i] * (dx[i] - offset[i] - slope[i] * centred[i]);
            store(at<T>(a.x, pixel, a.channels, channel), dx);
        }
    }
}

// Most layers have one gradient, and get a loop of their own.
template <class T>
INLINE void norm_backward_sums(const NormBackwardArgs &a) {
    if (a.grads.count == 1) sum_norm_gradients<T, 1>(a);
    else sum_norm_gradients<T, MAX_WINDOWS>(a);
}
TYPED_KERNEL(norm_backward_sums, NormBackwardArgs, HEAVY)

template <class T>
INLINE void norm_backward(const NormBackwardArgs &a) {
    if (a.grads.count == 1) write_norm_gradient<T, 1>(a);
    else write_norm_gradient<T, MAX_WINDOWS>(a);
}
TYPED_KERNEL(norm_backward, NormBackwardArgs, HEAVY)
