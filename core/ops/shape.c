/* The public functions of husk/shape.h that are views, or are made of them. */
#include "husk/shape.h"

#include <math.h>

#include "core/ops/axes.h"
#include "core/ops/leaf.h"
#include "core/ops/promote.h"
#include "core/ops/view.h"
#include "husk/math.h"

static husk_tensor *to_shape(const hk_op *op, husk_tensor *x, husk_shape shape) {
    return hk_node_new(&(hk_node_spec){
        .op = op, .input_count = 1, .inputs = &x, .dtype = husk_tensor_dtype(x), .shape = shape});
}

husk_tensor *husk_reshape(husk_tensor *x, husk_shape shape) {
    return to_shape(&hk_op_reshape, x, shape);
}

husk_tensor *husk_expand(husk_tensor *x, husk_shape shape) {
    return to_shape(&hk_op_broadcast, x, shape);
}

husk_tensor *husk_flatten_axes(husk_tensor *x, int first, int last) {
    if (!x) return hk_no_tensor();
    if (hk_axis_normalize(first, x->shape.rank, &first) || hk_axis_normalize(last, x->shape.rank, &last))
        return hk_refused(x, "flatten");
    return hk_node(&hk_op_flatten, (&(hk_flatten_attrs){first, last}), x);
}

husk_tensor *husk_flatten(husk_tensor *x) {
    if (x && x->shape.rank == 1) return husk_unsqueeze(x, HUSK_AXES(1));
    return husk_flatten_axes(x, 1, -1);
}

husk_tensor *husk_squeeze(husk_tensor *x, husk_axes axes) {
    if (!x) return hk_no_tensor();
    hk_axes_attrs attrs;
    if (hk_axes_mask(axes, x->shape.rank, &attrs.axes)) return hk_refused(x, "squeeze");
    for (int axis = 0; axes.count == 0 && axis < x->shape.rank; axis++) {
        if (x->shape.dims[axis] != 1) attrs.axes &= ~((int64_t)1 << axis);
    }
    return hk_node(&hk_op_squeeze, &attrs, x);
}

husk_tensor *husk_unsqueeze(husk_tensor *x, husk_axes axes) {
    if (!x) return hk_no_tensor();
    if (axes.count == 0) return x;
    hk_axes_attrs attrs;
    int added = (int)hk_min(hk_max(axes.count, 0), HUSK_MAX_RANK);
    if (hk_axes_mask(axes, x->shape.rank + added, &attrs.axes)) return hk_refused(x, "unsqueeze");
    return hk_node(&hk_op_unsqueeze, &attrs, x);
}

husk_tensor *husk_transpose(husk_tensor *x, int axis0, int axis1) {
    if (!x) return hk_no_tensor();
    if (hk_axis_normalize(axis0, x->shape.rank, &axis0) || hk_axis_normalize(axis1, x->shape.rank, &axis1))
        return hk_refused(x, "transpose");
    hk_permute_attrs attrs = {{0}};
    for (int axis = 0; axis < x->shape.rank; axis++)
        attrs.order[axis] = axis == axis0 ? axis1 : axis == axis1 ? axis0 : axis;
    return hk_node(&hk_op_permute, &attrs, x);
}

husk_tensor *husk_permute(husk_tensor *x, husk_axes order) {
    if (!x) return hk_no_tensor();
    int rank = x->shape.rank;
    if (order.count != 0 && order.count != rank) {
        hk_set_error(HUSK_ERR_SHAPE, "the order lists %d axes, not %d", order.count, rank);
        return hk_refused(x, "permute");
    }
    hk_permute_attrs attrs = {{0}};
    for (int axis = 0; axis < rank; axis++) {
        int source = rank - 1 - axis;
        if (order.count && hk_axis_normalize(order.axes[axis], rank, &source))
            return hk_refused(x, "permute");
        attrs.order[axis] = source;
    }
    return hk_node(&hk_op_permute, &attrs, x);
}

husk_tensor *husk_slice(husk_tensor *x, int axis, int64_t start, int64_t stop, int64_t step) {
    if (!x) return hk_no_tensor();
    if (hk_axis_normalize(axis, x->shape.rank, &axis)) return hk_refused(x, "slice");
    return hk_node(&hk_op_slice, (&(hk_slice_attrs){axis, start, stop, step}), x);
}

husk_tensor *husk_flip(husk_tensor *x, husk_axes axes) {
    if (!x) return hk_no_tensor();
    int rank = x->shape.rank;
    int64_t mask;
    if (hk_axes_mask(axes, rank, &mask)) return hk_refused(x, "flip");
    for (int axis = 0; axis < rank; axis++) {
        if (hk_has_axis(mask, axis)) x = husk_slice(x, axis, -1, HUSK_BEFORE_START, -1);
    }
    return x;
}

husk_tensor *husk_axis_size(husk_tensor *x, int axis) {
    if (!x) return hk_no_tensor();
    if (hk_axis_normalize(axis, x->shape.rank, &axis)) return hk_refused(x, "size");
    return hk_node(&hk_op_size, &(hk_axes_attrs){(int64_t)1 << axis}, x);
}

/* --- Ranges ------------------------------------------------------------------------------------------- */

static bool is_whole(double value) {
    return value == trunc(value) && fabs(value) < 0x1p63;
}

husk_tensor *husk_arange(husk_graph *graph, husk_dtype dtype, double start, double stop, double step) {
    if (!graph) {
        (void)hk_null_handle("graph");
        return NULL;
    }
    double count = ceil((stop - start) / step);
    if (!isfinite(step) || !isfinite(count) || count > (double)HK_MAX_ELEMENTS)
        return hk_graph_fail(graph, HUSK_ERR_ARGUMENT,
                             "arange: the range is endless or too long, or the step is 0");
    if (!hk_is_float(dtype) && !(is_whole(start) && is_whole(step))) {
        return hk_graph_fail(graph, HUSK_ERR_ARGUMENT,
                             "arange: the start and step of %s must be whole numbers",
                             husk_dtype_name(dtype));
    }

    /* Whole numbers are counted as integers, so that they are rounded at most once. */
    bool exact = !hk_is_float(dtype) || (is_whole(start) && is_whole(step) && fabs(stop) < 0x1p62);
    husk_tensor *index = hk_iota(graph, exact ? HUSK_I64 : HUSK_F32, HUSK_SHAPE((int64_t)fmax(count, 0)), 0);
    husk_tensor *offset = husk_mul(index, husk_scalar(index, step));
    return husk_cast(husk_add(offset, husk_scalar(offset, start)), dtype);
}
