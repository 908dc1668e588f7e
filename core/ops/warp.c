#include "core/ops/warp.h"

static husk_status infer_warp(husk_tensor *node) {
    const hk_warp_attrs *attrs = node->attrs;
    const husk_tensor *pictures = node->inputs[0], *maps = node->inputs[1];
    if (pictures->dtype != HUSK_F32 && pictures->dtype != HUSK_I32 && pictures->dtype != HUSK_U8)
        return hk_fail(HUSK_ERR_ARGUMENT, "the pictures must be f32, i32 or u8");
    if (pictures->shape.rank != 4 || maps->dtype != HUSK_F32 || maps->shape.rank != 2 ||
        maps->shape.dims[1] < HK_MAP_COLUMNS || !hk_dims_agree(maps->shape.dims[0], pictures->shape.dims[0]))
        return hk_fail(HUSK_ERR_SHAPE, "it takes pictures [n, c, h, w] and f32 maps [n, %d]", HK_MAP_COLUMNS);
    if (attrs->height < 1 || attrs->width < 1) return hk_fail(HUSK_ERR_SHAPE, "the result has no pixels");
    node->dtype = HUSK_F32;
    node->shape.dims[2] = attrs->height;
    node->shape.dims[3] = attrs->width;
    return hk_shape_check(node->shape);
}

const hk_op hk_op_warp = {.name = "warp",
                          .op_class = HK_KERNEL,
                          .input_count = 2,
                          .attr_bytes = sizeof(hk_warp_attrs),
                          .infer = infer_warp};
