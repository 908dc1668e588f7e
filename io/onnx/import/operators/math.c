/* Elementwise arithmetic and logic. */
#include "io/onnx/import/operators/operators.h"

#include "core/ops/elementwise.h"
#include "husk/math.h"
#include "husk/nn.h"

#include <float.h>
#include <math.h>

static husk_tensor *identity(husk_tensor *x) {
    return x;
}

/* The result has the type of the base, whatever the exponent's. */
static husk_tensor *build_pow(hk_onnx_node *node) {
    husk_tensor *base = node->inputs[0], *exponent = node->inputs[1];
    double value;
    if (exponent->shape.rank <= base->shape.rank && hk_onnx_scalar(node, 1, &value) && value == 2)
        return husk_square(base);
    if (hk_is_float(base->dtype) || !hk_is_float(exponent->dtype))
        return husk_cast(husk_pow(base, exponent), base->dtype);
    /* Truncating a float that is a hair below a whole power would be off by one. */
    husk_tensor *exact = husk_cast(husk_pow(base, husk_cast(exponent, HUSK_I64)), base->dtype);
    husk_tensor *rounded = husk_cast(husk_pow(husk_cast(base, HUSK_F32), exponent), base->dtype);
    return husk_where(husk_eq(exponent, husk_floor(exponent)), exact, rounded);
}

static husk_tensor *build_clip(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0], *low = node->inputs[1], *high = node->inputs[2];
    /* While the bounds were attributes, their defaults were finite. */
    float limit = node->opset < 11 ? FLT_MAX : INFINITY;
    double lowest = hk_onnx_float(node, "min", -limit), highest = hk_onnx_float(node, "max", limit);
    if (hk_is_float(x->dtype) && (!low || hk_onnx_scalar(node, 1, &lowest)) &&
        (!high || hk_onnx_scalar(node, 2, &highest)) && lowest <= highest)
        return lowest == 0 && highest == 6 ? husk_relu6(x) : husk_clamp(x, lowest, highest);
    if (hk_onnx_attribute(node->message, "min")) low = husk_scalar(x, lowest);
    if (hk_onnx_attribute(node->message, "max")) high = husk_scalar(x, highest);
    if (low) x = husk_maximum(x, low);
    return high ? husk_minimum(x, high) : x;
}

static husk_tensor *build_where(hk_onnx_node *node) {
    return husk_where(node->inputs[0], node->inputs[1], node->inputs[2]);
}

static husk_tensor *is_nan(husk_tensor *x) {
    return husk_ne(x, x);
}

static husk_tensor *build_is_inf(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0];
    husk_tensor *low = husk_eq(x, husk_scalar(x, hk_onnx_int(node, "detect_negative", 1) ? -INFINITY : NAN));
    return husk_or(low, husk_eq(x, husk_scalar(x, hk_onnx_int(node, "detect_positive", 1) ? INFINITY : NAN)));
}

/* The remainder has the sign of the dividend with `fmod`, and otherwise that of the divisor. */
static husk_tensor *build_mod(hk_onnx_node *node) {
    husk_tensor *a = node->inputs[0], *b = node->inputs[1], *zero = husk_scalar(a, 0);
    husk_tensor *rest =
        hk_is_float(a->dtype) ? hk_node(&hk_op_fmod, NULL, a, b) : husk_sub(a, husk_mul(husk_div(a, b), b));
    if (hk_onnx_int(node, "fmod", 0)) return rest;
    husk_tensor *is_negative = husk_lt(rest, zero), *differs = husk_ne(is_negative, husk_lt(b, zero));
    differs = husk_and(differs, rest);
    return husk_where(differs, husk_add(rest, b), rest);
}

static husk_tensor *build_mean(hk_onnx_node *node) {
    husk_tensor *sum = node->inputs[0];
    for (int i = 1; i < node->input_count; i++) sum = husk_add(sum, node->inputs[i]);
    return husk_div(sum, husk_scalar(sum, node->input_count));
}

/* What is subtracted from, divides or bounds a value is taken for a constant of the model, not a weight. */
const hk_onnx_operator hk_onnx_math_operators[] = {
    {"Abs", 1, 1, .unary = husk_abs},
    {"Acos", 1, 1, .unary = husk_acos},
    {"Acosh", 1, 1, .unary = husk_acosh},
    {"Add", 2, 2, HK_ONNX_ALL_WEIGHTS, .binary = husk_add},
    {"And", 2, 2, .binary = husk_and},
    {"Asin", 1, 1, .unary = husk_asin},
    {"Asinh", 1, 1, .unary = husk_asinh},
    {"Atan", 1, 1, .unary = husk_atan},
    {"Atanh", 1, 1, .unary = husk_atanh},
    {"Ceil", 1, 1, .unary = husk_ceil},
    {"Clip", 1, 3, 0, "min max", .build = build_clip},
    {"Cos", 1, 1, .unary = husk_cos},
    {"Cosh", 1, 1, .unary = husk_cosh},
    {"Div", 2, 2, .binary = husk_div},
    {"Equal", 2, 2, .binary = husk_eq},
    {"Erf", 1, 1, .unary = husk_erf},
    {"Exp", 1, 1, HK_ONNX_ALL_WEIGHTS, .unary = husk_exp},
    {"Expm1", 1, 1, .unary = husk_expm1},
    {"Floor", 1, 1, .unary = husk_floor},
    {"Greater", 2, 2, .binary = husk_gt},
    {"GreaterOrEqual", 2, 2, .binary = husk_ge},
    {"Identity", 1, 1, .unary = identity},
    {"IsInf", 1, 1, 0, "detect_negative detect_positive", .build = build_is_inf},
    {"IsNaN", 1, 1, .unary = is_nan},
    {"Less", 2, 2, .binary = husk_lt},
    {"LessOrEqual", 2, 2, .binary = husk_le},
    {"Log", 1, 1, .unary = husk_log},
    {"Log1p", 1, 1, .unary = husk_log1p},
    {"Max", 1, HK_ONNX_VARIADIC, .binary = husk_maximum},
    {"Mean", 1, HK_ONNX_VARIADIC, .build = build_mean},
    {"Min", 1, HK_ONNX_VARIADIC, .binary = husk_minimum},
    {"Mod", 2, 2, 0, "fmod", .build = build_mod},
    {"Mul", 2, 2, HK_ONNX_ALL_WEIGHTS, .binary = husk_mul},
    {"Neg", 1, 1, .unary = husk_neg},
    {"Not", 1, 1, .unary = husk_not},
    {"Or", 2, 2, .binary = husk_or},
    {"Pow", 2, 2, .build = build_pow},
    {"Reciprocal", 1, 1, .unary = husk_reciprocal},
    {"Round", 1, 1, .unary = husk_round},
    {"Sign", 1, 1, .unary = husk_sign},
    {"Sin", 1, 1, .unary = husk_sin},
    {"Sinh", 1, 1, .unary = husk_sinh},
    {"Sqrt", 1, 1, .unary = husk_sqrt},
    {"Sub", 2, 2, .binary = husk_sub},
    {"Sum", 1, HK_ONNX_VARIADIC, HK_ONNX_ALL_WEIGHTS, .binary = husk_add},
    {"Tan", 1, 1, .unary = husk_tan},
    {"Where", 3, 3, .build = build_where, .typed_by = 1},
    {"Xor", 2, 2, .binary = husk_ne},
    {0},
};
