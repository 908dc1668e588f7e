/* The descriptors of elementwise ops: types, simplification and gradients. */
#include "core/ops/elementwise.h"

#include <inttypes.h>
#include <math.h>

#include "core/ops/leaf.h"
#include "core/ops/normalize.h"
#include "core/ops/reduce.h"
#include "core/ops/view.h"
#include "husk/math.h"
#include "husk/shape.h"

#define MAX_OPERANDS 3

/* --- Types and shapes --------------------------------------------------------------------------------- */

/* Broadcasts all operands, and checks that those from `first` on have one type. */
static husk_status infer_operands(husk_tensor *node, int first) {
    node->dtype = node->inputs[first]->dtype;
    for (int i = 1; i < node->input_count; i++) {
        const husk_tensor *operand = node->inputs[i];
        if (operand->dtype != node->dtype) {
            return hk_fail(HUSK_ERR_ARGUMENT, "the operands are %s and %s, not of one type",
                           husk_dtype_name(node->dtype), husk_dtype_name(operand->dtype));
        }
        HK_TRY(hk_shape_broadcast(node->shape, operand->shape, &node->shape));
    }
    return hk_shape_check(node->shape);
}

static husk_status infer_any(husk_tensor *node) {
    return infer_operands(node, 0);
}

static husk_status infer_number(husk_tensor *node) {
    if (node->dtype == HUSK_BOOL) return hk_fail(HUSK_ERR_ARGUMENT, "it takes numbers, not bool");
    return infer_any(node);
}

static husk_status infer_real(husk_tensor *node) {
    if (!hk_is_float(node->dtype))
        return hk_fail(HUSK_ERR_ARGUMENT, "it takes floats, not %s", husk_dtype_name(node->dtype));
    return infer_any(node);
}

static husk_status infer_comparison(husk_tensor *node) {
    HK_TRY(infer_number(node));
    node->dtype = HUSK_BOOL;
    return HUSK_OK;
}

static husk_status infer_logic(husk_tensor *node) {
    if (node->dtype != HUSK_BOOL)
        return hk_fail(HUSK_ERR_ARGUMENT, "a condition is bool, not %s", husk_dtype_name(node->dtype));
    return infer_operands(node, node->op == &hk_op_where ? 1 : 0);
}

static husk_status infer_cast(husk_tensor *node) {
    int64_t dtype = ((const hk_cast_attrs *)node->attrs)->dtype;
    if (dtype < 0 || dtype > HUSK_BF16) return hk_fail(HUSK_ERR_ARGUMENT, "%" PRId64 " is not a type", dtype);
    node->dtype = (husk_dtype)dtype;
    return HUSK_OK;
}

/* --- Simplification ----------------------------------------------------------------------------------- */

static bool operands_span(husk_tensor *const *operands, int count, husk_shape shape) {
    husk_shape spanned = HUSK_SCALAR;
    for (int i = 0; i < count; i++) (void)hk_shape_broadcast(spanned, operands[i]->shape, &spanned);
    return hk_shape_equal(spanned, shape);
}

/* A map broadcasts by itself, and without the view its operand need not lie in memory. */
static husk_tensor *lower_map(husk_tensor *node) {
    husk_tensor *operands[MAX_OPERANDS];
    for (int i = 0; i < node->input_count; i++) operands[i] = node->inputs[i];

    bool changed = false;
    for (int i = 0; i < node->input_count; i++) {
        if (operands[i]->op != &hk_op_broadcast) continue;
        operands[i] = operands[i]->inputs[0];
        if (operands_span(operands, node->input_count, node->shape))
            changed = true;
        else
            operands[i] = node->inputs[i];
    }
    if (!changed) return node;

    hk_node_spec spec = hk_spec_of(node);
    spec.inputs = operands;
    return hk_node_new(&spec);
}

static husk_tensor *lower_with_identity(husk_tensor *node, double identity, bool commutes) {
    if (hk_is_fill(node->inputs[1], identity)) return husk_expand(node->inputs[0], node->shape);
    if (commutes && hk_is_fill(node->inputs[0], identity)) return husk_expand(node->inputs[1], node->shape);
    return lower_map(node);
}

