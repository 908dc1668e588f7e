/* The tables of operators, each ended by an entry without a name, and what their builders share. */
#ifndef HK_ONNX_OPERATORS_H
#define HK_ONNX_OPERATORS_H

#include "io/onnx/import/import.h"

extern const hk_onnx_operator hk_onnx_math_operators[], hk_onnx_shape_operators[], hk_onnx_reduce_operators[],
    hk_onnx_window_operators[], hk_onnx_layer_operators[];

/* The i64 vector 0, 1, ... as long as an axis of `x`. */
husk_tensor *hk_onnx_positions(hk_onnx_node *node, husk_tensor *x, int axis);
/* A vector with axes of size 1 after it, so that it broadcasts along `axis` of a tensor of `rank`. */
husk_tensor *hk_onnx_along(husk_tensor *vector, int axis, int rank);

#endif
