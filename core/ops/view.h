/* Ops that move no data. */
#ifndef HK_OPS_VIEW_H
#define HK_OPS_VIEW_H

#include "core/graph/graph.h"

/* To the given shape, in which one HUSK_UNKNOWN stands for the rest. */
extern const hk_op hk_op_reshape;
/* Against the given shape, by NumPy's rules: a 1 on either side takes the other's size. */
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

/* Composites that become reshapes once the sizes are known. */
typedef struct hk_flatten_attrs {
    int64_t first, last; /* the axes to merge, both included */
} hk_flatten_attrs;
extern const hk_op hk_op_flatten;

typedef struct hk_axes_attrs {
    int64_t axes; /* a bit for each: of the input, but for hk_op_unsqueeze of the result */
} hk_axes_attrs;
extern const hk_op hk_op_squeeze, hk_op_unsqueeze;

/* A composite: the product of the sizes of some axes, as an i64 scalar. */
extern const hk_op hk_op_size;

/* The positions that a slice takes from an axis of `size`. With fewer than two, `step` is 1. */
typedef struct hk_range {
    int64_t first, step, count;
} hk_range;
hk_range hk_slice_range(const hk_slice_attrs *slice, int64_t size);

/* Whether `x` is a view that swaps the last two axes of its input. */
bool hk_is_transposed(const husk_tensor *x);

#endif