static husk_tensor *lower_additive(husk_tensor *node) {
    return lower_with_identity(node, 0, node->op == &hk_op_add);
}

static husk_tensor *lower_multiplicative(husk_tensor *node) {
    husk_tensor *simpler = lower_with_identity(node, 1, node->op == &hk_op_mul);
    return simpler == node ? hk_fuse_normalization(node) : simpler;
}

/* The common constant exponents cost a multiplication or a root, where pow() costs a log and an exp. */
static husk_tensor *lower_pow(husk_tensor *node) {
    husk_tensor *x = node->inputs[0];
    const husk_tensor *exponent = node->inputs[1];
    if (hk_is_fill(exponent, 2)) return husk_expand(husk_square(x), node->shape);
    if (node->dtype == HUSK_F32) {
        if (hk_is_fill(exponent, 3)) return husk_expand(husk_mul(husk_square(x), x), node->shape);
        if (hk_is_fill(exponent, -1)) return husk_expand(husk_reciprocal(x), node->shape);
    }
    return lower_with_identity(node, 1, false);
}

/* A root differs from a power at minus infinity and minus zero, where a power has no sign. Mending that would
 * disturb the gradient, so it waits until after differentiation. */
static husk_tensor *decompose_pow(husk_tensor *node) {
    husk_tensor *x = node->inputs[0];
    bool is_root = hk_is_fill(node->inputs[1], 0.5);
    if (node->dtype != HUSK_F32 || !(is_root || hk_is_fill(node->inputs[1], -0.5))) return node;
    x = husk_where(husk_eq(x, husk_scalar(x, -INFINITY)), husk_scalar(x, INFINITY), x);
    return husk_expand(husk_abs(is_root ? husk_sqrt(x) : husk_rsqrt(x)), node->shape);
}

static husk_tensor *lower_where(husk_tensor *node) {
    if (hk_is_fill(node->inputs[0], 1)) return husk_expand(node->inputs[1], node->shape);
    if (hk_is_fill(node->inputs[0], 0)) return husk_expand(node->inputs[2], node->shape);
    return lower_map(node);
}

static husk_tensor *lower_cast(husk_tensor *node) {
    return node->dtype == node->inputs[0]->dtype ? node->inputs[0] : node;
}

/* --- Gradients. Where it can, a rule reads the result, which the next layer keeps anyway. -------------- */

static husk_tensor *plus(husk_tensor *x, double value) {
    return husk_add(x, husk_scalar(x, value));
}

static husk_tensor *times(husk_tensor *x, double value) {
    return husk_mul(x, husk_scalar(x, value));
}

static husk_tensor *one_minus(husk_tensor *x) {
    return husk_sub(husk_scalar(x, 1), x);
}

/* Factored, so that it stays accurate near 1. */
static husk_tensor *one_minus_square(husk_tensor *x) {
    return husk_mul(one_minus(x), plus(x, 1));
}

static husk_tensor *is_zero(husk_tensor *x) {
    return husk_eq(x, husk_scalar(x, 0));
}

static husk_tensor *only_where(husk_tensor *condition, husk_tensor *x) {
    return husk_where(condition, x, husk_scalar(x, 0));
}

static husk_tensor *except_where(husk_tensor *condition, husk_tensor *x) {
    return husk_where(condition, husk_scalar(x, 0), x);
}

static husk_tensor *for_operand(husk_tensor *gradient, const husk_tensor *node, int index) {
    return hk_sum_to(gradient, node->inputs[index]);
}

static husk_tensor *identity_gradient(husk_tensor *y, husk_tensor *dy, int index) {
    return for_operand(dy, y, index);
}

static husk_tensor *sub_gradient(husk_tensor *y, husk_tensor *dy, int index) {
    return index == 0 ? for_operand(dy, y, 0) : husk_neg(for_operand(dy, y, 1));
}

static husk_tensor *mul_gradient(husk_tensor *y, husk_tensor *dy, int index) {
    return for_operand(husk_mul(dy, y->inputs[1 - index]), y, index);
}

