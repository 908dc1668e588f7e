/* Ops that steer differentiation and the mode. None reaches a device. */
#ifndef HK_OPS_AUTODIFF_H
#define HK_OPS_AUTODIFF_H

#include "core/graph/graph.h"

typedef struct hk_mode_attrs {
    int64_t mode;
} hk_mode_attrs;

/* (y, x) and (x). Lowering itself expands these two, since it instantiates their inputs in their mode. */
extern const hk_op hk_op_grad, hk_op_in_mode;

extern const hk_op hk_op_stop_gradient;

/* Stands for a tensor that a gradient is asked for, so that it is not folded, or merged with an equal one,
 * before the gradient is taken. */
typedef struct hk_tap_attrs {
    int64_t number; /* tells the taps of a plan apart */
} hk_tap_attrs;
extern const hk_op hk_op_tap;

#endif
