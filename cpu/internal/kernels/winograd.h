// Dense 3x3 convolutions by Winograd's algorithms: transform a batch of tiles, multiply one matrix for each
// point, and transform back. The levels that have the bf16 dot product multiply in fixed point (fixed.h).
// In float32, weights are transformed on every call, which is cheaper than reading four times as many from memory.
//
// The backward pass is the data gradient's own convolution. Its result is linear in the transformed filter, so
// that filter's gradient is the transformed dy, which is at hand, times the expansion of x.
#pragma once
#include "fixed_product.h"
#include "winograd_tiles.h"

// Takes this batch's products out of the matrices, and puts the next batch in. A task is a run of tiles and a
// block of channels, and consecutive tasks go through all the transforms of one run.
KERNEL(winograd_transform) {
    const winograd_args *a = args;
    const int from_blocks = parts(a->from.c, a->transform_block), to_blocks = parts(a->to.c, a->transform_block);
    const int per_run = from_blocks + 2 * to_blocks, run = task / per_run, index = task % per_run - from_blocks;
    const int transform = index < 0 ? INPUTS : index < to_blocks ? EXPANSION : PRODUCTS;
    const int first = transform == PRODUCTS ? a->first : a->first + a->count;
    const span tiles = part_of(first + (transform == PRODUCTS ? a->count : a->next_count), a->run, first / a->run + run);
    if (tiles.first < first || length(tiles) <= 0 || (transform == EXPANSION && !a->x) || (transform == PRODUCTS && !a->to.at)) return;
    if (transform == INPUTS && a->fixed_inputs) { // a unit needs all the channels, so these tasks share the run's tiles instead
        const span share = part_of(length(tiles), parts(length(tiles), from_blocks), index + from_blocks);
        transform_tiles(a, INPUTS, first, (span){tiles.first + share.first, tiles.first + share.end}, (span){0, a->from.c}, 0, scratch);
        return;
    }
    const span channels = transform == INPUTS ? part_of(a->from.c, a->transform_block, index + from_blocks)
                                              : part_of(a->to.c, a->transform_block, index % to_blocks);
    if (transform == PRODUCTS) begin_chunk(&a->fused, tiles.first / a->run, channels);
    transform_tiles(a, transform, first, tiles, channels, tiles.first / a->run, scratch);
}

// The points along one axis that use a point of the filter.
INLINE span points_of(int scheme, int filter_point) {
    return (span){filter_point, filter_point == FILTER_POINTS - 1 ? line_points(scheme) : filter_point + 1};
}

// Multiplies two matrices of floats whose rows are tiles, the first one transposed.
INLINE void multiply_over_tiles(product p, float *room) {
    if (PAIRED) {
        const ptrdiff_t words = parts(p.depth, 2), a_step = tile_stride(p.rows), b_step = tile_stride(p.columns);
        float *b = room + (words + 1) * a_step;
        fix_columns(room, a_step, p.a, p.a_step, p.depth, p.rows);
        fix_columns(b, b_step, p.b, p.b_step, p.depth, p.columns);
        p.entries = FIXED_PAIRS, p.depth = words;
        p.a = room, p.a_step = a_step;
        p.b = b, p.b_step = b_step;
    }
    multiply(&p);
}

