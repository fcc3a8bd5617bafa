// Reading the predictors' output, and Decode.
#pragma once
#include "element.h"
#include "vmath.h"

enum { OBJECTNESS = 4 }; // its channel in a box predictor

typedef struct {
    const head_level *level;
    int row, column;
    const element *box, *classes; // without their biases
} anchor;

INLINE anchor anchor_at(const head_args *h, ptrdiff_t image, int index) {
    const head_level *l = h->levels + LEVELS - 1;
    while (index < l->first_anchor) l--;
    int cell = index - l->first_anchor;
    ptrdiff_t pixel = image * l->box.h * l->box.w + cell;
    return (anchor){l, cell / l->box.w, cell % l->box.w, l->box.at + pixel * l->box.c, l->classes.at + pixel * l->classes.c};
}

INLINE float box_logit(const anchor *a, int channel) { return value_of(a->box[channel]) + a->level->box_bias[channel]; }

// Lanes past the last class are of no meaning.
INLINE vec class_logits(const head_args *h, const anchor *a, int first) {
    return read_some(a->classes + first, a->level->classes.c - first) + load_few(a->level->class_bias + first, h->classes - first);
}

INLINE ivec real_classes(const head_args *h, int first) { return lane_numbers() < h->classes - first; }

OUTLINE label predicted_box(const anchor *a) {
    float stride = a->level->stride;
    return (label){(box_logit(a, 0) + a->column) * stride, (box_logit(a, 1) + a->row) * stride,
                   expf(box_logit(a, 2)) * stride, expf(box_logit(a, 3)) * stride, 0};
}

// A task is one of an image's slices of a list.
INLINE span slice_of(const head_args *h, int count, int task) { return part_of(count, parts(count, h->slices), task % h->slices); }

// Returns an anchor's class with the highest logit, the lowest of equals, and writes that logit.
INLINE int best_class(const head_args *h, const anchor *a, float *logit) {
    vec best = splat(-INFINITY);
    ivec classes = {0};
    for (int c = 0; c < h->classes; c += LANES) {
        const vec logits = class_logits(h, a, c);
        const ivec wins = ((logits > best) | (logits != logits)) & real_classes(h, c);
        best = choose(wins, logits, best);
        classes = (wins & (lane_numbers() + c)) | (~wins & classes);
    }

    // Which lane wins cannot be predicted, so these loops have no branches.
    const ivec keys = sort_keys(best);
    int32_t top = INT32_MIN, class_id = INT32_MAX;
    for (int i = 0; i < LANES; i++) top = keys[i] > top ? keys[i] : top;
    const ivec tied = classes | ((keys != top) & INT32_MAX);
    for (int i = 0; i < LANES; i++) class_id = tied[i] < class_id ? tied[i] : class_id;
    *logit = best[class_id % LANES];
    return class_id;
}

KERNEL(decode) {
    const decode_args *d = args;
    const head_args *h = &d->head;
    const ptrdiff_t image = task / h->slices;
    const span anchors = slice_of(h, h->anchors, task);
    for (int first = anchors.first; first < anchors.end; first += LANES) {
        const int count = least(LANES, anchors.end - first);
        detection *out = d->out + image * h->anchors + first;
        float class_logit[LANES] = {0}, objectness[LANES] = {0};
        for (int i = 0; i < count; i++) {
            const anchor a = anchor_at(h, image, first + i);
            const label b = predicted_box(&a);
            const int class_id = best_class(h, &a, &class_logit[i]);
            objectness[i] = box_logit(&a, OBJECTNESS);
            out[i] = (detection){b.cx - b.w / 2, b.cy - b.h / 2, b.cx + b.w / 2, b.cy + b.h / 2, 0, class_id};
        }
        const vec scores = sigmoid(load(class_logit)) * sigmoid(load(objectness));
        for (int i = 0; i < count; i++) out[i].score = scores[i];
    }
}
