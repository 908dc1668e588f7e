/* Padding, which is also the gradient of a slice. */
#ifndef HK_OPS_PAD_H
#define HK_OPS_PAD_H

#include "core/graph/graph.h"

/* Element i of an axis goes to before + i * (between + 1). Nothing is negative: husk_pad() slices for that.
 * The input is not empty by the time it reaches a device. */
typedef struct hk_pad_attrs {
    int64_t before[HUSK_MAX_RANK], after[HUSK_MAX_RANK];
    int64_t between[HUSK_MAX_RANK]; /* only with HUSK_BORDER_CONSTANT */
    int64_t border;                 /* a husk_border */
    double value;
} hk_pad_attrs;
extern const hk_op hk_op_pad;

/* The constant, converted to the node's type as husk_full() would. */
hk_scalar hk_pad_value(const husk_tensor *node);

/* a + b, of one shape and type. The gradients of neighbouring slices, such as the parts of a split, are
 * joined instead, which spares a pass over the whole tensor for each. */
husk_tensor *hk_add_padded(husk_tensor *a, husk_tensor *b);

#endif
