/* What the builders of several operators share. */
#include "io/onnx/import/operators/operators.h"

#include "core/ops/leaf.h"
#include "husk/math.h"
#include "husk/shape.h"

husk_tensor *hk_onnx_positions(hk_onnx_node *node, husk_tensor *x, int axis) {
    if (!x) return NULL;
    int64_t size = x->shape.dims[axis];
    if (size != HUSK_UNKNOWN) return hk_iota(node->graph, HUSK_I64, HUSK_SHAPE(size), 0);
    hk_onnx_argument range[] = {hk_onnx_counting(node, 1, 0, 0),
                                hk_onnx_argument_from(husk_axis_size(x, axis)),
                                hk_onnx_counting(node, 1, 1, 0)};
    return hk_onnx_dynamic(&hk_op_range_by, NULL, NULL, range);
}

husk_tensor *hk_onnx_along(husk_tensor *vector, int axis, int rank) {
    husk_axes after = {.count = rank - axis - 1};
    for (int i = 0; i < after.count; i++) after.axes[i] = i + 1;
    return husk_unsqueeze(vector, after);
}

hk_onnx_argument hk_onnx_required(hk_onnx_node *node, int input, const char *attribute) {
    hk_onnx_argument argument = hk_onnx_argument_of(node, input, attribute);
    if (!argument.tensor && node->graph->status == HUSK_OK) hk_onnx_fail(node, "lacks its %s", attribute);
    return argument;
}

husk_tensor *hk_onnx_scaled(husk_tensor *x, double factor) {
    return factor == 1 ? x : husk_mul(x, husk_scalar(x, factor));
}

husk_tensor *hk_onnx_plus(husk_tensor *x, double term) {
    return term == 0 ? x : husk_add(x, husk_scalar(x, term));
}

husk_tensor *hk_onnx_checked_indices(hk_onnx_node *node, husk_tensor *x, int axis, husk_tensor *indices) {
    hk_onnx_works_along(node, x, axis);
    return husk_gather(hk_onnx_positions(node, x, axis), indices, 0);
}

husk_tensor *hk_onnx_select(husk_tensor *x, int axis, int64_t position) {
    return husk_squeeze(husk_slice(x, axis, position, position == -1 ? HUSK_END : position + 1, 1),
                        HUSK_AXES(axis));
}

void hk_onnx_add_dim(hk_onnx_dims *dims, int64_t size) {
    if (dims->known.count < HK_MAX_NUMBERS) dims->known.scalars[dims->known.count++].i = size;
}

void hk_onnx_add_dims_of(hk_onnx_dims *dims, husk_tensor *x, int first, int end) {
    for (int axis = first; x && axis < end && dims->known.count < HK_MAX_NUMBERS; axis++) {
        dims->known.open[dims->known.count] = x->shape.dims[axis] < 0;
        if (x->shape.dims[axis] < 0) dims->sizes[dims->known.count] = husk_axis_size(x, axis);
        hk_onnx_add_dim(dims, x->shape.dims[axis]);
    }
}

static husk_tensor *with_dims(const hk_op *op, husk_tensor *x, const hk_onnx_dims *dims) {
    if (!x) return NULL;
    if (dims->known.count == 0) return op == &hk_op_reshape_by ? husk_reshape(x, HUSK_SCALAR) : x;
    husk_tensor *sizes[HK_MAX_NUMBERS];
    for (int i = 0; i < dims->known.count; i++)
        sizes[i] = dims->known.open[i] ? dims->sizes[i]
                                       : hk_fill(x->graph, HUSK_I64, HUSK_SCALAR, dims->known.scalars[i]);
    hk_onnx_argument target = {husk_stack(dims->known.count, sizes, 0), dims->known};
    return hk_onnx_dynamic(op, &(hk_dynamic_attrs){.flag = true}, x, &target);
}

husk_tensor *hk_onnx_reshaped(husk_tensor *x, const hk_onnx_dims *dims) {
    return with_dims(&hk_op_reshape_by, x, dims);
}

husk_tensor *hk_onnx_expanded(husk_tensor *x, const hk_onnx_dims *dims) {
    return with_dims(&hk_op_expand_by, x, dims);
}

husk_tensor *hk_onnx_reshaped_like(husk_tensor *x, husk_tensor *like) {
    hk_onnx_dims dims = {0};
    hk_onnx_add_dims_of(&dims, like, 0, like ? like->shape.rank : 0);
    return like ? hk_onnx_reshaped(x, &dims) : NULL;
}

husk_tensor *hk_onnx_unflattened(husk_tensor *x, int axis, int64_t outer, int64_t inner) {
    if (!x) return NULL;
    int64_t size = x->shape.dims[axis];
    if (size >= 0 && outer == -1 && inner > 0) outer = size / inner;
    if (size >= 0 && inner == -1 && outer > 0) inner = size / outer;
    hk_onnx_dims dims = {0};
    hk_onnx_add_dims_of(&dims, x, 0, axis);
    hk_onnx_add_dim(&dims, outer);
    hk_onnx_add_dim(&dims, inner);
    hk_onnx_add_dims_of(&dims, x, axis + 1, x->shape.rank);
    return hk_onnx_reshaped(x, &dims);
}

husk_tensor *hk_onnx_as_matrix(husk_tensor *x, int split) {
    if (!x) return NULL;
    int rank = x->shape.rank;
    if (split == 1 && rank > 1) return husk_flatten(x);
    x = split == rank ? husk_unsqueeze(x, HUSK_AXES(rank)) : husk_flatten_axes(x, split, -1);
    return split == 0 ? husk_unsqueeze(x, HUSK_AXES(0)) : husk_flatten_axes(x, 0, split - 1);
}
