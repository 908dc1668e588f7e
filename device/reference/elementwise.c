/* Elementwise ops, one element at a time. Integers are computed in 64 bits and wrapped by the caller. */
#include "core/ops/elementwise.h"

#include <math.h>

#include "device/reference/cursor.h"
#include "device/reference/reference.h"

/* --- One operand -------------------------------------------------------------------------------------- */

static double real_neg(double x) {
    return -x;
}

static double real_sign(double x) {
    return x > 0 ? 1 : x < 0 ? -1 : x;
}

static double real_relu(double x) {
    return x < 0 ? 0 : x;
}

static double real_rsqrt(double x) {
    return 1 / sqrt(x);
}

static double real_sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double real_softplus(double x) {
    return real_relu(x) + log1p(exp(-fabs(x)));
}

static int64_t integer_neg(int64_t x) {
    return (int64_t)(0 - (uint64_t)x);
}

static int64_t integer_abs(int64_t x) {
    return x < 0 ? integer_neg(x) : x;
}

static int64_t integer_sign(int64_t x) {
    return (x > 0) - (x < 0);
}

static int64_t integer_relu(int64_t x) {
    return hk_max(x, 0);
}

static int64_t integer_not(int64_t x) {
    return !x;
}

static const struct {
    const hk_op *op;
    double (*real)(double);
    int64_t (*integer)(int64_t);
} functions[] = {
    {&hk_op_abs, fabs, integer_abs},
    {&hk_op_neg, real_neg, integer_neg},
    {&hk_op_sign, real_sign, integer_sign},
    {&hk_op_relu, real_relu, integer_relu},
    {&hk_op_not, NULL, integer_not},
    {&hk_op_sqrt, sqrt, NULL},
    {&hk_op_rsqrt, real_rsqrt, NULL},
    {&hk_op_exp, exp, NULL},
    {&hk_op_expm1, expm1, NULL},
    {&hk_op_log, log, NULL},
    {&hk_op_log1p, log1p, NULL},
    {&hk_op_erf, erf, NULL},
    {&hk_op_floor, floor, NULL},
    {&hk_op_ceil, ceil, NULL},
    {&hk_op_round, nearbyint, NULL},
    {&hk_op_sigmoid, real_sigmoid, NULL},
    {&hk_op_softplus, real_softplus, NULL},
    {&hk_op_sin, sin, NULL},
    {&hk_op_cos, cos, NULL},
    {&hk_op_tan, tan, NULL},
    {&hk_op_asin, asin, NULL},
    {&hk_op_acos, acos, NULL},
    {&hk_op_atan, atan, NULL},
    {&hk_op_sinh, sinh, NULL},
    {&hk_op_cosh, cosh, NULL},
    {&hk_op_tanh, tanh, NULL},
    {&hk_op_asinh, asinh, NULL},
    {&hk_op_acosh, acosh, NULL},
    {&hk_op_atanh, atanh, NULL},
};

static husk_status function(const hk_evaluation *e) {
    int row = 0;
    while (functions[row].op != e->node->op) row++;
    const hk_scalar *x = e->inputs[0];
    int64_t count = hk_count(e->node);
    if (hk_is_float(e->node->dtype)) {
        for (int64_t i = 0; i < count; i++) e->result[i].f = functions[row].real(x[i].f);
    } else {
        for (int64_t i = 0; i < count; i++) e->result[i].i = functions[row].integer(x[i].i);
    }
    return HUSK_OK;
}

static hk_scalar converted(hk_scalar x, husk_dtype from, husk_dtype to) {
    if (!hk_is_float(from)) return hk_is_float(to) ? (hk_scalar){.f = (float)x.i} : x;
    hk_scalar y = hk_scalar_from_double(x.f, to);
    if (!hk_is_float(to) && to != HUSK_I64) y.i = hk_min(hk_max(y.i, INT32_MIN), INT32_MAX);
    return y;
}

static husk_status cast(const hk_evaluation *e) {
    for (int64_t i = 0, count = hk_count(e->node); i < count; i++)
        e->result[i] = converted(e->inputs[0][i], e->node->inputs[0]->dtype, e->node->dtype);
    return HUSK_OK;
}

static husk_status identity(const hk_evaluation *e) {
    bool checks = e->node->op == &hk_op_check_finite;
    for (int64_t i = 0, count = hk_count(e->node); i < count; i++) {
        e->result[i] = e->inputs[0][i];
        if (checks && !isfinite(e->result[i].f)) hk_raise_fault(e, HK_FAULT_LOSS, 0, 0);
    }
    return HUSK_OK;
}

/* --- Several operands --------------------------------------------------------------------------------- */

static int64_t integer_div(const hk_evaluation *e, int64_t a, int64_t b) {
    if (b == 0) hk_raise_fault(e, HK_FAULT_DIVISION, 0, 0);
    return b == 0 ? 0 : b == -1 ? integer_neg(a) : a / b;
}

static int64_t integer_pow(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    uint64_t power = 1, factor = (uint64_t)base;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, factor *= factor) {
        if (bits & 1) power *= factor;
    }
    return (int64_t)power;
}

