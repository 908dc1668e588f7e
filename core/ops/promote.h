/* Which type an op computes in, and small helpers for the functions that record ops. All accept NULL. */
#ifndef HK_OPS_PROMOTE_H
#define HK_OPS_PROMOTE_H

#include "core/graph/graph.h"

/* The type that holds both, and the same for two tensors by the rules in husk/math.h. */
husk_dtype hk_promote_types(husk_dtype a, husk_dtype b);
husk_dtype hk_promote(const husk_tensor *a, const husk_tensor *b);

/* `dtype` if it is a float, otherwise f32. */
static inline husk_dtype hk_real_type(husk_dtype dtype) {
    return hk_is_float(dtype) ? dtype : HUSK_F32;
}

/* `dtype`, with u8 standing in for bool. */
static inline husk_dtype hk_number_type(husk_dtype dtype) {
    return dtype == HUSK_BOOL ? HUSK_U8 : dtype;
}

/* What sums of `dtype` are taken in. */
static inline husk_dtype hk_sum_type(husk_dtype dtype) {
    return hk_is_float(dtype) ? HUSK_F32 : HUSK_I64;
}

/* What an op returns for a NULL operand: NULL, with the earlier cause left in place. */
static inline husk_tensor *hk_no_tensor(void) {
    (void)hk_null_handle("tensor");
    return NULL;
}

/* What the function `what` returns after a check of its arguments has set the cause. */
static inline husk_tensor *hk_refused(const husk_tensor *x, const char *what) {
    hk_add_context("%s of %s", what, hk_shape_text(x->shape).chars);
    return hk_graph_failed(x->graph);
}

#endif
