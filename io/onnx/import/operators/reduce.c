/* Reductions, and the other operators that work along an axis. */
#include "io/onnx/import/operators/operators.h"

#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"

static husk_tensor *reduce(hk_onnx_node *node, husk_reducer reducer) {
    husk_tensor *x = node->inputs[0];
    hk_onnx_argument axes = hk_onnx_argument_of(node, 1, "axes");
    if (axes.known.count == 0)
        axes = hk_onnx_counting(node, hk_onnx_int(node, "noop_with_empty_axes", 0) ? 0 : x->shape.rank, 0, 1);
    hk_onnx_works_along_all(node, &axes);
    hk_dynamic_attrs attrs = {.kind = reducer, .flag = hk_onnx_int(node, "keepdims", 1) != 0};
    return hk_onnx_dynamic(&hk_op_reduce_by, &attrs, x, &axes);
}

static husk_tensor *build_reduce_l1(hk_onnx_node *node) {
    return reduce(node, HUSK_L1_NORM);
}

static husk_tensor *build_reduce_l2(hk_onnx_node *node) {
    return reduce(node, HUSK_L2_NORM);
}

static husk_tensor *build_reduce_max(hk_onnx_node *node) {
    return reduce(node, HUSK_MAX);
}

static husk_tensor *build_reduce_mean(hk_onnx_node *node) {
    return reduce(node, HUSK_MEAN);
}

static husk_tensor *build_reduce_min(hk_onnx_node *node) {
    return reduce(node, HUSK_MIN);
}

static husk_tensor *build_reduce_sum(hk_onnx_node *node) {
    return reduce(node, HUSK_SUM);
}

static husk_tensor *build_reduce_prod(hk_onnx_node *node) {
    return reduce(node, HUSK_PRODUCT);
}

static husk_tensor *build_reduce_log_sum_exp(hk_onnx_node *node) {
    return reduce(node, HUSK_LOGSUMEXP);
}

static husk_tensor *build_reduce_log_sum(hk_onnx_node *node) {
    return husk_cast(husk_log(reduce(node, HUSK_SUM)), node->inputs[0]->dtype);
}

static husk_tensor *build_reduce_sum_square(hk_onnx_node *node) {
    node->inputs[0] = husk_square(node->inputs[0]);
    return node->inputs[0] ? reduce(node, HUSK_SUM) : NULL;
}

static husk_tensor *running_sums(hk_onnx_node *node, int axis) {
    husk_tensor *x = node->inputs[0];
    bool reverses = hk_onnx_int(node, "reverse", 0) != 0;
    husk_pad_opts shift = {0};
    shift.before[axis] = 1;
    hk_onnx_works_along(node, x, axis);
    husk_tensor *y = reverses ? husk_flip(x, HUSK_AXES(axis)) : x;
    if (hk_onnx_int(node, "exclusive", 0)) y = husk_slice(husk_pad(y, &shift), axis, 0, -1, 1);
    y = husk_cast(husk_cumsum(y, axis), x->dtype);
    return reverses ? husk_flip(y, HUSK_AXES(axis)) : y;
}

/* An axis that only the data tells picks among the sums along all axes. */
static husk_tensor *build_cumsum(hk_onnx_node *node) {
    int rank = node->inputs[0]->shape.rank;
    double axis;
    if (hk_onnx_scalar(node, 1, &axis))
        return axis >= -rank && axis < rank ? running_sums(node, ((int)axis + rank) % rank)
                                            : hk_onnx_fail(node, "has no axis %g", axis);
    husk_tensor *along[HUSK_MAX_RANK];
    for (int i = 0; i < rank; i++) along[i] = running_sums(node, i);
    husk_tensor *all = rank > 0 ? husk_stack(rank, along, 0) : hk_onnx_fail(node, "has no axis");
    return husk_gather(all, husk_reshape(node->inputs[1], HUSK_SCALAR), 0);
}

static husk_tensor *position_of_extreme(hk_onnx_node *node, husk_reducer reducer) {
    husk_tensor *x = node->inputs[0];
    int axis = hk_onnx_axis(node, x, 0);
    bool keep = hk_onnx_int(node, "keepdims", 1) != 0;
    if (axis < 0) return NULL;
    if (!hk_onnx_int(node, "select_last_index", 0)) return husk_reduce(x, reducer, HUSK_AXES(axis), keep);
    husk_tensor *from_end = husk_reduce(husk_flip(x, HUSK_AXES(axis)), reducer, HUSK_AXES(axis), keep);
    husk_tensor *size = husk_axis_size(x, axis);
    return husk_sub(husk_sub(size, husk_scalar(size, 1)), from_end);
}

static husk_tensor *build_argmax(hk_onnx_node *node) {
    return position_of_extreme(node, HUSK_ARGMAX);
}

static husk_tensor *build_argmin(hk_onnx_node *node) {
    return position_of_extreme(node, HUSK_ARGMIN);
}

