/* Changes of type, and quantization. */
#include "io/onnx/import/operators/operators.h"

#include "core/ops/int8.h"
#include "core/ops/leaf.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"

static husk_tensor *convert(hk_onnx_node *node, husk_dtype dtype, const hk_onnx_carried *carried) {
    node->carried[0] = carried;
    if (!carried) return husk_cast(node->inputs[0], dtype);
    return hk_onnx_narrowed(node->inputs[0], carried, hk_onnx_int(node, "saturate", 1) != 0);
}

static husk_tensor *build_cast(hk_onnx_node *node) {
    int64_t type = hk_onnx_int(node, "to", 0);
    husk_dtype dtype;
    return hk_onnx_dtype(type, &dtype) ? convert(node, dtype, hk_onnx_carried_type(type))
                                       : hk_onnx_fail(node, "names no type");
}

static husk_tensor *build_cast_like(hk_onnx_node *node) {
    return convert(node, node->inputs[1]->dtype, node->values[1]->carried);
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

/* The form that devices run on integer kernels: f32 scales, and no blocks. */
static bool is_plain(hk_onnx_node *node) {
    const husk_tensor *scale = node->inputs[1], *zero = node->inputs[2];
    return scale->dtype == HUSK_F32 && hk_onnx_int(node, "block_size", 0) == 0 &&
           (!zero || hk_count(zero) == hk_count(scale));
}

static int plain_axis(hk_onnx_node *node) {
    return hk_count(node->inputs[1]) == 1 ? 0 : hk_onnx_axis(node, node->inputs[0], 1);
}

static husk_tensor *build_quantize(hk_onnx_node *node) {
    husk_tensor *scale = node->inputs[1], *zero = node->inputs[2];
    husk_dtype dtype = type_attribute(node, "output_dtype", zero ? zero->dtype : HUSK_U8);
    husk_dtype precision = type_attribute(node, "precision", scale->dtype);
    int64_t type = hk_onnx_int(node, "output_dtype", 0);
    const hk_onnx_carried *carried = node->carried[0] = type ? hk_onnx_carried_type(type) : node->carried[0];
    if ((!carried && dtype != HUSK_U8 && dtype != HUSK_I8) || !hk_is_float(precision))
        return hk_onnx_unsupported(node, "quantizing to 32 bits, or by an integer scale");
    husk_tensor *x = husk_cast(node->inputs[0], precision);
    if (!carried && precision == HUSK_F32 && is_plain(node) && (!zero || zero->dtype == dtype))
        return hk_onnx_quantized(node, x, 1, dtype, plain_axis(node));
    husk_tensor *y = husk_cast(husk_div(x, spread(node, scale, precision)), HUSK_F32);
    if (!hk_is_float(dtype)) y = husk_round(y);
    if (zero) y = husk_add(y, spread(node, zero, HUSK_F32));
    if (hk_is_float(dtype)) return hk_onnx_narrowed(y, carried, hk_onnx_int(node, "saturate", 1) != 0);
    if (carried) return husk_cast(husk_clamp(y, carried->lowest, carried->highest), dtype);
    return husk_cast(dtype == HUSK_U8 ? husk_clamp(y, 0, UINT8_MAX) : husk_clamp(y, INT8_MIN, INT8_MAX),
                     dtype);
}

static husk_tensor *build_dequantize(hk_onnx_node *node) {
    husk_tensor *scale = node->inputs[1], *zero = node->inputs[2];
    husk_dtype from = node->inputs[0]->dtype, to = type_attribute(node, "output_dtype", scale->dtype);
    if ((hk_is_byte(from) || from == HUSK_I32) && is_plain(node) && (!zero || zero->dtype == from))
        return husk_cast(hk_onnx_dequantized(node, 0, 1, plain_axis(node)), to);
    husk_tensor *x = husk_cast(node->inputs[0], HUSK_F32);
    if (zero) x = husk_sub(x, spread(node, zero, HUSK_F32));
    return husk_cast(husk_mul(x, spread(node, scale, HUSK_F32)), to);
}

static husk_tensor *build_dynamic_quantize(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0], *zero = husk_scalar(x, 0);
    hk_onnx_axes_from(node, x, 0);
    husk_tensor *low = husk_minimum(husk_min(x, HUSK_ALL_AXES), zero);
    husk_tensor *range = husk_sub(husk_relu(husk_max(x, HUSK_ALL_AXES)), low),
                *levels = husk_scalar(x, UINT8_MAX);
    husk_tensor *scale = husk_div(husk_where(husk_eq(range, zero), levels, range), levels);
    husk_tensor *offset = husk_round(husk_clamp(husk_neg(husk_div(low, scale)), 0, UINT8_MAX));
    node->outputs[1] = scale;
    node->outputs[2] = husk_cast(offset, HUSK_U8);
    return husk_cast(husk_clamp(husk_add(husk_round(husk_div(x, scale)), offset), 0, UINT8_MAX), HUSK_U8);
}

const hk_onnx_operator hk_onnx_cast_operators[] = {
    {"Cast", 1, 1, HK_ONNX_ALL_WEIGHTS, "to saturate round_mode", .build = build_cast},
    {"CastLike", 2, 2, 1, "saturate round_mode", .build = build_cast_like},
    {"DequantizeLinear", 2, 3, 0, "axis block_size output_dtype", .build = build_dequantize, .typed_by = 1},
    {"DynamicQuantizeLinear", 1, 1, .build = build_dynamic_quantize},
    {"QuantizeLinear", 2, 3, 1, "axis block_size output_dtype precision saturate", .build = build_quantize,
     .typed_by = 2},
    {0},
};
