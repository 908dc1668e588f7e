#include "core/ops/reduce.h"

#include <math.h>

#include "core/ops/axes.h"
#include "core/ops/leaf.h"
#include "core/ops/promote.h"
#include "core/ops/view.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"

/* --- The primitive ------------------------------------------------------------------------------------ */

static bool finds_position(int64_t kind) {
    return kind == HK_REDUCE_ARGMAX || kind == HK_REDUCE_ARGMIN;
}

static husk_status infer_reduce(husk_tensor *node) {
    const hk_reduce_attrs *attrs = node->attrs;
    bool needs_floats = attrs->kind == HK_REDUCE_VARIANCE || node->op == &hk_op_mean;
    HK_TRY(hk_mask_check(attrs->axes, node->shape.rank));
    if (attrs->kind < HK_REDUCE_SUM || attrs->kind > HK_REDUCE_ARGMIN)
        return hk_fail(HUSK_ERR_ARGUMENT, "the kind of reduction is unknown");
    if (node->dtype == HUSK_BOOL || (needs_floats && !hk_is_float(node->dtype)))
        return hk_fail(HUSK_ERR_ARGUMENT, "it does not take %s", husk_dtype_name(node->dtype));
    if (finds_position(attrs->kind) && (attrs->axes & (attrs->axes - 1)) != 0)
        return hk_fail(HUSK_ERR_SHAPE, "a position is found along one axis only");
    if (attrs->kind != HK_REDUCE_SUM && attrs->kind != HK_REDUCE_VARIANCE &&
        hk_masked_count(node->shape, attrs->axes) == 0)
        return hk_fail(HUSK_ERR_SHAPE, "an empty axis has no largest or smallest element");

    if (finds_position(attrs->kind) && node->op != &hk_op_mean) node->dtype = HUSK_I64;
    node->shape = hk_shape_reduced(node->shape, attrs->axes, attrs->keep_dims != 0);
    return HUSK_OK;
}

static int64_t terms_of(const husk_tensor *node) {
    return hk_masked_count(node->inputs[0]->shape, ((const hk_reduce_attrs *)node->attrs)->axes);
}

static husk_tensor *lower_reduce(husk_tensor *node) {
    husk_tensor *x = node->inputs[0];
    int64_t kind = ((const hk_reduce_attrs *)node->attrs)->kind;
    if (hk_count(x) == 0) return hk_full_like(node, kind == HK_REDUCE_VARIANCE ? NAN : 0);
    if (hk_nominal_count(x) > hk_nominal_count(node) || terms_of(node) > 1) return node;
    if (finds_position(kind)) return hk_full_like(node, 0);
    return husk_reshape(kind == HK_REDUCE_VARIANCE ? husk_sub(x, x) : x, node->shape);
}

static husk_tensor *mean_over(husk_tensor *x, int64_t axes, bool keep_dims) {
    return hk_node(&hk_op_mean, (&(hk_reduce_attrs){HK_REDUCE_SUM, axes, keep_dims}), x);
}

static husk_tensor *reduce_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    const hk_reduce_attrs *attrs = node->attrs;
    husk_tensor *x = node->inputs[index];
    husk_shape kept = hk_shape_reduced(x->shape, attrs->axes, true);
    dy = husk_reshape(dy, kept);
    if (attrs->kind == HK_REDUCE_SUM) return husk_expand(dy, x->shape);
    if (attrs->kind == HK_REDUCE_VARIANCE) {
        husk_tensor *centred = husk_sub(x, mean_over(x, attrs->axes, true));
        return husk_mul(centred, husk_mul(dy, husk_scalar(dy, 2.0 / (double)terms_of(node))));
    }
    husk_tensor *wins = husk_eq(x, husk_reshape(node, kept));
    husk_tensor *winners = hk_reduce(husk_cast(wins, HUSK_F32), HK_REDUCE_SUM, attrs->axes, true);
    husk_tensor *share = husk_cast(husk_div(husk_cast(dy, HUSK_F32), winners), x->dtype);
    return husk_where(wins, share, husk_scalar(x, 0));
}

