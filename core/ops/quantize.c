#include "core/ops/quantize.h"

#include <inttypes.h>

#include "core/ops/axes.h"
#include "core/ops/promote.h"
#include "husk/math.h"
#include "husk/quantize.h"

husk_status hk_check_block_type(int64_t dtype) {
    if (dtype == HUSK_Q8_0 || dtype == HUSK_Q4_0) return HUSK_OK;
    return hk_fail(HUSK_ERR_ARGUMENT, "the block types are q8_0 and q4_0");
}

static husk_status infer_quantize(husk_tensor *node) {
    int64_t dtype = ((const hk_quantize_attrs *)node->attrs)->dtype;
    int last = node->shape.rank - 1;
    HK_TRY(hk_check_block_type(dtype));
    if (node->dtype != HUSK_F32)
        return hk_fail(HUSK_ERR_ARGUMENT, "it takes floats, not %s", husk_dtype_name(node->dtype));
    if (last < 0 || node->shape.dims[last] < 0)
        return hk_fail(HUSK_ERR_SHAPE, "it needs rows of a known size");
    node->dtype = (husk_dtype)dtype;
    node->shape.dims[last] = hk_round_up(node->shape.dims[last], HK_BLOCK_ELEMENTS);
    return HUSK_OK;
}

static husk_status infer_dequantize(husk_tensor *node) {
    const hk_dequantize_attrs *attrs = node->attrs;
    if (!hk_is_quantized(node->dtype))
        return hk_fail(HUSK_ERR_ARGUMENT, "it takes q8_0 or q4_0, not %s", husk_dtype_name(node->dtype));
    if (attrs->rank < 1 || attrs->rank > HUSK_MAX_RANK)
        return hk_fail(HUSK_ERR_SHAPE, "a row cannot have %" PRId64 " dimensions", attrs->rank);
    husk_shape row = husk_shape_of((int)attrs->rank, attrs->dims);
    HK_TRY(hk_shape_check(row));
    int64_t length = husk_shape_count(row), stored = node->shape.dims[node->shape.rank - 1];
    if (length < 0 || hk_round_up(length, HK_BLOCK_ELEMENTS) != stored)
        return hk_fail(HUSK_ERR_SHAPE, "rows of %s are not stored as %" PRId64 " values",
                       hk_shape_text(row).chars, stored);
    node->dtype = HUSK_F32;
    return hk_shape_splice(&node->shape, node->shape.rank - 1, 1, row);
}

const hk_op hk_op_quantize = {.name = "quantize",
                              .op_class = HK_KERNEL,
                              .input_count = 1,
                              .attr_bytes = sizeof(hk_quantize_attrs),
                              .blocks = true,
                              .infer = infer_quantize};

const hk_op hk_op_dequantize = {.name = "dequantize",
                                .op_class = HK_KERNEL,
                                .input_count = 1,
                                .attr_bytes = sizeof(hk_dequantize_attrs),
                                .blocks = true,
                                .infer = infer_dequantize};

hk_op_list hk_quantize_ops = {&hk_op_quantize, &hk_op_dequantize, NULL};

husk_tensor *husk_quantize(husk_tensor *x, husk_dtype dtype) {
    if (x && hk_is_float(x->dtype)) x = husk_cast(x, HUSK_F32);
    return hk_node(&hk_op_quantize, &(hk_quantize_attrs){dtype}, x);
}

husk_tensor *husk_dequantize(husk_tensor *blocks) {
    return husk_dequantize_as(blocks, husk_tensor_shape(blocks));
}

husk_tensor *husk_dequantize_as(husk_tensor *blocks, husk_shape shape) {
    if (!blocks) return hk_no_tensor();
    if (hk_shape_check(shape) != HUSK_OK) return hk_refused(blocks, "dequantize");
    int leading = (int)hk_max(blocks->shape.rank - 1, 0);
    if (shape.rank < blocks->shape.rank ||
        !hk_shape_equal(husk_shape_of(leading, shape.dims), husk_shape_of(leading, blocks->shape.dims))) {
        hk_set_error(HUSK_ERR_SHAPE, "%s does not have the same rows", hk_shape_text(shape).chars);
        return hk_refused(blocks, "dequantize");
    }
    hk_dequantize_attrs attrs = {.rank = shape.rank - leading};
    for (int i = 0; i < attrs.rank; i++) attrs.dims[i] = shape.dims[leading + i];
    return hk_node(&hk_op_dequantize, &attrs, blocks);
}
