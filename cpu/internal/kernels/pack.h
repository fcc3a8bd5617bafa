// The device's copy of dense weights is two matrices, each cut into panels of PANEL columns:
//   forward   [outs / PANEL][tap][in][PANEL]
//   backward  [ins / PANEL][slot][out][PANEL], with the taps in the order that the data gradient meets them
#pragma once
#include "gemm.h"

// The taps of each parity class of strided_backward in turn.
static const int STRIDED_TAPS[9] = {4, 3, 5, 7, 1, 6, 8, 2, 0};

static void pack_forward_panel(const pack_task *t, int panel) {
    const ptrdiff_t depth = t->size * t->size * t->ins;
    float *to = t->packed + panel * depth * PANEL;
    for (ptrdiff_t k = 0; k < depth; k += 4) EACH(group, PANEL / 4) {
        int out = panel * PANEL + 4 * group;
        quad q[4];
        EACH(i, 4) q[i] = out + i < t->outs ? *(const quad *)(t->master + (out + i) * depth + k) : (quad){0};
        transpose_quads(q);
        EACH(i, 4) *(quad *)(to + (k + i) * PANEL + 4 * group) = q[i];
    }
}

static void pack_backward_panels(const pack_task *t) {
    const ptrdiff_t taps = t->size * t->size;
    for (int slot = 0; slot < taps; slot++)
        for (int out = 0; out < t->outs; out++) {
            const float *from = t->master + (out * taps + (t->stride == 2 ? STRIDED_TAPS[slot] : taps - 1 - slot)) * t->ins;
            for (int panel = t->first; panel < t->end; panel++) EACH(j, 2) {
                int in = panel * PANEL + j * LANES;
                store(t->packed + ((panel * taps + slot) * t->outs + out) * PANEL + j * LANES,
                      in < t->ins ? load_some(from + in, t->ins - in) : splat(0));
            }
        }
}

KERNEL(pack) {
    const pack_task *t = (const pack_task *)args + task;
    if (t->layout == LAYOUT_PLAIN) copy_floats(t->packed + t->first, t->master + t->first, t->end - t->first);
    else if (t->layout == LAYOUT_BACKWARD) pack_backward_panels(t);
    else for (int panel = t->first; panel < t->end; panel++) pack_forward_panel(t, panel);
}
