// The device's copy of dense weights is two matrices, each cut into panels of PANEL columns:
//   forward   [outs / PANEL][tap][in][PANEL]
//   backward  [ins / PANEL][slot][out][PANEL], with the taps in the order that the data gradient meets them
// For the dot product each entry is a pair, of consecutive ins or outs.
// A filter that is packed transformed has one matrix in fixed point instead: [point][outs / PANEL][in / 2, units and offsets][PANEL].
#pragma once
#include "winograd_filters.h"

static void pack_forward_panel(const pack_task *t, int panel, float *to) {
    const ptrdiff_t depth = t->size * t->size * t->ins;
    const bool paired = PAIRED && !t->transformed;
    for (ptrdiff_t line = 0; line < depth; line += LINE)
        for (int group = 0; group < PANEL / 4; group++)
            for (ptrdiff_t k = line; k < least(line + LINE, depth); k += 4) {
                int out = panel * PANEL + 4 * group;
                quad q[4];
                __builtin_prefetch(t->master + (out + k / 4 % 4) * depth + line + 2 * LINE);
                EACH(i, 4) q[i] = out + i < t->outs ? *(const quad *)(t->master + (out + i) * depth + k) : (quad){0};
                transpose_quads(q);
                if (paired) EACH(i, 2) *(quad *)(to + (k / 2 + i) * PANEL + 4 * group) = pair_quads(q[2 * i], q[2 * i + 1]);
                else EACH(i, 4) *(quad *)(to + (k + i) * PANEL + 4 * group) = q[i];
            }
}

static void pack_backward_panels(const pack_task *t, span panels, float *to) {
    const bool paired = PAIRED && !t->transformed;
    const ptrdiff_t taps = t->size * t->size, rows = paired ? parts(t->outs, 2) : t->outs;
    for (int slot = 0; slot < taps; slot++)
        for (int row = 0; row < rows; row++) {
            const int out = paired ? 2 * row : row;
            const float *from = t->master + (out * taps + (t->stride == 2 ? STRIDED_TAPS[slot] : taps - 1 - slot)) * t->ins;
            for (int panel = panels.first; panel < panels.end; panel++) EACH(j, 2) {
                const int in = panel * PANEL + j * LANES, left = t->ins - in;
                vec v = left > 0 ? load_some(from + in, left) : splat(0);
                if (paired) v = pair_floats(v, left > 0 && out + 1 < t->outs ? load_some(from + taps * t->ins + in, left) : splat(0));
                store(to + (((panel - panels.first) * taps + slot) * rows + row) * PANEL + j * LANES, v);
            }
        }
}

// In fixed point a pixel's channels share one unit, so a large channel with small weights would cost the others their digits.
// So each channel that a product sums over is multiplied by its balance, the norm of its weights, and those are divided by it.
KERNEL(balance) {
    const pack_task *t = (const pack_task *)args + task;
    const float smallest = 1e-30f;
    if (t->layout == LAYOUT_BACKWARD) {
        for (ptrdiff_t out = t->first, count = 9 * t->ins; out < t->end; out++) {
            vec squares[3] = {0};
            for (int i = 0; i < count / 3; i += LANES)
                EACH(row, 3) {
                    const vec w = load_channels(t->master + out * count + row * count / 3 + i, count / 3 - i);
                    squares[row] += w * w;
                }
            t->balance[out] = sqrtf(sum_lanes(squares[0] + squares[1] + squares[2]) + smallest);
        }
        return;
    }
    for (int in = t->first; in < t->end; in += LANES) {
        vec squares[9] = {0};
        for (ptrdiff_t out = 0; out < t->outs; out++)
            EACH(tap, 9) {
                const vec w = load_channels(t->master + (9 * out + tap) * t->ins + in, t->end - in);
                squares[tap] += w * w;
            }
        EACH(tap, 8) squares[0] += squares[tap + 1];
        store_channels(t->balance + in, vsqrt(squares[0] + smallest), t->end - in);
    }
}

// Packs a panel in scratch, and transforms it from there.
static void pack_transformed(const pack_task *t, int panel, float *scratch) {
    const bool forward = t->layout == LAYOUT_FORWARD;
    const int depth = forward ? t->ins : t->outs, panels = parts(forward ? t->outs : t->ins, PANEL);
    if (forward) pack_forward_panel(t, panel, scratch);
    else pack_backward_panels(t, (span){panel, panel + 1}, scratch);
    float *taps[9];
    locate_taps(false, scratch, depth * PANEL, taps);
    for (int k = 0; k < depth; k++) {
        const float factor = 1 / t->balance[k];
        EACH(tap, 9) EACH(j, 2) store(taps[tap] + k * PANEL + j * LANES, load(taps[tap] + k * PANEL + j * LANES) * factor);
    }
    const ptrdiff_t floats = fixed_panel_floats(depth, PANEL), point_stride = tile_stride(panels * floats);
    if (t->stride == 2) fix_panel(true, taps, depth, t->packed + panel * floats, point_stride);
    else fix_panel(false, taps, depth, t->packed + panel * floats, point_stride);
}

KERNEL(pack) {
    const pack_task *t = (const pack_task *)args + task;
    if (t->layout == LAYOUT_PLAIN) {
        copy_floats(t->packed + t->first, t->master + t->first, t->end - t->first);
        return;
    }
    if (PAIRED && t->transformed) {
        for (int panel = t->first; panel < t->end; panel++) pack_transformed(t, panel, scratch);
        return;
    }
    const int depth = t->layout == LAYOUT_FORWARD ? t->ins : t->outs;
    const ptrdiff_t panel_floats = t->size * t->size * parts(depth, PER_WORD) * PANEL;
    if (t->layout == LAYOUT_BACKWARD) pack_backward_panels(t, (span){t->first, t->end}, t->packed + t->first * panel_floats);
    else for (int panel = t->first; panel < t->end; panel++) pack_forward_panel(t, panel, t->packed + panel * panel_floats);
}