static husk_tensor *build_top_k(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0];
    int axis = hk_onnx_axis(node, x, -1);
    if (axis < 0) return NULL;
    hk_onnx_argument k = node->inputs[1] ? hk_onnx_argument_of(node, 1, NULL)
                                         : hk_onnx_counting(node, 1, hk_onnx_int(node, "k", -1), 0);
    hk_dynamic_attrs attrs = {.axis = axis, .flag = !hk_onnx_int(node, "largest", 1)};
    node->outputs[1] = hk_onnx_dynamic(&hk_op_top_k_by, &attrs, x, &k);
    return husk_take_along(x, node->outputs[1], axis);
}

/* Before opset 13 these work on all axes from the given one on. */
static husk_tensor *softmax(hk_onnx_node *node, bool logarithm) {
    husk_tensor *x = node->inputs[0];
    int axis = hk_onnx_axis(node, x, node->opset < 13 ? 1 : -1);
    if (axis < 0) return NULL;
    if (node->opset >= 13 || axis == x->shape.rank - 1)
        return (logarithm ? husk_log_softmax : husk_softmax)(x, axis);
    husk_axes axes = hk_onnx_axes_from(node, x, axis);
    husk_tensor *shifted = husk_sub(x, husk_stop_gradient(husk_reduce(x, HUSK_MAX, axes, true)));
    husk_tensor *powers = husk_exp(shifted), *sum = husk_reduce(powers, HUSK_SUM, axes, true);
    return logarithm ? husk_sub(shifted, husk_log(sum)) : husk_div(powers, sum);
}

static husk_tensor *build_softmax(hk_onnx_node *node) {
    return softmax(node, false);
}

static husk_tensor *build_log_softmax(hk_onnx_node *node) {
    return softmax(node, true);
}

static husk_tensor *build_hardmax(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0];
    int axis = hk_onnx_axis(node, x, node->opset < 13 ? 1 : -1);
    if (axis < 0) return NULL;
    husk_tensor *lanes = node->opset < 13 ? husk_flatten_axes(x, axis, -1) : x;
    if (!lanes) return NULL;
    husk_tensor *positions = hk_onnx_along(hk_onnx_positions(node, lanes, axis), axis, lanes->shape.rank);
    husk_tensor *is_largest = husk_eq(positions, husk_reduce(lanes, HUSK_ARGMAX, HUSK_AXES(axis), true));
    return hk_onnx_reshaped_like(husk_cast(is_largest, x->dtype), x);
}

/* Zeros stay zeros. */
static husk_tensor *build_lp_normalization(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0];
    int axis = hk_onnx_axis(node, x, -1);
    int64_t p = hk_onnx_int(node, "p", 2);
    if (axis < 0) return NULL;
    if (p != 1 && p != 2) return hk_onnx_fail(node, "p must be 1 or 2");
    husk_tensor *norm = husk_reduce(x, p == 1 ? HUSK_L1_NORM : HUSK_L2_NORM, HUSK_AXES(axis), true);
    return husk_div(x, husk_where(husk_eq(norm, husk_scalar(norm, 0)), husk_scalar(norm, 1), norm));
}

#define REDUCTION "axes keepdims noop_with_empty_axes"

const hk_onnx_operator hk_onnx_reduce_operators[] = {
    {"ArgMax", 1, 1, 0, "axis keepdims select_last_index", .build = build_argmax,
     .typed_by = HK_ONNX_OWN_TYPE},
    {"ArgMin", 1, 1, 0, "axis keepdims select_last_index", .build = build_argmin,
     .typed_by = HK_ONNX_OWN_TYPE},
    {"CumSum", 2, 2, 0, "exclusive reverse", .build = build_cumsum},
    {"Hardmax", 1, 1, 0, "axis", .build = build_hardmax},
    {"LogSoftmax", 1, 1, 1, "axis", .build = build_log_softmax},
    {"LpNormalization", 1, 1, 1, "axis p", .build = build_lp_normalization},
    {"ReduceL1", 1, 2, 0, REDUCTION, .build = build_reduce_l1},
    {"ReduceL2", 1, 2, 1, REDUCTION, .build = build_reduce_l2},
    {"ReduceLogSum", 1, 2, 0, REDUCTION, .build = build_reduce_log_sum},
    {"ReduceLogSumExp", 1, 2, 0, REDUCTION, .build = build_reduce_log_sum_exp},
    {"ReduceMax", 1, 2, 0, REDUCTION, .build = build_reduce_max},
    {"ReduceMean", 1, 2, 1, REDUCTION, .build = build_reduce_mean},
    {"ReduceMin", 1, 2, 0, REDUCTION, .build = build_reduce_min},
    {"ReduceProd", 1, 2, 0, REDUCTION, .build = build_reduce_prod},
    {"ReduceSum", 1, 2, 0, REDUCTION, .build = build_reduce_sum},
    {"ReduceSumSquare", 1, 2, 0, REDUCTION, .build = build_reduce_sum_square},
    {"Softmax", 1, 1, 1, "axis", .build = build_softmax},
    {"TopK", 1, 2, 0, "axis k largest sorted", .build = build_top_k},
    {0},
};
