/* Activations. */
#include "io/onnx/import/operators/operators.h"

#include "husk/math.h"
#include "husk/nn.h"

static husk_tensor *build_elu(hk_onnx_node *node) {
    return husk_elu(node->inputs[0], hk_onnx_float(node, "alpha", 1));
}

static husk_tensor *build_leaky_relu(hk_onnx_node *node) {
    return husk_leaky_relu(node->inputs[0], hk_onnx_float(node, "alpha", 0.01f));
}

static husk_tensor *build_prelu(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0], *slope = node->inputs[1];
    bool is_per_channel = node->opset < 7 && slope->shape.rank == 1 && x->shape.rank > 1;
    return husk_leaky_relu_by(x, is_per_channel ? hk_onnx_along(slope, 1, x->shape.rank) : slope);
}

static husk_tensor *build_gelu(hk_onnx_node *node) {
    static const char *const forms[] = {"none", "tanh", NULL};
    return (hk_onnx_choice(node, "approximate", forms, 0) ? husk_gelu_tanh : husk_gelu)(node->inputs[0]);
}

static husk_tensor *build_hard_sigmoid(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0];
    float alpha = hk_onnx_float(node, "alpha", 0.2f), beta = hk_onnx_float(node, "beta", 0.5f);
    if (alpha == 1.0f / 6 && beta == 0.5f) return husk_hard_sigmoid(x);
    return husk_clamp(husk_add(hk_onnx_scaled(x, alpha), husk_scalar(x, beta)), 0, 1);
}

static husk_tensor *build_selu(hk_onnx_node *node) {
    husk_tensor *y = husk_elu(node->inputs[0], hk_onnx_float(node, "alpha", 1.67326319f));
    return hk_onnx_scaled(y, hk_onnx_float(node, "gamma", 1.05070102f));
}

static husk_tensor *build_celu(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0];
    double alpha = hk_onnx_float(node, "alpha", 1);
    husk_tensor *zero = husk_scalar(x, 0), *above = husk_gt(x, zero);
    return husk_where(
        above, x, hk_onnx_scaled(husk_expm1(hk_onnx_scaled(husk_where(above, zero, x), 1 / alpha)), alpha));
}

static husk_tensor *mish(husk_tensor *x) {
    return husk_mul(x, husk_tanh(husk_softplus(x)));
}

static husk_tensor *build_swish(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0];
    return husk_mul(x, husk_sigmoid(hk_onnx_scaled(x, hk_onnx_float(node, "alpha", 1))));
}

static husk_tensor *build_thresholded_relu(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0], *above = husk_gt(x, husk_scalar(x, hk_onnx_float(node, "alpha", 1)));
    return husk_where(above, x, husk_scalar(x, 0));
}

static husk_tensor *build_shrink(hk_onnx_node *node) {
    husk_tensor *x = husk_cast(node->inputs[0], HUSK_F32);
    double bias = hk_onnx_float(node, "bias", 0), bound = hk_onnx_float(node, "lambd", 0.5f);
    husk_tensor *zero = husk_scalar(x, 0), *lowered = hk_onnx_plus(x, -bias), *raised = hk_onnx_plus(x, bias);
    husk_tensor *y = husk_where(husk_gt(x, husk_scalar(x, bound)), lowered, zero);
    return husk_cast(husk_where(husk_lt(x, husk_scalar(x, -bound)), raised, y), node->inputs[0]->dtype);
}

const hk_onnx_operator hk_onnx_activation_operators[] = {
    {"Celu", 1, 1, 0, "alpha", .build = build_celu},
    {"Elu", 1, 1, 0, "alpha", .build = build_elu},
    {"Gelu", 1, 1, 0, "approximate", .build = build_gelu},
    {"HardSigmoid", 1, 1, 0, "alpha beta", .build = build_hard_sigmoid},
    {"HardSwish", 1, 1, .unary = husk_hard_swish},
    {"LeakyRelu", 1, 1, 0, "alpha", .build = build_leaky_relu},
    {"Mish", 1, 1, .unary = mish},
    {"PRelu", 2, 2, HK_ONNX_ALL_WEIGHTS, .build = build_prelu},
    {"Relu", 1, 1, HK_ONNX_ALL_WEIGHTS, .unary = husk_relu},
    {"Selu", 1, 1, 0, "alpha gamma", .build = build_selu},
    {"Shrink", 1, 1, 0, "bias lambd", .build = build_shrink},
    {"Sigmoid", 1, 1, HK_ONNX_ALL_WEIGHTS, .unary = husk_sigmoid},
    {"Softplus", 1, 1, HK_ONNX_ALL_WEIGHTS, .unary = husk_softplus},
    {"Softsign", 1, 1, .unary = husk_softsign},
    {"Swish", 1, 1, 0, "alpha", .build = build_swish},
    {"Tanh", 1, 1, HK_ONNX_ALL_WEIGHTS, .unary = husk_tanh},
    {"ThresholdedRelu", 1, 1, 0, "alpha", .build = build_thresholded_relu},
    {0},
};
