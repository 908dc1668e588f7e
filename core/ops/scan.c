#include "core/ops/scan.h"

#include <inttypes.h>

#include "core/ops/axes.h"
#include "core/ops/promote.h"
#include "core/ops/reduce.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"

/* --- Top k -------------------------------------------------------------------------------------------- */

static husk_status infer_top_k(husk_tensor *node) {
    const hk_top_k_attrs *attrs = node->attrs;
    HK_TRY(hk_axis_check(attrs->axis, node->shape.rank));
    int64_t *dim = &node->shape.dims[attrs->axis];
    if (attrs->k < 0 || (*dim >= 0 && attrs->k > *dim))
        return hk_fail(HUSK_ERR_SHAPE, "axis %" PRId64 " does not have %" PRId64 " elements", attrs->axis,
                       attrs->k);
    *dim = attrs->k;
    node->dtype = HUSK_I64;
    return hk_shape_check(node->shape);
}

const hk_op hk_op_top_k = {.name = "top_k",
                           .op_class = HK_KERNEL,
                           .input_count = 1,
                           .attr_bytes = sizeof(hk_top_k_attrs),
                           .infer = infer_top_k};

static husk_tensor *first_k(husk_tensor *x, int64_t k, int axis, bool smallest, husk_tensor **indices) {
    if (indices) *indices = NULL;
    if (!x) return hk_no_tensor();
    if (hk_axis_normalize(axis, x->shape.rank, &axis)) return hk_refused(x, "top_k");
    husk_tensor *positions = hk_node(&hk_op_top_k, (&(hk_top_k_attrs){axis, k, smallest}), x);
    husk_tensor *values = husk_take_along(x, positions, axis);
    if (indices && values) *indices = positions;
    return values;
}

husk_tensor *husk_top_k(husk_tensor *x, int64_t k, int axis, husk_tensor **indices) {
    return first_k(x, k, axis, false, indices);
}

husk_tensor *husk_bottom_k(husk_tensor *x, int64_t k, int axis, husk_tensor **indices) {
    return first_k(x, k, axis, true, indices);
}

/* --- Running sums ------------------------------------------------------------------------------------- */

static husk_status infer_cumsum(husk_tensor *node) {
    if (node->dtype != HUSK_F32 && node->dtype != HUSK_I64)
        return hk_fail(HUSK_ERR_ARGUMENT, "it takes f32 or i64, not %s", husk_dtype_name(node->dtype));
    return hk_axis_check(((const hk_cumsum_attrs *)node->attrs)->axis, node->shape.rank);
}

/* Element i reaches every sum from i on. */
static husk_tensor *cumsum_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    (void)index;
    int axis = (int)((const hk_cumsum_attrs *)node->attrs)->axis;
    return husk_flip(husk_cumsum(husk_flip(dy, HUSK_AXES(axis)), axis), HUSK_AXES(axis));
}

const hk_op hk_op_cumsum = {.name = "cumsum",
                            .op_class = HK_KERNEL,
                            .input_count = 1,
                            .attr_bytes = sizeof(hk_cumsum_attrs),
                            .infer = infer_cumsum,
                            .gradient = cumsum_gradient};

husk_tensor *husk_cumsum(husk_tensor *x, int axis) {
    if (!x) return hk_no_tensor();
    if (hk_axis_normalize(axis, x->shape.rank, &axis)) return hk_refused(x, "cumsum");
    husk_tensor *terms = husk_cast(x, hk_sum_type(x->dtype));
    husk_tensor *sums = hk_node(&hk_op_cumsum, &(hk_cumsum_attrs){axis}, terms);
    return hk_is_float(x->dtype) ? husk_cast(sums, x->dtype) : sums;
}

/* --- Softmax and L2 normalization --------------------------------------------------------------------- */

