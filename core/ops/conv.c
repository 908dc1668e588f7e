#include "core/ops/conv.h"

#include <inttypes.h>

#include "core/ops/leaf.h"
#include "husk/shape.h"

static hk_window with_kernel_of(hk_window window, const husk_tensor *weight) {
    window.kernel[0] = weight->shape.dims[2];
    window.kernel[1] = weight->shape.dims[3];
    return window;
}

static husk_status check_operands(const husk_tensor *node, int64_t groups) {
    HK_TRY(hk_check_images(node->inputs[0], "input"));
    HK_TRY(hk_check_images(node->inputs[1], "weight"));
    if (groups < 1 || groups > HK_WINDOW_LIMIT)
        return hk_fail(HUSK_ERR_ARGUMENT, "there cannot be %" PRId64 " groups", groups);
    return HUSK_OK;
}

static husk_status check_divides(int64_t groups, int64_t count, const char *what) {
    if (count < 0 || count % groups == 0) return HUSK_OK;
    return hk_fail(HUSK_ERR_SHAPE, "%" PRId64 " %s do not split into %" PRId64 " groups", count, what,
                   groups);
}

static husk_status check_channels(int64_t given, int64_t expected) {
    if (hk_dims_agree(given, expected)) return HUSK_OK;
    return hk_fail(HUSK_ERR_SHAPE, "the input has %" PRId64 " channels, but the weight takes %" PRId64, given,
                   expected);
}

/* The channels of all groups together. One too large for any tensor stays too large, without overflow. */
static int64_t all_groups(int64_t per_group, int64_t groups) {
    return per_group < 0 ? HUSK_UNKNOWN : hk_min(per_group, HK_MAX_ELEMENTS / groups + 1) * groups;
}

static husk_status infer_conv(husk_tensor *node) {
    const hk_conv_attrs *attrs = node->attrs;
    HK_TRY(check_operands(node, attrs->groups));
    const int64_t *x = node->inputs[0]->shape.dims, *weight = node->inputs[1]->shape.dims;
    HK_TRY(check_divides(attrs->groups, weight[0], "filters"));
    HK_TRY(check_channels(x[1], all_groups(weight[1], attrs->groups)));
    if (attrs->window.ceil_mode) return hk_fail(HUSK_ERR_ARGUMENT, "only pooling has a ceil mode");

    node->shape = HUSK_SHAPE(x[0], weight[0], HUSK_UNKNOWN, HUSK_UNKNOWN);
    if (weight[2] < 0 || weight[3] < 0) return HUSK_OK;
    hk_window window = with_kernel_of(attrs->window, node->inputs[1]);
    return hk_window_output(&window, x + 2, node->shape.dims + 2);
}

static husk_status infer_data_grad(husk_tensor *node) {
    const hk_conv_attrs *attrs = node->attrs;
    HK_TRY(check_operands(node, attrs->groups));
    const int64_t *dy = node->inputs[0]->shape.dims, *weight = node->inputs[1]->shape.dims;
    HK_TRY(check_divides(attrs->groups, weight[0], "filters"));
    HK_TRY(check_channels(dy[1], weight[0]));
    hk_window window = with_kernel_of(attrs->window, node->inputs[1]);
    node->shape =
        HUSK_SHAPE(dy[0], all_groups(weight[1], attrs->groups), attrs->input_size[0], attrs->input_size[1]);
    return hk_window_check_output(&window, attrs->input_size, node->inputs[0]);
}

static husk_status infer_weight_grad(husk_tensor *node) {
    const hk_conv_attrs *attrs = node->attrs;
    HK_TRY(check_operands(node, attrs->groups));
    const int64_t *x = node->inputs[0]->shape.dims, *dy = node->inputs[1]->shape.dims;
    HK_TRY(check_divides(attrs->groups, x[1], "channels"));
    HK_TRY(check_divides(attrs->groups, dy[1], "filters"));
    if (!hk_dims_agree(x[0], dy[0])) return hk_fail(HUSK_ERR_SHAPE, "the batches differ");
    node->shape = HUSK_SHAPE(dy[1], x[1] < 0 ? HUSK_UNKNOWN : x[1] / attrs->groups, attrs->window.kernel[0],
                             attrs->window.kernel[1]);
    return hk_window_check_output(&attrs->window, x + 2, node->inputs[1]);
}

/* The tensors of the shapes of x and of y, for any of the three ops. */
static const husk_tensor *images_of(const husk_tensor *node) {
    return node->op == &hk_op_conv_data_grad ? node : node->inputs[0];
}

static const husk_tensor *results_of(const husk_tensor *node) {
    return node->op == &hk_op_conv ? node : node->inputs[node->op == &hk_op_conv_weight_grad];
}

