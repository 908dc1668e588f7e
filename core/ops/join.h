/* Joining tensors, cutting them up and repeating them. */
#ifndef HK_OPS_JOIN_H
#define HK_OPS_JOIN_H

#include "core/graph/graph.h"

/* Any number of inputs of one type. By the time it reaches a device there are several, and none is empty. */
typedef struct hk_concat_attrs {
    int64_t axis;
} hk_concat_attrs;
extern const hk_op hk_op_concat;

/* A composite: one part of a split along an axis of open size. Where that is known, parts are slices. */
typedef struct hk_part_attrs {
    int64_t axis;
    int64_t index, count;       /* of an even split; otherwise `count` is 0 */
    int64_t start, stop, total; /* of a split by sizes, which add up to `total` */
} hk_part_attrs;
extern const hk_op hk_op_part;

/* A composite: copies side by side. */
typedef struct hk_repeat_attrs {
    int64_t times[HUSK_MAX_RANK];
} hk_repeat_attrs;
extern const hk_op hk_op_repeat;

#endif
