#include "core/ops/volume.h"

#include "core/ops/conv.h"
#include "core/ops/gather.h"
#include "core/ops/leaf.h"
#include "core/ops/pool.h"
#include "husk/math.h"
#include "husk/shape.h"

enum { BATCH, CHANNELS, DEPTH, HEIGHT, WIDTH };

/* The two-dimensional op that goes with a node, along its depth or over its planes. */
typedef struct flat_op {
    const hk_op *op;
    union {
        hk_conv_attrs conv;
        hk_conv_transpose_attrs transposed;
        hk_pool_attrs pool;
    } attrs;
} flat_op;

static flat_op flat_op_of(const husk_tensor *node, bool along_depth) {
    const hk_volume_attrs *attrs = node->attrs;
    hk_window window = along_depth ? attrs->depth : attrs->plane;
    if (node->op == &hk_op_conv3d)
        return (flat_op){&hk_op_conv, {.conv = {.window = window, .groups = attrs->groups}}};
    if (node->op != &hk_op_conv_transpose3d)
        return (flat_op){node->op == &hk_op_max_pool3d ? &hk_op_max_pool : &hk_op_avg_pool,
                         {.pool = {.window = window, .count_padding = attrs->count_padding}}};
    hk_conv_transpose_attrs transposed = {.window = window, .groups = attrs->groups};
    for (int axis = 0; axis < (along_depth ? 1 : 2); axis++) {
        transposed.output_padding[axis] = attrs->output_padding[axis + !along_depth];
        transposed.output_size[axis] = attrs->output_size[axis + !along_depth];
    }
    return (flat_op){&hk_op_conv_transpose, {.transposed = transposed}};
}

/* Has the flat op check its part of the attributes, and give its part of the shape. */
static husk_status infer_flat(husk_tensor *node, bool along_depth) {
    flat_op flat = flat_op_of(node, along_depth);
    husk_tensor twin = *node, operands[2], *list[] = {&operands[0], &operands[1]};
    for (int i = 0; i < node->input_count; i++) {
        const int64_t *dims = node->inputs[i]->shape.dims;
        operands[i] = *node->inputs[i];
        operands[i].shape = HUSK_SHAPE(dims[BATCH], dims[CHANNELS], dims[along_depth ? DEPTH : HEIGHT],
                                       along_depth ? 1 : dims[WIDTH]);
        if (i == 0) twin.shape = operands[i].shape;
    }
    twin.op = flat.op;
    twin.attrs = &flat.attrs;
    twin.inputs = list;
    HK_TRY(flat.op->infer(&twin));
    if (along_depth && !hk_dims_agree(twin.shape.dims[3], 1))
        return hk_fail(HUSK_ERR_ARGUMENT, "the window along the depth has a width");
    node->shape.dims[CHANNELS] = twin.shape.dims[1];
    node->shape.dims[along_depth ? DEPTH : HEIGHT] = twin.shape.dims[2];
    if (!along_depth) node->shape.dims[WIDTH] = twin.shape.dims[3];
    return HUSK_OK;
}

static husk_status infer(husk_tensor *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]->shape.rank != 5)
            return hk_fail(HUSK_ERR_SHAPE, "volumes [n, c, d, h, w] and their weights have 5 dimensions");
    HK_TRY(infer_flat(node, true));
    HK_TRY(infer_flat(node, false));
    return hk_shape_check(node->shape);
}

/* --- Lowering. Every reshape is a view of a tensor whose channels come last, as the flat ops leave them. --
 */

static husk_tensor *channels_last(husk_tensor *volumes) {
    return husk_permute(volumes, HUSK_AXES(BATCH, DEPTH, HEIGHT, WIDTH, CHANNELS));
}

/* The flat op on elements that lie as `shape`, [n, h, w, c]. Its result has the channels last too. */
static husk_tensor *apply_flat(flat_op flat, husk_tensor *x, husk_shape shape, husk_tensor *weight) {
    husk_tensor *images = husk_permute(husk_reshape(x, shape), HUSK_AXES(0, 3, 1, 2));
    hk_node_spec spec = {.op = flat.op,
                         .attrs = &flat.attrs,
                         .input_count = flat.op->input_count,
                         .inputs = (husk_tensor *[]){images, weight}};
    return husk_permute(hk_node_new(&spec), HUSK_AXES(0, 2, 3, 1));
}

static husk_tensor *as_result(const husk_tensor *node, husk_tensor *y) {
    const int64_t *dims = node->shape.dims;
    y = husk_reshape(y, HUSK_SHAPE(dims[BATCH], dims[DEPTH], dims[HEIGHT], dims[WIDTH], dims[CHANNELS]));
    return husk_permute(y, HUSK_AXES(0, 4, 1, 2, 3));
}

static bool has_empty_operand(const husk_tensor *node) {
    return hk_count(node) == 0 || hk_count(node->inputs[0]) == 0 ||
           hk_count(node->inputs[node->input_count - 1]) == 0;
}

