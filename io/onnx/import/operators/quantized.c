/* Quantization, and the operators on quantized tensors. Each of those is recorded as the float operator
 * between dequantizing and quantizing, which is how ONNX defines it. Devices find the integer form. */
#include "io/onnx/import/operators/operators.h"

#include <string.h>

#include "core/ops/integer_conv.h"
#include "core/ops/leaf.h"
#include "core/ops/view.h"
#include "husk/math.h"
#include "husk/nn.h"
#include "husk/reduce.h"
#include "husk/shape.h"

#define MOST_FLOAT_INPUTS 8

/* --- Scales and zero points --------------------------------------------------------------------------- */

/* A stored vector of equal values becomes one that planning knows. */
static husk_tensor *simplest(hk_onnx_node *node, int input) {
    husk_tensor *given = node->inputs[input];
    const hk_stored *stored = &node->values[input]->stored;
    size_t width = husk_dtype_size(stored->dtype);
    const char *data = stored->data;
    if (data && !hk_is_float(given->dtype) && stored->bytes >= width &&
        memcmp(data, data + width, stored->bytes - width) == 0)
        return husk_full(node->graph, given->dtype, HUSK_SCALAR, hk_onnx_stored_element(stored, 0));
    return hk_count(given) == 1 && given->shape.rank > 0 ? husk_reshape(given, HUSK_SCALAR) : given;
}

static husk_tensor *scale_at(hk_onnx_node *node, int input) {
    if (input >= node->input_count || !node->inputs[input]) return hk_onnx_fail(node, "lacks a scale");
    return husk_cast(simplest(node, input), HUSK_F32);
}

static husk_tensor *zero_at(hk_onnx_node *node, int input, husk_dtype dtype) {
    if (input < node->input_count && node->inputs[input]) return simplest(node, input);
    return husk_full(node->graph, dtype, HUSK_SCALAR, 0);
}

husk_tensor *hk_onnx_dequantized(hk_onnx_node *node, int codes, int scale, int axis) {
    husk_tensor *x = codes < node->input_count ? node->inputs[codes] : NULL;
    if (!x) return hk_onnx_fail(node, "lacks an input");
    return hk_dequantize_linear(x, scale_at(node, scale), zero_at(node, scale + 1, x->dtype), axis);
}

husk_tensor *hk_onnx_quantized(hk_onnx_node *node, husk_tensor *y, int scale, husk_dtype dtype, int axis) {
    return hk_quantize_linear(y, scale_at(node, scale), zero_at(node, scale + 1, dtype), axis);
}

/* The input whose scale and zero point follow it. */
static husk_tensor *operand(hk_onnx_node *node, int codes, int axis) {
    return hk_onnx_dequantized(node, codes, codes + 1, axis);
}

static husk_tensor *result(hk_onnx_node *node, husk_tensor *y, int scale) {
    return hk_onnx_quantized(node, y, scale, node->inputs[0]->dtype, 0);
}

/* What the float operator `name` gives with the node's attributes. The last two inputs may be NULL. */
static husk_tensor *in_floats(const hk_onnx_node *node, const char *name, husk_tensor *x, husk_tensor *second,
                              husk_tensor *third) {
    if (!x || node->graph->status != HUSK_OK) return NULL;
    hk_onnx_value *values[MOST_FLOAT_INPUTS] = {0};
    hk_onnx_node twin = *node;
    twin.entry = hk_onnx_find_operator(&(Hk__Onnx__Node){.op_type = (char *)name, .domain = ""});
    twin.input_count = 1 + (second != NULL) + (third != NULL);
    twin.inputs = (husk_tensor *[MOST_FLOAT_INPUTS]){x, second, third};
    twin.values = values;
    if (twin.entry->build) return twin.entry->build(&twin);
    return twin.entry->unary ? twin.entry->unary(x) : twin.entry->binary(x, second);
}

/* --- Convolutions and products ------------------------------------------------------------------------ */

/* A bias is in units of the two operands' scales. */
static husk_tensor *bias_at(hk_onnx_node *node, int input) {
    if (input >= node->input_count || !node->inputs[input]) return NULL;
    husk_tensor *x_scale = scale_at(node, 1);
    return husk_mul(husk_cast(node->inputs[input], HUSK_F32), husk_mul(x_scale, scale_at(node, 4)));
}

static husk_tensor *build_conv(hk_onnx_node *node) {
    husk_tensor *x = operand(node, 0, 1), *weights = operand(node, 3, 0);
    return result(node, in_floats(node, "Conv", x, weights, bias_at(node, 8)), 6);
}

static husk_tensor *build_matmul(hk_onnx_node *node) {
    husk_tensor *a = operand(node, 0, node->inputs[0]->shape.rank - 2);
    return result(node, in_floats(node, "MatMul", a, operand(node, 3, node->inputs[3]->shape.rank - 1), NULL),
                  6);
}

/* Without a scale for its result, it gives floats. */
static husk_tensor *build_gemm(hk_onnx_node *node) {
    husk_tensor *a = operand(node, 0, 0), *b = operand(node, 3, !hk_onnx_int(node, "transB", 0));
    husk_tensor *bias = bias_at(node, 6);
    if (bias) bias = hk_onnx_scaled(bias, hk_onnx_float(node, "alpha", 1));
    husk_tensor *y = in_floats(node, "Gemm", a, b, bias);
    return node->inputs[7] ? result(node, y, 7) : y;
}

