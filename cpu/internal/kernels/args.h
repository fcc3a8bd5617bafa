// What the lowering in Go and the kernels in C agree on. Sizes and strides count elements, not bytes.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Go sees addresses as numbers, so that its collector leaves them alone.
#ifdef GO_SIDE
#define PTR(type) uint64_t
#else
#define PTR(type) type *
#endif

// A value of a tensor. The kernels are compiled once for each type.
#ifdef BF16
typedef struct {
    uint16_t bits;
} element;
#else
typedef float element;
#endif

// Every kernel is a function of one task, and the tasks of one step run in any order on any thread.
#define KERNELS(X)                                                                                                     \
    X(focus) X(pack) X(balance) X(dense_coarse)                                                                        \
    X(dense_forward) X(dense_backward) X(strided_backward) X(sparse_backward) X(sum_partials)                          \
    X(winograd_weights) X(winograd_transform) X(winograd_multiply) X(winograd_weight_gradient) X(winograd_chunk)       \
    X(depthwise_forward) X(depthwise_backward) X(stem_forward) X(stem_backward)                                        \
    X(paired_depthwise_forward) X(paired_depthwise_backward)                                                           \
    X(norm_measure) X(norm_statistics) X(norm_apply) X(norm_reduce) X(norm_affine_gradient) X(norm_backward)           \
    X(pool_forward) X(pool_backward) X(upsample_forward) X(upsample_backward)                                          \
    X(assign_list) X(assign_describe) X(assign_claim) X(assign_resolve) X(loss_count) X(loss_terms) X(loss_total)      \
    X(decode) X(copy) X(add) X(scale) X(scaler_check) X(scaler_decide) X(update_sgd) X(update_adamw) X(fma_peak)       \
    X(muon_begin) X(muon_symmetric) X(muon_polynomial) X(muon_multiply) X(muon_finish)

#define KERNEL_ID(name) KERNEL_##name,
enum { KERNELS(KERNEL_ID) KERNEL_COUNT };

// scratch is the calling thread's own, and keeps nothing from one task to the next.
typedef void (*kernel)(const void *args, int task, float *scratch);

// The kernels as compiled for one instruction set.
typedef struct {
    int lanes, tile_rows;
    bool paired; // whether it has the bf16 dot product, and so runs Winograd's algorithm in fixed point
    kernel kernels[KERNEL_COUNT];
} simd_level;

enum {
    LINE = 16,      // floats in a cache line
    LINE_BYTES = 64,
    SUM_GROUP = 32, // channels in a task that totals per-chunk sums
    MAX_WINDOWS = 4,
    NO_WINDOW = -1,
    LEVELS = 3,
    PEAK_ROUNDS = 1 << 16, // of fma_peak's loop
};

typedef struct {
    PTR(element) at;
    int n, h, w, c;
    ptrdiff_t stride;
} tensor;

// A run of channels that lies in the same windows. Channel c of pixel p is at[i][p * stride[i] + c].
typedef struct {
    int first, end, windows;
    int spare; // a window of gradients that may be overwritten, or NO_WINDOW
    PTR(element) at[MAX_WINDOWS];
    ptrdiff_t stride[MAX_WINDOWS];
} segment;

// For Norm, NormBackward and Activate.
typedef struct {
    tensor x, residual;
    PTR(const float) affine;
    PTR(const float) bias; // set only for Activate
    PTR(float) saved;
    PTR(float) stats;
    PTR(float) affine_gradient;
    PTR(double) sums; // [chunks][2][channels]
    int chunks, chunk_pixels;
    int segment_count;
    segment segments[2 * MAX_WINDOWS];
} norm_args;

// What a convolution does for its neighbour in the program, while the data is in cache.
enum { FUSE_NOTHING, FUSE_STATISTICS, FUSE_ACTIVATE, FUSE_GRADIENT };

typedef struct {
    int fuse;
    norm_args norm;
} fusion;

