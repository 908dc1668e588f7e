/* ggml's block formats on the host. A block is an f16 scale, then the codes of 32 values. */
#ifndef HK_BLOCKS_H
#define HK_BLOCKS_H

#include "core/base/dtype.h"

#define HK_BLOCK_SCALE_BYTES 2
#define HK_MAX_BLOCK_BYTES (HK_BLOCK_SCALE_BYTES + HK_BLOCK_ELEMENTS)

static inline int64_t hk_block_bytes(husk_dtype dtype) {
    return hk_unit_count(dtype, HUSK_SHAPE(HK_BLOCK_ELEMENTS));
}

/* A row of `count` values takes ceil(count / 32) blocks; the last is filled up with zeros. */
void hk_quantize_row(husk_dtype dtype, const float *values, int64_t count, void *blocks);
void hk_dequantize_row(husk_dtype dtype, const void *blocks, int64_t count, float *values);

/* For reference kernels: the 32 values of a block that is given as one scalar for each byte. */
void hk_dequantize_scalars(husk_dtype dtype, const hk_scalar *block, float *values);

#endif
