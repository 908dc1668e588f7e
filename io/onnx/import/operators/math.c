/* Elementwise operators, activations and matrix products. */
#include "io/onnx/import/operators/operators.h"

#include "husk/blas.h"
#include "husk/math.h"
#include "husk/nn.h"
#include "husk/shape.h"

#include <float.h>
#include <math.h>

static husk_tensor *identity(husk_tensor *x) {
    return x;
}

static husk_tensor *scaled(husk_tensor *x, double factor) {
    return factor == 1 ? x : husk_mul(x, husk_scalar(x, factor));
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

static husk_tensor *build_cast(hk_onnx_node *node) {
    husk_dtype dtype;
    if (!hk_onnx_dtype(hk_onnx_int(node, "to", 0), &dtype)) return hk_onnx_fail(node, "names no type");
    return husk_cast(node->inputs[0], dtype);
}

static husk_tensor *cast_like(husk_tensor *x, husk_tensor *like) {
    return husk_cast(x, like->dtype);
}

static husk_tensor *build_where(hk_onnx_node *node) {
    return husk_where(node->inputs[0], node->inputs[1], node->inputs[2]);
}

static husk_tensor *build_elu(hk_onnx_node *node) {
    return husk_elu(node->inputs[0], hk_onnx_float(node, "alpha", 1));
}

static husk_tensor *build_leaky_relu(hk_onnx_node *node) {
    return husk_leaky_relu(node->inputs[0], hk_onnx_float(node, "alpha", 0.01f));
}

static husk_tensor *build_prelu(hk_onnx_node *node) {
    if (node->opset < 7) return hk_onnx_unsupported(node, "PRelu before opset 7");
    return husk_leaky_relu_by(node->inputs[0], node->inputs[1]);
}

static husk_tensor *build_gelu(hk_onnx_node *node) {
    static const char *const forms[] = {"none", "tanh", NULL};
    return (hk_onnx_choice(node, "approximate", forms, 0) ? husk_gelu_tanh : husk_gelu)(node->inputs[0]);
}

static husk_tensor *build_hard_sigmoid(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0];
    float alpha = hk_onnx_float(node, "alpha", 0.2f), beta = hk_onnx_float(node, "beta", 0.5f);
    if (alpha == 1.0f / 6 && beta == 0.5f) return husk_hard_sigmoid(x);
    return husk_clamp(husk_add(scaled(x, alpha), husk_scalar(x, beta)), 0, 1);
}

static husk_tensor *product(hk_onnx_node *node, husk_tensor *a, husk_tensor *b) {
    if (!a || !b) return NULL;
    hk_onnx_works_along(node, a, -1);
    hk_onnx_works_along(node, b, b->shape.rank > 1 ? -2 : -1);
    return husk_matmul(a, b);
}

static husk_tensor *build_matmul(hk_onnx_node *node) {
    return product(node, node->inputs[0], node->inputs[1]);
}

/* Recorded as a dense layer is, so that it gets the same kernels. */
static husk_tensor *build_gemm(hk_onnx_node *node) {
    husk_tensor *a = node->inputs[0], *b = node->inputs[1], *c = node->inputs[2];
    husk_dtype dtype = a->dtype;
    if (a->shape.rank != 2 || b->shape.rank != 2) return hk_onnx_fail(node, "takes two matrices");
    if (hk_onnx_int(node, "transA", 0)) a = husk_transpose(a, 0, 1);
    if (hk_onnx_int(node, "transB", 0)) b = husk_transpose(b, 0, 1);
    husk_tensor *y = scaled(product(node, a, b), hk_onnx_float(node, "alpha", 1));
    float beta = hk_onnx_float(node, "beta", 1);
    return husk_cast(c && beta != 0 ? husk_add(y, scaled(c, beta)) : y, dtype);
}

/* --- Quantization ------------------------------------------------------------------------------------ */

/* A scale or a zero point as f32, spread so that it broadcasts against x: one for all, one for each position
 * along the axis, or one for each block of positions. */
static husk_tensor *spread(hk_onnx_node *node, husk_tensor *given, husk_dtype dtype) {
    husk_tensor *x = node->inputs[0], *values = husk_cast(given, dtype);
    if (hk_count(given) == 1) return husk_reshape(values, HUSK_SCALAR);
    int axis = hk_onnx_axis(node, x, 1);
    int64_t block = hk_onnx_int(node, "block_size", 0);
    if (axis < 0) return NULL;
    if (block < 0 || given->shape.rank != (block ? x->shape.rank : 1))
        return hk_onnx_fail(node, "a scale or zero point of %s does not fit",
                            hk_shape_text(given->shape).chars);
    if (block == 0) return hk_onnx_along(values, axis, x->shape.rank);
    husk_tensor *size = hk_fill(node->graph, HUSK_I64, HUSK_SCALAR, (hk_scalar){.i = block});
    return husk_gather(values, husk_div(hk_onnx_positions(node, x, axis), size), axis);
}

static husk_dtype type_attribute(hk_onnx_node *node, const char *name, husk_dtype fallback) {
    int64_t type = hk_onnx_int(node, name, 0);
    husk_dtype dtype = fallback;
    if (type != 0 && !hk_onnx_dtype(type, &dtype)) hk_onnx_unsupported(node, hk_onnx_type_name(type));
    return dtype;
}