static husk_tensor *div_gradient(husk_tensor *y, husk_tensor *dy, int index) {
    if (index == 0) return for_operand(husk_div(dy, y->inputs[1]), y, 0);
    return husk_neg(husk_div(for_operand(husk_mul(dy, y), y, 1), y->inputs[1]));
}

static husk_tensor *fmod_gradient(husk_tensor *y, husk_tensor *dy, int index) {
    if (index == 0) return for_operand(dy, y, 0);
    husk_tensor *quotient = husk_round(husk_div(husk_sub(y->inputs[0], y), y->inputs[1]));
    return for_operand(husk_neg(husk_mul(dy, quotient)), y, 1);
}

static husk_tensor *extreme_gradient(husk_tensor *y, husk_tensor *dy, int index) {
    husk_tensor *own = y->inputs[index], *other = y->inputs[1 - index];
    husk_tensor *loses = y->op == &hk_op_maximum ? husk_lt(own, other) : husk_gt(own, other);
    return for_operand(except_where(loses, husk_where(husk_eq(own, other), times(dy, 0.5), dy)), y, index);
}

/* Where a formula would multiply zero by an infinity, the function is flat. */
static husk_tensor *pow_gradient(husk_tensor *y, husk_tensor *dy, int index) {
    husk_tensor *base = y->inputs[0], *exponent = y->inputs[1], *slope;
    if (index == 0) {
        slope = except_where(is_zero(exponent), husk_mul(exponent, husk_pow(base, plus(exponent, -1))));
    } else {
        husk_tensor *flat = husk_and(is_zero(base), husk_ge(exponent, husk_scalar(exponent, 0)));
        slope = except_where(flat, husk_mul(y, husk_log(base)));
    }
    return for_operand(husk_mul(dy, slope), y, index);
}

static husk_tensor *where_gradient(husk_tensor *y, husk_tensor *dy, int index) {
    return for_operand(index == 1 ? only_where(y->inputs[0], dy) : except_where(y->inputs[0], dy), y, index);
}

static husk_tensor *cast_gradient(husk_tensor *y, husk_tensor *dy, int index) {
    return husk_cast(dy, y->inputs[index]->dtype);
}

static husk_tensor *step_gradient(husk_tensor *y, husk_tensor *dy, int index) {
    (void)dy;
    return hk_full_like(y->inputs[index], 0);
}

static husk_tensor *algebraic_gradient(husk_tensor *y, husk_tensor *dy, int index) {
    if (y->op == &hk_op_relu) return only_where(husk_gt(y, husk_scalar(y, 0)), dy);
    if (y->op == &hk_op_neg) return husk_neg(dy);
    if (y->op == &hk_op_abs) return husk_mul(dy, husk_sign(y->inputs[index]));
    if (y->op == &hk_op_sqrt) return husk_div(dy, times(y, 2));
    return husk_mul(times(dy, -0.5), husk_mul(husk_square(y), y)); /* rsqrt */
}

static husk_tensor *exponential_gradient(husk_tensor *y, husk_tensor *dy, int index) {
    const double two_over_root_pi = 1.1283791670955126;
    husk_tensor *x = y->inputs[index];
    if (y->op == &hk_op_exp) return husk_mul(dy, y);
    if (y->op == &hk_op_expm1) return husk_mul(dy, plus(y, 1));
    if (y->op == &hk_op_log) return husk_div(dy, x);
    if (y->op == &hk_op_log1p) return husk_div(dy, plus(x, 1));
    if (y->op == &hk_op_sigmoid) return husk_mul(dy, husk_mul(y, one_minus(y)));
    if (y->op == &hk_op_softplus) return husk_mul(dy, husk_sigmoid(x));
    return husk_mul(dy, times(husk_exp(husk_neg(husk_square(x))), two_over_root_pi)); /* erf */
}

static husk_tensor *circular_gradient(husk_tensor *y, husk_tensor *dy, int index) {
    husk_tensor *x = y->inputs[index];
    if (y->op == &hk_op_sin) return husk_mul(dy, husk_cos(x));
    if (y->op == &hk_op_cos) return husk_neg(husk_mul(dy, husk_sin(x)));
    if (y->op == &hk_op_tan) return husk_mul(dy, plus(husk_square(y), 1));
    if (y->op == &hk_op_atan) return husk_div(dy, plus(husk_square(x), 1));
    husk_tensor *of_asin = husk_mul(dy, husk_rsqrt(one_minus_square(x)));
    return y->op == &hk_op_asin ? of_asin : husk_neg(of_asin);
}

