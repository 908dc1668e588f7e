/* To and from the block types. An op on quantized weights is recorded as the float op on a dequantized
 * tensor, which defines its value and its gradient. Devices rewrite such pairs into kernels that read blocks.
 */
#ifndef HK_OPS_QUANTIZE_H
#define HK_OPS_QUANTIZE_H

#include "core/graph/graph.h"

typedef struct hk_quantize_attrs {
    int64_t dtype;
} hk_quantize_attrs;
/* (f32 [..., n]) -> blocks [..., n rounded up] */
extern const hk_op hk_op_quantize;

/* The dimensions that a row unfolds into. They leave out less than a block, which is padding. */
typedef struct hk_dequantize_attrs {
    int64_t rank;
    int64_t dims[HUSK_MAX_RANK];
} hk_dequantize_attrs;
/* (blocks [..., n]) -> f32 [..., dims] */
extern const hk_op hk_op_dequantize;

husk_status hk_check_block_type(int64_t dtype);

/* The values in a row of a dequantize node, without the padding. */
static inline int64_t hk_row_length(const husk_tensor *node) {
    return hk_shape_product(node->shape, node->inputs[0]->shape.rank - 1, node->shape.rank);
}

static inline int64_t hk_blocks_per_row(const husk_tensor *blocks) {
    return blocks->shape.dims[blocks->shape.rank - 1] / HK_BLOCK_ELEMENTS;
}

#endif
