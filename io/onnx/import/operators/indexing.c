/* Operators that read and write elements by their positions. */
#include "io/onnx/import/operators/operators.h"

#include "core/ops/scatter.h"
#include "husk/math.h"
#include "husk/shape.h"

static husk_tensor *build_gather(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0], *indices = node->inputs[1];
    int axis = hk_onnx_axis(node, x, 0);
    if (axis < 0) return NULL;
    double index, size = (double)x->shape.dims[axis];
    if (indices->shape.rank > 0 || hk_is_float(indices->dtype) || !hk_onnx_scalar(node, 1, &index) ||
        index < -size || index >= size)
        return husk_gather(x, indices, axis);
    /* One known index is a view. */
    return hk_onnx_select(x, axis, (int64_t)(index < 0 ? index + size : index));
}

/* Indices may cover only the start of the other axes. */
static husk_tensor *build_gather_elements(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0], *indices = node->inputs[1];
    int axis = hk_onnx_axis(node, x, 0);
    husk_shape shape = x->shape;
    for (int i = 0; i < shape.rank && i < indices->shape.rank; i++) {
        int64_t size = indices->shape.dims[i];
        if (i != axis && size >= 0 && size < shape.dims[i]) x = husk_slice(x, i, 0, size, 1);
    }
    return axis < 0 ? NULL : husk_take_along(x, indices, axis);
}

/* Tuples of `length` indices, from axis `first` on, as rows of hk_onnx_as_matrix(x, first + length). The axes
 * before `first` are a batch that the indices share. */
static husk_tensor *rows_of_tuples(hk_onnx_node *node, int64_t first, int *split) {
    husk_tensor *x = node->inputs[0], *tuples = node->inputs[1];
    int rank = tuples->shape.rank - 1;
    int64_t length = rank >= 0 ? tuples->shape.dims[rank] : 0;
    if (length < 1 || first < 0 || first > rank || first + length > x->shape.rank)
        return hk_onnx_fail(node, "its indices do not fit %s", hk_shape_text(x->shape).chars);
    *split = (int)(first + length);
    husk_tensor *row = NULL;
    for (int axis = 0; axis < *split; axis++) {
        husk_tensor *index =
            axis < first ? hk_onnx_along(hk_onnx_positions(node, x, axis), axis, rank)
                         : hk_onnx_checked_indices(node, x, axis, hk_onnx_select(tuples, rank, axis - first));
        row = axis ? husk_add(husk_mul(row, husk_axis_size(x, axis)), index) : index;
    }
    return row;
}

static husk_tensor *build_gather_nd(hk_onnx_node *node) {
    int split = 0;
    husk_tensor *rows = rows_of_tuples(node, hk_onnx_int(node, "batch_dims", 0), &split);
    return rows ? husk_gather_rows(husk_flatten_axes(node->inputs[0], 0, split - 1), rows) : NULL;
}

static husk_tensor *scatter_rows(hk_onnx_node *node, int split, husk_tensor *rows) {
    if (!rows) return NULL;
    if (node->inputs[2]->shape.rank != rows->shape.rank + node->inputs[0]->shape.rank - split)
        return hk_onnx_fail(node, "its updates do not fit its indices");
    int kind = hk_onnx_choice(node, "reduction", hk_onnx_scatter_reductions, HK_SCATTER_REPLACE);
    husk_tensor *table = hk_onnx_as_matrix(node->inputs[0], split),
                *updates = hk_onnx_as_matrix(node->inputs[2], rows->shape.rank);
    table = hk_scatter(table, updates, husk_reshape(rows, HUSK_SHAPE(HUSK_UNKNOWN)), (hk_scatter_kind)kind);
    return hk_onnx_reshaped_like(table, node->inputs[0]);
}

static husk_tensor *build_scatter_nd(hk_onnx_node *node) {
    int split = 0;
    husk_tensor *rows = rows_of_tuples(node, 0, &split);
    return scatter_rows(node, split, rows);
}

static husk_tensor *build_scatter_elements(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0], *indices = node->inputs[1], *element = NULL;
    int rank = x->shape.rank, along = hk_onnx_axis(node, x, 0);
    if (along < 0) return NULL;
    if (indices->shape.rank != rank)
        return hk_onnx_fail(node, "its indices do not fit %s", hk_shape_text(x->shape).chars);
    for (int axis = 0; axis < rank; axis++) {
        husk_tensor *index =
            axis == along ? indices : hk_onnx_along(hk_onnx_positions(node, indices, axis), axis, rank);
        if (axis == along || x->shape.dims[axis] != indices->shape.dims[axis] ||
            x->shape.dims[axis] == HUSK_UNKNOWN)
            index = hk_onnx_checked_indices(node, x, axis, index);
        element = axis ? husk_add(husk_mul(element, husk_axis_size(x, axis)), index) : index;
    }
    return scatter_rows(node, rank, element);
}

