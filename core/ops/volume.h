/* Convolution and pooling over volumes [n, c, d, h, w] of f32. Each is a composite that comes down to the
 * two-dimensional op, so volumes run on the tuned kernels, and get their gradients. */
#ifndef HK_OPS_VOLUME_H
#define HK_OPS_VOLUME_H

#include "core/ops/window.h"

typedef struct hk_volume_attrs {
    hk_window depth; /* the depth is its height; its width is 1 */
    hk_window plane;
    int64_t groups;                            /* of convolutions, whose kernels are left zero */
    int64_t output_padding[3], output_size[3]; /* of the transposed convolution */
    int64_t count_padding;                     /* of the average */
} hk_volume_attrs;

/* (x, weight [k, c / groups, t, r, s]) and (x, weight [c, k / groups, t, r, s]) */
extern const hk_op hk_op_conv3d, hk_op_conv_transpose3d;
/* (x) */
extern const hk_op hk_op_max_pool3d, hk_op_avg_pool3d;

#endif