hk_conv_geometry hk_conv_geometry_of(const husk_tensor *node) {
    const hk_conv_attrs *attrs = node->attrs;
    const husk_tensor *weight = node->op == &hk_op_conv_weight_grad ? node : node->inputs[1];
    const int64_t *x = images_of(node)->shape.dims, *y = results_of(node)->shape.dims;
    hk_window window = hk_window_explicit(with_kernel_of(attrs->window, weight), x + 2);
    return (hk_conv_geometry){x[0], x[1], x[2], x[3], y[1], y[2], y[3], attrs->groups, window};
}

hk_conv_sizes hk_conv_sizes_of(const husk_tensor *node) {
    const husk_tensor *x = images_of(node), *y = results_of(node);
    hk_conv_sizes sizes = {hk_either_size(hk_dim(x, 0), hk_dim(y, 0)),
                           {hk_dim(x, 2), hk_dim(x, 3)},
                           {hk_dim(y, 2), hk_dim(y, 3)}};
    for (int i = 0; i < 2; i++) {
        if (!hk_is_open(sizes.in[i]) && !hk_is_open(sizes.out[i])) continue;
        sizes.in[i] = hk_irregular_size(sizes.in[i].real, sizes.in[i].nominal);
        sizes.out[i] = hk_irregular_size(sizes.out[i].real, sizes.out[i].nominal);
    }
    return sizes;
}

hk_conv_geometry hk_nominal_conv_geometry(const husk_tensor *node) {
    hk_conv_geometry g = hk_conv_geometry_of(node);
    hk_conv_sizes sizes = hk_conv_sizes_of(node);
    return (hk_conv_geometry){sizes.images.nominal, g.c,      sizes.in[0].nominal,
                              sizes.in[1].nominal,  g.k,      sizes.out[0].nominal,
                              sizes.out[1].nominal, g.groups, g.window};
}

/* The attributes that `op` has in the family of `node`, spelled in one way so that equal nodes merge. */
static hk_conv_attrs attrs_for(const hk_op *op, const husk_tensor *node) {
    hk_conv_geometry geometry = hk_conv_geometry_of(node);
    bool sized = op == &hk_op_conv_data_grad;
    return (hk_conv_attrs){
        geometry.window, geometry.groups, {sized ? geometry.h : 0, sized ? geometry.w : 0}};
}

static bool has_empty_operand(const husk_tensor *node) {
    return hk_count(node) == 0 || hk_count(node->inputs[0]) == 0 || hk_count(node->inputs[1]) == 0;
}

static husk_tensor *lower_conv(husk_tensor *node) {
    if (has_empty_operand(node)) return hk_full_like(node, 0);
    hk_conv_attrs attrs = attrs_for(node->op, node);
    return hk_with_attrs(node, &attrs);
}

static husk_tensor *relative(const hk_op *op, const husk_tensor *node, husk_tensor *a, husk_tensor *b) {
    hk_conv_attrs attrs = attrs_for(op, node);
    return hk_node(op, &attrs, a, b);
}

static husk_tensor *conv_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    return index == 0 ? relative(&hk_op_conv_data_grad, node, dy, node->inputs[1])
                      : relative(&hk_op_conv_weight_grad, node, node->inputs[0], dy);
}

static husk_tensor *data_grad_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    return index == 0 ? relative(&hk_op_conv, node, dy, node->inputs[1])
                      : relative(&hk_op_conv_weight_grad, node, dy, node->inputs[0]);
}

static husk_tensor *weight_grad_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    return index == 0 ? relative(&hk_op_conv_data_grad, node, node->inputs[1], dy)
                      : relative(&hk_op_conv, node, node->inputs[0], dy);
}

static double conv_flops(const husk_tensor *node) {
    hk_conv_geometry g = hk_conv_geometry_of(node);
    int64_t depth = g.c / g.groups * g.window.kernel[0] * g.window.kernel[1];
    return 2.0 * (double)(g.n * g.k * g.p * g.q) * (double)depth;
}

#define CONV_OP(name_, infer_, gradient_)                                                                    \
    {                                                                                                        \
        .name = (name_), .op_class = HK_KERNEL, .input_count = 2, .attr_bytes = sizeof(hk_conv_attrs),       \
        .infer = (infer_), .lower = lower_conv, .gradient = (gradient_), .flops = conv_flops                 \
    }

const hk_op hk_op_conv = CONV_OP("conv", infer_conv, conv_gradient);
const hk_op hk_op_conv_data_grad = CONV_OP("conv_data_grad", infer_data_grad, data_grad_gradient);
const hk_op hk_op_conv_weight_grad = CONV_OP("conv_weight_grad", infer_weight_grad, weight_grad_gradient);

/* --- The transposed convolution ------------------------------------------------------------------------ */

/* Along one axis: the results that inputs reach, and of the final ones, their count and the first's place. */
typedef struct transposed_axis {
    int64_t reached, size, cut;
} transposed_axis;

