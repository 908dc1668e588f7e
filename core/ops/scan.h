/* Ops that walk a whole axis: sorting, running sums and normalization. */
#ifndef HK_OPS_SCAN_H
#define HK_OPS_SCAN_H

#include "core/graph/graph.h"

/* (numbers) -> the i64 positions of the first k in a stable sort, in which NaN is the largest value and the
 * two zeros are equal. */
typedef struct hk_top_k_attrs {
    int64_t axis, k;
    int64_t smallest; /* rising instead of falling */
} hk_top_k_attrs;
extern const hk_op hk_op_top_k;

/* (f32 or i64) -> running sums */
typedef struct hk_cumsum_attrs {
    int64_t axis;
} hk_cumsum_attrs;
extern const hk_op hk_op_cumsum;

/* Stored in files. */
typedef enum hk_normalizer { HK_SOFTMAX = 0, HK_LOG_SOFTMAX = 1, HK_L2_NORMALIZE = 2 } hk_normalizer;

/* (f32) -> the softmax, log-softmax or L2 normalization of each lane along the axis. Files call it "rescale".
 */
typedef struct hk_softmax_attrs {
    int64_t kind, axis;
    double epsilon; /* for HK_L2_NORMALIZE */
} hk_softmax_attrs;
extern const hk_op hk_op_softmax;

/* The same value from reductions and maps, for shapes that a device's kernel does not suit. */
husk_tensor *hk_softmax_unfused(const husk_tensor *node);

#endif
