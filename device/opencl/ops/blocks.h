/* Kernels on ggml's blocks. What their rewrites leave is dequantized into a temporary on each run. */
#ifndef HK_CL_BLOCKS_H
#define HK_CL_BLOCKS_H

#include "core/ops/quantize.h"
#include "device/opencl/codegen/kernel.h"

extern const hk_cl_kernel_group hk_cl_blocks_group, hk_cl_quantized_matvec_group;

/* Whether `tensor` is a matrix that was dequantized row for row. */
static inline bool hk_is_dequantized_matrix(const husk_tensor *tensor) {
    return tensor->op == &hk_op_dequantize && tensor->shape.rank == 2 && tensor->inputs[0]->shape.rank == 2;
}

/* hk_cl_begin(), with what kernels/ops/blocks.cl needs, and BLOCKS for the blocks in a row. */
hk_cl_builder *hk_cl_begin_blocks(const hk_cl_job *job, const char *source, husk_dtype dtype,
                                  int64_t per_row);

#endif
