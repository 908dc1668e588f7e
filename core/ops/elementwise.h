/* Elementwise ops. The operands of a primitive have one type, which the public functions see to with casts.
 * kernels/codegen/elementwise.cl has a macro for each, found by the op's name. */
#ifndef HK_OPS_ELEMENTWISE_H
#define HK_OPS_ELEMENTWISE_H

#include "core/graph/graph.h"

/* Floats and integers. Integers wrap; their division truncates, and by zero it is a fault that gives 0.
 * Minimum, maximum and relu pass NaN on. */
extern const hk_op hk_op_add, hk_op_sub, hk_op_mul, hk_op_div, hk_op_minimum, hk_op_maximum;
extern const hk_op hk_op_abs, hk_op_neg, hk_op_sign, hk_op_relu;
/* An integer to a negative power is 0, unless the base is 1 or -1. */
extern const hk_op hk_op_pow;
/* Floats: the exact remainder, with the sign of the dividend. */
extern const hk_op hk_op_fmod;

/* Any type but bool, to bool. */
extern const hk_op hk_op_eq, hk_op_ne, hk_op_lt, hk_op_le, hk_op_gt, hk_op_ge;
/* Bool. */
extern const hk_op hk_op_and, hk_op_or, hk_op_not;
/* (bool, a, b) */
extern const hk_op hk_op_where;

/* Floats. Halves round to even. */
extern const hk_op hk_op_sqrt, hk_op_rsqrt, hk_op_exp, hk_op_expm1, hk_op_log, hk_op_log1p, hk_op_erf;
extern const hk_op hk_op_floor, hk_op_ceil, hk_op_round, hk_op_sigmoid, hk_op_softplus;
extern const hk_op hk_op_sin, hk_op_cos, hk_op_tan, hk_op_asin, hk_op_acos, hk_op_atan;
extern const hk_op hk_op_sinh, hk_op_cosh, hk_op_tanh, hk_op_asinh, hk_op_acosh, hk_op_atanh;

/* A float becomes an integer by truncating and saturating, to i64 for i64 and otherwise to i32; NaN gives 0.
 * Narrower integers then wrap. Bool is "not zero". */
typedef struct hk_cast_attrs {
    int64_t dtype;
} hk_cast_attrs;
extern const hk_op hk_op_cast;

/* Its input, unchanged; raises HK_FAULT_LOSS for a NaN or an infinity. */
extern const hk_op hk_op_check_finite;

/* Its input, in the layout that scheduling chooses. */
extern const hk_op hk_op_copy;

/* What a cast up from a 16-bit float reads; any other tensor itself. */
static inline husk_tensor *hk_as_stored(husk_tensor *x) {
    bool widens = x->op == &hk_op_cast && x->dtype == HUSK_F32 && hk_is_float(x->inputs[0]->dtype);
    return widens ? x->inputs[0] : x;
}

#endif
