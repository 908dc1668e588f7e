/* Shapes seen along one axis, or under a mask with a bit for each axis. */
#ifndef HK_OPS_AXES_H
#define HK_OPS_AXES_H

#include "core/base/shape.h"

/* A concrete shape as [outer, length, inner] around an axis. */
typedef struct hk_lanes {
    int64_t outer, length, inner;
} hk_lanes;
hk_lanes hk_lanes_of(husk_shape shape, int64_t axis);

/* The row-major offset at which lane number `lane` starts; its elements lie `inner` apart. */
static inline int64_t hk_lane_start(hk_lanes lanes, int64_t lane) {
    return lane / lanes.inner * lanes.length * lanes.inner + lane % lanes.inner;
}

static inline bool hk_has_axis(int64_t mask, int axis) {
    return (mask >> axis & 1) != 0;
}

/* For attributes, which may come from a file: an axis in [0, rank), and a mask of such axes. */
husk_status hk_axis_check(int64_t axis, int rank);
husk_status hk_mask_check(int64_t mask, int rank);

/* The shape without the masked axes, or with `keep` the one in which they are 1. */
husk_shape hk_shape_reduced(husk_shape shape, int64_t mask, bool keep);
/* The product of the masked dimensions, or HUSK_UNKNOWN. */
int64_t hk_masked_count(husk_shape shape, int64_t mask);

/* Replaces `removed` dimensions from `at` on by those of `inserted`. Fails if the result is too large. */
husk_status hk_shape_splice(husk_shape *shape, int at, int removed, husk_shape inserted);

#endif