static husk_tensor *hyperbolic_gradient(husk_tensor *y, husk_tensor *dy, int index) {
    husk_tensor *x = y->inputs[index];
    if (y->op == &hk_op_sinh) return husk_mul(dy, husk_cosh(x));
    if (y->op == &hk_op_cosh) return husk_mul(dy, husk_sinh(x));
    if (y->op == &hk_op_tanh) return husk_mul(dy, one_minus_square(y));
    if (y->op == &hk_op_asinh) return husk_mul(dy, husk_rsqrt(plus(husk_square(x), 1)));
    if (y->op == &hk_op_acosh) return husk_mul(dy, husk_rsqrt(husk_mul(plus(x, -1), plus(x, 1))));
    return husk_div(dy, one_minus_square(x)); /* atanh */
}

/* --- Descriptors -------------------------------------------------------------------------------------- */

#define MAP(name_, operands, infer_, lower_, gradient_)                                                      \
    .name = (name_), .op_class = HK_MAP, .input_count = (operands), .infer = (infer_), .lower = (lower_),    \
    .gradient = (gradient_)
#define CHEAP_MAP(...) MAP(__VA_ARGS__), .cheap = true
#define FUNCTION(name, gradient) MAP(name, 1, infer_real, NULL, gradient)

const hk_op hk_op_add = {CHEAP_MAP("add", 2, infer_number, lower_additive, identity_gradient)};
const hk_op hk_op_sub = {CHEAP_MAP("sub", 2, infer_number, lower_additive, sub_gradient)};
const hk_op hk_op_mul = {CHEAP_MAP("mul", 2, infer_number, lower_multiplicative, mul_gradient)};
const hk_op hk_op_div = {MAP("div", 2, infer_number, lower_multiplicative, div_gradient)};
const hk_op hk_op_fmod = {MAP("fmod", 2, infer_real, lower_map, fmod_gradient)};
const hk_op hk_op_pow = {MAP("pow", 2, infer_number, lower_pow, pow_gradient), .decompose = decompose_pow};
const hk_op hk_op_minimum = {CHEAP_MAP("minimum", 2, infer_number, lower_map, extreme_gradient)};
const hk_op hk_op_maximum = {CHEAP_MAP("maximum", 2, infer_number, lower_map, extreme_gradient)};

const hk_op hk_op_abs = {CHEAP_MAP("abs", 1, infer_number, NULL, algebraic_gradient)};
const hk_op hk_op_neg = {CHEAP_MAP("neg", 1, infer_number, NULL, algebraic_gradient)};
const hk_op hk_op_relu = {CHEAP_MAP("relu", 1, infer_number, NULL, algebraic_gradient)};
const hk_op hk_op_sign = {CHEAP_MAP("sign", 1, infer_number, NULL, step_gradient)};
const hk_op hk_op_floor = {CHEAP_MAP("floor", 1, infer_real, NULL, step_gradient)};
const hk_op hk_op_ceil = {CHEAP_MAP("ceil", 1, infer_real, NULL, step_gradient)};
const hk_op hk_op_round = {CHEAP_MAP("round", 1, infer_real, NULL, step_gradient)};

const hk_op hk_op_eq = {CHEAP_MAP("eq", 2, infer_comparison, lower_map, NULL)};
const hk_op hk_op_ne = {CHEAP_MAP("ne", 2, infer_comparison, lower_map, NULL)};
const hk_op hk_op_lt = {CHEAP_MAP("lt", 2, infer_comparison, lower_map, NULL)};
const hk_op hk_op_le = {CHEAP_MAP("le", 2, infer_comparison, lower_map, NULL)};
const hk_op hk_op_gt = {CHEAP_MAP("gt", 2, infer_comparison, lower_map, NULL)};
const hk_op hk_op_ge = {CHEAP_MAP("ge", 2, infer_comparison, lower_map, NULL)};
const hk_op hk_op_and = {CHEAP_MAP("and", 2, infer_logic, lower_map, NULL)};
const hk_op hk_op_or = {CHEAP_MAP("or", 2, infer_logic, lower_map, NULL)};
const hk_op hk_op_not = {CHEAP_MAP("not", 1, infer_logic, NULL, NULL)};
const hk_op hk_op_where = {CHEAP_MAP("where", 3, infer_logic, lower_where, where_gradient)};

