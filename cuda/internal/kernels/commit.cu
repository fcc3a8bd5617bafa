// The end of a step: the finite check, one thread's decision, and the update that it gates.
#include "common.cuh"

INLINE bool is_finite(float x) { return fabsf(x) < INFINITY; }

INLINE void commit_check(const CommitArgs &a) {
    bool finite = true;
    const int groups = a.checked / GROUP;
    GRID_LOOP(index, groups) {
        const Group g = load(a.grads + index * GROUP);
        EACH(i, GROUP) finite &= is_finite(g[i]);
    }
    GRID_LOOP(i, a.checked % GROUP) finite &= is_finite(a.grads[groups * GROUP + i]);
    const int spoiled = __syncthreads_or(!finite);
    if (threadIdx.x == 0) a.spoiled[blockIdx.x] = spoiled;
}
PLAIN_KERNEL(commit_check, CommitArgs, LIGHT)

// One block.
INLINE void commit_decide(const CommitArgs &a) {
    int spoiled = 0;
    GRID_LOOP(i, a.flags) spoiled |= a.spoiled[i];
    spoiled = __syncthreads_or(spoiled);
    if (threadIdx.x != 0) return;

    Counters c = *a.counters;
    Decision d = {!spoiled, a.scale / c.loss_scale, a.settings->rate, 0.f};
    if (spoiled) {
        c.skipped++;
        c.skipped_in_row++;
        c.good_in_row = 0;
        if (a.dynamic_scale) c.loss_scale = fmaxf(c.loss_scale / 2, 1.f);
    } else {
        c.updates++;
        c.skipped_in_row = 0;
        d.ema_share = float(1 - a.ema_decay * (1 - exp(-c.updates / a.ema_ramp)));
        if (a.dynamic_scale && ++c.good_in_row >= a.growth_interval) {
            c.loss_scale = fminf(c.loss_scale * 2, a.max_loss_scale);
            c.good_in_row = 0;
        }
    }
    *a.counters = c;
    *a.decision = d;
}
PLAIN_KERNEL(commit_decide, CommitArgs, LIGHT)

INLINE void update(const CommitArgs &a, const Decision &d, int i, float grad, float &state, float &velocity, float &ema) {
    if (i < a.params) {
        float g = grad * d.grad_scale;
        if (i < a.decayed) g += a.weight_decay * state;
        velocity = a.momentum * velocity + g;
        state -= d.rate * (g + a.momentum * velocity);
    } else {
        state += a.norm_momentum * (grad * a.scale - state);
    }
    ema = a.ema_decay == 0 ? state : ema + d.ema_share * (state - ema);
}

INLINE void commit_update(const CommitArgs &a) {
    const Decision d = *a.decision;
    if (!d.apply) return;
    const int groups = a.params / GROUP;
    GRID_LOOP(index, groups) {
        const int first = index * GROUP;
        const Group grad = load(a.grads + first);
        Group state = load(a.state + first), velocity = load(a.velocity + first), ema = load(a.ema + first);
        EACH(i, GROUP) update(a, d, first + i, grad[i], state[i], velocity[i], ema[i]);
        store(a.state + first, state);
        store(a.velocity + first, velocity);
        store(a.ema + first, ema);
    }
    // The last few parameters, and the statistics, which have no velocity.
    GRID_LOOP(index, a.params % GROUP + a.stats) {
        const int i = groups * GROUP + index;
        float velocity = i < a.params ? a.velocity[i] : 0.f;
        update(a, d, i, a.grads[i], a.state[i], velocity, a.ema[i]);
        if (i < a.params) a.velocity[i] = velocity;
    }
}
PLAIN_KERNEL(commit_update, CommitArgs, LIGHT)
