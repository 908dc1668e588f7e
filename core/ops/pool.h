/* Pooling over [n, c, h, w] of f32. */
#ifndef HK_OPS_POOL_H
#define HK_OPS_POOL_H

#include "core/ops/window.h"

typedef struct hk_pool_attrs {
    hk_window window;
    int64_t input_size[2]; /* height and width of x, for the gradients */
    int64_t count_padding; /* whether an average divides by the padding too */
} hk_pool_attrs;

/* (x) -> y. When the plan optimizes, lowering moves a ReLU and a per-channel bias from before it to after
 * it, so that they and their gradients work on the smaller tensor and a convolution can pool as it goes. */
extern const hk_op hk_op_max_pool;

/* Its extra output (x, y) -> the winning tap of each window, row * kernel width + column: the first largest,
 * or the first NaN, and never padding. u8 for windows of up to 256 taps, otherwise i32. */
extern const hk_op hk_op_max_pool_tap;

/* (dy, tap) -> dx: sends each value to its window's tap. */
extern const hk_op hk_op_unpool;

/* (x, tap) -> y: the value at each window's tap. It and hk_op_unpool are each other's gradient. */
extern const hk_op hk_op_pick;

/* (x) -> y and (dy) -> dx, each the other's gradient. */
extern const hk_op hk_op_avg_pool, hk_op_avg_unpool;

/* (x >= 0, unit uniforms in the shape of y) -> the first tap at which the window's running sum, in fp32,
 * passes uniform * total. Failing that the last one above zero, the first NaN, or the first of all. */
extern const hk_op hk_op_sample_tap;

/* Composites of (x): husk_max_pool_indices() and husk_stochastic_pool2d(). */
extern const hk_op hk_op_max_pool_indices, hk_op_stochastic_pool;

#endif
