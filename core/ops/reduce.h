/* The one reduction that all others are built from. */
#ifndef HK_OPS_REDUCE_H
#define HK_OPS_REDUCE_H

#include "core/graph/graph.h"

/* Stored in files. Extremes pass NaN on, and refuse to reduce nothing. */
typedef enum hk_reduce_kind {
    HK_REDUCE_SUM = 0, /* sum, max and min keep the type, which is not bool */
    HK_REDUCE_MAX = 1,
    HK_REDUCE_MIN = 2,
    HK_REDUCE_VARIANCE = 3, /* floats; the mean squared distance from the mean, in one stable pass */
    HK_REDUCE_ARGMAX = 4,   /* i64, over one axis; the first of equals, or the first NaN */
    HK_REDUCE_ARGMIN = 5
} hk_reduce_kind;

typedef struct hk_reduce_attrs {
    int64_t kind;
    int64_t axes; /* a bit for each; not zero by the time it reaches a device */
    int64_t keep_dims;
} hk_reduce_attrs;
extern const hk_op hk_op_reduce;

/* A composite of floats with the same attributes, whose kind is HK_REDUCE_SUM: the sum over the count. */
extern const hk_op hk_op_mean;
/* The same for the product of numbers. */
extern const hk_op hk_op_product;

husk_tensor *hk_reduce(husk_tensor *x, hk_reduce_kind kind, int64_t axes, bool keep_dims);

/* Undoes broadcasting: sums a concrete `x` down to `shape`. */
husk_tensor *hk_sum_to(husk_tensor *x, const husk_tensor *like);

/* Whether `node` reduces images [n, c, h, w] to one value for each channel. */
static inline bool hk_reduces_to_channels(const husk_tensor *node) {
    const int64_t all_but_channels = 0xd;
    return node->op == &hk_op_reduce && node->inputs[0]->shape.rank == 4 &&
           ((const hk_reduce_attrs *)node->attrs)->axes == all_but_channels;
}

#endif
