/* Elementwise maths. A chain of these ops runs as one kernel.
 *
 * Operands broadcast by NumPy's rules, and a number on either side is husk_scalar(). Mixed types promote as
 * in PyTorch: bool < integers < floats, the wider type of a kind wins, and a tensor of rank 0 does not widen
 * one of its own kind that has dimensions. */
#ifndef HUSK_MATH_H
#define HUSK_MATH_H

#include "graph.h"

/* --- Arithmetic. Integers wrap, and two bools count as u8. --------------------------------------------- */

HUSK_API husk_tensor *husk_add(husk_tensor *a, husk_tensor *b);
HUSK_API husk_tensor *husk_sub(husk_tensor *a, husk_tensor *b);
HUSK_API husk_tensor *husk_mul(husk_tensor *a, husk_tensor *b);
/* Two integers divide as in C, towards zero; dividing them by zero is a fault (HUSK_ERR_FAULT). */
HUSK_API husk_tensor *husk_div(husk_tensor *a, husk_tensor *b);
/* An integer to a negative integer power is 0, unless it is 1 or -1. */
HUSK_API husk_tensor *husk_pow(husk_tensor *base, husk_tensor *exponent);

/* NaN if either is. Equal operands share the gradient evenly. */
HUSK_API husk_tensor *husk_minimum(husk_tensor *a, husk_tensor *b);
HUSK_API husk_tensor *husk_maximum(husk_tensor *a, husk_tensor *b);

/* min(max(x, low), high); an infinite bound is no bound. The gradient passes where low <= x <= high. */
HUSK_API husk_tensor *husk_clamp(husk_tensor *x, double low, double high);

/* These keep the type. The sign of NaN is NaN, and relu passes NaN on. */
HUSK_API husk_tensor *husk_abs(husk_tensor *x);
HUSK_API husk_tensor *husk_neg(husk_tensor *x);
HUSK_API husk_tensor *husk_sign(husk_tensor *x);
HUSK_API husk_tensor *husk_square(husk_tensor *x);
HUSK_API husk_tensor *husk_relu(husk_tensor *x);

/* To a whole number of the same type; halves round to even. */
HUSK_API husk_tensor *husk_floor(husk_tensor *x);
HUSK_API husk_tensor *husk_ceil(husk_tensor *x);
HUSK_API husk_tensor *husk_round(husk_tensor *x);

/* --- Comparisons and logic. Results are bool, and any value but zero counts as true. ------------------- */

HUSK_API husk_tensor *husk_eq(husk_tensor *a, husk_tensor *b);
HUSK_API husk_tensor *husk_ne(husk_tensor *a, husk_tensor *b);
HUSK_API husk_tensor *husk_lt(husk_tensor *a, husk_tensor *b);
HUSK_API husk_tensor *husk_le(husk_tensor *a, husk_tensor *b);
HUSK_API husk_tensor *husk_gt(husk_tensor *a, husk_tensor *b);
HUSK_API husk_tensor *husk_ge(husk_tensor *a, husk_tensor *b);

HUSK_API husk_tensor *husk_and(husk_tensor *a, husk_tensor *b);
HUSK_API husk_tensor *husk_or(husk_tensor *a, husk_tensor *b);
HUSK_API husk_tensor *husk_not(husk_tensor *x);

/* `a` where the condition holds, otherwise `b`, in the promoted type of those two. */
HUSK_API husk_tensor *husk_where(husk_tensor *condition, husk_tensor *a, husk_tensor *b);

/* A float becomes an integer by truncating and saturating (to i32 first for u8 and i8, which then wrap), with
 * NaN as 0. Integers wrap into narrower ones. Bool is "not zero". */
HUSK_API husk_tensor *husk_cast(husk_tensor *x, husk_dtype dtype);

/* --- Real functions. Integers and bool become f32 first. Outside its domain a function gives NaN. ------ */

HUSK_API husk_tensor *husk_sqrt(husk_tensor *x);
HUSK_API husk_tensor *husk_rsqrt(husk_tensor *x); /* 1 / sqrt(x) */
HUSK_API husk_tensor *husk_reciprocal(husk_tensor *x);
HUSK_API husk_tensor *husk_exp(husk_tensor *x);
HUSK_API husk_tensor *husk_expm1(husk_tensor *x); /* exp(x) - 1, accurate near 0 */
HUSK_API husk_tensor *husk_log(husk_tensor *x);
HUSK_API husk_tensor *husk_log1p(husk_tensor *x); /* log(1 + x), accurate near 0 */
HUSK_API husk_tensor *husk_erf(husk_tensor *x);

HUSK_API husk_tensor *husk_sin(husk_tensor *x);
HUSK_API husk_tensor *husk_cos(husk_tensor *x);
HUSK_API husk_tensor *husk_tan(husk_tensor *x);
HUSK_API husk_tensor *husk_asin(husk_tensor *x);
HUSK_API husk_tensor *husk_acos(husk_tensor *x);
HUSK_API husk_tensor *husk_atan(husk_tensor *x);

HUSK_API husk_tensor *husk_sinh(husk_tensor *x);
HUSK_API husk_tensor *husk_cosh(husk_tensor *x);
HUSK_API husk_tensor *husk_tanh(husk_tensor *x);
HUSK_API husk_tensor *husk_asinh(husk_tensor *x);
HUSK_API husk_tensor *husk_acosh(husk_tensor *x);
HUSK_API husk_tensor *husk_atanh(husk_tensor *x);

HUSK_API husk_tensor *husk_sigmoid(husk_tensor *x);  /* 1 / (1 + exp(-x)) */
HUSK_API husk_tensor *husk_softplus(husk_tensor *x); /* log(1 + exp(x)), without overflow */
HUSK_API husk_tensor *husk_softsign(husk_tensor *x); /* x / (1 + |x|) */

#endif