const hk_op hk_op_reduce = {.name = "reduce",
                            .op_class = HK_REDUCE,
                            .input_count = 1,
                            .attr_bytes = sizeof(hk_reduce_attrs),
                            .infer = infer_reduce,
                            .lower = lower_reduce,
                            .gradient = reduce_gradient};

static husk_tensor *lower_mean(husk_tensor *node) {
    const hk_reduce_attrs *attrs = node->attrs;
    husk_tensor *terms = husk_cast(node->inputs[0], HUSK_F32);
    husk_tensor *sum = hk_reduce(terms, HK_REDUCE_SUM, attrs->axes, attrs->keep_dims != 0);
    return husk_cast(husk_div(sum, husk_scalar(sum, (double)terms_of(node))), node->dtype);
}

const hk_op hk_op_mean = {.name = "mean",
                          .op_class = HK_COMPOSITE,
                          .input_count = 1,
                          .attr_bytes = sizeof(hk_reduce_attrs),
                          .infer = infer_reduce,
                          .lower = lower_mean};

/* Multiplies one half of the axis by the other until one element is left. So the gradient needs no division,
 * and is right at zeros. */
static husk_tensor *product_along(husk_tensor *x, int axis) {
    while (x && x->shape.dims[axis] != 1) {
        int64_t size = x->shape.dims[axis], half = hk_max(hk_ceil_div(size, 2), 1);
        husk_pad_opts ones = {.value = 1};
        ones.after[axis] = 2 * half - size;
        x = husk_pad(x, &ones);
        husk_tensor *first = husk_slice(x, axis, 0, half, 1);
        x = husk_mul(first, husk_slice(x, axis, half, HUSK_END, 1));
    }
    return x;
}

static husk_tensor *lower_product(husk_tensor *node) {
    const hk_reduce_attrs *attrs = node->attrs;
    husk_tensor *x = node->inputs[0];
    for (int axis = 0; axis < node->inputs[0]->shape.rank; axis++)
        if (hk_has_axis(attrs->axes, axis)) x = product_along(x, axis);
    return husk_cast(husk_reshape(x, node->shape), node->dtype);
}

const hk_op hk_op_product = {.name = "product",
                             .op_class = HK_COMPOSITE,
                             .input_count = 1,
                             .attr_bytes = sizeof(hk_reduce_attrs),
                             .infer = infer_reduce,
                             .lower = lower_product};

hk_op_list hk_reduce_ops = {&hk_op_reduce, &hk_op_mean, &hk_op_product, NULL};

husk_tensor *hk_reduce(husk_tensor *x, hk_reduce_kind kind, int64_t axes, bool keep_dims) {
    return hk_node(&hk_op_reduce, (&(hk_reduce_attrs){kind, axes, keep_dims}), x);
}

/* A batch that happens to be 1 on both sides is not. */
static bool is_broadcast(hk_size from, int64_t to) {
    return hk_is_unit(from) || from.real != to;
}

husk_tensor *hk_sum_to(husk_tensor *x, const husk_tensor *like) {
    husk_shape shape = like->shape;
    if (!x || (hk_shape_equal(x->shape, shape) && hk_nominal_count(x) <= hk_nominal_count(like))) return x;
    int added = x->shape.rank - shape.rank;
    int64_t axes = 0;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (axis < added || is_broadcast(hk_dim(like, axis - added), x->shape.dims[axis]))
            axes |= (int64_t)1 << axis;
    }
    return husk_reshape(hk_reduce(x, HK_REDUCE_SUM, axes, added == 0), shape);
}

/* --- The public reductions ---------------------------------------------------------------------------- */