// A task is a chunk of pixels and a block of channels. It works through the chunk tile by tile.
typedef struct {
    tensor x, y;              // in a backward pass y is the gradient
    PTR(element) dx;          // may be absent
    PTR(const float) weights; // packed, but the master's for sparse_backward
    PTR(float) partials;      // [chunks][weights]
    int outs;                 // y.c before padding
    int size, stride;
    bool add;
    int chunk, tile;                // in pixels, or in rows if depthwise or the stem
    int channel_block, depth_block; // of y.c, and of size * size * x.c
    PTR(float) coarse;              // [pixels / 4][y.c]: the sums over x's upsampled channels, from dense_coarse; may be absent
    int coarse_depth;               // the number of those channels, which are x's first
    fusion fused;
} conv_args;

enum {
    STEM_CHANNELS = 12,
    STEM_PIXELS = 16, // that stem_forward computes together
};

// The floats that a row of the stem's input takes in scratch, as bf16. It has a border of zeros, and more zeros
// after that for whole vectors to read.
static inline ptrdiff_t stem_row_floats(int width) { return (width / STEM_PIXELS + 2) * STEM_PIXELS * STEM_CHANNELS / 2; }

// Winograd's algorithms for 3x3 filters. A data gradient at stride 1 is SAME too.
enum { WINOGRAD_SAME, WINOGRAD_HALVING, WINOGRAD_DOUBLING };

enum { WINOGRAD_FILTERS = 36 }; // transformed matrices of weights

// What follows the words of a line in fixed point. Lines that sum over tiles have only the unit.
enum { UNIT_WORD, OFFSET_WORD, TRAILING_WORDS };

// The floats in one panel of a transformed filter in fixed point.
static inline ptrdiff_t fixed_panel_floats(int depth, int panel) { return (ptrdiff_t)(depth / 2 + TRAILING_WORDS) * panel; }

// One matrix for each point of a transformed tile.
typedef struct {
    PTR(float) at;
    ptrdiff_t row, point; // strides
} matrices;

// The tiles of all images are numbered through, and a batch of them is in the matrices at a time.
typedef struct {
    int scheme;
    tensor from, to;
    PTR(const float) weights; // packed
    PTR(element) x;           // shaped as to, whose own address may then be absent
    PTR(float) weight_gradient; // only with x; for winograd_chunk, a share for each chunk
    PTR(const float) balance;   // only in fixed point: see pack.h
    matrices filters, filter_gradients;
    ptrdiff_t room;                      // where in scratch a task keeps what it has under way
    matrices inputs, products, expanded; // of from, to and x, with a row for each tile
    int across, down;                    // tiles in an image
    int first, count, next_count;        // the batch, and the one after it
    int group, run, chunk;               // tiles in one product, in one sum of statistics, and in winograd_chunk
    int transform_block, product_block, gradient_block; // channels in a task
    bool add;
    bool prefetch;     // the matrices are too large for the second-level cache
    bool fixed_inputs; // each tile's are put in fixed point as it is transformed, since no weight gradient needs them
    fusion fused;
} winograd_args;

typedef struct {
    PTR(const float) master;
    PTR(float) packed;
    PTR(float) balance; // only if transformed
    int ins, outs, size, stride;
    int layout, first, end; // the panels to write; values for LAYOUT_PLAIN, and channels for `balance`
    bool transformed; // for Winograd's algorithm, in fixed point
} pack_task;

enum { LAYOUT_FORWARD, LAYOUT_BACKWARD, LAYOUT_PLAIN };

// For copy, add and sum_partials.
typedef struct {
    PTR(float) to;
    PTR(const float) from;
    ptrdiff_t count;
    int chunk, partials;
} flat_args;

typedef struct {
    PTR(float) values;
    ptrdiff_t count;
    int chunk;
    float factor;
} scale_args;

