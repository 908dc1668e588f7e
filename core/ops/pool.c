#include "core/ops/pool.h"

#include "core/graph/lowering_context.h"
#include "core/ops/elementwise.h"
#include "core/ops/leaf.h"
#include "core/ops/random.h"
#include "husk/math.h"

/* --- Shapes -------------------------------------------------------------------------------------------- */

static bool window_reaches_input(const hk_window *window, int axis, int64_t output, int64_t size) {
    int64_t start = hk_window_position(window, axis, output, 0);
    int64_t tap = start >= 0 ? 0 : hk_ceil_div(-start, window->dilation[axis]);
    return tap < window->kernel[axis] && hk_window_position(window, axis, output, tap) < size;
}

/* Only the windows that start before the input, and the last one, can miss it. */
static bool all_windows_reach_input(const hk_window *window, int axis, int64_t outputs, int64_t size) {
    for (int64_t output = 0; output < outputs && hk_window_position(window, axis, output, 0) < 0; output++)
        if (!window_reaches_input(window, axis, output, size)) return false;
    return window_reaches_input(window, axis, outputs - 1, size);
}

static husk_status infer_pool(husk_tensor *node) {
    const hk_pool_attrs *attrs = node->attrs;
    HK_TRY(hk_check_images(node->inputs[0], "input"));
    const int64_t *size = node->inputs[0]->shape.dims + 2;
    int64_t *output = node->shape.dims + 2;
    HK_TRY(hk_window_output(&attrs->window, size, output));
    if (attrs->window.kernel[0] * attrs->window.kernel[1] > INT32_MAX)
        return hk_fail(HUSK_ERR_ARGUMENT, "the kernel has more than 2^31 taps");
    if (size[0] < 0 || size[1] < 0) return HUSK_OK;
    hk_window window = hk_window_explicit(attrs->window, size);
    for (int axis = 0; axis < 2; axis++)
        if (!all_windows_reach_input(&window, axis, output[axis], size[axis]))
            return hk_fail(HUSK_ERR_SHAPE, "a window would hold nothing but padding");
    return HUSK_OK;
}

static husk_status infer_tap(husk_tensor *node) {
    const int64_t *kernel = ((const hk_pool_attrs *)node->attrs)->window.kernel;
    HK_TRY(infer_pool(node));
    node->dtype = kernel[0] * kernel[1] <= 256 ? HUSK_U8 : HUSK_I32;
    return HUSK_OK;
}

static husk_status infer_indices(husk_tensor *node) {
    node->dtype = HUSK_I64;
    return infer_pool(node);
}

static husk_status infer_unpool(husk_tensor *node) {
    const hk_pool_attrs *attrs = node->attrs;
    HK_TRY(hk_check_images(node->inputs[0], "gradient"));
    node->shape.dims[2] = attrs->input_size[0];
    node->shape.dims[3] = attrs->input_size[1];
    return hk_window_check_output(&attrs->window, attrs->input_size, node->inputs[0]);
}

/* --- Lowering ------------------------------------------------------------------------------------------ */

/* The attributes that all ops around a concrete pooling of input 0 share. */
static hk_pool_attrs explicit_attrs(const husk_tensor *node) {
    const hk_pool_attrs *attrs = node->attrs;
    const int64_t *size = node->inputs[0]->shape.dims + 2;
    return (hk_pool_attrs){hk_window_explicit(attrs->window, size),
                           {size[0], size[1]},
                           node->op == &hk_op_avg_pool && attrs->count_padding};
}

static husk_tensor *lower_avg_pool(husk_tensor *node) {
    hk_pool_attrs attrs = explicit_attrs(node);
    return hk_with_attrs(node, &attrs);
}

static bool is_even_over_image(const husk_tensor *tensor) {
    int rank = tensor->shape.rank;
    return hk_shape_product(tensor->shape, rank > 2 ? rank - 2 : 0, rank) == 1;
}

/* The operand of the sum `x` that is a bias, or -1. */
static int find_bias(const husk_tensor *x) {
    for (int i = 0; i < 2 && x->op == &hk_op_add; i++)
        if (is_even_over_image(x->inputs[i]) && hk_shape_equal(x->inputs[1 - i]->shape, x->shape)) return i;
    return -1;
}

/* A function that never falls gives the same maximum before the pooling or after it. */
static husk_tensor *lower_max_pool(husk_tensor *node) {
    hk_pool_attrs attrs = explicit_attrs(node);
    husk_tensor *x = node->inputs[0];
    /* Longer chains stay as they are: this rule also runs on what it emits, and must not nest deeply. */
    bool relu = x->op == &hk_op_relu;
    const husk_tensor *sum = relu ? x->inputs[0] : x;
    int bias = find_bias(sum);
    husk_tensor *inner = bias >= 0 ? sum->inputs[1 - bias] : relu ? x->inputs[0] : x;
    if (!hk_lowering_optimizes(node) || inner == x || inner->op == &hk_op_relu || find_bias(inner) >= 0)
        return hk_with_attrs(node, &attrs);

    husk_tensor *y = hk_node(&hk_op_max_pool, &attrs, inner);
    if (bias >= 0) y = husk_add(y, sum->inputs[bias]);
    return relu ? husk_relu(y) : y;
}