/* Over several axes, moves them to the end and merges them. */
static husk_tensor *position_of(husk_tensor *x, hk_reduce_kind kind, int64_t axes, bool keep_dims) {
    if ((axes & (axes - 1)) == 0 || !x) return hk_reduce(x, kind, axes, keep_dims);
    husk_axes order = {0}, reduced = {0};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        husk_axes *list = hk_has_axis(axes, axis) ? &reduced : &order;
        list->axes[list->count++] = axis;
    }
    int kept = order.count;
    for (int i = 0; i < reduced.count; i++) order.axes[order.count++] = reduced.axes[i];
    husk_tensor *rows = husk_flatten_axes(husk_permute(x, order), kept, -1);
    husk_tensor *position = hk_reduce(rows, kind, (int64_t)1 << kept, false);
    return keep_dims ? husk_unsqueeze(position, reduced) : position;
}

/* The root has no slope at zero, so there it is taken of 1 and discarded. */
static husk_tensor *l2_norm(husk_tensor *x, int64_t axes, bool keep_dims) {
    husk_tensor *squares = hk_reduce(husk_square(x), HK_REDUCE_SUM, axes, keep_dims);
    husk_tensor *zero = husk_scalar(squares, 0);
    husk_tensor *vanishes = husk_eq(squares, zero);
    return husk_where(vanishes, zero, husk_sqrt(husk_where(vanishes, husk_scalar(squares, 1), squares)));
}

static husk_tensor *logsumexp(husk_tensor *x, int64_t axes, bool keep_dims) {
    if (!x) return NULL;
    if (hk_masked_count(x->shape, axes) == 0) return husk_log(hk_reduce(x, HK_REDUCE_SUM, axes, keep_dims));

    /* Any finite shift gives the same value; an infinite one would give NaN. */
    husk_tensor *largest = husk_stop_gradient(hk_reduce(x, HK_REDUCE_MAX, axes, true));
    husk_tensor *magnitude = husk_abs(largest);
    husk_tensor *finite = husk_lt(magnitude, husk_scalar(x, INFINITY));
    husk_tensor *shift = husk_where(finite, largest, husk_scalar(x, 0));
    husk_tensor *sum = hk_reduce(husk_exp(husk_sub(x, shift)), HK_REDUCE_SUM, axes, true);
    husk_tensor *y = husk_add(husk_log(sum), shift);
    return keep_dims ? y : hk_node(&hk_op_squeeze, &(hk_axes_attrs){axes}, y);
}

static husk_tensor *sum_of(husk_tensor *x, bool magnitudes, int64_t axes, bool keep_dims) {
    husk_tensor *terms = husk_cast(x, hk_sum_type(x->dtype));
    husk_tensor *sum = hk_reduce(magnitudes ? husk_abs(terms) : terms, HK_REDUCE_SUM, axes, keep_dims);
    return hk_is_float(x->dtype) ? husk_cast(sum, x->dtype) : sum;
}

static husk_tensor *product_of(husk_tensor *x, int64_t axes, bool keep_dims) {
    hk_reduce_attrs attrs = {HK_REDUCE_SUM, axes, keep_dims};
    husk_tensor *product = hk_node(&hk_op_product, &attrs, husk_cast(x, hk_sum_type(x->dtype)));
    return hk_is_float(x->dtype) ? husk_cast(product, x->dtype) : product;
}

static husk_tensor *extreme_of(husk_tensor *x, hk_reduce_kind kind, int64_t axes, bool keep_dims) {
    husk_tensor *numbers = husk_cast(x, hk_number_type(x->dtype));
    if (finds_position(kind)) return position_of(numbers, kind, axes, keep_dims);
    return husk_cast(hk_reduce(numbers, kind, axes, keep_dims), x->dtype);
}

