/* Tensors of 8-bit codes, each of which stands for (code - zero point) * scale.
 *
 * A quantized model is stored in ONNX's QDQ form: ordinary float ops between quantizing and dequantizing
 * ones. That defines its value. Devices rewrite the products of dequantized tensors into integer sums. */
#ifndef HK_OPS_INT8_H
#define HK_OPS_INT8_H

#include "core/graph/graph.h"

/* Between a signed code and the unsigned one of the same rank. */
#define HK_INT8_SHIFT 128

/* A scale is f32. It and the zero point are each a scalar, or a vector along `axis`. */
typedef struct hk_code_attrs {
    int64_t axis;
} hk_code_attrs;

/* (f32, scale, zero point) -> codes of the zero point's type, u8 or i8. Halves round to even, and a NaN
 * gets the lowest code. */
extern const hk_op hk_op_quantize_linear;
/* (u8, i8 or i32, scale, zero point of the same type) -> f32 */
extern const hk_op hk_op_dequantize_linear;

/* For fine-tuning: floats that have been rounded to codes, with the straight-through gradient.
 * The first is (x, scale, f32 zero point of u8 codes). The second is (weights), with the scales that
 * hk_int8_weight_scale() gives for the largest magnitude at each position along `axis`. */
extern const hk_op hk_op_simulate_int8, hk_op_simulate_int8_weights;

/* The map that quantizing comes to: (y, zero point), both f32 -> u8, which is y rounded, plus the zero point,
 * kept within 0 to 255. */
extern const hk_op hk_op_to_code;

husk_tensor *hk_quantize_linear(husk_tensor *x, husk_tensor *scale, husk_tensor *zero, int axis);
husk_tensor *hk_dequantize_linear(husk_tensor *codes, husk_tensor *scale, husk_tensor *zero, int axis);

/* A scale or a zero point of a concrete node, in a shape that broadcasts against it. */
husk_tensor *hk_along_code_axis(const husk_tensor *node, husk_tensor *values);

/* The codes of a quantize_linear node, given its input in units of the scale. */
husk_tensor *hk_codes_from_steps(const husk_tensor *node, husk_tensor *steps);

/* Bytes as u8, or as `dtype`, with the same order: i8 codes are 128 lower. */
husk_tensor *hk_unsigned_codes(husk_tensor *codes);
husk_tensor *hk_codes_as(husk_tensor *unsigned_codes, husk_dtype dtype);

static inline bool hk_is_byte(husk_dtype dtype) {
    return dtype == HUSK_U8 || dtype == HUSK_I8;
}

/* Weights use the codes from -127 to 127. The scale is never so small that its reciprocal overflows. */
#define HK_INT8_LARGEST_WEIGHT 127.0f
#define HK_INT8_LEAST_SCALE 0x1p-60f

static inline float hk_int8_weight_scale(float largest_magnitude) {
    float scale = largest_magnitude / HK_INT8_LARGEST_WEIGHT;
    return scale < HK_INT8_LEAST_SCALE ? HK_INT8_LEAST_SCALE : scale;
}

#endif
