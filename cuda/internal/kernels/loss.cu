// YOLOX's loss with its gradient, in the tiled layout. The grid's z is the level.
#include "head.cuh"
#include "tile.cuh"

constexpr float IOU_WEIGHT = 5;
enum { IOU_TERM, OBJECTNESS_TERM, L1_TERM };

INLINE float cross_entropy(float logit, float target) {
    return fmaxf(logit, 0.f) - logit * target + log1pf(expf(-fabsf(logit)));
}

// Counts the positives into the first of GROUP columns. Floats count exactly up to 2^24.
INLINE void loss_count(const LossArgs &a) {
    Group count = {};
    TILE_LOOP(entry, a.head.images * a.head.anchors, 1) count[0] += a.truth.box[entry] >= 0;
    tile_sum(count, a.partials + blockIdx.y * GROUP);
}
PLAIN_KERNEL(loss_count, LossArgs, LIGHT)

// What one pixel of a level has to learn.
struct Target {
    int image, anchor;
    size_t entry;
    const Label *label;  // null for the background

    METHOD Target(const LossArgs &a, const Level &l, unsigned pixel) {
        const unsigned cells = l.height * l.width;
        image = pixel / cells;
        anchor = l.first_anchor + pixel % cells;
        entry = size_t(image) * a.head.anchors + anchor;
        const int box = a.truth.box[entry];
        label = box < 0 ? nullptr : a.truth.labels + a.truth.starts[image] + box;
    }
};

INLINE float gradient_scale(const LossArgs &a) { return a.counters->loss_scale / fmaxf(*a.positives, 1.f); }

INLINE void write_level_sums(const LossArgs &a, int channels, const Group &d_bias, const Group &terms) {
    float *partials = a.partials + size_t(blockIdx.y * LEVELS + blockIdx.z) * 2 * channels;
    tile_sum(d_bias, partials);
    tile_sum(terms, partials + channels);
}

// The share of a gradient that the larger of two values gets. Equals split it, as in PyTorch.
INLINE float share_if_larger(float x, float y) { return x > y ? 1.f : x == y ? 0.5f : 0.f; }

// The derivatives of shared_length by the first interval's centre and size.
INLINE float2 shared_length_gradient(float centre, float size, float other_centre, float other_size) {
    const float low = share_if_larger(centre - size / 2, other_centre - other_size / 2);
    const float high = share_if_larger(other_centre + other_size / 2, centre + size / 2);
    return {high - low, (high + low) / 2};
}

// Returns the weighted IoU loss, and sets its gradient by tx, ty, tw and th.
INLINE float iou_loss(const Box &p, const Label &l, float stride, Group &grad) {
    float w = shared_length(p.cx, p.w, l.cx, l.w), h = shared_length(p.cy, p.h, l.cy, l.h);
    if (w <= 0 || h <= 0) w = h = 0;
    const float common = w * h + 0 * (p.cx + p.cy);  // keeps a NaN centre, which fminf and fmaxf drop
    const float all = p.w * p.h + l.w * l.h - common + 1e-16f, iou = common / all;
    const float d_area = 2 * IOU_WEIGHT * iou * iou / all, d_common = -2 * IOU_WEIGHT * iou * (1 + iou) / all;
    const float2 dw = shared_length_gradient(p.cx, p.w, l.cx, l.w), dh = shared_length_gradient(p.cy, p.h, l.cy, l.h);
    grad[0] = d_common * h * dw.x * stride;
    grad[1] = d_common * w * dh.x * stride;
    grad[2] = (d_common * h * dw.y + d_area * p.h) * p.w;
    grad[3] = (d_common * w * dh.y + d_area * p.w) * p.h;
    return IOU_WEIGHT * (1 - iou * iou);
}

// Returns the L1 loss, and adds its gradient.
INLINE float l1_loss(const Group &t, const Label &l, const Anchor &a, Group &grad) {
    const float wanted[4] = {l.cx / a.stride - a.x, l.cy / a.stride - a.y, logf(l.w / a.stride + 1e-8f), logf(l.h / a.stride + 1e-8f)};
    float loss = 0;
    EACH(i, 4) {
        loss += fabsf(t[i] - wanted[i]);
        grad[i] += (t[i] > wanted[i]) - (t[i] < wanted[i]);
    }
    return loss;
}

