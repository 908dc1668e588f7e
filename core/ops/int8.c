/* To and from 8-bit codes. */
#include "core/ops/int8.h"

#include <inttypes.h>

#include "core/ops/elementwise.h"
#include "core/ops/leaf.h"
#include "core/ops/reduce.h"
#include "husk/math.h"
#include "husk/shape.h"

/* --- Types and shapes --------------------------------------------------------------------------------- */

static int64_t axis_of(const husk_tensor *node) {
    return ((const hk_code_attrs *)node->attrs)->axis;
}

static husk_status check_axis(const husk_tensor *node) {
    if (axis_of(node) >= 0 && axis_of(node) < node->shape.rank) return HUSK_OK;
    return hk_fail(HUSK_ERR_SHAPE, "there is no axis %" PRId64, axis_of(node));
}

static husk_status check_scale_and_zero(const husk_tensor *node) {
    if (node->inputs[1]->dtype != HUSK_F32) return hk_fail(HUSK_ERR_ARGUMENT, "a scale is f32");
    for (int i = 1; i <= 2; i++) {
        husk_shape shape = node->inputs[i]->shape;
        if (shape.rank == 0) continue;
        HK_TRY(check_axis(node));
        if (shape.rank > 1 || !hk_dims_agree(shape.dims[0], node->shape.dims[axis_of(node)]))
            return hk_fail(HUSK_ERR_SHAPE, "a scale or zero point of %s does not fit",
                           hk_shape_text(shape).chars);
    }
    return HUSK_OK;
}

static husk_status infer_quantize(husk_tensor *node) {
    if (node->dtype != HUSK_F32 || !hk_is_byte(node->inputs[2]->dtype))
        return hk_fail(HUSK_ERR_ARGUMENT, "it takes f32, and a zero point of u8 or i8");
    node->dtype = node->inputs[2]->dtype;
    return check_scale_and_zero(node);
}

static husk_status infer_dequantize(husk_tensor *node) {
    if ((!hk_is_byte(node->dtype) && node->dtype != HUSK_I32) || node->inputs[2]->dtype != node->dtype)
        return hk_fail(HUSK_ERR_ARGUMENT, "it takes u8, i8 or i32, and a zero point of the same type");
    node->dtype = HUSK_F32;
    return check_scale_and_zero(node);
}

static husk_status infer_simulated(husk_tensor *node) {
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i]->dtype != HUSK_F32) return hk_fail(HUSK_ERR_ARGUMENT, "it takes f32");
    }
    return node->op == &hk_op_simulate_int8_weights ? check_axis(node) : check_scale_and_zero(node);
}

static husk_status infer_to_code(husk_tensor *node) {
    node->dtype = HUSK_U8;
    return hk_shape_broadcast(node->shape, node->inputs[1]->shape, &node->shape);
}

/* --- Meanings ----------------------------------------------------------------------------------------- */

husk_tensor *hk_along_code_axis(const husk_tensor *node, husk_tensor *values) {
    if (!values || values->shape.rank == 0) return values;
    husk_shape shape = {node->shape.rank - (int)axis_of(node), {hk_count(values)}};
    for (int axis = 1; axis < shape.rank; axis++) shape.dims[axis] = 1;
    return husk_reshape(values, shape);
}

husk_tensor *hk_codes_as(husk_tensor *unsigned_codes, husk_dtype dtype) {
    if (dtype == HUSK_U8) return unsigned_codes;
    return husk_cast(husk_add(unsigned_codes, husk_scalar(unsigned_codes, HK_INT8_SHIFT)), HUSK_I8);
}

husk_tensor *hk_unsigned_codes(husk_tensor *codes) {
    if (!codes || codes->dtype == HUSK_U8) return codes;
    const husk_tensor *sum = codes->op == &hk_op_cast ? codes->inputs[0] : NULL;
    if (sum && sum->op == &hk_op_add && sum->dtype == HUSK_U8 && hk_is_fill(sum->inputs[1], HK_INT8_SHIFT) &&
        hk_shape_equal(sum->inputs[0]->shape, sum->shape))
        return sum->inputs[0];
    husk_tensor *bits = husk_cast(codes, HUSK_U8);
    return husk_add(bits, husk_scalar(bits, HK_INT8_SHIFT));
}

