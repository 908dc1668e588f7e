/* The Kronecker product. */
#ifndef HK_OPS_KRON_H
#define HK_OPS_KRON_H

#include "core/graph.h"

/* Real matrices, or complex ones of rank 3 with a last axis of 2. What reaches a device is f32, and has a
 * right factor of 2 by 2; lowering turns every other case into maps. */
extern const hk_op hk_op_kron;

extern hk_op_list hk_kron_ops;

#endif