static husk_status infer_softmax(husk_tensor *node) {
    const hk_softmax_attrs *attrs = node->attrs;
    if (attrs->kind < HK_SOFTMAX || attrs->kind > HK_L2_NORMALIZE || node->dtype != HUSK_F32)
        return hk_fail(HUSK_ERR_ARGUMENT, "it is a softmax or an L2 normalization of f32");
    if (!(attrs->epsilon >= 0)) return hk_fail(HUSK_ERR_ARGUMENT, "epsilon is negative or NaN");
    return hk_axis_check(attrs->axis, node->shape.rank);
}

static husk_tensor *per_lane(husk_tensor *x, husk_reducer reducer, const hk_softmax_attrs *attrs) {
    return husk_reduce(x, reducer, HUSK_AXES(attrs->axis), true);
}

husk_tensor *hk_softmax_unfused(const husk_tensor *node) {
    const hk_softmax_attrs *attrs = node->attrs;
    husk_tensor *x = node->inputs[0];
    if (attrs->kind == HK_L2_NORMALIZE) {
        husk_tensor *norm = husk_sqrt(per_lane(husk_square(x), HUSK_SUM, attrs));
        return husk_div(x, husk_maximum(norm, husk_scalar(x, attrs->epsilon)));
    }
    husk_tensor *shifted = husk_sub(x, per_lane(x, HUSK_MAX, attrs));
    husk_tensor *weights = husk_exp(shifted);
    husk_tensor *total = per_lane(weights, HUSK_SUM, attrs);
    return attrs->kind == HK_SOFTMAX ? husk_div(weights, total) : husk_sub(shifted, husk_log(total));
}

static husk_tensor *softmax_gradient(husk_tensor *y, husk_tensor *dy, int index) {
    const hk_softmax_attrs *attrs = y->attrs;
    if (attrs->kind == HK_LOG_SOFTMAX) {
        husk_tensor *total = per_lane(dy, HUSK_SUM, attrs);
        return husk_sub(dy, husk_mul(husk_exp(y), total));
    }
    husk_tensor *along_y = per_lane(husk_mul(dy, y), HUSK_SUM, attrs);
    if (attrs->kind == HK_SOFTMAX) return husk_mul(y, husk_sub(dy, along_y));

    /* Below epsilon the divisor is a constant. */
    husk_tensor *norm = per_lane(y->inputs[index], HUSK_L2_NORM, attrs);
    husk_tensor *epsilon = husk_scalar(y, attrs->epsilon);
    husk_tensor *clamped = husk_lt(norm, epsilon);
    husk_tensor *across = husk_sub(dy, husk_mul(y, husk_where(clamped, husk_scalar(y, 0), along_y)));
    return husk_div(across, husk_where(clamped, epsilon, norm));
}

const hk_op hk_op_softmax = {.name = "rescale",
                             .op_class = HK_KERNEL,
                             .input_count = 1,
                             .attr_bytes = sizeof(hk_softmax_attrs),
                             .infer = infer_softmax,
                             .gradient = softmax_gradient};

static husk_tensor *softmax(const char *what, hk_normalizer kind, husk_tensor *x, int axis, float epsilon) {
    if (!x) return hk_no_tensor();
    if (hk_axis_normalize(axis, x->shape.rank, &axis)) return hk_refused(x, what);
    husk_tensor *wide = husk_cast(x, HUSK_F32);
    husk_tensor *y = hk_node(&hk_op_softmax, (&(hk_softmax_attrs){kind, axis, epsilon}), wide);
    return husk_cast(y, hk_real_type(x->dtype));
}

husk_tensor *husk_softmax(husk_tensor *x, int axis) {
    return softmax("softmax", HK_SOFTMAX, x, axis, 0);
}

husk_tensor *husk_log_softmax(husk_tensor *x, int axis) {
    return softmax("log_softmax", HK_LOG_SOFTMAX, x, axis, 0);
}

husk_tensor *husk_l2_normalize(husk_tensor *x, int axis, float epsilon) {
    return softmax("l2_normalize", HK_L2_NORMALIZE, x, axis, epsilon);
}

hk_op_list hk_scan_ops = {&hk_op_top_k, &hk_op_cumsum, &hk_op_softmax, NULL};
