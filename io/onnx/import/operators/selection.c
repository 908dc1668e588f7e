/* Operators whose result is as long as the data makes it. Each marks what it keeps among a fixed capacity.
 * Only the count then decides a shape, behind a cut in the plan. */
#include "io/onnx/import/operators/operators.h"

#include "core/ops/cut.h"
#include "core/ops/suppress.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"

#include <math.h>

/* Exporters write the largest integer for "no limit". */
#define LARGEST_CAPACITY 4096

/* The row-major positions of the elements that are not zero. */
static husk_tensor *marked_positions(hk_onnx_node *node, husk_tensor *marks) {
    node->importer->needs_baked_batch = true;
    marks = husk_cast(husk_cast(husk_reshape(marks, HUSK_SHAPE(HUSK_UNKNOWN)), HUSK_BOOL), HUSK_U8);
    husk_tensor *count = husk_sum(marks, HUSK_ALL_AXES), *planned = hk_cut(count);
    hk_onnx_argument k = hk_onnx_argument_from(husk_reshape(planned, HUSK_SHAPE(1)));
    husk_tensor *positions = hk_onnx_dynamic(&hk_op_top_k_by, NULL, marks, &k);
    /* Two plans count. Should their rounding ever differ, this index is out of range, and the run faults. */
    husk_tensor *zero =
        husk_gather_rows(husk_full(node->graph, HUSK_I64, HUSK_SHAPE(1), 0), husk_sub(count, planned));
    return husk_add(positions, zero);
}

/* Row-major positions in `x` as one index for each axis. */
static void unravel(husk_tensor *x, int rank, husk_tensor *positions, husk_tensor **indices) {
    for (int axis = rank - 1; axis >= 0; axis--) {
        husk_tensor *size = husk_axis_size(x, axis), *outer = husk_div(positions, size);
        indices[axis] = husk_sub(positions, husk_mul(outer, size));
        positions = outer;
    }
}

static husk_tensor *build_non_zero(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0], *indices[HUSK_MAX_RANK];
    if (x->shape.rank == 0) return hk_onnx_unsupported(node, "NonZero of a scalar");
    unravel(x, x->shape.rank, marked_positions(node, x), indices);
    return husk_stack(x->shape.rank, indices, 0);
}

static husk_tensor *build_compress(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0], *positions = marked_positions(node, node->inputs[1]);
    if (!hk_onnx_attribute(node->message, "axis"))
        return husk_gather(husk_reshape(x, HUSK_SHAPE(HUSK_UNKNOWN)), positions, 0);
    int axis = hk_onnx_axis(node, x, 0);
    return axis < 0 ? NULL : husk_gather(x, positions, axis);
}

static husk_tensor *number_or(hk_onnx_node *node, int input, husk_dtype dtype, double fallback) {
    husk_tensor *given = node->inputs[input];
    return given ? husk_cast(husk_reshape(given, HUSK_SCALAR), dtype)
                 : husk_full(node->graph, dtype, HUSK_SCALAR, fallback);
}

static husk_tensor *corners_of(hk_onnx_node *node) {
    husk_tensor *boxes = husk_cast(node->inputs[0], HUSK_F32);
    if (!hk_onnx_int(node, "center_point_box", 0)) return boxes;
    husk_tensor *centre = husk_slice(boxes, -1, 0, 2, 1),
                *half = hk_onnx_scaled(husk_slice(boxes, -1, 2, 4, 1), 0.5);
    husk_tensor *corners[] = {husk_sub(centre, half), NULL};
    corners[1] = husk_add(centre, half);
    return husk_concat(2, corners, -1);
}

/* (image, class, box) for each box that stays. */
static husk_tensor *build_non_max_suppression(hk_onnx_node *node) {
    double limit;
    hk_suppress_attrs attrs = {
        hk_onnx_scalar(node, 2, &limit) && limit >= 1 && limit <= LARGEST_CAPACITY ? (int64_t)limit : 0};
    husk_tensor *boxes = corners_of(node), *scores = husk_cast(node->inputs[1], HUSK_F32),
                *one_class = husk_full(node->graph, HUSK_I32, HUSK_SCALAR, 0);
    husk_tensor *overlap = number_or(node, 3, HUSK_F32, 0), *least = number_or(node, 4, HUSK_F32, -INFINITY);
    husk_tensor *kept = hk_node(&hk_op_suppress, &attrs, boxes, scores, one_class, overlap, least),
                *columns[3];
    if (!kept) return NULL;
    husk_tensor *ranks = hk_onnx_positions(node, kept, 2),
                *is_allowed = husk_lt(ranks, number_or(node, 2, HUSK_I64, 0));
    husk_tensor *positions =
        marked_positions(node, husk_and(husk_ge(kept, husk_scalar(kept, 0)), is_allowed));
    unravel(kept, 3, positions, columns);
    columns[2] = husk_gather_rows(husk_flatten_axes(kept, 0, 2), positions);
    return husk_stack(3, columns, 1);
}

const hk_onnx_operator hk_onnx_selection_operators[] = {
    {"Compress", 2, 2, 0, "axis", .build = build_compress},
    {"NonMaxSuppression", 2, 5, 0, "center_point_box", .build = build_non_max_suppression},
    {"NonZero", 1, 1, .build = build_non_zero, .typed_by = HK_ONNX_OWN_TYPE},
    {0},
};