/* The float convolution is recorded only for its attributes. */
static husk_tensor *build_conv_integer(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0], *weights = node->inputs[1];
    const husk_tensor *conv =
        in_floats(node, "Conv", husk_cast(x, HUSK_F32), husk_cast(weights, HUSK_F32), NULL);
    if (!conv) return NULL;
    bool is_flat = x->shape.rank == 3;
    if (is_flat) conv = conv->inputs[0];
    if (conv->op != &hk_op_conv) return hk_onnx_unsupported(node, "3-D ConvInteger");
    husk_tensor *x_zero = zero_at(node, 2, x->dtype), *weight_zero = zero_at(node, 3, weights->dtype);
    if (weight_zero && weight_zero->shape.rank == 1) weight_zero = hk_onnx_along(weight_zero, 1, 4);
    if (is_flat) {
        x = husk_unsqueeze(x, HUSK_AXES(2));
        weights = husk_unsqueeze(weights, HUSK_AXES(2));
    }
    husk_tensor *y = hk_node(&hk_op_integer_conv, conv->attrs, x, weights, x_zero, weight_zero);
    return is_flat ? husk_squeeze(y, HUSK_AXES(2)) : y;
}

static husk_tensor *centred(husk_tensor *codes, husk_tensor *zero) {
    return husk_sub(husk_cast(codes, HUSK_I32), husk_cast(zero, HUSK_I32));
}

static husk_tensor *build_matmul_integer(hk_onnx_node *node) {
    husk_tensor *a = node->inputs[0], *b = node->inputs[1];
    husk_tensor *a_zero = zero_at(node, 2, a->dtype), *b_zero = zero_at(node, 3, b->dtype);
    if (!a_zero || !b_zero) return NULL;
    if (a_zero->shape.rank == 1) a_zero = husk_unsqueeze(a_zero, HUSK_AXES(1));
    if (a->shape.rank < 2 || b->shape.rank != 2 || !a_zero || a_zero->shape.rank > 0)
        return in_floats(node, "MatMul", centred(a, a_zero), centred(b, b_zero), NULL);
    hk_onnx_works_along(node, a, -1);
    husk_tensor *rows = husk_flatten_axes(a, 0, -2);
    husk_tensor *y = hk_node(&hk_op_integer_conv, NULL, rows, husk_transpose(b, 0, 1), a_zero, b_zero);
    if (!y || a->shape.rank == 2) return y;
    hk_onnx_dims dims = {0};
    hk_onnx_add_dims_of(&dims, a, 0, a->shape.rank - 1);
    hk_onnx_add_dims_of(&dims, b, 1, 2);
    return hk_onnx_reshaped(y, &dims);
}

/* --- ONNX Runtime's own ------------------------------------------------------------------------------- */

static const char *float_name(const hk_onnx_node *node) {
    return node->entry->name + strlen("QLinear");
}

static husk_tensor *build_unary(hk_onnx_node *node) {
    return result(node, in_floats(node, float_name(node), operand(node, 0, 0), NULL, NULL), 3);
}

static husk_tensor *build_softmax(hk_onnx_node *node) {
    node->opset = hk_onnx_int(node, "opset", node->opset);
    return build_unary(node);
}

static husk_tensor *build_binary(hk_onnx_node *node) {
    husk_tensor *a = operand(node, 0, 0), *b = operand(node, 3, 0);
    return result(node, strcmp(float_name(node), "Add") == 0 ? husk_add(a, b) : husk_mul(a, b), 6);
}

static husk_tensor *build_concat(hk_onnx_node *node) {
    int count = (node->input_count - 2) / 3, axis = hk_onnx_axis(node, node->inputs[2], 1);
    husk_tensor **parts = hk_pool_alloc(&node->importer->pool, (size_t)count, sizeof *parts);
    if (!parts || axis < 0) return NULL;
    for (int i = 0; i < count; i++) parts[i] = operand(node, 2 + 3 * i, 0);
    return hk_onnx_quantized(node, husk_concat(count, parts, axis), 0, node->inputs[2]->dtype, 0);
}

static const char *refuses_channels_last(const Hk__Onnx__Node *message) {
    const Hk__Onnx__Attribute *attribute = hk_onnx_attribute(message, "channels_last");
    return attribute && attribute->i != 0 ? "channels-last" : NULL;
}

#define WINDOW "auto_pad dilations kernel_shape pads strides "
#define OWN_TYPE .typed_by = HK_ONNX_OWN_TYPE

const hk_onnx_operator hk_onnx_quantized_operators[] = {
    {"ConvInteger", 2, 4, 0, WINDOW "group", .build = build_conv_integer, OWN_TYPE},
    {"MatMulInteger", 2, 4, .build = build_matmul_integer, OWN_TYPE},
    {"QLinearConv", 8, 9, 0, WINDOW "group", .build = build_conv, OWN_TYPE},
    {"QLinearMatMul", 8, 8, .build = build_matmul, OWN_TYPE},
    {0},
};

const hk_onnx_operator hk_onnx_microsoft_operators[] = {
    {"QGemm", 6, 9, 0, "alpha transA transB", .build = build_gemm, OWN_TYPE},
    {"QLinearAdd", 2, 8, .build = build_binary},
    {"QLinearAveragePool", 2, 5, 0, WINDOW "ceil_mode count_include_pad channels_last", .build = build_unary,
     .refuses = refuses_channels_last},
    {"QLinearConcat", 5, HK_ONNX_VARIADIC, 0, "axis", .build = build_concat, OWN_TYPE},
    {"QLinearGlobalAveragePool", 2, 5, 0, "channels_last", .build = build_unary,
     .refuses = refuses_channels_last},
    {"QLinearLeakyRelu", 2, 5, 0, "alpha", .build = build_unary},
    {"QLinearMul", 2, 8, .build = build_binary},
    {"QLinearSigmoid", 2, 5, .build = build_unary},
    {"QLinearSoftmax", 2, 5, 0, "axis opset", .build = build_softmax},
    {0},
};