template <class T>
INLINE void loss_boxes(const LossArgs &a) {
    const Level &level = a.head.levels[blockIdx.z];
    const float scale = gradient_scale(a);
    Group d_bias = {}, terms = {};
    TILE_LOOP(pixel, a.head.images * level.height * level.width, 1) {
        const Target target(a, level, pixel);
        const Group t = box_logits<T>(level, pixel);
        const float present = target.label != nullptr;
        Group grad = {};
        terms[OBJECTNESS_TERM] += cross_entropy(t[OBJECTNESS], present);
        grad[OBJECTNESS] = sigmoid(t[OBJECTNESS]) - present;
        if (target.label) {
            const Anchor anchor = locate(a.head, target.image, target.anchor);
            terms[IOU_TERM] += iou_loss(decode_box(t, anchor), *target.label, anchor.stride, grad);
            if (a.settings->l1) terms[L1_TERM] += l1_loss(t, *target.label, anchor, grad);
        }
        EACH(i, BOX_CHANNELS) grad[i] *= scale;
        d_bias += grad;
        store(at<T>(a.grads[blockIdx.z].box, pixel, GROUP, 0), grad);
    }
    write_level_sums(a, GROUP, d_bias, terms);
}
TYPED_KERNEL(loss_boxes, LossArgs, HEAVY)

// Only positives are read; for all other anchors this just writes zeros.
template <class T>
INLINE void loss_classes(const LossArgs &a) {
    const Level &level = a.head.levels[blockIdx.z];
    const int channel = tile_channel();
    const float scale = gradient_scale(a);
    Group d_bias = {}, terms = {};
    TILE_LOOP(pixel, a.head.images * level.height * level.width, 1) {
        const Target target(a, level, pixel);
        Group grad = {};
        if (target.label) {
            const Group logits = class_logits<T>(a.head, level, pixel, channel);
            EACH(i, GROUP) {
                if (channel + i >= a.head.classes) continue;
                const float wanted = channel + i == target.label->class_index ? a.truth.iou[target.entry] : 0.f;
                terms[i] += cross_entropy(logits[i], wanted);
                grad[i] = (sigmoid(logits[i]) - wanted) * scale;
            }
            d_bias += grad;
        }
        store(at<T>(a.grads[blockIdx.z].classes, pixel, a.head.class_channels, channel), grad);
    }
    write_level_sums(a, a.head.class_channels, d_bias, terms);
}
TYPED_KERNEL(loss_classes, LossArgs, LIGHT)

// Hands out the biases' gradients and adds up the losses. One warp.
INLINE void loss_finish(const LossArgs &a) {
    const int channels = a.head.class_channels;
    Losses sum = {0, 0, 0, 0, *a.positives};
    for (int level = 0; level < LEVELS; level++) {
        const float *box = a.box_sums + level * 2 * GROUP, *classes = a.class_sums + level * 2 * channels;
        GRID_LOOP(i, BOX_CHANNELS) a.grads[level].box_bias[i] = box[i];
        GRID_LOOP(i, a.head.classes) {
            a.grads[level].class_bias[i] = classes[i];
            sum.classes += classes[channels + i];
        }
        sum.iou += box[GROUP + IOU_TERM];
        sum.objectness += box[GROUP + OBJECTNESS_TERM];
        sum.l1 += box[GROUP + L1_TERM];
    }
    for (int lanes = WARP / 2; lanes > 0; lanes /= 2) sum.classes += __shfl_xor_sync(~0u, sum.classes, lanes);
    const float n = fmaxf(sum.positives, 1.f);
    if (threadIdx.x == 0) *a.losses = {sum.iou / n, sum.objectness / n, sum.classes / n, sum.l1 / n, sum.positives};
}
PLAIN_KERNEL(loss_finish, LossArgs, LIGHT)
