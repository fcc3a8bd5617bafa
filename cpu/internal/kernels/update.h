// Copy, Add and Commit.
#pragma once
#include "vec.h"

KERNEL(copy) {
    const flat_args *a = args;
    const span part = part_of(a->count, a->chunk, task);
    memcpy(a->to + part.first, a->from + part.first, length(part) * sizeof(float));
}

KERNEL(add) {
    const flat_args a = *(const flat_args *)args;
    const span part = part_of(a.count, a.chunk, task);
    for (ptrdiff_t i = part.first; i < part.end; i += LANES)
        store_few(a.to + i, load_few(a.to + i, part.end - i) + load_few(a.from + i, part.end - i), part.end - i);
}

KERNEL(commit_check) {
    const commit_args *a = args;
    const span part = part_of(a->checked, a->chunk, task);
    ivec broken = {0};
    for (ptrdiff_t i = part.first; i < part.end; i += LANES) {
        vec g = load_few(a->grads + i, part.end - i);
        broken |= g - g != 0;
    }
    a->finite[task] = !any(broken);
}

KERNEL(commit_decide) {
    const commit_args *a = args;
    step_counters *n = a->counters;
    bool finite = true;
    for (int i = 0; i < parts(a->checked, a->chunk); i++) finite &= a->finite[i];
    if (!finite) {
        *a->verdict = (commit_verdict){.skip = true};
        n->skipped++, n->skipped_in_row++, n->good_in_row = 0;
        if (a->dynamic_scale) n->loss_scale = fmaxf(1, n->loss_scale / 2);
        return;
    }
    n->updates++, n->skipped_in_row = 0;
    *a->verdict = (commit_verdict){false, a->scale / n->loss_scale, 1 - a->ema_decay * (1 - exp(-n->updates / a->ema_ramp))};
    n->good_in_row = a->dynamic_scale ? n->good_in_row + 1 : 0;
    if (n->good_in_row >= a->growth_interval) n->good_in_row = 0, n->loss_scale = fminf(a->max_loss_scale, 2 * n->loss_scale);
}

INLINE void update_lanes(const commit_args *a, const commit_verdict *v, ptrdiff_t i, ptrdiff_t left, float rate, float decay) {
    vec state = load_few(a->state + i, left), g = load_few(a->grads + i, left), ema = load_few(a->ema + i, left);
    if (i < a->params) {
        g = g * v->gradient_scale + decay * state;
        vec velocity = a->momentum * load_few(a->velocity + i, left) + g;
        store_few(a->velocity + i, velocity, left);
        state -= rate * (g + a->momentum * velocity);
    } else {
        state += a->norm_momentum * (g * a->scale - state);
    }
    store_few(a->state + i, state, left);
    store_few(a->ema + i, a->ema_decay == 0 ? state : ema + v->ema_share * (state - ema), left);
}

KERNEL(commit_update) {
    const commit_args a = *(const commit_args *)args;
    const commit_verdict verdict = *a.verdict;
    if (verdict.skip) return;
    const ptrdiff_t bounds[4] = {0, a.decayed, a.params, a.params + a.stats};
    const span part = part_of(bounds[3], a.chunk, task);
    const float rate = a.settings->rate;
    for (int kind = 0; kind < 3; kind++) {
        const float decay = kind == 0 ? a.weight_decay : 0;
        ptrdiff_t i = most(part.first, bounds[kind]), end = least(part.end, bounds[kind + 1]);
        for (; i + LANES <= end; i += LANES) update_lanes(&a, &verdict, i, LANES, rate, decay);
        if (i < end) update_lanes(&a, &verdict, i, end - i, rate, decay);
    }
}
