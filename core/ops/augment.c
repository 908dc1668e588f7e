#include "core/ops/augment.h"

static bool is_rows_of(const husk_tensor *x, int64_t rows, int64_t columns) {
    return x->dtype == HUSK_F32 && x->shape.rank == 2 && hk_dims_agree(x->shape.dims[0], rows) &&
           x->shape.dims[1] == columns;
}

static husk_status infer_draws(husk_tensor *node) {
    int64_t rows = node->shape.dims[0];
    if (node->input_count < 1 || node->input_count > 2 ||
        !is_rows_of(node->inputs[0], rows, HK_DRAW_UNIFORMS) ||
        (node->input_count == 2 && !is_rows_of(node->inputs[1], rows, 2)))
        return hk_fail(HUSK_ERR_SHAPE, "it takes f32 uniforms [n, %d], and extents [n, 2]", HK_DRAW_UNIFORMS);
    node->shape.dims[1] = HK_DRAW_COLUMNS;
    return HUSK_OK;
}

const hk_op hk_op_draw_augmentation = {.name = "draw_augmentation",
                                       .op_class = HK_KERNEL,
                                       .input_count = HK_ANY_INPUTS,
                                       .attr_bytes = sizeof(hk_draw_attrs),
                                       .infer = infer_draws};

static husk_status infer_moved_boxes(husk_tensor *node) {
    int64_t *dims = node->shape.dims;
    if (node->dtype != HUSK_F32 || node->shape.rank != 3 || dims[1] < 0 || dims[2] != HK_BOX_COLUMNS ||
        !is_rows_of(node->inputs[1], dims[0], HK_DRAW_COLUMNS))
        return hk_fail(HUSK_ERR_SHAPE, "it takes f32 boxes [n, count, %d], and draws [n, %d]", HK_BOX_COLUMNS,
                       HK_DRAW_COLUMNS);
    dims[1] *= ((const hk_move_boxes_attrs *)node->attrs)->pictures;
    return hk_shape_check(node->shape);
}

const hk_op hk_op_move_boxes = {.name = "move_boxes",
                                .op_class = HK_KERNEL,
                                .input_count = 2,
                                .attr_bytes = sizeof(hk_move_boxes_attrs),
                                .infer = infer_moved_boxes};