static husk_tensor *build_trilu(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0];
    int rank = x->shape.rank;
    if (rank < 2) return hk_onnx_fail(node, "takes matrices");
    hk_onnx_axes_from(node, x, rank - 2);
    husk_tensor *row = hk_onnx_along(hk_onnx_positions(node, x, rank - 2), 0, 2);
    husk_tensor *diagonal = husk_sub(hk_onnx_positions(node, x, rank - 1), row);
    husk_tensor *k = node->inputs[1] ? husk_reshape(node->inputs[1], HUSK_SCALAR) : husk_scalar(row, 0);
    husk_tensor *stays = (hk_onnx_int(node, "upper", 1) ? husk_ge : husk_le)(diagonal, k);
    return husk_where(stays, x, husk_full(node->graph, x->dtype, HUSK_SCALAR, 0));
}

/* An index out of range gives no hot element. */
static husk_tensor *build_one_hot(hk_onnx_node *node) {
    husk_tensor *indices = husk_cast(node->inputs[0], HUSK_I64), *values = node->inputs[2];
    int rank = node->inputs[0]->shape.rank + 1, axis;
    if (hk_axis_normalize(hk_onnx_int(node, "axis", -1), rank, &axis) != HUSK_OK)
        return hk_graph_failed(node->graph);
    hk_onnx_argument range[] = {hk_onnx_counting(node, 1, 0, 0), hk_onnx_argument_of(node, 1, NULL),
                                hk_onnx_counting(node, 1, 1, 0)};
    if (range[1].known.is_float) range[1] = hk_onnx_argument_from(husk_cast(range[1].tensor, HUSK_I64));
    husk_tensor *classes = hk_onnx_dynamic(&hk_op_range_by, NULL, NULL, range),
                *is_negative = husk_lt(indices, husk_scalar(indices, 0));
    indices = husk_unsqueeze(husk_where(is_negative, husk_add(indices, husk_axis_size(classes, 0)), indices),
                             HUSK_AXES(axis));
    husk_tensor *is_hot = husk_eq(indices, hk_onnx_along(classes, axis, rank)),
                *off = hk_onnx_select(values, 0, 0);
    return husk_where(is_hot, hk_onnx_select(values, 0, 1), off);
}

static husk_tensor *build_reverse_sequence(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0];
    int64_t time = hk_onnx_int(node, "time_axis", 0);
    if (x->shape.rank < 2 || (uint64_t)time > 1 || hk_onnx_int(node, "batch_axis", 1) != 1 - time)
        return hk_onnx_fail(node, "its first two axes must be the time and the batch");
    husk_tensor *step = hk_onnx_along(hk_onnx_positions(node, x, (int)time), (int)time, x->shape.rank);
    husk_tensor *length = hk_onnx_along(node->inputs[1], (int)(1 - time), x->shape.rank),
                *mirrored = husk_sub(hk_onnx_plus(length, -1), step);
    hk_onnx_dims dims = {0};
    hk_onnx_add_dims_of(&dims, x, 0, x->shape.rank);
    hk_onnx_works_along(node, x, time);
    return husk_take_along(x, hk_onnx_expanded(husk_where(husk_lt(step, length), mirrored, step), &dims),
                           (int)time);
}

const hk_onnx_operator hk_onnx_index_operators[] = {
    {"Gather", 2, 2, 1, "axis", .build = build_gather},
    {"GatherElements", 2, 2, 1, "axis", .build = build_gather_elements},
    {"GatherND", 2, 2, 1, "batch_dims", .build = build_gather_nd},
    {"OneHot", 3, 3, 0, "axis", .build = build_one_hot, .typed_by = 2},
    {"ReverseSequence", 2, 2, 0, "batch_axis time_axis", .build = build_reverse_sequence},
    {"Scatter", 3, 3, 0, "axis", .build = build_scatter_elements},
    {"ScatterElements", 3, 3, 0, "axis reduction", .build = build_scatter_elements},
    {"ScatterND", 3, 3, 0, "reduction", .build = build_scatter_nd},
    {"Trilu", 1, 2, 0, "upper", .build = build_trilu},
    {0},
};
