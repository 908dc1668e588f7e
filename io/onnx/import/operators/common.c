/* What the builders of several operators share. */
#include "io/onnx/import/operators/operators.h"

#include "core/ops/leaf.h"
#include "husk/shape.h"

husk_tensor *hk_onnx_positions(hk_onnx_node *node, husk_tensor *x, int axis) {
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
