// Reading the predictors' output: anchors, boxes and their overlap. All of it is float32.
#pragma once

#include "common.cuh"

constexpr int BOX_CHANNELS = 5, OBJECTNESS = 4;

struct Box {
    float cx, cy, w, h;
};

struct Anchor {
    int level, x, y;
    unsigned pixel;  // in the level's tensors
    float stride;
};

INLINE Anchor locate(const Head &head, int image, int anchor) {
    const int level = (anchor >= head.levels[1].first_anchor) + (anchor >= head.levels[2].first_anchor);
    const Level &l = head.levels[level];
    const unsigned cell = anchor - l.first_anchor;
    return {level, int(cell % l.width), int(cell / l.width), image * l.height * l.width + cell, float(l.stride)};
}

// tx, ty, tw, th and objectness.
template <class T>
INLINE Group box_logits(const Level &l, unsigned pixel) {
    Group g = load(at<T>(l.box, pixel, GROUP, 0));
    g += load_parameters(l.box_bias, BOX_CHANNELS);
    return g;
}

template <class T>
INLINE Group class_logits(const Head &head, const Level &l, unsigned pixel, int first) {
    Group g = load(at<T>(l.classes, pixel, head.class_channels, first));
    g += load_parameters(l.class_bias + first, head.classes - first);
    return g;
}

INLINE Box decode_box(const Group &t, const Anchor &a) {
    return {(t[0] + a.x) * a.stride, (t[1] + a.y) * a.stride, expf(t[2]) * a.stride, expf(t[3]) * a.stride};
}

// The length that two intervals share. It is not positive if they are apart.
INLINE float shared_length(float centre, float size, float other_centre, float other_size) {
    return fminf(centre + size / 2, other_centre + other_size / 2) - fmaxf(centre - size / 2, other_centre - other_size / 2);
}