// Adds the batch to a block of the gradient of one filter matrix. It goes group by group, so the order of the
// sum does not depend on the size of a batch.
OUTLINE void multiply_gradient(const winograd_args *a, int filter, span channels, bool add, float *scratch) {
    const span rows = points_of(a->scheme, filter / FILTER_POINTS), columns = points_of(a->scheme, filter % FILTER_POINTS);
    const matrices *v = &a->inputs, *e = &a->expanded, *out = &a->filter_gradients;
    for (int group = 0; group * a->group < a->count; group++)
        for (int i = rows.first; i < rows.end; i++)
            for (int j = columns.first; j < columns.end; j++, add = true) {
                const span tiles = part_of(a->count, a->group, group);
                const int point = i * line_points(a->scheme) + j, fetched = !a->prefetch || channels.end < a->from.c ? 0 : length(tiles);
                const float *inputs = v->at + point * v->point + tiles.first * v->row,
                            *expanded = e->at + point * e->point + tiles.first * e->row;
                const product p = {
                    .rows = length(channels),
                    .columns = a->to.c,
                    .depth = length(tiles),
                    .a = inputs + channels.first,
                    .a_row = 1,
                    .a_step = v->row,
                    .b = expanded,
                    .b_step = e->row,
                    .b_panel = PANEL,
                    .c = out->at + filter * out->point + channels.first * out->row,
                    .c_row = out->row,
                    .add = add,
                    .next = {floats_at(inputs + v->point, fetched * v->row), floats_at(expanded + e->point, fetched * e->row)}};
                multiply_over_tiles(p, scratch + a->room);
            }
}

// The operands of one point's product.
typedef struct {
    const float *inputs, *weights;
} point_operands;

// Lists the operands of all the products that make up a sum, and returns how many there are.
INLINE int list_operands(const winograd_args *a, int sum, span tiles, span channels, point_operands *list) {
    const int side = line_sums(a->scheme), last = FILTER_POINTS - 1;
    const summands rows = summands_of(a->scheme, sum / side % side), columns = summands_of(a->scheme, sum % side);
    const matrices *v = &a->inputs, *u = &a->filters;
    for (int i = 0; i < rows.count; i++)
        for (int j = 0; j < columns.count; j++) {
            const int row = rows.points[i], column = columns.points[j];
            const int point = row * line_points(a->scheme) + column, filter = least(row, last) * FILTER_POINTS + least(column, last);
            *list++ = (point_operands){v->at + point * v->point + tiles.first * v->row,
                                       u->at + filter * u->point + channels.first / PANEL * u->row};
        }
    return rows.count * columns.count;
}

INLINE void multiply_point(const winograd_args *a, const point_operands o[2], int sum, bool add, span tiles, span channels,
                           float *scratch) {
    const matrices *v = &a->inputs, *m = &a->products, *u = &a->filters;
    product p = {
        .rows = length(tiles), .columns = length(channels), .depth = a->from.c,
        .a = o[0].inputs, .a_row = v->row, .a_step = 1,
        .b = o[0].weights, .b_step = PANEL, .b_panel = u->row,
        .c = m->at + sum * m->point + tiles.first * m->row + channels.first, .c_row = m->row, .add = add,
    };
    if (a->prefetch) p.next[0] = floats_at(o[1].inputs, length(tiles) * v->row);
    if (!PAIRED) {
        if (a->prefetch) p.next[1] = floats_at(o[1].weights, parts(length(channels), PANEL) * u->row);
        multiply(&p);
        return;
    }
    p.depth /= 2;
    if (!a->fixed_inputs) {
        float *fixed = scratch + a->room;
        p.a = fixed, p.a_row = tile_stride(p.depth + TRAILING_WORDS);
        fix_rows(&(rows_to_fix){fixed, o[0].inputs, a->balance, p.a_row, v->row, a->from.c}, p.rows);
    }
    multiply_fixed(&p, o[1].weights);
}

OUTLINE void multiply_sum(const winograd_args *a, int sum, span tiles, span channels, float *scratch) {
    point_operands list[8]; // followed by the next sum's, which are prefetched
    const int count = list_operands(a, sum, tiles, channels, list);
    list_operands(a, sum + 1, tiles, channels, list + count);
    for (int i = 0; i < count; i++) multiply_point(a, list + i, sum, i > 0, tiles, channels, scratch);
}

