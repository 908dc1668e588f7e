/* Ops without inputs. */
#ifndef HK_OPS_LEAF_H
#define HK_OPS_LEAF_H

#include "core/graph/graph.h"

extern const hk_op hk_op_input, hk_op_parameter, hk_op_variable, hk_op_constant;

/* One value in every element. */
typedef struct hk_fill_attrs {
    hk_scalar value;
} hk_fill_attrs;
extern const hk_op hk_op_fill;

/* Each element's index along `axis`. */
typedef struct hk_iota_attrs {
    int64_t axis;
} hk_iota_attrs;
extern const hk_op hk_op_iota;

/* An i32 scalar that changes from run to run without a transfer: hk_run_args.scalars[slot]. */
typedef struct hk_run_scalar_attrs {
    int64_t slot;
} hk_run_scalar_attrs;
extern const hk_op hk_op_run_scalar;

husk_tensor *hk_fill(husk_graph *graph, husk_dtype dtype, husk_shape shape, hk_scalar value);
/* `value` in the type and shape of `like`, whose dimensions must be sizes or symbols. */
husk_tensor *hk_full_like(husk_tensor *like, double value);
/* Whether every element of `tensor` is known to be `value`. */
bool hk_is_fill(const husk_tensor *tensor, double value);

husk_tensor *hk_iota(husk_graph *graph, husk_dtype dtype, husk_shape shape, int axis);
husk_tensor *hk_run_scalar(husk_graph *graph, int slot);

/* A leaf over existing storage. With a name it gets the role that goes with `op`. */
husk_tensor *hk_leaf(husk_graph *graph, const hk_op *op, const char *name, hk_variable *variable);

#endif
