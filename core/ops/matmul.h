/* The matrix product. */
#ifndef HK_OPS_MATMUL_H
#define HK_OPS_MATMUL_H

#include "core/graph/graph.h"

/* [batch..., m, k] times [batch..., k, n]. Transposes and broadcast batches are views of its operands.
 * By the time it reaches a device, both are f32, have equal batch dimensions, and k is not zero. */
extern const hk_op hk_op_matmul;

#endif