/* The input row or column that each of `taps`, counted along that axis, reads. */
static husk_tensor *tap_position(const hk_window *window, int axis, husk_tensor *taps) {
    if (!taps) return NULL;
    husk_tensor *output = hk_iota(taps->graph, HUSK_I64, taps->shape, 2 + axis);
    husk_tensor *start = husk_mul(output, husk_scalar(taps, (double)window->stride[axis]));
    husk_tensor *step = husk_mul(taps, husk_scalar(taps, (double)window->dilation[axis]));
    return husk_sub(husk_add(start, step), husk_scalar(taps, (double)window->pad_before[axis]));
}

static husk_tensor *lower_indices(husk_tensor *node) {
    hk_pool_attrs attrs = explicit_attrs(node);
    /* A copy, so that nothing is moved behind this pooling: that would change which of equals comes first. */
    husk_tensor *x = hk_node(&hk_op_copy, NULL, node->inputs[0]);
    husk_tensor *y = hk_node(&hk_op_max_pool, &attrs, x);
    husk_tensor *tap = husk_cast(hk_node(&hk_op_max_pool_tap, &attrs, x, y), HUSK_I64);
    husk_tensor *kernel_width = husk_scalar(tap, (double)attrs.window.kernel[1]);
    husk_tensor *tap_row = husk_div(tap, kernel_width);
    husk_tensor *row = tap_position(&attrs.window, 0, tap_row);
    husk_tensor *column = tap_position(&attrs.window, 1, husk_sub(tap, husk_mul(tap_row, kernel_width)));
    return husk_add(husk_mul(row, husk_scalar(row, (double)attrs.input_size[1])), column);
}

static husk_tensor *lower_stochastic_pool(husk_tensor *node) {
    hk_pool_attrs attrs = explicit_attrs(node);
    husk_tensor *x = husk_relu(node->inputs[0]);
    if (hk_lowering_trains(node)) {
        husk_tensor *uniform = hk_uniform_like(node, node->stream);
        return hk_node(&hk_op_pick, &attrs, x, hk_node(&hk_op_sample_tap, &attrs, x, uniform));
    }
    husk_tensor *mean = hk_node(&hk_op_avg_pool, &attrs, x);
    husk_tensor *divisor = husk_where(husk_eq(mean, husk_scalar(x, 0)), husk_scalar(x, 1), mean);
    return husk_div(hk_node(&hk_op_avg_pool, &attrs, husk_mul(x, x)), divisor);
}

/* --- Gradients ----------------------------------------------------------------------------------------- */

static husk_tensor *max_pool_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    (void)index;
    husk_tensor *tap = hk_node(&hk_op_max_pool_tap, node->attrs, node->inputs[0], node);
    return hk_node(&hk_op_unpool, node->attrs, dy, tap);
}

static husk_tensor *tapped_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    (void)index;
    return hk_node(node->op == &hk_op_pick ? &hk_op_unpool : &hk_op_pick, node->attrs, dy, node->inputs[1]);
}

static husk_tensor *average_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    (void)index;
    return hk_node(node->op == &hk_op_avg_pool ? &hk_op_avg_unpool : &hk_op_avg_pool, node->attrs, dy);
}

#define POOL_OP(name_, class_, inputs, ...)                                                                  \
    {                                                                                                        \
        .name = (name_), .op_class = (class_), .input_count = (inputs), .attr_bytes = sizeof(hk_pool_attrs), \
        __VA_ARGS__                                                                                          \
    }

const hk_op hk_op_max_pool = POOL_OP("max_pool", HK_KERNEL, 1, .infer = infer_pool, .lower = lower_max_pool,
                                     .gradient = max_pool_gradient);
const hk_op hk_op_max_pool_tap =
    POOL_OP("max_pool_tap", HK_EXTRA_OUTPUT, 2, .output_index = 1, .infer = infer_tap);
const hk_op hk_op_sample_tap = POOL_OP("sample_tap", HK_KERNEL, 2, .infer = infer_tap);
const hk_op hk_op_pick = POOL_OP("pick", HK_KERNEL, 2, .infer = infer_pool, .gradient = tapped_gradient);
const hk_op hk_op_unpool =
    POOL_OP("unpool", HK_KERNEL, 2, .infer = infer_unpool, .gradient = tapped_gradient);
const hk_op hk_op_avg_pool = POOL_OP("avg_pool", HK_KERNEL, 1, .infer = infer_pool, .lower = lower_avg_pool,
                                     .gradient = average_gradient);
const hk_op hk_op_avg_unpool =
    POOL_OP("avg_unpool", HK_KERNEL, 1, .infer = infer_unpool, .gradient = average_gradient);
const hk_op hk_op_max_pool_indices =
    POOL_OP("max_pool_indices", HK_COMPOSITE, 1, .infer = infer_indices, .lower = lower_indices);
const hk_op hk_op_stochastic_pool = POOL_OP("stochastic_pool", HK_COMPOSITE, 1, .random = true,
                                            .infer = infer_pool, .lower = lower_stochastic_pool);

hk_op_list hk_pool_ops = {&hk_op_max_pool, &hk_op_avg_pool, &hk_op_max_pool_indices, &hk_op_stochastic_pool,
                          NULL};