static husk_tensor *build_quantize(hk_onnx_node *node) {
    husk_tensor *scale = node->inputs[1], *zero = node->inputs[2];
    husk_dtype dtype = type_attribute(node, "output_dtype", zero ? zero->dtype : HUSK_U8);
    husk_dtype precision = type_attribute(node, "precision", scale->dtype);
    if ((dtype != HUSK_U8 && dtype != HUSK_I8) || !hk_is_float(precision))
        return hk_onnx_unsupported(node,
                                   "quantizing to other types than int8 and uint8, or by an integer scale");
    husk_tensor *y = husk_div(husk_cast(node->inputs[0], precision), spread(node, scale, precision));
    y = husk_round(husk_cast(y, HUSK_F32));
    if (zero) y = husk_add(y, spread(node, zero, HUSK_F32));
    return husk_cast(dtype == HUSK_U8 ? husk_clamp(y, 0, UINT8_MAX) : husk_clamp(y, INT8_MIN, INT8_MAX),
                     dtype);
}

static husk_tensor *build_dequantize(hk_onnx_node *node) {
    husk_tensor *scale = node->inputs[1], *zero = node->inputs[2];
    husk_tensor *x = husk_cast(node->inputs[0], HUSK_F32);
    if (zero) x = husk_sub(x, spread(node, zero, HUSK_F32));
    return husk_cast(husk_mul(x, spread(node, scale, HUSK_F32)),
                     type_attribute(node, "output_dtype", scale->dtype));
}

/* What is subtracted from, divides or bounds a value is taken for a constant of the model, not a weight. */
const hk_onnx_operator hk_onnx_math_operators[] = {
    {"Abs", 1, 1, .unary = husk_abs},
    {"Ceil", 1, 1, .unary = husk_ceil},
    {"Cos", 1, 1, .unary = husk_cos},
    {"Erf", 1, 1, .unary = husk_erf},
    {"Exp", 1, 1, HK_ONNX_ALL_WEIGHTS, .unary = husk_exp},
    {"Floor", 1, 1, .unary = husk_floor},
    {"HardSwish", 1, 1, .unary = husk_hard_swish},
    {"Identity", 1, 1, .unary = identity},
    {"Log", 1, 1, .unary = husk_log},
    {"Neg", 1, 1, .unary = husk_neg},
    {"Not", 1, 1, .unary = husk_not},
    {"Reciprocal", 1, 1, .unary = husk_reciprocal},
    {"Relu", 1, 1, HK_ONNX_ALL_WEIGHTS, .unary = husk_relu},
    {"Round", 1, 1, .unary = husk_round},
    {"Sigmoid", 1, 1, HK_ONNX_ALL_WEIGHTS, .unary = husk_sigmoid},
    {"Sign", 1, 1, .unary = husk_sign},
    {"Sin", 1, 1, .unary = husk_sin},
    {"Softplus", 1, 1, HK_ONNX_ALL_WEIGHTS, .unary = husk_softplus},
    {"Sqrt", 1, 1, .unary = husk_sqrt},
    {"Tanh", 1, 1, HK_ONNX_ALL_WEIGHTS, .unary = husk_tanh},

    {"Add", 2, 2, HK_ONNX_ALL_WEIGHTS, .binary = husk_add},
    {"And", 2, 2, .binary = husk_and},
    {"Div", 2, 2, .binary = husk_div},
    {"Equal", 2, 2, .binary = husk_eq},
    {"Greater", 2, 2, .binary = husk_gt},
    {"GreaterOrEqual", 2, 2, .binary = husk_ge},
    {"Less", 2, 2, .binary = husk_lt},
    {"LessOrEqual", 2, 2, .binary = husk_le},
    {"Max", 1, HK_ONNX_VARIADIC, .binary = husk_maximum},
    {"Min", 1, HK_ONNX_VARIADIC, .binary = husk_minimum},
    {"Mul", 2, 2, HK_ONNX_ALL_WEIGHTS, .binary = husk_mul},
    {"Or", 2, 2, .binary = husk_or},
    {"Sub", 2, 2, .binary = husk_sub},
    {"Sum", 1, HK_ONNX_VARIADIC, HK_ONNX_ALL_WEIGHTS, .binary = husk_add},

    {"Cast", 1, 1, HK_ONNX_ALL_WEIGHTS, "to saturate round_mode", .build = build_cast},
    {"CastLike", 2, 2, 1, "saturate round_mode", .binary = cast_like},
    {"Clip", 1, 3, 0, "min max", .build = build_clip},
    {"Elu", 1, 1, 0, "alpha", .build = build_elu},
    {"Gelu", 1, 1, 0, "approximate", .build = build_gelu},
    {"HardSigmoid", 1, 1, 0, "alpha beta", .build = build_hard_sigmoid},
    {"LeakyRelu", 1, 1, 0, "alpha", .build = build_leaky_relu},
    {"Pow", 2, 2, .build = build_pow},
    {"PRelu", 2, 2, HK_ONNX_ALL_WEIGHTS, .build = build_prelu},
    {"Where", 3, 3, .build = build_where},

    {"Gemm", 2, 3, HK_ONNX_ALL_WEIGHTS, "alpha beta transA transB", .build = build_gemm},
    {"MatMul", 2, 2, HK_ONNX_ALL_WEIGHTS, .build = build_matmul},

    {"DequantizeLinear", 2, 3, 0, "axis block_size output_dtype", .build = build_dequantize},
    {"QuantizeLinear", 2, 3, 1, "axis block_size output_dtype precision saturate", .build = build_quantize},
    {0},
};
