/* Selecting by index, and its adjoint. Indices are of any integer type; one that is out of range raises
 * HK_FAULT_INDEX and selects zero. */
#ifndef HK_OPS_GATHER_H
#define HK_OPS_GATHER_H

#include "core/graph/graph.h"

typedef struct hk_gather_attrs {
    int64_t axis;
    int64_t from_end; /* whether a negative index counts from the end */
    int64_t size;     /* of the result's axis, for the sums */
} hk_gather_attrs;

/* (x, indices) -> x with the axis replaced by the dimensions of `indices` */
extern const hk_op hk_op_gather;
/* (x, indices of x's shape but along the axis) -> one element for each index */
extern const hk_op hk_op_take_along;

/* The adjoint of both, a composite: (floats, indices) -> the sum of the values sent to each position along
 * the axis, in their order. The indices are a vector along the axis, or have the values' shape. */
extern const hk_op hk_op_scatter_add;
/* What that becomes, so that no sum needs an atomic: (floats, i64 indices sorted along the axis, the i64
 * position that each had before). Indices out of range are left out. */
extern const hk_op hk_op_segment_sum;

/* (indices) -> f32, with a last axis of attribute `size`. */
extern const hk_op hk_op_one_hot;

husk_tensor *hk_scatter_add(husk_tensor *values, husk_tensor *indices, int axis, int64_t size);

#endif