// For Focus, Pool, Upsample and their gradients. bytes is the images or the argmax.
typedef struct {
    tensor from, to;
    PTR(uint8_t) bytes;
    int rows; // in a task
} spatial_args;

typedef struct {
    tensor box, classes;
    PTR(float) box_bias;
    PTR(float) class_bias;
    int stride, first_anchor;
} head_level;

typedef struct {
    float cx, cy, w, h;
    int32_t class_id;
} label;

typedef struct {
    float x0, y0, x1, y1, score;
    int32_t class_id;
} detection;

typedef struct {
    float rate;
    int32_t l1;
} step_settings;

typedef struct {
    int32_t updates, skipped, skipped_in_row, good_in_row;
    float loss_scale;
} step_counters;

typedef struct {
    head_level levels[LEVELS];
    int images, anchors, classes;
    PTR(const int32_t) starts;
    PTR(const label) labels;
    PTR(int32_t) matched_box;
    PTR(float) matched_iou;
    int slices; // tasks for each image
} head_args;

enum { CANDIDATE_WORDS = 13 }; // 4-byte words of workspace for each anchor

typedef struct {
    head_args head;
    PTR(int32_t) claims;
    PTR(int32_t) counts;   // [images]: of candidates
    PTR(float) candidates; // [images][CANDIDATE_WORDS][room]
    int room;              // anchors, rounded up to whole vectors
} assign_args;

enum { SUM_IOU, SUM_OBJECTNESS, SUM_CLASS, SUM_L1, SUM_BOX_BIAS, SUM_CLASS_BIAS = SUM_BOX_BIAS + 5 };

typedef struct {
    head_args head;
    head_level grads[LEVELS];
    PTR(const step_settings) settings;
    PTR(const step_counters) counters;
    PTR(float) losses;
    PTR(int32_t) positives;
    PTR(double) sums; // [images][slices][LEVELS][SUM_CLASS_BIAS + classes]
} loss_args;

typedef struct {
    head_args head;
    PTR(detection) out;
} decode_args;

typedef struct {
    int32_t apply, updates;
    float loss_scale;
} step_verdict;

typedef struct {
    PTR(const float) grads;
    ptrdiff_t count;
    int chunk;
    PTR(bool) finite; // for each chunk
    bool dynamic_scale;
    int growth_interval;
    float max_loss_scale;
    PTR(step_counters) counters;
    PTR(step_verdict) verdict;
} scaler_args;

enum { MAX_OPTIMIZER_BUFFERS = 2 };

typedef struct {
    PTR(float) state;
    PTR(float) ema;
    PTR(const float) grads;
    PTR(float) buffers[MAX_OPTIMIZER_BUFFERS];
    ptrdiff_t decayed, params, stats;
    int chunk;
    float scale, norm_momentum;
    double ema_decay, ema_ramp;
    PTR(const step_settings) settings;
    PTR(const step_verdict) verdict;
} update_args;

typedef struct {
    update_args update;
    float momentum, weight_decay;
} sgd_args;

typedef struct {
    update_args update;
    double beta1, beta2;
    float epsilon, weight_decay;
} adamw_args;

// A task of muon_begin or muon_finish: a whole matrix.
typedef struct {
    update_args update;
    ptrdiff_t first; // of its weights, which are [rows][columns]
    int rows, columns;
    PTR(float) x; // [length][width]: shaped as the weights, or as their transpose if that is taller
    int length, width;
    ptrdiff_t stride; // between the rows of x
    float momentum, gradient_share, epsilon, weight_decay, step_scale;
} muon_args;

// A task of the Newton-Schulz iteration: the rows from first to end of one product.
typedef struct {
    PTR(float) result;
    PTR(const float) left;
    PTR(const float) right; // [depth][width]
    PTR(const step_verdict) verdict;
    int first, end, width, depth;
    ptrdiff_t stride; // between the rows of all three
    float a, b, c;    // the polynomial's coefficients
} muon_task;
