/* Rows for the integer kernels. They start from codes, since rounding could tip a quantizing. */
#include "core/ops/integer_conv.h"
#include "husk/husk.h"
#include "tool/cases/cases.h"

static husk_tensor *zero_point(const case_graph *c, husk_dtype dtype, int value) {
    return husk_full(c->graph, dtype, HUSK_SCALAR, value);
}

static void convolution(case_graph *c) {
    bool is_depthwise = *(const bool *)c->detail;
    int64_t channels = 4 * case_size(c, 1, 5, 0), filters = is_depthwise ? channels : case_size(c, 17, 37, 0);
    int64_t height = case_size(c, 4, 9, 0), width = case_size(c, 5, 11, 0);
    husk_tensor *x = case_values(c, HUSK_U8, HUSK_SHAPE(1, channels, height, width), 0, 256);
    husk_tensor *weights =
        case_values(c, HUSK_I8, HUSK_SHAPE(filters, is_depthwise ? 1 : channels, 3, 3), -128, 128);
    hk_conv_attrs attrs = {
        .window = {.stride = {1, 1}, .dilation = {1, 1}, .pad_before = {1, 1}, .pad_after = {1, 1}},
        .groups = is_depthwise ? channels : 1};
    case_output(c, hk_node(&hk_op_integer_conv, &attrs, x, weights, zero_point(c, HUSK_U8, 77),
                           zero_point(c, HUSK_I8, 0)));
}

static void max_pool(case_graph *c) {
    int64_t channels = case_size(c, 3, 20, 0), side = 1 + case_size(c, 4, 9, 0);
    husk_tensor *codes = case_values(c, HUSK_U8, HUSK_SHAPE(2, channels, side, side), 0, 256);
    husk_tensor *half = husk_full(c->graph, HUSK_F32, HUSK_SCALAR, 0.5);
    husk_tensor *x = hk_dequantize_linear(codes, half, zero_point(c, HUSK_U8, 9), 0);
    x = husk_max_pool2d(x, &(husk_pool2d_opts){.kernel = {3, 3}, .stride = {2, 2}, .padding = {1, 1}});
    case_output(c, hk_quantize_linear(x, husk_scalar(half, 1), zero_point(c, HUSK_I8, 30), 0));
}

const op_case int8_cases[] = {
    {"int8_conv", convolution, &(const bool){false}, CASE_NO_GRADIENT, CASE_EXACT},
    {"int8_depthwise", convolution, &(const bool){true}, CASE_NO_GRADIENT, CASE_EXACT},
    {"int8_max_pool", max_pool, NULL, CASE_NO_GRADIENT | CASE_WIDE_ONLY, CASE_EXACT},
    {0},
};
