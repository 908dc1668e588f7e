/* The tables of operators, each ended by an entry without a name, and what their builders share. */
#ifndef HK_ONNX_OPERATORS_H
#define HK_ONNX_OPERATORS_H

#include "io/onnx/import/import.h"

extern const hk_onnx_operator hk_onnx_math_operators[], hk_onnx_activation_operators[],
    hk_onnx_product_operators[], hk_onnx_cast_operators[], hk_onnx_source_operators[],
    hk_onnx_shape_operators[], hk_onnx_index_operators[], hk_onnx_reduce_operators[],
    hk_onnx_window_operators[], hk_onnx_resize_operators[], hk_onnx_sampling_operators[],
    hk_onnx_layer_operators[], hk_onnx_control_operators[], hk_onnx_selection_operators[],
    hk_onnx_recurrent_operators[], hk_onnx_attention_operators[], hk_onnx_quantized_operators[];
/* Those of the domain com.microsoft. */
extern const hk_onnx_operator hk_onnx_microsoft_operators[];

/* hk_onnx_argument_of(), but its absence is a failure. */
hk_onnx_argument hk_onnx_required(hk_onnx_node *node, int input, const char *attribute);

/* x * factor and x + term, in the type of x. */
husk_tensor *hk_onnx_scaled(husk_tensor *x, double factor);
husk_tensor *hk_onnx_plus(husk_tensor *x, double term);

/* The i64 vector 0, 1, ... as long as an axis of `x`. */
husk_tensor *hk_onnx_positions(hk_onnx_node *node, husk_tensor *x, int axis);
/* A vector with axes of size 1 after it, so that it broadcasts along `axis` of a tensor of `rank`. */
husk_tensor *hk_onnx_along(husk_tensor *vector, int axis, int rank);
/* Indices along an axis of `x` as i64 that count from its start. One out of range is a fault. */
husk_tensor *hk_onnx_checked_indices(hk_onnx_node *node, husk_tensor *x, int axis, husk_tensor *indices);
/* One position along an axis, without that axis. */
husk_tensor *hk_onnx_select(husk_tensor *x, int axis, int64_t position);

/* quantized.c: the input `codes` as f32, and `y` as codes. The zero point is the input after `scale`; without
 * one, it is a 0 of `dtype`. */
husk_tensor *hk_onnx_dequantized(hk_onnx_node *node, int codes, int scale, int axis);
husk_tensor *hk_onnx_quantized(hk_onnx_node *node, husk_tensor *y, int scale, husk_dtype dtype, int axis);

/* A shape that is put together from the dimensions of other tensors, which only planning may know. */
typedef struct hk_onnx_dims {
    hk_numbers known;
    husk_tensor *sizes[HK_MAX_NUMBERS]; /* i64 scalars; NULL where `known` has the number */
} hk_onnx_dims;

void hk_onnx_add_dim(hk_onnx_dims *dims, int64_t size);
/* Dimensions [first, end) of `x`. */
void hk_onnx_add_dims_of(hk_onnx_dims *dims, husk_tensor *x, int first, int end);
/* `x` reshaped, or broadcast, to the dimensions. */
husk_tensor *hk_onnx_reshaped(husk_tensor *x, const hk_onnx_dims *dims);
husk_tensor *hk_onnx_expanded(husk_tensor *x, const hk_onnx_dims *dims);
husk_tensor *hk_onnx_reshaped_like(husk_tensor *x, husk_tensor *like);
/* Axis `axis` as the two axes `outer` and `inner`, of which one may be -1 for the rest. */
husk_tensor *hk_onnx_unflattened(husk_tensor *x, int axis, int64_t outer, int64_t inner);
/* Two axes: all before `split`, and all from there on. */
husk_tensor *hk_onnx_as_matrix(husk_tensor *x, int split);

#endif