/* The planes that a window covers become further channels of one image, by (group, tap, channel). */
static husk_tensor *lower_conv(husk_tensor *node) {
    if (has_empty_operand(node)) return hk_full_like(node, 0);
    const hk_volume_attrs *attrs = node->attrs;
    const int64_t *x = node->inputs[0]->shape.dims, *w = node->inputs[1]->shape.dims;
    hk_window window = attrs->depth;
    window.kernel[0] = w[DEPTH];
    window.kernel[1] = 1;
    window = hk_window_explicit(window, (int64_t[]){x[DEPTH], 1});
    husk_tensor *planes =
        husk_pad(channels_last(node->inputs[0]),
                 &(husk_pad_opts){.before = {0, window.pad_before[0]}, .after = {0, window.pad_after[0]}});
    planes = husk_reshape(
        planes, HUSK_SHAPE(x[BATCH], HUSK_UNKNOWN, x[HEIGHT] * x[WIDTH], attrs->groups, w[CHANNELS]));
    husk_tensor **taps = hk_pool_alloc(&node->graph->pool, (size_t)w[DEPTH], sizeof *taps);
    if (!taps) return hk_graph_failed(node->graph);
    for (int64_t tap = 0; tap < w[DEPTH]; tap++) {
        int64_t first = tap * window.dilation[0],
                last = first + (node->shape.dims[DEPTH] - 1) * window.stride[0];
        taps[tap] = husk_slice(planes, 1, first, last + 1, window.stride[0]);
    }
    husk_tensor *stacked = husk_concat((int)w[DEPTH], taps, 4);
    husk_tensor *weight = husk_flatten_axes(husk_transpose(node->inputs[1], CHANNELS, DEPTH), 1, 2);
    husk_shape images = HUSK_SHAPE(HUSK_UNKNOWN, x[HEIGHT], x[WIDTH], x[CHANNELS] * w[DEPTH]);
    return as_result(node, apply_flat(flat_op_of(node, false), stacked, images, weight));
}

/* Each plane gives one for every tap, as further filters. Those that land at one depth are then added up. */
static husk_tensor *lower_conv_transpose(husk_tensor *node) {
    if (has_empty_operand(node)) return hk_full_like(node, 0);
    const hk_volume_attrs *attrs = node->attrs;
    const hk_window *window = &attrs->depth;
    const int64_t *x = node->inputs[0]->shape.dims, *w = node->inputs[1]->shape.dims, *y = node->shape.dims;
    husk_tensor *weight = husk_flatten_axes(husk_transpose(node->inputs[1], CHANNELS, DEPTH), 1, 2);
    husk_shape images = HUSK_SHAPE(HUSK_UNKNOWN, x[HEIGHT], x[WIDTH], x[CHANNELS]);
    husk_tensor *planes = apply_flat(flat_op_of(node, false), channels_last(node->inputs[0]), images, weight);
    planes = husk_reshape(
        planes, HUSK_SHAPE(x[BATCH], x[DEPTH], y[HEIGHT] * y[WIDTH] * attrs->groups, w[DEPTH], w[CHANNELS]));
    planes =
        husk_reshape(husk_transpose(planes, 2, 3), HUSK_SHAPE(x[BATCH], x[DEPTH] * w[DEPTH], HUSK_UNKNOWN));

    husk_tensor *input = hk_iota(node->graph, HUSK_I64, HUSK_SHAPE(x[DEPTH], 1), 0);
    husk_tensor *tap = hk_iota(node->graph, HUSK_I64, HUSK_SHAPE(w[DEPTH]), 0);
    input = husk_mul(input, husk_scalar(input, (double)window->stride[0]));
    husk_tensor *depths = husk_add(input, husk_mul(tap, husk_scalar(tap, (double)window->dilation[0])));
    int64_t reached = (x[DEPTH] - 1) * window->stride[0] + (w[DEPTH] - 1) * window->dilation[0] + 1;
    int64_t spare = hk_max(reached + attrs->output_padding[0] - y[DEPTH], 0), cut = window->pad_before[0];
    if (attrs->output_size[0] != 0 || window->pad_mode != HUSK_PAD_EXPLICIT)
        cut = window->pad_mode == HUSK_PAD_SAME ? spare / 2 : spare - spare / 2;
    husk_tensor *sums =
        hk_scatter_add(planes, husk_flatten_axes(depths, 0, 1), 1, hk_max(reached, cut + y[DEPTH]));
    return as_result(node, husk_slice(sums, 1, cut, cut + y[DEPTH], 1));
}

/* Both pools are separable. The planes go first, so that a maximum's gradient goes to the first of equals. */
static husk_tensor *lower_pool(husk_tensor *node) {
    if (has_empty_operand(node)) return hk_full_like(node, 0);
    const int64_t *x = node->inputs[0]->shape.dims;
    husk_shape images = HUSK_SHAPE(HUSK_UNKNOWN, x[HEIGHT], x[WIDTH], x[CHANNELS]);
    husk_tensor *planes = apply_flat(flat_op_of(node, false), channels_last(node->inputs[0]), images, NULL);
    return as_result(node, apply_flat(flat_op_of(node, true), planes,
                                      HUSK_SHAPE(x[BATCH], x[DEPTH], HUSK_UNKNOWN, x[CHANNELS]), NULL));
}

#define VOLUME_OP(name_, inputs, lower_)                                                                     \
    {                                                                                                        \
        .name = (name_), .op_class = HK_COMPOSITE, .input_count = (inputs),                                  \
        .attr_bytes = sizeof(hk_volume_attrs), .infer = infer, .lower = (lower_)                             \
    }

const hk_op hk_op_conv3d = VOLUME_OP("conv3d", 2, lower_conv);
const hk_op hk_op_conv_transpose3d = VOLUME_OP("conv_transpose3d", 2, lower_conv_transpose);
const hk_op hk_op_max_pool3d = VOLUME_OP("max_pool3d", 1, lower_pool);
const hk_op hk_op_avg_pool3d = VOLUME_OP("avg_pool3d", 1, lower_pool);

hk_op_list hk_volume_ops = {&hk_op_conv3d, &hk_op_conv_transpose3d, &hk_op_max_pool3d, &hk_op_avg_pool3d,
                            NULL};