// The data gradient's tasks come first and the weight gradient's last, so that two threads take one kind each.
// The weight gradient starts with its longest task: the filter matrix with the most points.
KERNEL(winograd_multiply) {
    const winograd_args *a = args;
    const int sums = line_sums(a->scheme) * line_sums(a->scheme), blocks = parts(a->to.c, a->product_block);
    const int data_tasks = a->to.at ? parts(a->count, a->group) * sums * blocks : 0;
    if (task < data_tasks) {
        multiply_sum(a, task % sums, part_of(a->count, a->group, task / sums / blocks),
                     part_of(a->to.c, a->product_block, task / sums % blocks), scratch);
        return;
    }
    const int gradient_blocks = parts(a->from.c, a->gradient_block), index = task - data_tasks;
    const int filter = (index / gradient_blocks + WINOGRAD_FILTERS - 1) % WINOGRAD_FILTERS;
    multiply_gradient(a, filter, part_of(a->from.c, a->gradient_block, index % gradient_blocks), a->first > 0, scratch);
}

// A task is a panel.
KERNEL(winograd_weights) {
    const winograd_args *a = args;
    const ptrdiff_t count = a->from.c * PANEL;
    float *taps[9];
    locate_taps(a->scheme == WINOGRAD_DOUBLING, (float *)a->weights + task * 9 * count, count, taps);
    filter_points(a->scheme != WINOGRAD_SAME, taps, a->filters.at + task * count, a->filters.point, count);
}

// A task is eight of the filter's output channels. The data gradient's filter is the real one rotated by 180 degrees.
KERNEL(winograd_weight_gradient) {
    const winograd_args *a = args;
    const matrices *g = &a->filter_gradients;
    for (ptrdiff_t out = 8 * task; out < 8 * task + 8; out++) {
        float *taps[9];
        EACH(t, 9) taps[t] = a->weight_gradient + (out * 9 + 8 - t) * a->to.c;
        if (a->scheme == WINOGRAD_SAME) transform_filters(false, true, taps, g->at + out * g->row, g->point, a->to.c);
        else transform_filters(true, true, taps, g->at + out * g->row, g->point, a->to.c);
    }
}

// One task takes a chunk of tiles all the way, group by group.
// Its matrices are in its own scratch, and their addresses are offsets in that.
KERNEL(winograd_chunk) {
    winograd_args a = *(const winograd_args *)args;
    matrices *own[] = {&a.inputs, &a.products, &a.expanded, &a.filter_gradients};
    EACH(i, 4) own[i]->at = (float *)((char *)scratch + (uintptr_t)own[i]->at);
    const span chunk = part_of(a.from.n * a.down * a.across, a.chunk, task), ins = {0, a.from.c}, outs = {0, a.to.c};
    for (a.first = chunk.first; a.first < chunk.end; a.first += a.group) {
        a.count = least(a.group, chunk.end - a.first);
        const span tiles = {a.first, a.first + a.count};
        transform_tiles(&a, INPUTS, a.first, tiles, ins, task, scratch);
        if (a.x) {
            transform_tiles(&a, EXPANSION, a.first, tiles, outs, task, scratch);
            for (int filter = 0; filter < WINOGRAD_FILTERS; filter++) multiply_gradient(&a, filter, ins, a.first > chunk.first, scratch);
        }
        if (!a.to.at) continue;
        for (int sum = 0; sum < line_sums(a.scheme) * line_sums(a.scheme); sum++)
            multiply_sum(&a, sum, (span){0, a.count}, outs, scratch);
        for (int first = tiles.first; first < tiles.end; first += a.run) {
            if (first % a.run == 0) begin_chunk(&a.fused, first / a.run, outs);
            transform_tiles(&a, PRODUCTS, a.first, (span){first, least(first + a.run, tiles.end)}, outs, first / a.run, scratch);
        }
    }
    if (!a.x) return;
    a.weight_gradient += (ptrdiff_t)task * 9 * a.from.c * a.to.c;
    for (int part = 0; part < a.from.c / 8; part++) winograd_weight_gradient(&a, part, scratch);
}
