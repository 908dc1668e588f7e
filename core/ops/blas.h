/* The two composites that husk/blas.h needs beyond the other ops. */
#ifndef HK_OPS_BLAS_H
#define HK_OPS_BLAS_H

#include "core/graph/graph.h"

/* (x, like) -> x, once its last axes are seen to match those of `like`. Only recorded for open sizes. */
typedef struct hk_matched_attrs {
    int64_t axes;
    int64_t may_be_one; /* whether x may broadcast along them */
} hk_matched_attrs;
extern const hk_op hk_op_matched;

/* [..., n] -> [..., n, n] */
extern const hk_op hk_op_diag;

#endif
