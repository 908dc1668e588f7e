/* To and from the block types. */
#include "core/ops/quantize.h"

#include "core/base/blocks.h"
#include "device/reference/reference.h"

static husk_status quantize(const hk_evaluation *e) {
    husk_dtype dtype = e->node->dtype;
    int64_t length = e->node->inputs[0]->shape.dims[e->node->shape.rank - 1];
    int64_t per_row = hk_blocks_per_row(e->node), size = hk_block_bytes(dtype);
    for (int64_t block = 0; block < hk_count(e->node) / HK_BLOCK_ELEMENTS; block++) {
        int64_t column = block % per_row * HK_BLOCK_ELEMENTS;
        const hk_scalar *from = e->inputs[0] + block / per_row * length + column;
        float values[HK_BLOCK_ELEMENTS] = {0};
        uint8_t bytes[HK_MAX_BLOCK_BYTES];
        hk_scalars_store(values, from, HUSK_F32, hk_min(length - column, HK_BLOCK_ELEMENTS));
        hk_quantize_row(dtype, values, HK_BLOCK_ELEMENTS, bytes);
        hk_scalars_load(e->result + block * size, bytes, dtype, size);
    }
    return HUSK_OK;
}

static husk_status dequantize(const hk_evaluation *e) {
    const husk_tensor *blocks = e->node->inputs[0];
    int64_t length = hk_row_length(e->node), per_row = hk_blocks_per_row(blocks);
    for (int64_t block = 0; block < hk_count(blocks) / HK_BLOCK_ELEMENTS; block++) {
        int64_t column = block % per_row * HK_BLOCK_ELEMENTS;
        float values[HK_BLOCK_ELEMENTS];
        hk_dequantize_scalars(blocks->dtype, e->inputs[0] + block * hk_block_bytes(blocks->dtype), values);
        hk_scalars_load(e->result + block / per_row * length + column, values, HUSK_F32,
                        hk_min(length - column, HK_BLOCK_ELEMENTS));
    }
    return HUSK_OK;
}

const hk_reference_kernel hk_reference_quantize[] = {
    {&hk_op_quantize, quantize}, {&hk_op_dequantize, dequantize}, {NULL, NULL}};