static int64_t combine_integers(const hk_evaluation *e, int64_t a, int64_t b) {
    const hk_op *op = e->node->op;
    if (op == &hk_op_add) return (int64_t)((uint64_t)a + (uint64_t)b);
    if (op == &hk_op_sub) return (int64_t)((uint64_t)a - (uint64_t)b);
    if (op == &hk_op_mul) return (int64_t)((uint64_t)a * (uint64_t)b);
    if (op == &hk_op_div) return integer_div(e, a, b);
    if (op == &hk_op_pow) return integer_pow(a, b);
    return op == &hk_op_minimum || op == &hk_op_and ? hk_min(a, b) : hk_max(a, b);
}

static double combine_reals(const hk_op *op, double a, double b) {
    if (op == &hk_op_add) return a + b;
    if (op == &hk_op_mul) return a * b;
    if (op == &hk_op_sub) return a - b;
    if (op == &hk_op_div) return a / b;
    if (op == &hk_op_pow) return pow(a, b);
    if (op == &hk_op_fmod) return fmod(a, b);
    if (isnan(a) || isnan(b)) return NAN;
    return op == &hk_op_minimum ? fmin(a, b) : fmax(a, b);
}

static bool comparison_holds(const hk_op *op, bool less, bool equal, bool greater) {
    if (op == &hk_op_gt || op == &hk_op_ge) return greater || (equal && op == &hk_op_ge);
    if (op == &hk_op_lt || op == &hk_op_le) return less || (equal && op == &hk_op_le);
    return equal == (op == &hk_op_eq);
}

static hk_cursor operand_cursor(const hk_evaluation *e, int index) {
    return hk_cursor_over(e->node->shape, e->node->inputs[index]->shape);
}

static husk_status arithmetic(const hk_evaluation *e) {
    hk_cursor left = operand_cursor(e, 0), right = operand_cursor(e, 1);
    bool real = hk_is_float(e->node->dtype);
    for (int64_t i = 0, count = hk_count(e->node); i < count; i++) {
        hk_scalar a = e->inputs[0][hk_cursor_next(&left)], b = e->inputs[1][hk_cursor_next(&right)];
        if (real)
            e->result[i].f = combine_reals(e->node->op, a.f, b.f);
        else
            e->result[i].i = combine_integers(e, a.i, b.i);
    }
    return HUSK_OK;
}

static husk_status comparison(const hk_evaluation *e) {
    hk_cursor left = operand_cursor(e, 0), right = operand_cursor(e, 1);
    bool real = hk_is_float(e->node->inputs[0]->dtype);
    for (int64_t i = 0, count = hk_count(e->node); i < count; i++) {
        hk_scalar a = e->inputs[0][hk_cursor_next(&left)], b = e->inputs[1][hk_cursor_next(&right)];
        e->result[i].i = real ? comparison_holds(e->node->op, a.f < b.f, a.f == b.f, b.f < a.f)
                              : comparison_holds(e->node->op, a.i < b.i, a.i == b.i, b.i < a.i);
    }
    return HUSK_OK;
}

static husk_status where(const hk_evaluation *e) {
    hk_cursor condition = operand_cursor(e, 0), then = operand_cursor(e, 1), otherwise = operand_cursor(e, 2);
    for (int64_t i = 0, count = hk_count(e->node); i < count; i++) {
        hk_scalar a = e->inputs[1][hk_cursor_next(&then)], b = e->inputs[2][hk_cursor_next(&otherwise)];
        e->result[i] = e->inputs[0][hk_cursor_next(&condition)].i ? a : b;
    }
    return HUSK_OK;
}

const hk_reference_kernel hk_reference_elementwise[] = {
    {&hk_op_add, arithmetic},
    {&hk_op_sub, arithmetic},
    {&hk_op_mul, arithmetic},
    {&hk_op_div, arithmetic},
    {&hk_op_pow, arithmetic},
    {&hk_op_fmod, arithmetic},
    {&hk_op_minimum, arithmetic},
    {&hk_op_maximum, arithmetic},
    {&hk_op_and, arithmetic},
    {&hk_op_or, arithmetic},
    {&hk_op_eq, comparison},
    {&hk_op_ne, comparison},
    {&hk_op_lt, comparison},
    {&hk_op_le, comparison},
    {&hk_op_gt, comparison},
    {&hk_op_ge, comparison},
    {&hk_op_abs, function},
    {&hk_op_neg, function},
    {&hk_op_sign, function},
    {&hk_op_relu, function},
    {&hk_op_not, function},
    {&hk_op_sqrt, function},
    {&hk_op_rsqrt, function},
    {&hk_op_exp, function},
    {&hk_op_expm1, function},
    {&hk_op_log, function},
    {&hk_op_log1p, function},
    {&hk_op_erf, function},
    {&hk_op_floor, function},
    {&hk_op_ceil, function},
    {&hk_op_round, function},
    {&hk_op_sigmoid, function},
    {&hk_op_softplus, function},
    {&hk_op_sin, function},
    {&hk_op_cos, function},
    {&hk_op_tan, function},
    {&hk_op_asin, function},
    {&hk_op_acos, function},
    {&hk_op_atan, function},
    {&hk_op_sinh, function},
    {&hk_op_cosh, function},
    {&hk_op_tanh, function},
    {&hk_op_asinh, function},
    {&hk_op_acosh, function},
    {&hk_op_atanh, function},
    {&hk_op_where, where},
    {&hk_op_cast, cast},
    {&hk_op_copy, identity},
    {&hk_op_check_finite, identity},
    {NULL, NULL},
};
