/* A cut in the plan, for a few numbers that decide a shape and are costly to compute. */
#ifndef HK_OPS_CUT_H
#define HK_OPS_CUT_H

#include "core/graph/graph.h"

/* A composite: (x, a variable of x's type and shape) -> x. Before a plan that needs it is looked up, a plan
 * of its own computes x into the variable. So the device does that work, and only its result is part of the
 * key. */
extern const hk_op hk_op_cut;

/* For an `x` of a known shape. */
husk_tensor *hk_cut(husk_tensor *x);

#endif
