/* Non-maximum suppression. */
#ifndef HK_OPS_SUPPRESS_H
#define HK_OPS_SUPPRESS_H

#include "core/graph/graph.h"

typedef struct hk_suppress_attrs {
    int64_t capacity; /* or 0 for as many as there are boxes */
} hk_suppress_attrs;

enum {
    HK_SUPPRESS_BOXES,
    HK_SUPPRESS_SCORES,
    HK_SUPPRESS_CLASSES,
    HK_SUPPRESS_IOU_THRESHOLD,
    HK_SUPPRESS_SCORE_THRESHOLD
};

/* (boxes [n, m, 4], scores [n, lists, m], i32 classes [n, m] or one for all, two scalars) -> i64 [n, lists,
 * capacity], as husk_non_max_suppression() gives it for each list of scores. Overlaps are computed in f32. */
extern const hk_op hk_op_suppress;

#endif
