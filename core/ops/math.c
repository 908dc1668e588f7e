/* The public elementwise functions: each casts its operands to one type and records a primitive. */
#include "husk/math.h"

#include <math.h>

#include "core/ops/elementwise.h"
#include "core/ops/promote.h"

husk_tensor *husk_cast(husk_tensor *x, husk_dtype dtype) {
    if (x && x->dtype == dtype) return x;
    return hk_node(&hk_op_cast, &(hk_cast_attrs){dtype}, x);
}

static husk_tensor *binary_as(husk_dtype dtype, const hk_op *op, husk_tensor *a, husk_tensor *b) {
    husk_tensor *left = husk_cast(a, dtype);
    husk_tensor *right = husk_cast(b, dtype);
    return hk_node(op, NULL, left, right);
}

static husk_tensor *of_numbers(const hk_op *op, husk_tensor *a, husk_tensor *b) {
    return binary_as(hk_number_type(hk_promote(a, b)), op, a, b);
}

static husk_tensor *of_number(const hk_op *op, husk_tensor *x) {
    husk_tensor *number = husk_cast(x, hk_number_type(husk_tensor_dtype(x)));
    return hk_node(op, NULL, number);
}

static husk_tensor *as_real(husk_tensor *x) {
    return husk_cast(x, hk_real_type(husk_tensor_dtype(x)));
}

static husk_tensor *of_real(const hk_op *op, husk_tensor *x) {
    husk_tensor *real = as_real(x);
    return hk_node(op, NULL, real);
}

static husk_tensor *rounded(const hk_op *op, husk_tensor *x) {
    return x && !hk_is_float(x->dtype) ? x : hk_node(op, NULL, x);
}

husk_tensor *husk_where(husk_tensor *condition, husk_tensor *a, husk_tensor *b) {
    husk_dtype dtype = hk_promote(a, b);
    husk_tensor *holds = husk_cast(condition, HUSK_BOOL);
    husk_tensor *then = husk_cast(a, dtype);
    husk_tensor *otherwise = husk_cast(b, dtype);
    return hk_node(&hk_op_where, NULL, holds, then, otherwise);
}

/* Selections, not minimum and maximum, so that a value on a bound keeps its whole gradient. */
husk_tensor *husk_clamp(husk_tensor *x, double low, double high) {
    if (!x) return hk_no_tensor();
    if (isnan(low) || isnan(high)) return hk_graph_fail(x->graph, HUSK_ERR_ARGUMENT, "clamp: a bound is NaN");
    if (low > -INFINITY) {
        husk_tensor *bound = husk_scalar(x, low);
        x = husk_where(husk_lt(x, bound), bound, x);
    }
    if (high < INFINITY) {
        husk_tensor *bound = husk_scalar(x, high);
        x = husk_where(husk_gt(x, bound), bound, x);
    }
    return x;
}

husk_tensor *husk_square(husk_tensor *x) {
    return husk_mul(x, x);
}

husk_tensor *husk_reciprocal(husk_tensor *x) {
    husk_tensor *real = as_real(x);
    return husk_div(husk_scalar(real, 1), real);
}

husk_tensor *husk_softsign(husk_tensor *x) {
    husk_tensor *wide = husk_cast(x, HUSK_F32);
    husk_tensor *magnitude = husk_abs(wide);
    husk_tensor *y = husk_div(wide, husk_add(magnitude, husk_scalar(wide, 1)));
    return husk_cast(y, hk_real_type(husk_tensor_dtype(x)));
}

husk_tensor *husk_not(husk_tensor *x) {
    husk_tensor *holds = husk_cast(x, HUSK_BOOL);
    return hk_node(&hk_op_not, NULL, holds);
}

husk_tensor *husk_and(husk_tensor *a, husk_tensor *b) {
    return binary_as(HUSK_BOOL, &hk_op_and, a, b);
}

husk_tensor *husk_or(husk_tensor *a, husk_tensor *b) {
    return binary_as(HUSK_BOOL, &hk_op_or, a, b);
}

husk_tensor *husk_pow(husk_tensor *base, husk_tensor *exponent) {
    return of_numbers(&hk_op_pow, base, exponent);
}

husk_tensor *husk_add(husk_tensor *a, husk_tensor *b) {
    return of_numbers(&hk_op_add, a, b);
}

husk_tensor *husk_sub(husk_tensor *a, husk_tensor *b) {
    return of_numbers(&hk_op_sub, a, b);
}

husk_tensor *husk_mul(husk_tensor *a, husk_tensor *b) {
    return of_numbers(&hk_op_mul, a, b);
}