static transposed_axis transpose_axis(const husk_tensor *node, int axis) {
    const hk_conv_transpose_attrs *attrs = node->attrs;
    hk_window window = with_kernel_of(attrs->window, node->inputs[1]);
    int64_t inputs = node->inputs[0]->shape.dims[2 + axis];
    int64_t reached = (inputs - 1) * window.stride[axis] + hk_window_extent(&window, axis);
    int64_t uncut = reached + attrs->output_padding[axis];
    int64_t size = attrs->output_size[axis];
    if (size == 0 && window.pad_mode == HUSK_PAD_EXPLICIT)
        return (transposed_axis){reached, uncut - window.pad_before[axis] - window.pad_after[axis],
                                 window.pad_before[axis]};
    if (size == 0) size = inputs * window.stride[axis];
    int64_t total = hk_max(uncut - size, 0);
    return (transposed_axis){reached, size, window.pad_mode == HUSK_PAD_SAME ? total / 2 : total - total / 2};
}

static husk_status infer_transposed_axis(husk_tensor *node, int axis) {
    const hk_conv_transpose_attrs *attrs = node->attrs;
    int64_t inputs = node->inputs[0]->shape.dims[2 + axis];
    if (attrs->output_padding[axis] < 0 || attrs->output_padding[axis] > HK_WINDOW_LIMIT ||
        attrs->output_size[axis] < 0 || attrs->output_size[axis] > HK_MAX_ELEMENTS)
        return hk_fail(HUSK_ERR_ARGUMENT, "the output padding or size is out of range");
    if (inputs < 0) return HUSK_OK;
    if (inputs == 0 || inputs > HK_MAX_ELEMENTS / attrs->window.stride[axis])
        return hk_fail(HUSK_ERR_SHAPE, "cannot spread %" PRId64 " inputs by this stride", inputs);
    node->shape.dims[2 + axis] = transpose_axis(node, axis).size;
    if (node->shape.dims[2 + axis] < 1) return hk_fail(HUSK_ERR_SHAPE, "the padding leaves no result");
    return HUSK_OK;
}

static husk_status infer_conv_transpose(husk_tensor *node) {
    const hk_conv_transpose_attrs *attrs = node->attrs;
    HK_TRY(check_operands(node, attrs->groups));
    const int64_t *x = node->inputs[0]->shape.dims, *weight = node->inputs[1]->shape.dims;
    HK_TRY(check_channels(x[1], weight[0]));
    HK_TRY(check_divides(attrs->groups, weight[0], "channels"));
    if (attrs->window.ceil_mode) return hk_fail(HUSK_ERR_ARGUMENT, "only pooling has a ceil mode");

    node->shape = HUSK_SHAPE(x[0], all_groups(weight[1], attrs->groups), HUSK_UNKNOWN, HUSK_UNKNOWN);
    if (weight[2] < 0 || weight[3] < 0) return HUSK_OK;
    hk_window window = with_kernel_of(attrs->window, node->inputs[1]);
    HK_TRY(hk_window_check(&window));
    HK_TRY(infer_transposed_axis(node, 0));
    return infer_transposed_axis(node, 1);
}

/* The data gradient reaches less than a stride past the last input's window. Results beyond are zeros. */
static husk_tensor *lower_conv_transpose(husk_tensor *node) {
    if (has_empty_operand(node)) return hk_full_like(node, 0);
    const hk_conv_transpose_attrs *given = node->attrs;
    hk_conv_attrs attrs = {.window = with_kernel_of(given->window, node->inputs[1]), .groups = given->groups};
    attrs.window.pad_mode = HUSK_PAD_EXPLICIT;
    husk_pad_opts zeros = {0};
    for (int axis = 0; axis < 2; axis++) {
        transposed_axis span = transpose_axis(node, axis);
        int64_t size = hk_min(span.size, span.reached - span.cut + attrs.window.stride[axis] - 1);
        if (size < 1) return hk_full_like(node, 0);
        attrs.input_size[axis] = size;
        attrs.window.pad_before[axis] = span.cut;
        attrs.window.pad_after[axis] = hk_max(span.reached - span.cut - size, 0);
        zeros.after[2 + axis] = span.size - size;
    }
    husk_tensor *y = hk_node(&hk_op_conv_data_grad, &attrs, node->inputs[0], node->inputs[1]);
    return zeros.after[2] || zeros.after[3] ? husk_pad(y, &zeros) : y;
}

const hk_op hk_op_conv_transpose = {.name = "conv_transpose",
                                    .op_class = HK_COMPOSITE,
                                    .input_count = 2,
                                    .attr_bytes = sizeof(hk_conv_transpose_attrs),
                                    .infer = infer_conv_transpose,
                                    .lower = lower_conv_transpose};

hk_op_list hk_conv_ops = {&hk_op_conv, &hk_op_conv_transpose, NULL};