const hk_op hk_op_sqrt = {FUNCTION("sqrt", algebraic_gradient)};
const hk_op hk_op_rsqrt = {FUNCTION("rsqrt", algebraic_gradient)};
const hk_op hk_op_exp = {FUNCTION("exp", exponential_gradient), .activation = true};
const hk_op hk_op_expm1 = {FUNCTION("expm1", exponential_gradient)};
const hk_op hk_op_log = {FUNCTION("log", exponential_gradient)};
const hk_op hk_op_log1p = {FUNCTION("log1p", exponential_gradient)};
const hk_op hk_op_erf = {FUNCTION("erf", exponential_gradient), .activation = true};
const hk_op hk_op_sigmoid = {FUNCTION("sigmoid", exponential_gradient), .activation = true};
const hk_op hk_op_softplus = {FUNCTION("softplus", exponential_gradient)};
const hk_op hk_op_sin = {FUNCTION("sin", circular_gradient)};
const hk_op hk_op_cos = {FUNCTION("cos", circular_gradient)};
const hk_op hk_op_tan = {FUNCTION("tan", circular_gradient)};
const hk_op hk_op_asin = {FUNCTION("asin", circular_gradient)};
const hk_op hk_op_acos = {FUNCTION("acos", circular_gradient)};
const hk_op hk_op_atan = {FUNCTION("atan", circular_gradient)};
const hk_op hk_op_sinh = {FUNCTION("sinh", hyperbolic_gradient)};
const hk_op hk_op_cosh = {FUNCTION("cosh", hyperbolic_gradient)};
const hk_op hk_op_tanh = {FUNCTION("tanh", hyperbolic_gradient), .activation = true};
const hk_op hk_op_asinh = {FUNCTION("asinh", hyperbolic_gradient)};
const hk_op hk_op_acosh = {FUNCTION("acosh", hyperbolic_gradient)};
const hk_op hk_op_atanh = {FUNCTION("atanh", hyperbolic_gradient)};

const hk_op hk_op_cast = {CHEAP_MAP("cast", 1, infer_cast, lower_cast, cast_gradient),
                          .attr_bytes = sizeof(hk_cast_attrs)};
const hk_op hk_op_check_finite = {FUNCTION("check_finite", identity_gradient)};
const hk_op hk_op_copy = {MAP("copy", 1, infer_any, NULL, identity_gradient)};

hk_op_list hk_elementwise_ops = {
    &hk_op_add,     &hk_op_sub,          &hk_op_mul,      &hk_op_div,   &hk_op_pow,
    &hk_op_minimum, &hk_op_maximum,      &hk_op_abs,      &hk_op_neg,   &hk_op_relu,
    &hk_op_sign,    &hk_op_floor,        &hk_op_ceil,     &hk_op_round, &hk_op_eq,
    &hk_op_ne,      &hk_op_lt,           &hk_op_le,       &hk_op_gt,    &hk_op_ge,
    &hk_op_and,     &hk_op_or,           &hk_op_not,      &hk_op_where, &hk_op_sqrt,
    &hk_op_rsqrt,   &hk_op_exp,          &hk_op_expm1,    &hk_op_log,   &hk_op_log1p,
    &hk_op_erf,     &hk_op_sigmoid,      &hk_op_softplus, &hk_op_sin,   &hk_op_cos,
    &hk_op_tan,     &hk_op_asin,         &hk_op_acos,     &hk_op_atan,  &hk_op_sinh,
    &hk_op_cosh,    &hk_op_tanh,         &hk_op_asinh,    &hk_op_acosh, &hk_op_atanh,
    &hk_op_cast,    &hk_op_check_finite, &hk_op_copy,     &hk_op_fmod,  NULL};
