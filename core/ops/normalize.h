/* Layer norm and RMS norm, without their weight and bias, which become the kernel's epilogue. */
#ifndef HK_OPS_NORMALIZE_H
#define HK_OPS_NORMALIZE_H

#include "core/graph/graph.h"

typedef struct hk_normalize_attrs {
    int64_t dimensions; /* how many of the last form a row; 1 by the time it reaches a device */
    int64_t centres;    /* whether the mean is taken off first, as in layer norm */
    double epsilon;
} hk_normalize_attrs;

/* (f32 x) -> each row over the root of its mean square plus epsilon. */
extern const hk_op hk_op_normalize;
/* (x, dy) -> dx */
extern const hk_op hk_op_normalize_grad;

/* For the rules that lower a product or a quotient: the fused op if `node` spells it out, or else `node`. */
husk_tensor *hk_fuse_normalization(husk_tensor *node);

#endif
