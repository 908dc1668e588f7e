/* A matrix product that no tuned kernel takes. CLBlast runs it, or where that is missing, plain loops do. */
#ifndef HK_CL_LAST_RESORT_H
#define HK_CL_LAST_RESORT_H

#include "device/opencl/codegen/kernel.h"

typedef struct hk_cl_gemm_attrs {
    int64_t transposed[2];
    int64_t m, n, k;
} hk_cl_gemm_attrs;

/* How one of the two operands lies in memory: the elements from one stored row, and one matrix, to the next.
 */
typedef struct hk_cl_gemm_operand {
    bool is_transposed;
    int64_t leading, stride;
} hk_cl_gemm_operand;

static inline hk_cl_gemm_operand hk_cl_gemm_operand_of(const husk_tensor *node, int index) {
    const hk_cl_gemm_attrs *attrs = node->attrs;
    int64_t rows = index == 0 ? attrs->m : attrs->k, columns = index == 0 ? attrs->k : attrs->n;
    return (hk_cl_gemm_operand){attrs->transposed[index], attrs->transposed[index] ? rows : columns,
                                hk_count(node->inputs[index]) > rows * columns ? rows * columns : 0};
}

/* Any convolution becomes im2col and such a product. */
extern const hk_cl_kernel_group hk_cl_conv_as_matmul_group;
extern const hk_cl_kernel_group hk_cl_last_resort_group;

#endif
