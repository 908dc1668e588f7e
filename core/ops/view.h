/* Ops that move no data. */
#ifndef HK_OPS_VIEW_H
#define HK_OPS_VIEW_H

#include "core/graph.h"

/* To the given shape, in which one HUSK_UNKNOWN stands for the rest. */
extern const hk_op hk_op_reshape;
/* To the given shape, by NumPy's rules. */
extern const hk_op hk_op_broadcast;

/* Dimension i of the result is dimension order[i] of the input. */
typedef struct hk_permute_attrs {
    int64_t order[HUSK_MAX_RANK];
} hk_permute_attrs;
extern const hk_op hk_op_permute;

/* Python's [start:stop:step] along one axis. */
typedef struct hk_slice_attrs {
    int64_t axis, start, stop, step;
} hk_slice_attrs;
extern const hk_op hk_op_slice;

extern hk_op_list hk_view_ops;

#endif