husk_tensor *husk_div(husk_tensor *a, husk_tensor *b) {
    return of_numbers(&hk_op_div, a, b);
}

husk_tensor *husk_minimum(husk_tensor *a, husk_tensor *b) {
    return of_numbers(&hk_op_minimum, a, b);
}

husk_tensor *husk_maximum(husk_tensor *a, husk_tensor *b) {
    return of_numbers(&hk_op_maximum, a, b);
}

husk_tensor *husk_eq(husk_tensor *a, husk_tensor *b) {
    return of_numbers(&hk_op_eq, a, b);
}

husk_tensor *husk_ne(husk_tensor *a, husk_tensor *b) {
    return of_numbers(&hk_op_ne, a, b);
}

husk_tensor *husk_lt(husk_tensor *a, husk_tensor *b) {
    return of_numbers(&hk_op_lt, a, b);
}

husk_tensor *husk_le(husk_tensor *a, husk_tensor *b) {
    return of_numbers(&hk_op_le, a, b);
}

husk_tensor *husk_gt(husk_tensor *a, husk_tensor *b) {
    return of_numbers(&hk_op_gt, a, b);
}

husk_tensor *husk_ge(husk_tensor *a, husk_tensor *b) {
    return of_numbers(&hk_op_ge, a, b);
}

husk_tensor *husk_abs(husk_tensor *x) {
    return of_number(&hk_op_abs, x);
}

husk_tensor *husk_neg(husk_tensor *x) {
    return of_number(&hk_op_neg, x);
}

husk_tensor *husk_sign(husk_tensor *x) {
    return of_number(&hk_op_sign, x);
}

husk_tensor *husk_relu(husk_tensor *x) {
    return of_number(&hk_op_relu, x);
}

husk_tensor *husk_floor(husk_tensor *x) {
    return rounded(&hk_op_floor, x);
}

husk_tensor *husk_ceil(husk_tensor *x) {
    return rounded(&hk_op_ceil, x);
}

husk_tensor *husk_round(husk_tensor *x) {
    return rounded(&hk_op_round, x);
}

husk_tensor *husk_sqrt(husk_tensor *x) {
    return of_real(&hk_op_sqrt, x);
}

husk_tensor *husk_rsqrt(husk_tensor *x) {
    return of_real(&hk_op_rsqrt, x);
}

husk_tensor *husk_exp(husk_tensor *x) {
    return of_real(&hk_op_exp, x);
}

husk_tensor *husk_expm1(husk_tensor *x) {
    return of_real(&hk_op_expm1, x);
}

husk_tensor *husk_log(husk_tensor *x) {
    return of_real(&hk_op_log, x);
}

husk_tensor *husk_log1p(husk_tensor *x) {
    return of_real(&hk_op_log1p, x);
}

husk_tensor *husk_erf(husk_tensor *x) {
    return of_real(&hk_op_erf, x);
}

husk_tensor *husk_sin(husk_tensor *x) {
    return of_real(&hk_op_sin, x);
}

husk_tensor *husk_cos(husk_tensor *x) {
    return of_real(&hk_op_cos, x);
}

husk_tensor *husk_tan(husk_tensor *x) {
    return of_real(&hk_op_tan, x);
}

husk_tensor *husk_asin(husk_tensor *x) {
    return of_real(&hk_op_asin, x);
}

husk_tensor *husk_acos(husk_tensor *x) {
    return of_real(&hk_op_acos, x);
}

husk_tensor *husk_atan(husk_tensor *x) {
    return of_real(&hk_op_atan, x);
}

husk_tensor *husk_sinh(husk_tensor *x) {
    return of_real(&hk_op_sinh, x);
}

husk_tensor *husk_cosh(husk_tensor *x) {
    return of_real(&hk_op_cosh, x);
}

husk_tensor *husk_tanh(husk_tensor *x) {
    return of_real(&hk_op_tanh, x);
}

husk_tensor *husk_asinh(husk_tensor *x) {
    return of_real(&hk_op_asinh, x);
}

husk_tensor *husk_acosh(husk_tensor *x) {
    return of_real(&hk_op_acosh, x);
}

husk_tensor *husk_atanh(husk_tensor *x) {
    return of_real(&hk_op_atanh, x);
}

husk_tensor *husk_sigmoid(husk_tensor *x) {
    return of_real(&hk_op_sigmoid, x);
}

husk_tensor *husk_softplus(husk_tensor *x) {
    return of_real(&hk_op_softplus, x);
}
