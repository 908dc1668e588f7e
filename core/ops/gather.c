#include "core/ops/gather.h"

#include "core/ops/axes.h"
#include "core/ops/leaf.h"
#include "core/ops/promote.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"

static const hk_gather_attrs *attrs_of(const husk_tensor *node) {
    return node->attrs;
}

static husk_status check_indices(const husk_tensor *indices) {
    if (!hk_is_float(indices->dtype) && indices->dtype != HUSK_BOOL) return HUSK_OK;
    return hk_fail(HUSK_ERR_ARGUMENT, "indices are integers, not %s", husk_dtype_name(indices->dtype));
}

/* Checks that `indices` has the node's shape, apart from axis `free_axis`, and takes what it knows. */
static husk_status match_indices(husk_tensor *node, const husk_tensor *indices, int64_t free_axis) {
    if (indices->shape.rank != node->shape.rank)
        return hk_fail(HUSK_ERR_SHAPE, "the indices need as many dimensions as the values");
    for (int axis = 0; axis < node->shape.rank; axis++) {
        int64_t *dim = &node->shape.dims[axis], other = indices->shape.dims[axis];
        if (axis != free_axis && !hk_dims_agree(*dim, other))
            return hk_fail(HUSK_ERR_SHAPE, "the indices differ from the values in dimension %d", axis);
        *dim = axis == free_axis ? other : hk_dims_merge(*dim, other);
    }
    return hk_shape_check(node->shape);
}

/* --- Selecting ---------------------------------------------------------------------------------------- */

static husk_status infer_selection(husk_tensor *node) {
    int64_t axis = attrs_of(node)->axis;
    const husk_tensor *indices = node->inputs[1];
    HK_TRY(hk_axis_check(axis, node->shape.rank));
    HK_TRY(check_indices(indices));
    if (node->shape.dims[axis] == 0 && hk_count(indices) > 0)
        return hk_fail(HUSK_ERR_SHAPE, "an empty axis has nothing to select");
    if (node->op == &hk_op_take_along) return match_indices(node, indices, axis);
    return hk_shape_splice(&node->shape, (int)axis, 1, indices->shape);
}

static husk_tensor *selection_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    husk_tensor *x = node->inputs[index], *indices = node->inputs[1];
    if (hk_count(node) == 0) return hk_full_like(x, 0);

    hk_gather_attrs attrs = *attrs_of(node);
    attrs.size = x->shape.dims[attrs.axis];
    if (node->op == &hk_op_gather) {
        husk_shape selected = x->shape;
        selected.dims[attrs.axis] = hk_count(indices);
        dy = husk_reshape(dy, selected);
        indices = husk_reshape(indices, HUSK_SHAPE(hk_count(indices)));
    }
    return hk_node(&hk_op_scatter_add, &attrs, dy, indices);
}

#define INDEXED(name_, class_, inputs, infer_)                                                               \
    .name = (name_), .op_class = (class_), .input_count = (inputs), .attr_bytes = sizeof(hk_gather_attrs),   \
    .infer = (infer_)

const hk_op hk_op_gather = {INDEXED("gather", HK_KERNEL, 2, infer_selection), .gradient = selection_gradient};
const hk_op hk_op_take_along = {INDEXED("take_along", HK_KERNEL, 2, infer_selection),
                                .gradient = selection_gradient};

static husk_tensor *select_along(const hk_op *op, husk_tensor *x, husk_tensor *indices, int axis,
                                 bool from_end) {
    if (!x) return hk_no_tensor();
    if (hk_axis_normalize(axis, x->shape.rank, &axis)) return hk_refused(x, op->name);
    return hk_node(op, (&(hk_gather_attrs){.axis = axis, .from_end = from_end}), x, indices);
}

husk_tensor *husk_gather(husk_tensor *x, husk_tensor *indices, int axis) {
    return select_along(&hk_op_gather, x, indices, axis, true);
}

husk_tensor *husk_gather_rows(husk_tensor *table, husk_tensor *indices) {
    return select_along(&hk_op_gather, table, indices, 0, false);
}

