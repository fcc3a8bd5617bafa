// Turns each anchor into a box with its best class.
#include "head.cuh"

template <class T>
INLINE void decode(const DecodeArgs &a) {
    GRID_LOOP(entry, a.head.images * a.head.anchors) {
        const Anchor anchor = locate(a.head, entry / a.head.anchors, entry % a.head.anchors);
        const Level &level = a.head.levels[anchor.level];
        float best = -INFINITY;
        int best_class = 0;
        for (int first = 0; first < a.head.classes; first += GROUP) {
            const Group logits = class_logits<T>(a.head, level, anchor.pixel, first);
            EACH(i, GROUP)
                if (first + i < a.head.classes && (logits[i] > best || logits[i] != logits[i])) best = logits[i], best_class = first + i;
        }
        const Group t = box_logits<T>(level, anchor.pixel);
        const Box b = decode_box(t, anchor);
        a.out[entry] = {b.cx - b.w / 2, b.cy - b.h / 2, b.cx + b.w / 2, b.cy + b.h / 2, sigmoid(t[OBJECTNESS]) * sigmoid(best), best_class};
    }
}
TYPED_KERNEL(decode, DecodeArgs, LIGHT)
