// SimOTA, without a boxes-by-anchors matrix. The grid's y is the image.
//
// The atomics here are on integers, and every choice is by a key that ends in the anchor's number, so the order
// in which threads arrive changes nothing.
#include "head.cuh"

constexpr int TOP = 10;         // IoUs that add up to a box's k
constexpr float RADIUS = 1.5f;  // in strides

using Key = unsigned long long;
constexpr Key NO_KEY = ~Key(0);

INLINE bool is_near(int cell, float stride, float centre) {
    const float middle = (cell + 0.5f) * stride;
    return middle > centre - RADIUS * stride && middle < centre + RADIUS * stride;
}

INLINE bool is_near(const Anchor &a, const Label &l) { return is_near(a.x, a.stride, l.cx) && is_near(a.y, a.stride, l.cy); }

// Returns the anchor at one of the 27 places around a box, or -1 if none there is near it.
constexpr int PLACES = LEVELS * 9;
INLINE int near_anchor(const Head &head, const Label &label, int place) {
    const Level &l = head.levels[place / 9];
    const float x = floorf(label.cx / l.stride) + (place % 3 - 1), y = floorf(label.cy / l.stride) + (place / 3 % 3 - 1);
    if (!(x >= 0 && x < l.width && y >= 0 && y < l.height)) return -1;
    if (!is_near(int(x), l.stride, label.cx) || !is_near(int(y), l.stride, label.cy)) return -1;
    return l.first_anchor + int(y) * l.width + int(x);
}

// Zero for a prediction that is not finite.
INLINE float overlap(const Contender &c, const Label &l) {
    const float w = shared_length(c.cx, c.w, l.cx, l.w), h = shared_length(c.cy, c.h, l.cy, l.h);
    const float iou = w * h / (c.w * c.h + l.w * l.h - w * h);
    return w > 0 && h > 0 && iou > 0 ? iou : 0.f;
}

INLINE float class_probability(float logit, float objectness) { return sqrtf(sigmoid(logit) * objectness); }
INLINE float cost_if_absent(float p) { return -fmaxf(log1pf(-p), -100.f); }
INLINE float cost_if_present(float p) { return -fmaxf(logf(p), -100.f); }

// The cost as an integer of the same order. The top bit stands for the penalty of not being near.
template <class T>
INLINE uint32_t cost_rank(const Head &head, const Anchor &anchor, const Contender &c, const Label &label) {
    const Level &l = head.levels[anchor.level];
    const float logit = float(*at<T>(l.classes, anchor.pixel, head.class_channels, label.class_index));
    const float p = class_probability(logit + l.class_bias[label.class_index], c.objectness);
    const float cost = c.background - cost_if_absent(p) + cost_if_present(p) - 3 * logf(overlap(c, label) + 1e-8f);
    return __float_as_uint(cost > 0 ? cost : 0.f) | uint32_t(!is_near(anchor, label)) << 31;
}

// The TOP lowest keys that a warp has seen. Each lane keeps its own in registers, lowest first.
struct Lowest {
    Key keys[TOP];

    METHOD Lowest() { EACH(i, TOP) keys[i] = NO_KEY; }

    METHOD void offer(Key key) {
        if (key >= keys[TOP - 1]) return;
        EACH(i, TOP) {
            const Key old = keys[i];
            keys[i] = key < old ? key : old;
            key = key < old ? old : key;
        }
    }

    // Removes the lowest key of the warp, and returns it to every lane. All lanes must call it.
    METHOD Key take() {
        Key lowest = keys[0];
        for (int lanes = WARP / 2; lanes > 0; lanes /= 2) {
            const Key other = __shfl_xor_sync(~0u, lowest, lanes);
            lowest = other < lowest ? other : lowest;
        }
        if (keys[0] == lowest) {
            EACH(i, TOP - 1) keys[i] = keys[i + 1];
            keys[TOP - 1] = NO_KEY;
        }
        return lowest;
    }
};

// The block's image.
struct Image {
    const Label *labels;
    int boxes;
    size_t first;  // of its entries in the arrays with one for each anchor

    METHOD Image(const AssignArgs &a)
        : labels(a.truth.labels + a.truth.starts[blockIdx.y]),
          boxes(a.truth.starts[blockIdx.y + 1] - a.truth.starts[blockIdx.y]),
          first(size_t(blockIdx.y) * a.head.anchors) {}
};