husk_tensor *husk_take_along(husk_tensor *x, husk_tensor *indices, int axis) {
    return select_along(&hk_op_take_along, x, indices, axis, true);
}

/* --- Summing back ------------------------------------------------------------------------------------- */

static husk_status infer_sums(husk_tensor *node) {
    const hk_gather_attrs *attrs = attrs_of(node);
    HK_TRY(hk_axis_check(attrs->axis, node->shape.rank));
    if (!hk_is_float(node->dtype) || attrs->size < 0)
        return hk_fail(HUSK_ERR_ARGUMENT, "it sums floats into an axis of a known size");
    for (int i = 1; i < node->input_count; i++) {
        const husk_tensor *indices = node->inputs[i];
        HK_TRY(check_indices(indices));
        if (indices->shape.rank != 1)
            HK_TRY(match_indices(node, indices, -1));
        else if (!hk_dims_agree(indices->shape.dims[0], node->shape.dims[attrs->axis]))
            return hk_fail(HUSK_ERR_SHAPE, "the axis needs one index for each element");
    }
    node->shape.dims[attrs->axis] = attrs->size;
    return hk_shape_check(node->shape);
}

static husk_tensor *scatter_gradient(husk_tensor *node, husk_tensor *dy, int index) {
    (void)index;
    husk_tensor *indices = node->inputs[1];
    const hk_op *op = indices->shape.rank == 1 ? &hk_op_gather : &hk_op_take_along;
    return select_along(op, dy, indices, (int)attrs_of(node)->axis, attrs_of(node)->from_end != 0);
}

static husk_tensor *decompose_scatter(husk_tensor *node) {
    const hk_gather_attrs *attrs = attrs_of(node);
    husk_tensor *values = node->inputs[0];
    if (hk_count(values) == 0) return hk_full_like(node, 0);

    husk_tensor *indices = husk_cast(node->inputs[1], HUSK_I64);
    if (attrs->from_end) {
        husk_tensor *negative = husk_lt(indices, husk_scalar(indices, 0));
        indices = husk_where(negative, husk_add(indices, husk_scalar(indices, (double)attrs->size)), indices);
    }
    int axis = node->inputs[1]->shape.rank == 1 ? 0 : (int)attrs->axis;
    husk_tensor *positions = NULL;
    husk_tensor *sorted = husk_bottom_k(indices, values->shape.dims[attrs->axis], axis, &positions);
    return hk_node(&hk_op_segment_sum, attrs, values, sorted, positions);
}

const hk_op hk_op_scatter_add = {INDEXED("scatter_add", HK_COMPOSITE, 2, infer_sums),
                                 .gradient = scatter_gradient, .decompose = decompose_scatter};
const hk_op hk_op_segment_sum = {INDEXED("segment_sum", HK_KERNEL, 3, infer_sums)};

husk_tensor *hk_scatter_add(husk_tensor *values, husk_tensor *indices, int axis, int64_t size) {
    return hk_node(&hk_op_scatter_add, (&(hk_gather_attrs){.axis = axis, .size = size}), values, indices);
}

/* --- One-hot ------------------------------------------------------------------------------------------ */

static husk_status infer_one_hot(husk_tensor *node) {
    HK_TRY(check_indices(node->inputs[0]));
    if (attrs_of(node)->size < 1) return hk_fail(HUSK_ERR_ARGUMENT, "there must be at least one class");
    node->dtype = HUSK_F32;
    return hk_shape_splice(&node->shape, node->shape.rank, 0, HUSK_SHAPE(attrs_of(node)->size));
}

const hk_op hk_op_one_hot = {INDEXED("one_hot", HK_KERNEL, 1, infer_one_hot)};

husk_tensor *husk_one_hot(husk_tensor *indices, int64_t classes) {
    return hk_node(&hk_op_one_hot, &(hk_gather_attrs){.size = classes}, indices);
}

/* Files cannot name the segment sum: its kernels trust the positions. */
hk_op_list hk_gather_ops = {&hk_op_gather, &hk_op_take_along, &hk_op_scatter_add, &hk_op_one_hot, NULL};