husk_tensor *husk_reduce(husk_tensor *x, husk_reducer reducer, husk_axes axes, bool keep_dims) {
    if (!x) return hk_no_tensor();
    int64_t mask;
    if (hk_axes_mask(axes, x->shape.rank, &mask)) return hk_refused(x, "reduction");

    husk_dtype real = hk_real_type(x->dtype);
    switch (reducer) {
    case HUSK_SUM: return sum_of(x, false, mask, keep_dims);
    case HUSK_L1_NORM: return sum_of(x, true, mask, keep_dims);
    case HUSK_PRODUCT: return product_of(x, mask, keep_dims);
    case HUSK_MAX: return extreme_of(x, HK_REDUCE_MAX, mask, keep_dims);
    case HUSK_MIN: return extreme_of(x, HK_REDUCE_MIN, mask, keep_dims);
    case HUSK_ARGMAX: return extreme_of(x, HK_REDUCE_ARGMAX, mask, keep_dims);
    case HUSK_ARGMIN: return extreme_of(x, HK_REDUCE_ARGMIN, mask, keep_dims);
    case HUSK_MEAN: return mean_over(husk_cast(x, real), mask, keep_dims);
    case HUSK_VARIANCE: return hk_reduce(husk_cast(x, real), HK_REDUCE_VARIANCE, mask, keep_dims);
    case HUSK_L2_NORM: return husk_cast(l2_norm(husk_cast(x, HUSK_F32), mask, keep_dims), real);
    case HUSK_LOGSUMEXP: return husk_cast(logsumexp(husk_cast(x, HUSK_F32), mask, keep_dims), real);
    }
    return hk_graph_fail(x->graph, HUSK_ERR_ARGUMENT, "%d is not a kind of reduction", (int)reducer);
}

husk_tensor *husk_variance(husk_tensor *x, husk_axes axes, int correction) {
    if (correction == 0) return husk_reduce(x, HUSK_VARIANCE, axes, false);
    if (!x) return hk_no_tensor();
    hk_axes_attrs reduced;
    if (hk_axes_mask(axes, x->shape.rank, &reduced.axes)) return hk_refused(x, "variance");

    husk_tensor *variance = husk_reduce(husk_cast(x, HUSK_F32), HUSK_VARIANCE, axes, false);
    husk_tensor *count = hk_node(&hk_op_size, &reduced, x);
    husk_tensor *freedom = husk_cast(husk_relu(husk_sub(count, husk_scalar(count, correction))), HUSK_F32);
    return husk_cast(husk_mul(variance, husk_div(count, freedom)), hk_real_type(x->dtype));
}

husk_tensor *husk_sum(husk_tensor *x, husk_axes axes) {
    return husk_reduce(x, HUSK_SUM, axes, false);
}

husk_tensor *husk_mean(husk_tensor *x, husk_axes axes) {
    return husk_reduce(x, HUSK_MEAN, axes, false);
}

husk_tensor *husk_max(husk_tensor *x, husk_axes axes) {
    return husk_reduce(x, HUSK_MAX, axes, false);
}

husk_tensor *husk_min(husk_tensor *x, husk_axes axes) {
    return husk_reduce(x, HUSK_MIN, axes, false);
}

husk_tensor *husk_l1_norm(husk_tensor *x, husk_axes axes) {
    return husk_reduce(x, HUSK_L1_NORM, axes, false);
}

husk_tensor *husk_l2_norm(husk_tensor *x, husk_axes axes) {
    return husk_reduce(x, HUSK_L2_NORM, axes, false);
}

husk_tensor *husk_logsumexp(husk_tensor *x, husk_axes axes) {
    return husk_reduce(x, HUSK_LOGSUMEXP, axes, false);
}

husk_tensor *husk_argmax(husk_tensor *x, int axis) {
    return husk_reduce(x, HUSK_ARGMAX, HUSK_AXES(axis), false);
}

husk_tensor *husk_argmin(husk_tensor *x, int axis) {
    return husk_reduce(x, HUSK_ARGMIN, HUSK_AXES(axis), false);
}