// Clears the assignment and lists the anchors that are near some box. One block an image.
INLINE void assign_list(const AssignArgs &a) {
    __shared__ int count;
    const Image image(a);
    if (threadIdx.x == 0) count = 0;
    GRID_LOOP(anchor, a.head.anchors) {
        a.marks[image.first + anchor] = 0;
        a.truth.box[image.first + anchor] = -1;
        a.truth.iou[image.first + anchor] = 0;
    }
    __syncthreads();
    GRID_LOOP(index, image.boxes * PLACES) {
        const int anchor = near_anchor(a.head, image.labels[index / PLACES], index % PLACES);
        if (anchor >= 0 && atomicExch(a.marks + image.first + anchor, 1) == 0)
            a.contenders[image.first + atomicAdd(&count, 1)].anchor = anchor;
    }
    __syncthreads();
    if (threadIdx.x == 0) a.counts[blockIdx.y] = count;
}
PLAIN_KERNEL(assign_list, AssignArgs, LIGHT)

// Works out the part of each contender's cost that no box changes.
template <class T>
INLINE void assign_score(const AssignArgs &a) {
    const Image image(a);
    GRID_LOOP(index, a.counts[blockIdx.y]) {
        Contender &c = a.contenders[image.first + index];
        const Anchor anchor = locate(a.head, blockIdx.y, c.anchor);
        const Level &level = a.head.levels[anchor.level];
        const Group t = box_logits<T>(level, anchor.pixel);
        const Box box = decode_box(t, anchor);
        const float objectness = sigmoid(t[OBJECTNESS]);
        float background = 0;
        for (int first = 0; first < a.head.classes; first += GROUP) {
            const Group logits = class_logits<T>(a.head, level, anchor.pixel, first);
            EACH(i, GROUP) if (first + i < a.head.classes) background += cost_if_absent(class_probability(logits[i], objectness));
        }
        c = {box.cx, box.cy, box.w, box.h, objectness, background, c.anchor, 0};
    }
}
TYPED_KERNEL(assign_score, AssignArgs, LIGHT)

// Each box finds its k, and claims that many contenders. One warp a box.
template <class T>
INLINE void assign_claim(const AssignArgs &a) {
    const Image image(a);
    const Contender *contenders = a.contenders + image.first;
    const int count = a.counts[blockIdx.y], lane = threadIdx.x % WARP, warps = blockDim.x / WARP;
    for (int box = blockIdx.x * warps + threadIdx.x / WARP; box < image.boxes; box += gridDim.x * warps) {
        const Label label = image.labels[box];

        Lowest overlaps;
        for (int i = lane; i < count; i += WARP)
            overlaps.offer(Key(~__float_as_uint(overlap(contenders[i], label))) << 32 | contenders[i].anchor);
        float sum = 0;
        for (int i = 0; i < min(TOP, count); i++) sum += __uint_as_float(~uint32_t(overlaps.take() >> 32));
        const int k = min(max(1, int(fminf(sum, TOP))), count);
        if (lane == 0) a.dynamic_k[a.truth.starts[blockIdx.y] + box] = k;

        const int near = __popc(__ballot_sync(~0u, lane < PLACES && near_anchor(a.head, label, lane) >= 0));
        Lowest costs;
        for (int i = lane; i < count; i += WARP) {
            const Anchor anchor = locate(a.head, blockIdx.y, contenders[i].anchor);
            if (k > near || is_near(anchor, label))
                costs.offer(Key(cost_rank<T>(a.head, anchor, contenders[i], label)) << 32 | contenders[i].anchor);
        }
        for (int i = 0; i < k; i++) {
            const Key key = costs.take();
            if (lane != 0 || key == NO_KEY) continue;
            atomicAdd(a.marks + image.first + uint32_t(key), 1);
            atomicMax(a.truth.box + image.first + uint32_t(key), box);
        }
    }
}
TYPED_KERNEL(assign_claim, AssignArgs, LIGHT)

// Gives an anchor with several claims to its cheapest box of all, and records the IoUs.
template <class T>
INLINE void assign_settle(const AssignArgs &a) {
    const Image image(a);
    GRID_LOOP(index, a.counts[blockIdx.y]) {
        const Contender c = a.contenders[image.first + index];
        const size_t entry = image.first + c.anchor;
        const int claims = a.marks[entry] - 1;
        if (claims == 0) continue;
        int winner = a.truth.box[entry];
        if (claims > 1) {
            const Anchor anchor = locate(a.head, blockIdx.y, c.anchor);
            uint32_t lowest = ~0u;
            for (int box = 0; box < image.boxes; box++) {
                if (!is_near(anchor, image.labels[box])) continue;  // a contender has a near box, which beats these
                const uint32_t rank = cost_rank<T>(a.head, anchor, c, image.labels[box]);
                if (rank < lowest) lowest = rank, winner = box;
            }
            a.truth.box[entry] = winner;
        }
        a.truth.iou[entry] = overlap(c, image.labels[winner]);
    }
}
TYPED_KERNEL(assign_settle, AssignArgs, LIGHT)