husk_tensor *hk_codes_from_steps(const husk_tensor *node, husk_tensor *steps) {
    husk_tensor *zero = hk_along_code_axis(node, husk_cast(hk_unsigned_codes(node->inputs[2]), HUSK_F32));
    return hk_codes_as(hk_node(&hk_op_to_code, NULL, steps, zero), node->dtype);
}

static husk_tensor *decompose_quantize(husk_tensor *node) {
    return hk_codes_from_steps(node, husk_div(node->inputs[0], hk_along_code_axis(node, node->inputs[1])));
}

static husk_tensor *decompose_dequantize(husk_tensor *node) {
    husk_tensor *codes = husk_cast(node->inputs[0], HUSK_F32);
    husk_tensor *steps = husk_sub(codes, hk_along_code_axis(node, husk_cast(node->inputs[2], HUSK_F32)));
    return husk_mul(steps, hk_along_code_axis(node, node->inputs[1]));
}

static husk_tensor *rounded_to_codes(husk_tensor *x, husk_tensor *scale, husk_tensor *zero) {
    husk_tensor *codes = hk_node(&hk_op_to_code, NULL, husk_div(x, scale), zero);
    return husk_mul(husk_sub(husk_cast(codes, HUSK_F32), zero), scale);
}

static husk_tensor *decompose_simulated(husk_tensor *node) {
    return rounded_to_codes(node->inputs[0], hk_along_code_axis(node, node->inputs[1]),
                            hk_along_code_axis(node, node->inputs[2]));
}

static husk_tensor *decompose_simulated_weights(husk_tensor *node) {
    husk_tensor *weights = node->inputs[0];
    int64_t other_axes = (((int64_t)1 << node->shape.rank) - 1) & ~((int64_t)1 << axis_of(node));
    husk_tensor *largest = hk_reduce(husk_abs(weights), HK_REDUCE_MAX, other_axes, true);
    husk_tensor *scale = husk_div(largest, husk_scalar(weights, HK_INT8_LARGEST_WEIGHT));
    scale = husk_maximum(scale, husk_scalar(weights, HK_INT8_LEAST_SCALE));
    return rounded_to_codes(weights, scale, husk_scalar(weights, HK_INT8_SHIFT));
}

/* Rounding passes the gradient on, and clipping stops it. No weight is ever clipped. */
static husk_tensor *straight_through(husk_tensor *node, husk_tensor *dy, int index) {
    if (index > 0) return hk_full_like(node->inputs[index], 0);
    if (node->op == &hk_op_simulate_int8_weights) return dy;
    husk_tensor *clipped =
        husk_gt(husk_abs(husk_sub(node, node->inputs[0])), hk_along_code_axis(node, node->inputs[1]));
    return husk_where(clipped, husk_scalar(dy, 0), dy);
}

#define CODE_OP(name_, inputs, infer_, decompose_)                                                           \
    .name = (name_), .op_class = HK_COMPOSITE, .input_count = (inputs), .attr_bytes = sizeof(hk_code_attrs), \
    .infer = (infer_), .decompose = (decompose_)

const hk_op hk_op_quantize_linear = {CODE_OP("quantize_linear", 3, infer_quantize, decompose_quantize),
                                     .offered = true};
const hk_op hk_op_dequantize_linear = {
    CODE_OP("dequantize_linear", 3, infer_dequantize, decompose_dequantize), .offered = true};
const hk_op hk_op_simulate_int8 = {CODE_OP("simulate_int8", 3, infer_simulated, decompose_simulated),
                                   .gradient = straight_through};
const hk_op hk_op_simulate_int8_weights = {
    CODE_OP("simulate_int8_weights", 1, infer_simulated, decompose_simulated_weights),
    .gradient = straight_through};
const hk_op hk_op_to_code = {
    .name = "to_code", .op_class = HK_MAP, .input_count = 2, .shrinks = true, .infer = infer_to_code};

hk_op_list hk_int8_ops = {&hk_op_quantize_linear, &hk_op_dequantize_linear, &hk_op_simulate_int8,
                          &hk_op_simulate_int8_weights, NULL};

husk_tensor *hk_quantize_linear(husk_tensor *x, husk_tensor *scale, husk_tensor *zero, int axis) {
    return hk_node(&hk_op_quantize_linear, &(hk_code_attrs){axis}, x, scale, zero);
}

husk_tensor *hk_dequantize_linear(husk_tensor *codes, husk_tensor *scale, husk_tensor *zero, int axis) {
    return hk_node(&hk_op_dequantize_linear, &(hk_code_attrs){axis}, codes, scale, zero);
}
